# docs/accuracy.md gives the results, and how the study was chosen.
name: physionet-2012
description: Death in hospital, from the first 48 hours in the unit, as in the PhysioNet 2012 challenge.
samples: {at: 48h}
features:
  - attributes: [age, sex, site]
  - scores: [sofa, saps2, apache2, saps3, news2, recoils, smit_icu, smit_24h]
  - {concepts: all, window: stay, statistics: [p10, p90, mean, last, count, slope, sd, recency]}
  - {concepts: all, window: 24h, statistics: [mean], lags: 1, differences: true}
  - {concepts: all, window: 12h, statistics: [mean, min, max]}
  - {concepts: urine_output, window: stay, statistics: [sum]}
  - {concepts: urine_output, window: 24h, statistics: [sum], lags: 1, differences: true}
  - {concepts: urine_output, window: 12h, statistics: [sum]}
  - {concepts: urine_output, window: 6h, statistics: [sum]}
preprocessing: {leave_out: ["*_mean_24h", "*_mean_24h_lag1"]} # Only their difference is used.
outcome: {event: hospital_death, lookaheads: [stay]}
soft_labels: # Survivors who died soon after discharge, or who stayed long, get fractional targets. Both are in days.
  survival: {0: 0.7, 60: 0.4, 365: 0}
  length_of_stay: {0: 0, 40: 0.3}
calibration: logistic
threshold: break_even
models:
  - family: ensemble
    members: &members
      - family: xgboost
        settings: &shallow {
          trees: 1800, early_stopping: 0, learning_rate: 0.015, max_depth: 4,
          subsample: 0.5, colsample_bytree: 0.07, reg_lambda: 30, max_bin: 32,
        }
      - &additive {family: additive, settings: {l1_ratio: 0.15, penalty: 0.007}}

variants:
  ablation: # Each model lacks one component of the study.
    models:
      - {name: whole, family: ensemble, members: *members}
      - {name: hard_labels, family: ensemble, members: *members, soft_labels: {}}
      - {name: no_scores, family: ensemble, members: *members, preprocessing: {leave_out: ["*_score", "*_mean_24h", "*_mean_24h_lag1"]}}
      - name: no_counts_or_trends
        family: ensemble
        members: *members
        preprocessing: {leave_out: ["*_count_*", "*_recency_*", "*_slope_*", "*_sd_*", "*_mean_24h*"]}
      - {name: trees_alone, family: xgboost, settings: *shallow}
      - {name: default_trees, family: xgboost, settings: {max_depth: 5, learning_rate: 0.08}}
      - *additive
    evaluation.explanations: null
