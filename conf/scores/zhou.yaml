# Zhou 2020. The points are log-odds without the intercept, so they rank patients but give no risk.
# The terms for coronary disease, lymphocytes and a D-dimer of 500 to 1000 are not checked against the paper.
name: zhou
title: Zhou 2020
statistic: last
window: stay
items:
  age: {attribute: age, coefficient: 0.0953, mean: 56}
  coronary_disease: {attribute: coronary_disease, points: 0.7608}
  lymphocytes: {concept: lymphocytes, coefficient: -1.6607, mean: 1}
  d_dimer:
    concept: d_dimer
    bands: [{above: 1000, points: 2.9134}, {above: 500, points: 0.7608}]
parts:
  - {score: sofa, coefficient: 1.7317}
