# RECOILS as its authors' code computes it: a value that equals a lower threshold also scores.
name: recoils_inclusive
title: RECOILS (inclusive limits)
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
    bands: [{at_most: 7, points: 1}]
  pf_ratio:
    concept: pf_ratio
    bands: [{at_most: 100, points: 2}, {at_most: 300, points: 1}]
  ph:
    concept: ph
    bands:
      - {at_most: 6.85, points: 6}
      - {at_most: 7.15, points: 3}
      - {at_most: 7.3, points: 2}
      - {at_most: 7.4, points: 1}
  platelets:
    concept: platelets
    bands: [{at_most: 40, points: 3}, {at_most: 120, points: 1}]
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
