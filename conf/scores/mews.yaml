name: mews
title: MEWS
statistic: last
items:
  sbp:
    concept: sbp
    bands:
      - {at_most: 70, points: 3}
      - {at_most: 80, points: 2}
      - {at_most: 100, points: 1}
      - {below: 200, points: 0}
      - {points: 2}
  heart_rate:
    concept: heart_rate
    bands:
      - {at_most: 40, points: 2}
      - {at_most: 50, points: 1}
      - {at_most: 100, points: 0}
      - {at_most: 110, points: 1}
      - {below: 130, points: 2}
      - {points: 3}
  resp_rate:
    concept: resp_rate
    bands:
      - {below: 9, points: 2}
      - {below: 15, points: 0}
      - {below: 21, points: 1}
      - {below: 30, points: 2}
      - {points: 3}
  temperature:
    concept: temperature
    bands:
      - {below: 35, points: 2}
      - {below: 38.5, points: 0}
      - {points: 2}
  # Unresponsive, responds to pain and responds to voice, derived from the GCS.
  consciousness:
    concept: gcs
    context: unsedated
    bands:
      - {below: 4, points: 3}
      - {below: 10, points: 2}
      - {below: 14, points: 1}
