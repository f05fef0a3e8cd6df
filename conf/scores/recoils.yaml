# Plečko 2022, as printed. At hour 24 the window is the published one: a day either side of admission.
name: recoils
title: RECOILS
window: 48h
items:
  age:
    attribute: age
    bands:
      - {below: 60, points: 0}
      - {below: 65, points: 2}
      - {below: 70, points: 4}
      - {below: 75, points: 6}
      - {points: 7}
  paco2:
    concept: paco2
    bands: [{at_least: 72, points: 3}, {at_least: 60, points: 1}]
  gcs:
    concept: gcs
    context: unsedated
    bands: [{below: 7, points: 1}]
  pf_ratio:
    concept: pf_ratio
    bands: [{below: 100, points: 2}, {below: 300, points: 1}]
  ph:
    concept: ph
    bands:
      - {below: 6.85, points: 6}
      - {below: 7.15, points: 3}
      - {below: 7.3, points: 2}
      - {below: 7.4, points: 1}
  platelets:
    concept: platelets
    bands: [{below: 40, points: 3}, {below: 120, points: 1}]
  temperature:
    concept: temperature
    bands: [{at_least: 38, points: 1}]
  bun:
    concept: bun
    bands:
      - {below: 30, points: 0}
      - {below: 35, points: 1}
      - {below: 40, points: 2}
      - {points: 3}
risk: {intercept: -2.9, slope: 0.25}
