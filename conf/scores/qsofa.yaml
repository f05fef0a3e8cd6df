name: qsofa
title: qSOFA
statistic: last
items:
  resp_rate:
    concept: resp_rate
    bands: [{at_least: 22, points: 1}]
  sbp:
    concept: sbp
    bands: [{at_most: 100, points: 1}]
  gcs:
    concept: gcs
    context: unsedated
    bands: [{at_most: 14, points: 1}]
