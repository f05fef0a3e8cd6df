name: demo
description: Death in hospital within 12 to 72 hours, from recent vitals and labs.
cohort: {min_age: 18}
samples: {every: 6h}
features:
  - attributes: [age, sex]
  - concepts: [heart_rate, sbp, map, resp_rate, spo2, temperature, gcs]
    window: 6h
    statistics: [mean, p10, p90]
    lags: 1
    differences: true
  - concepts: [fio2, lactate, creatinine, bun, bilirubin, platelets, wbc, bicarbonate]
    window: 24h
    statistics: [last]
outcome: {event: hospital_death, lookaheads: [12h, 24h, 48h, 72h]}
comparators: [qsofa, mews]
