# docs/papers/lichtner-2021.md maps the paper's methods to these keys.
name: lichtner-2021
description: Death within 5 days, learned on other viral pneumonia and tested on COVID-19, after Lichtner et al. 2021.
clock: charted
cohort: {min_stay: 24h, where: {viral_pneumonia: true, covid19: false}}
samples: {every: 24h}
features:
  - attributes: [age, sex]
  - chronic_conditions: true
  - {concepts: all, window: 24h, statistics: [p10, p50, p90], carry_in: true}
  - scores: [sofa, saps2, apache2]
allow_leakage: [chronic_conditions] # The paper knew them at admission; MIMIC codes them at discharge.
outcome: {event: hospital_death, lookaheads: [5d]}
comparators: [apache2, saps2, sofa, isaric4c, zhou]
preprocessing: {max_missing: 0.7}
weights: {patients: true}
training: {max_rows: 1000000} # The paper trained on every sample.
models:
  - name: full
    family: xgboost
    tuning: &search
      prune: false
      search: bayesian
      folds: 10
      trials: 25
      space:
        learning_rate: {low: 0.02, high: 0.3, log: true}
        max_depth: {low: 2, high: 8}
        min_child_weight: {low: 0.5, high: 20, log: true}
        subsample: {low: 0.5, high: 1}
        colsample_bytree: {low: 0.1, high: 1}
  - {name: reduced, family: xgboost, tuning: *search, preprocessing: {top_concepts: 20}}
calibration: none
threshold: best_f1
validation:
  scheme: external
  external: {cohort: {where: {covid19: true}}}
  rolling: 1h
evaluation:
  resamples: 2000
  since_admission: {step: 24h, until: 20d}
  before_endpoint: {step: 1h, until: 120h}

variants:
  all-stays: # For records without diagnoses.
    cohort.where: null
    validation: {scheme: k_fold, folds: 5, rolling: 1h}
  wang: # The variables of Wang et al. 2020's two models, refitted.
    features:
      - attributes: [age]
      - chronic_conditions: [hypertension, coronary_disease]
      - {concepts: [crp, spo2, neutrophils, lymphocytes, d_dimer, ast, creatinine], window: 24h, statistics: [last]}
    preprocessing: null
    models:
      - {name: wang_laboratory, family: logistic, preprocessing: {leave_out: [hypertension, coronary_disease]}}
      - {name: wang_clinical, family: logistic, preprocessing: {leave_out: ["*_24h"]}}
