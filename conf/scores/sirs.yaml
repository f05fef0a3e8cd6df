name: sirs
title: SIRS
items:
  temperature:
    concept: temperature
    bands: [{below: 36, points: 1}, {above: 38, points: 1}]
  heart_rate:
    concept: heart_rate
    bands: [{above: 90, points: 1}]
  respiration:
    rules:
      - {concept: resp_rate, bands: [{above: 20, points: 1}]}
      - {concept: paco2, bands: [{below: 32, points: 1}]}
  white_cells:
    rules:
      - {concept: wbc, bands: [{below: 4, points: 1}, {above: 12, points: 1}]}
      - {concept: bands_percent, bands: [{above: 10, points: 1}]}
