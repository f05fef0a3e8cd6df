name: news2
title: NEWS2
statistic: last
items:
  resp_rate:
    concept: resp_rate
    bands:
      - {at_most: 8, points: 3}
      - {at_most: 11, points: 1}
      - {at_most: 20, points: 0}
      - {at_most: 24, points: 2}
      - {points: 3}
  spo2:
    rules:
      - concept: spo2 # scale 1
        unless: [{attribute: hypercapnic_failure}]
        bands:
          - {at_most: 91, points: 3}
          - {at_most: 93, points: 2}
          - {at_most: 95, points: 1}
      - concept: spo2 # scale 2
        when: [{attribute: hypercapnic_failure}]
        bands:
          - {at_most: 83, points: 3}
          - {at_most: 85, points: 2}
          - {at_most: 87, points: 1}
      - concept: spo2 # scale 2 also scores a high SpO2 on supplemental oxygen
        when: [{attribute: hypercapnic_failure}, {concept: supplemental_oxygen}]
        bands:
          - {at_most: 92, points: 0}
          - {at_most: 94, points: 1}
          - {at_most: 96, points: 2}
          - {points: 3}
  oxygen:
    rules:
      - {concept: supplemental_oxygen, points: 2}
      - {concept: ventilation, points: 2}
      - {concept: noninvasive_ventilation, points: 2}
      - {concept: fio2, window: 4h, bands: [{above: 21, points: 2}]}
  sbp:
    concept: sbp
    bands:
      - {at_most: 90, points: 3}
      - {at_most: 100, points: 2}
      - {at_most: 110, points: 1}
      - {at_most: 219, points: 0}
      - {points: 3}
  heart_rate:
    concept: heart_rate
    bands:
      - {at_most: 40, points: 3}
      - {at_most: 50, points: 1}
      - {at_most: 90, points: 0}
      - {at_most: 110, points: 1}
      - {at_most: 130, points: 2}
      - {points: 3}
  consciousness:
    concept: gcs
    context: unsedated
    bands: [{at_most: 14, points: 3}]
  temperature:
    concept: temperature
    bands:
      - {at_most: 35, points: 3}
      - {at_most: 36, points: 1}
      - {at_most: 38, points: 0}
      - {at_most: 39, points: 1}
      - {points: 2}
