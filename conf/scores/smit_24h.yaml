# The authors' released L2 logistic model, before recalibration. The points are log-odds.
# `scale` converts icuflow's unit to the authors' unit, and a missing value is imputed with its mean.
name: smit_24h
title: Smit 2022, death within 24 h
statistic: last
window: stay
base: -4.6231
items:
  age: {attribute: age, coefficient: 0.4372, mean: 63.975, sd: 10.392}
  sex: {attribute: sex, categories: {M: -0.018894, F: 0.060108}} # -0.0337 × (male − 0.76084) ÷ 0.42657
  hour: {attribute: hour, coefficient: 0.0261, mean: 368.11, sd: 389.14}
  spo2: {concept: spo2, coefficient: -0.2855, mean: 94.201, sd: 3.6769}
  heart_rate: {concept: heart_rate, coefficient: 0.2392, mean: 89.042, sd: 19.262}
  sbp: {concept: sbp, coefficient: -0.1601, mean: 127.78, sd: 24.824}
  resp_rate: {concept: resp_rate, coefficient: 0.1078, mean: 23.651, sd: 7.1221}
  temperature: {concept: temperature, coefficient: -0.0249, mean: 37.249, sd: 1.0614}
  fio2: {concept: fio2, coefficient: 0.3979, mean: 49.262, sd: 18.864}
  sf_ratio: {concept: sf_ratio, coefficient: -0.0861, scale: 0.01, mean: 2.201, sd: 0.93817}
  pao2: {concept: pao2, coefficient: -0.1590, mean: 78.346, sd: 20.335}
  paco2: {concept: paco2, coefficient: 0.0535, mean: 47.493, sd: 13.652}
  ph: {concept: ph, coefficient: -0.2398, mean: 7.4096, sd: 0.080718}
  pf_ratio: {concept: pf_ratio, coefficient: 0.0057, mean: 186.8, sd: 111.54}
  base_excess: {concept: base_excess, coefficient: -0.1864, mean: 4.0137, sd: 5.2307}
  crp: {concept: crp, coefficient: 0.0363, mean: 124.19, sd: 111.23}
  hemoglobin: {concept: hemoglobin, coefficient: -0.1051, scale: 0.6206, mean: 6.449, sd: 1.2416}
  wbc: {concept: wbc, coefficient: 0.1585, mean: 11.854, sd: 5.3869}
  bun: {concept: bun, coefficient: -0.0010, scale: 0.357143, mean: 14.127, sd: 8.9998}
  magnesium: {concept: magnesium, coefficient: -0.0530, scale: 0.4114, mean: 0.96019, sd: 0.18333}
  sodium: {concept: sodium, coefficient: 0.2465, mean: 141.79, sd: 5.943}
  creatinine: {concept: creatinine, coefficient: 0.0572, scale: 88.4, mean: 104.33, sd: 99.201}
  ionized_calcium: {concept: ionized_calcium, coefficient: -0.0718, mean: 1.161, sd: 0.086629}
  potassium: {concept: potassium, coefficient: 0.1772, mean: 4.1874, sd: 0.53625}
  glucose: {concept: glucose, coefficient: -0.0078, scale: 0.0555062, mean: 8.2658, sd: 2.3872}
  urea_creatinine_ratio: {concept: urea_creatinine_ratio, coefficient: 0.1041, mean: 0.16522, sd: 0.090256}
  chloride: {concept: chloride, coefficient: -0.2283, mean: 106.07, sd: 5.9897}
  hematocrit: {concept: hematocrit, coefficient: -0.0293, scale: 0.01, mean: 0.32309, sd: 0.059546}
  platelets: {concept: platelets, coefficient: -0.1439, mean: 320, sd: 144.27}
  ast: {concept: ast, coefficient: 0.0116, mean: 82.619, sd: 328.36}
  ldh: {concept: ldh, coefficient: -0.0193, mean: 407.92, sd: 1287.4}
  alp: {concept: alp, coefficient: 0.0875, mean: 138.85, sd: 117.26}
  albumin: {concept: albumin, coefficient: -0.0907, scale: 10, mean: 24.088, sd: 5.9007}
  alt: {concept: alt, coefficient: 0.0576, mean: 85.754, sd: 186.87}
  gcs_eye: {concept: gcs_eye, coefficient: -0.1011, mean: 2.9372, sd: 1.3581}
  gcs_motor: {concept: gcs_motor, coefficient: -0.0019, mean: 4.104, sd: 2.3697}
risk: {slope: 1}
