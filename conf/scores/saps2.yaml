name: saps2
title: SAPS II
items:
  age:
    attribute: age
    bands:
      - {below: 40, points: 0}
      - {below: 60, points: 7}
      - {below: 70, points: 12}
      - {below: 75, points: 15}
      - {below: 80, points: 16}
      - {points: 18}
  heart_rate:
    concept: heart_rate
    bands:
      - {below: 40, points: 11}
      - {below: 70, points: 2}
      - {below: 120, points: 0}
      - {below: 160, points: 4}
      - {points: 7}
  sbp:
    concept: sbp
    bands:
      - {below: 70, points: 13}
      - {below: 100, points: 5}
      - {below: 200, points: 0}
      - {points: 2}
  temperature:
    concept: temperature
    bands: [{at_least: 39, points: 3}]
  oxygenation:
    rules:
      - concept: pf_ratio
        when: [{concept: ventilation}]
        context: &ventilated {during: [{concept: ventilation}, {concept: noninvasive_ventilation}]}
        bands: &oxygenation
          - {below: 100, points: 11}
          - {below: 200, points: 9}
          - {points: 6}
      - concept: pf_ratio
        when: [{concept: noninvasive_ventilation}]
        context: *ventilated
        bands: *oxygenation
  urine_output:
    concept: urine_output
    statistic: sum
    bands: [{below: 500, points: 11}, {below: 1000, points: 4}]
  bun:
    concept: bun
    bands:
      - {below: 28, points: 0}
      - {below: 84, points: 6}
      - {points: 10}
  wbc:
    concept: wbc
    bands:
      - {below: 1, points: 12}
      - {below: 20, points: 0}
      - {points: 3}
  potassium:
    concept: potassium
    bands:
      - {below: 3, points: 3}
      - {below: 5, points: 0}
      - {points: 3}
  sodium:
    concept: sodium
    bands:
      - {below: 125, points: 5}
      - {below: 145, points: 0}
      - {points: 1}
  bicarbonate:
    concept: bicarbonate
    bands: [{below: 15, points: 6}, {below: 20, points: 3}]
  bilirubin:
    concept: bilirubin
    bands:
      - {below: 4, points: 0}
      - {below: 6, points: 4}
      - {points: 9}
  gcs:
    concept: gcs
    context: unsedated
    bands:
      - {below: 6, points: 26}
      - {below: 9, points: 13}
      - {below: 11, points: 7}
      - {below: 14, points: 5}
  chronic_disease:
    rules:
      - {attribute: aids, points: 17}
      - {attribute: hematological_cancer, points: 10}
      - {attribute: metastatic_cancer, points: 9}
  admission:
    attribute: admission_type
    categories: {scheduled_surgical: 0, medical: 6, unscheduled_surgical: 8}
risk: {intercept: -7.7631, slope: 0.0737, log_slope: 0.9971, log_offset: 1}
