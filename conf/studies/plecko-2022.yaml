# docs/papers/plecko-2022.md maps the paper's methods to these keys.
name: plecko-2022
description: A bedside point score for death in hospital, derived as RECOILS was, after Plečko et al. 2022.
clock: charted
cohort:
  min_age: 18
  measured:
    concepts: [crp, platelets, pf_ratio, ph, bun, temperature, paco2, resp_rate, gcs]
    within: 24h
    missing_at_most: 2
samples: {at: 24h}
features:
  - attributes: [age]
  # The worst values. At hour 24, a window of 48 h covers the days before and after admission.
  - concepts: [
      platelets, pf_ratio, ph, gcs, pao2, spo2, sf_ratio, lung_compliance,
      bicarbonate, albumin, lymphocytes, basophils, eosinophils,
    ]
    window: 48h
    statistics: [min]
  - concepts: [
      crp, bun, temperature, paco2, resp_rate, lactate, d_dimer, inr, ptt, procalcitonin,
      neutrophils, neutrophil_lymphocyte_ratio, bilirubin, alp, ldh, creatinine,
    ]
    window: 48h
    statistics: [max]
  - concepts: [wbc, fibrinogen, sodium, potassium, chloride, magnesium, phosphate]
    window: 48h
    statistics: [min, max]
outcome: {event: hospital_death, lookaheads: [stay], transfer: exclude}
comparators: [recoils, recoils_inclusive, isaric4c, sofa, saps3, age]
models:
  - family: points
    settings:
      variables: 10
      points_per_log_odds: 4
      cuts:
        age: {worst: high, low: 25, high: 75, step: 5}
        crp: {worst: high, low: 50, high: 470, step: 20}
        platelets: {worst: low, low: 20, high: 200, step: 20}
        pf_ratio: {worst: low, low: 50, high: 450, step: 50}
        ph: {worst: low, low: 6.55, high: 7.4, step: 0.05}
        bun: {worst: high, low: 15, high: 45, step: 5}
        temperature: {worst: high, low: 37.5, high: 40.25, step: 0.25}
        paco2: {worst: high, low: 46, high: 84, step: 2}
        resp_rate: {worst: high, low: 18, high: 34, step: 2}
        gcs: {worst: low, low: 4, high: 14, step: 1}
calibration: none # The score's own formula gives the risk.
validation: {scheme: holdout, by: site, share: 0.4}
evaluation:
  subgroups: [sex, admit_time]

variants:
  published-variables: # No screening: the ten variables that the paper's screening chose.
    features:
      - attributes: [age]
      - {concepts: [platelets, pf_ratio, ph, gcs], window: 48h, statistics: [min]}
      - {concepts: [crp, bun, temperature, paco2, resp_rate], window: 48h, statistics: [max]}
  covid:
    cohort.where: {covid19: true}
