# Every key is described in docs/studies.md. Only `name` and `outcome` are required.
name: study

# The inclusion criteria. Also: max_age, min_stay, first_stay_only, ventilated, where: {pneumonia: true}
cohort: {min_age: 18}

# The sample times: at regular intervals after admission, or once, as in {at: 24h}.
samples: {every: 12h}

# The model's inputs. Only what was known at the sample time is used. `icuflow concepts` lists the names.
features:
  - attributes: [age, sex]
  - concepts: [heart_rate, sbp, resp_rate, spo2, temperature, gcs]
    window: 6h
    statistics: [mean, p10, p90] # also min max first last count sum sd slope recency time_weighted_mean time_integral, any pNN
    lags: 1 # also the previous window
    differences: true # and the difference between the two
  - concepts: [lactate, creatinine, bun, platelets, wbc] # or: all
    window: 24h
    statistics: [last]
    carry_forward: 72h # an empty window takes the last value, if it is no older than this

# The predicted event. One model is trained for each lookahead, which may also be `stay`.
# Also: aki, sepsis3, circulatory_failure, death, icu_readmission, icu_discharge, or your own; see docs/outcomes.md.
outcome: {event: hospital_death, lookaheads: [24h, 72h]}

# Severity scores to evaluate on the same rows. They are never model inputs.
comparators: [qsofa, sofa]

# Each ICU is held out in turn. With one ICU, use {scheme: k_fold}.
validation: {scheme: leave_one_site_out}

# Also: logistic, lasso, elastic_net, random_forest, mlp, additive, points, ensemble
models: [xgboost]
calibration: auto # also: isotonic, logistic, none
