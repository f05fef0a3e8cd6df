# The published score uses the hour either side of admission, when few results are available; this one uses 24 hours.
name: saps3
title: SAPS 3
base: 16
items:
  age:
    attribute: age
    bands:
      - {below: 40, points: 0}
      - {below: 60, points: 5}
      - {below: 70, points: 9}
      - {below: 75, points: 13}
      - {below: 80, points: 15}
      - {points: 18}
  comorbidities:
    take: sum
    rules:
      - {attribute: cancer_therapy, points: 3}
      - {attribute: nyha_iv, points: 6}
      - {attribute: hematological_cancer, points: 6}
      - {attribute: cirrhosis, points: 8}
      - {attribute: aids, points: 8}
      - {attribute: metastatic_cancer, points: 11}
  days_before_icu:
    attribute: days_before_icu
    bands: [{at_least: 28, points: 7}, {at_least: 14, points: 6}]
  came_from:
    attribute: admitted_from
    categories: {theatre: 0, emergency: 5, icu: 7, ward: 8}
  vasoactive_before_icu: {attribute: vasoactive_before_icu, points: 3}
  unplanned:
    attribute: admission_type
    categories: {scheduled_surgical: 0, medical: 3, unscheduled_surgical: 3}
  surgery:
    attribute: admission_type
    categories: {scheduled_surgical: 0, medical: 5, unscheduled_surgical: 6}
  surgery_site:
    attribute: surgery_site
    unless: [{attribute: admission_type, equals: medical}]
    categories: {transplant: -11, trauma: -8, cabg: -6, stroke: 5}
  infection:
    take: sum
    rules:
      - {attribute: nosocomial_infection, points: 4}
      - {attribute: pneumonia, points: 5}
  reason_for_admission:
    take: sum
    rules:
      - attribute: circulatory_reason
        categories: {hypovolemic_shock: 3, septic_shock: 5, other_shock: 5}
      - attribute: circulatory_reason
        unless: [{attribute: neurological_reason, equals: seizures}]
        categories: {rhythm: -5}
      - attribute: neurological_reason
        categories: {seizures: -4, altered_consciousness: 4, focal_deficit: 7, mass_effect: 10}
      - attribute: abdominal_reason
        categories: {acute_abdomen: 3, liver_failure: 6, pancreatitis: 9}
  gcs:
    concept: gcs
    context: unsedated
    bands:
      - {below: 5, points: 15}
      - {below: 6, points: 10}
      - {below: 7, points: 7}
      - {below: 13, points: 2}
  bilirubin:
    concept: bilirubin
    bands: [{at_least: 6, points: 5}, {at_least: 2, points: 4}]
  temperature:
    concept: temperature
    statistic: max
    bands: [{below: 35, points: 7}]
  creatinine:
    concept: creatinine
    bands:
      - {below: 1.2, points: 0}
      - {below: 2, points: 2}
      - {below: 3.5, points: 7}
      - {points: 8}
  heart_rate:
    concept: heart_rate
    bands: [{at_least: 160, points: 7}, {at_least: 120, points: 5}]
  wbc:
    concept: wbc
    bands: [{at_least: 15, points: 2}]
  ph:
    concept: ph
    bands: [{at_most: 7.25, points: 3}]
  platelets:
    concept: platelets
    bands:
      - {below: 20, points: 13}
      - {below: 50, points: 8}
      - {below: 100, points: 5}
  sbp:
    concept: sbp
    bands:
      - {below: 40, points: 11}
      - {below: 70, points: 8}
      - {below: 120, points: 3}
  oxygenation:
    rules:
      - concept: pf_ratio
        context: {during: [{concept: ventilation}]}
        bands: [{below: 100, points: 11}, {points: 7}]
      - concept: pao2
        context: {outside: [{concept: ventilation}]}
        bands: [{below: 60, points: 5}]
risk: {intercept: -32.6659, log_slope: 7.3068, log_offset: 20.5958} # the global equation
