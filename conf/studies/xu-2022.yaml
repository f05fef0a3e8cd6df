# docs/papers/xu-2022.md maps the paper's methods to these keys. For MIMIC, ingest with `--stays hospital`.
name: xu-2022
description: Death in hospital and organ support, from the first day in hospital, after Xu et al. 2022.
clock: charted
cohort: {min_age: 18}
samples: {at: 24h}
features:
  - attributes: [age, sex]
  - concepts: [platelets, wbc, hematocrit, glucose, bun, creatinine, sodium, potassium, bicarbonate]
    window: stay
    statistics: [min, max]
outcome: {event: hospital_death, lookaheads: [stay]}
preprocessing: {max_missing: 0.1, drop_near_constant: true, max_correlation: 0.8, impute: median}
weights: {classes: true}
models:
  - family: elastic_net
    tuning:
      prune: false
      folds: 10
      space: {penalty: &penalties {low: 0.0001, high: 0.3, log: true, steps: 15}, l1_ratio: [0.1, 0.5, 0.9]}
  - family: lasso
    tuning: {prune: false, folds: 10, space: {penalty: *penalties}}
  - family: xgboost
    settings: {trees: 150, early_stopping: 0, learning_rate: 0.2, max_depth: 4, gamma: 1, subsample: 0.9, colsample_bytree: 0.9}
calibration: isotonic
validation: {scheme: holdout, share: 0.33}
evaluation:
  subgroups: [{attribute: age, cuts: [50]}]
  explanations: {partial_dependence: 6}

variants:
  over-50:
    cohort.min_age: 50
    features.0.attributes: [sex]
    evaluation.subgroups: [sex]
  tuned-xgboost:
    models.2:
      family: xgboost
      settings: {early_stopping: 0, subsample: 0.9}
      tuning:
        prune: false
        space:
          trees: [150, 250, 350]
          learning_rate: [0.1, 0.2, 0.3]
          colsample_bytree: [0.5, 0.7, 0.9]
          gamma: [0.5, 1]
          max_depth: [4, 8, 12]
  icu-transfer:
    outcome: {event: icu_transfer, lookaheads: [28d]}
    features.1.concepts: all
    validation: {scheme: k_fold, folds: 10}
  shock:
    outcome: {event: vasopressors, lookaheads: [28d]}
    features.1.concepts: all
    validation: {scheme: k_fold, folds: 10}
  dialysis:
    outcome: {event: dialysis, lookaheads: [28d]}
    features.1.concepts: all
    validation: {scheme: k_fold, folds: 10}
