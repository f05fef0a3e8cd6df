name: physionet-2012-families
description: Six model families against SOFA and SAPS II, for death in hospital at 48 hours.
samples: {at: 48h}
features:
  - attributes: [age, sex]
  - {concepts: all, window: stay, statistics: [min, max, mean, last]}
outcome: {event: hospital_death, lookaheads: [stay]}
comparators: [sofa, saps2]
models:
  - {family: xgboost, settings: {max_depth: 5, learning_rate: 0.08}}
  - logistic
  - lasso
  - elastic_net
  - random_forest
  - mlp
calibration: isotonic
