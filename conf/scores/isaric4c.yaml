name: isaric4c
title: ISARIC 4C
items:
  age:
    attribute: age
    bands:
      - {below: 50, points: 0}
      - {below: 60, points: 2}
      - {below: 70, points: 4}
      - {below: 80, points: 6}
      - {points: 7}
  sex:
    attribute: sex
    categories: {M: 1}
  comorbidities:
    count:
      - heart_failure
      - chronic_lung_disease
      - renal_disease
      - liver_disease
      - dementia
      - neurological_disease
      - connective_tissue_disease
      - diabetes
      - aids
      - malignancy
      - obesity
    bands: [{at_least: 2, points: 2}, {at_least: 1, points: 1}]
  resp_rate:
    concept: resp_rate
    bands: [{at_least: 30, points: 2}, {at_least: 20, points: 1}]
  spo2:
    concept: spo2
    bands: [{below: 92, points: 2}]
  gcs:
    concept: gcs
    context: unsedated
    bands: [{below: 15, points: 2}]
  urea:
    concept: bun # 14 and 7 mmol/L of urea
    bands: [{above: 39.2, points: 3}, {at_least: 19.6, points: 1}]
  crp:
    concept: crp
    bands: [{at_least: 100, points: 2}, {at_least: 50, points: 1}]
risk:
  percent:
    - {at_most: 3, points: 1.2}
    - {at_most: 8, points: 9.9}
    - {at_most: 14, points: 31.4}
    - {points: 61.5}
