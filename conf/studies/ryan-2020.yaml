# docs/papers/ryan-2020.md maps the paper's methods to these keys.
name: ryan-2020
description: Death 12 to 72 hours ahead, from three hours of vitals and labs, after Ryan et al. 2020.
clock: charted
cohort: {min_age: 18, exclude_ward_deaths: true}
samples: {before_end: true, earliest: 3h}
features:
  - attributes: [age]
  - concepts: [heart_rate, resp_rate, spo2, temperature, sbp, dbp, wbc, platelets, lactate, creatinine, bilirubin]
    window: 1h
    statistics: [mean]
    lags: 2
    differences: true
outcome:
  event: hospital_death
  lookaheads: [12h, 24h, 48h, 72h]
  icu_death_grace: 0m # A death just after ICU exit would be beyond the lookahead, so it is excluded as a ward death.
comparators: [qsofa, mews, curb65]
models:
  - family: xgboost
    settings: {trees: 1000, max_depth: 6, learning_rate: 0.1, early_stopping: 30}
    tuning: {prune: false, folds: 5, space: {min_child_weight: [1, 5], colsample_bytree: [0.4, 0.8]}}
calibration: isotonic
threshold: {sensitivity: 0.8}
validation: {scheme: k_fold, folds: 5, rolling: 1h}

variants:
  ventilated:
    cohort.ventilated: true
  ventilation-start:
    samples: {at_start_of: ventilation, earliest: 3h}
    validation.rolling: null
  pneumonia:
    cohort.where: {pneumonia: true}
  covid:
    cohort.where: {covid19: false}
    validation.external: {cohort: {where: {covid19: true}}}
