# Markers of heart injury and of inflammation.

troponin_i:
  description: Troponin I
  unit: ng/mL
  range: [0, 1000]
  normal: 0.01

troponin_t:
  description: Troponin T
  unit: ng/mL
  range: [0, 100]
  normal: 0.01

ck:
  description: Creatine kinase
  unit: U/L
  range: [1, 1000000]
  normal: 100

ck_mb:
  description: Creatine kinase MB
  unit: ng/mL
  range: [0, 2000]
  normal: 2

bnp:
  description: B-type natriuretic peptide
  unit: pg/mL
  range: [0, 100000]
  normal: 40

nt_probnp:
  description: N-terminal pro-B-type natriuretic peptide
  unit: pg/mL
  range: [0, 500000]
  normal: 100

crp:
  description: C-reactive protein
  unit: mg/L
  range: [0, 750]
  normal: 3
  rescue: [mg/L] # Some eICU hospitals label mg/L as mg/dL.

procalcitonin:
  description: Procalcitonin
  unit: ng/mL
  range: [0, 2000]
  normal: 0.05

ferritin:
  description: Ferritin
  unit: ng/mL
  range: [1, 500000]
  normal: 120

esr:
  description: Erythrocyte sedimentation rate
  unit: mm/h
  range: [0, 200]
  normal: 10

interleukin_6:
  description: Interleukin 6
  unit: pg/mL
  range: [0, 1000000]
  normal: 3
