# No risk is given: the published formula needs a weight for each diagnostic category.
name: apache2
title: APACHE II
items:
  temperature:
    concept: temperature
    bands:
      - {below: 30, points: 4}
      - {below: 32, points: 3}
      - {below: 34, points: 2}
      - {below: 36, points: 1}
      - {below: 38.5, points: 0}
      - {below: 39, points: 1}
      - {below: 41, points: 3}
      - {points: 4}
  map:
    concept: map
    bands:
      - {below: 50, points: 4}
      - {below: 70, points: 2}
      - {below: 110, points: 0}
      - {below: 130, points: 2}
      - {below: 160, points: 3}
      - {points: 4}
  heart_rate:
    concept: heart_rate
    bands:
      - {below: 40, points: 4}
      - {below: 55, points: 3}
      - {below: 70, points: 2}
      - {below: 110, points: 0}
      - {below: 140, points: 2}
      - {below: 180, points: 3}
      - {points: 4}
  resp_rate:
    concept: resp_rate
    bands:
      - {below: 6, points: 4}
      - {below: 10, points: 2}
      - {below: 12, points: 1}
      - {below: 25, points: 0}
      - {below: 35, points: 1}
      - {below: 50, points: 3}
      - {points: 4}
  oxygenation:
    rules:
      - concept: aa_gradient
        context: {during: [&high_fio2 {concept: fio2, at_least: 50, within: 4h}]}
        bands:
          - {below: 200, points: 0}
          - {below: 350, points: 2}
          - {below: 500, points: 3}
          - {points: 4}
      - concept: pao2
        context: {outside: [*high_fio2]}
        bands: &pao2
          - {below: 55, points: 4}
          - {at_most: 60, points: 3}
          - {at_most: 70, points: 1}
      - concept: pao2 # Without a PaCO2 there is no gradient.
        unless: [{concept: aa_gradient, at_least: -100}]
        bands: *pao2
  acidity:
    take: first
    rules:
      - concept: ph
        bands:
          - {below: 7.15, points: 4}
          - {below: 7.25, points: 3}
          - {below: 7.33, points: 2}
          - {below: 7.5, points: 0}
          - {below: 7.6, points: 1}
          - {below: 7.7, points: 3}
          - {points: 4}
      - concept: bicarbonate
        bands:
          - {below: 15, points: 4}
          - {below: 18, points: 3}
          - {below: 22, points: 2}
          - {below: 32, points: 0}
          - {below: 41, points: 1}
          - {below: 52, points: 3}
          - {points: 4}
  sodium:
    concept: sodium
    bands:
      - {below: 111, points: 4}
      - {below: 120, points: 3}
      - {below: 130, points: 2}
      - {below: 150, points: 0}
      - {below: 155, points: 1}
      - {below: 160, points: 2}
      - {below: 180, points: 3}
      - {points: 4}
  potassium:
    concept: potassium
    bands:
      - {below: 2.5, points: 4}
      - {below: 3, points: 2}
      - {below: 3.5, points: 1}
      - {below: 5.5, points: 0}
      - {below: 6, points: 1}
      - {below: 7, points: 3}
      - {points: 4}
  creatinine:
    rules:
      - concept: creatinine
        bands:
          - {below: 0.6, points: 2}
          - {below: 1.5, points: 0}
          - {below: 2, points: 2}
          - {below: 3.5, points: 3}
          - {points: 4}
      # The points double in acute renal failure, defined as oliguria without chronic kidney disease.
      - concept: creatinine
        when: [{concept: urine_output, statistic: sum, below: 410}]
        unless: [{attribute: renal_disease}]
        bands:
          - {at_least: 3.5, points: 8}
          - {at_least: 2, points: 6}
          - {at_least: 1.5, points: 4}
  hematocrit:
    concept: hematocrit
    bands:
      - {below: 20, points: 4}
      - {below: 30, points: 2}
      - {below: 46, points: 0}
      - {below: 50, points: 1}
      - {below: 60, points: 2}
      - {points: 4}
  wbc:
    concept: wbc
    bands:
      - {below: 1, points: 4}
      - {below: 3, points: 2}
      - {below: 15, points: 0}
      - {below: 20, points: 1}
      - {below: 40, points: 2}
      - {points: 4}
  gcs: {concept: gcs, context: unsedated, coefficient: -1, mean: 15}
  age:
    attribute: age
    bands:
      - {below: 45, points: 0}
      - {below: 55, points: 2}
      - {below: 65, points: 3}
      - {below: 75, points: 5}
      - {points: 6}
  chronic_health:
    take: first
    rules:
      - count: &chronic
          - severe_liver_disease
          - nyha_iv
          - severe_lung_disease
          - chronic_dialysis
          - immunocompromise
          - aids
          - hematological_cancer
          - metastatic_cancer
        when: [{attribute: admission_type, equals: scheduled_surgical}]
        points: 2
      - count: *chronic
        points: 5
