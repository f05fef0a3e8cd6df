name: sofa
title: SOFA
items:
  respiration:
    rules:
      - concept: pf_ratio
        bands: [{below: 300, points: 2}, {below: 400, points: 1}]
      - concept: pf_ratio
        context: {during: [{concept: ventilation}]}
        bands: [{below: 100, points: 4}, {below: 200, points: 3}]
  coagulation:
    concept: platelets
    bands:
      - {below: 20, points: 4}
      - {below: 50, points: 3}
      - {below: 100, points: 2}
      - {below: 150, points: 1}
  liver:
    concept: bilirubin
    bands:
      - {below: 1.2, points: 0}
      - {below: 2, points: 1}
      - {below: 6, points: 2}
      - {below: 12, points: 3}
      - {points: 4}
  circulation:
    rules:
      - concept: map
        bands: [{below: 70, points: 1}]
      - concept: dobutamine
        bands: [{above: 0, points: 2}]
      - concept: dopamine
        bands:
          - {above: 15, points: 4}
          - {above: 5, points: 3}
          - {above: 0, points: 2}
      - concept: epinephrine
        bands: [{above: 0.1, points: 4}, {above: 0, points: 3}]
      - concept: norepinephrine
        bands: [{above: 0.1, points: 4}, {above: 0, points: 3}]
  brain:
    concept: gcs
    context: unsedated
    bands:
      - {below: 6, points: 4}
      - {below: 10, points: 3}
      - {below: 13, points: 2}
      - {below: 15, points: 1}
  kidney:
    rules:
      - concept: creatinine
        bands:
          - {at_least: 5, points: 4}
          - {at_least: 3.5, points: 3}
          - {at_least: 2, points: 2}
          - {at_least: 1.2, points: 1}
      - concept: urine_output
        statistic: sum
        bands: [{below: 200, points: 4}, {below: 500, points: 3}]
