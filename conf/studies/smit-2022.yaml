# docs/papers/smit-2022.md maps the paper's methods to these keys.
name: smit-2022
description: Death in the ICU, within 24 hours and at all, predicted daily, after Smit et al. 2022.
clock: charted
cohort: {min_age: 18}
samples: {every: 24h}
features:
  - attributes: [age, sex, hours_since_admission]
  - concepts: [
      heart_rate, sbp, resp_rate, temperature, spo2, fio2, sf_ratio, gcs_eye, gcs_motor,
      ph, pao2, paco2, pf_ratio, base_excess, lactate,
      sodium, potassium, chloride, magnesium, ionized_calcium, glucose, bun, creatinine, urea_creatinine_ratio,
      hemoglobin, hematocrit, wbc, platelets, crp, albumin, alp, alt, ast, ldh,
    ]
    window: 24h
    statistics: [last, count] # The counts give the entry density, and are not model inputs.
outcome: {event: icu_death, lookaheads: [24h, stay], transfer: censor}
monotone_risks: false # The paper's two models are independent.
comparators: [smit_24h, smit_icu]
preprocessing: {min_entry_density: 0.33, leave_out: ["*_count_*"], impute: knn, neighbours: 5}
training: {max_rows: 1000000} # The paper trained on every sample.
models:
  - family: logistic
    tuning: &penalties {prune: false, space: {penalty: {low: 0.00001, high: 1, log: true, steps: 20}}}
  - family: random_forest
    tuning: {prune: false, space: {max_depth: [5, 10], max_features: [sqrt, log2]}}
  - {family: lasso, tuning: *penalties}
  - family: xgboost
    settings: {learning_rate: 0.08}
    tuning: {prune: false, space: {max_depth: [3, 5]}}
  - family: mlp
    tuning: {prune: false, space: {alpha: [0.1, 1]}}
calibration: {method: isotonic, split: holdout, share: 0.33}
validation: {scheme: leave_one_site_out}
evaluation:
  interval: percentile_t
  subgroups: [sex, {attribute: age, cuts: [50, 70]}]

variants:
  covid:
    cohort.where: {covid19: true}
