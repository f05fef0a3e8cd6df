name: curb65
title: CURB-65
statistic: last
items:
  confusion:
    concept: gcs
    context: unsedated
    bands: [{at_most: 14, points: 1}]
  urea:
    concept: bun # 7 mmol/L of urea
    bands: [{above: 19.6, points: 1}]
  resp_rate:
    concept: resp_rate
    bands: [{at_least: 30, points: 1}]
  blood_pressure:
    rules:
      - {concept: sbp, bands: [{below: 90, points: 1}]}
      - {concept: dbp, bands: [{at_most: 60, points: 1}]}
  age:
    attribute: age
    bands: [{at_least: 65, points: 1}]
