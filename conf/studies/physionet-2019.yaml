# docs/accuracy.md gives the results, and how the study was chosen.
name: physionet-2019
description: Sepsis within 6 hours, at every hour in the unit, as in the PhysioNet 2019 challenge.
samples: {every: 1h}
features:
  - attributes: [age, sex, unit_type, days_before_icu]
  - scores: [sofa, sirs, news2]
  - {concepts: icu_hours, window: stay, statistics: [first, last]}
  # Vital signs
  - concepts: &vital_signs [heart_rate, spo2, temperature, sbp, map, dbp, resp_rate, shock_index]
    window: 6h
    statistics: [min, max, mean, sd]
  - {concepts: *vital_signs, window: 24h, statistics: [min, max, mean, sd, slope]}
  - {concepts: *vital_signs, window: stay, statistics: [last, min, max, mean, slope]}
  # Laboratory results
  - concepts: [fio2, lactate, wbc, creatinine, bun, platelets, ph, paco2, bilirubin, hematocrit, ptt, glucose]
    window: stay
    statistics: [last, min, max, mean, slope]
  - concepts: [
      etco2, base_excess, bicarbonate, sao2, ast, alp, calcium, chloride, magnesium, phosphate, potassium, hemoglobin,
      fibrinogen, sf_ratio, urea_creatinine_ratio,
    ]
    window: stay
    statistics: [last]
  # How often and how recently clinicians measured
  - concepts: [
      temperature, sbp, dbp, resp_rate, etco2, fio2, ph, paco2, sao2, lactate, wbc, bun, ast, bilirubin, glucose, ptt,
      potassium, phosphate, calcium, hematocrit,
    ]
    window: stay
    statistics: [count, recency]
  - {concepts: [heart_rate, temperature, fio2, ph, lactate, wbc, glucose], window: 8h, statistics: [count]}
  - {concepts: [temperature, fio2, ph, lactate, wbc, glucose], window: 24h, statistics: [count]}
outcome: {event: physionet_2019_sepsis, lookaheads: [6h]}
calibration: {method: logistic, split: cross_fit, folds: 2}
threshold: utility
validation: {scheme: k_fold, folds: 5}
models:
  - family: xgboost
    settings: {
      trees: 400, early_stopping: 0, learning_rate: 0.04, max_depth: 5,
      subsample: 0.7, colsample_bytree: 0.15, min_child_weight: 1.5, reg_lambda: 12, max_bin: 32,
    }

variants:
  across-hospitals: # Trained at one hospital, and tested at the other.
    validation: {scheme: leave_one_site_out}
