# Electrolytes, kidney function and metabolism, in blood.

sodium:
  description: Sodium
  unit: mmol/L
  range: [90, 215]
  normal: 140
  units: {mEq/L: 1}

potassium:
  description: Potassium
  unit: mmol/L
  range: [0.5, 15]
  normal: 4.2
  units: {mEq/L: 1}

chloride:
  description: Chloride
  unit: mmol/L
  range: [50, 175]
  normal: 103
  units: {mEq/L: 1}

bicarbonate:
  description: Bicarbonate
  unit: mmol/L
  range: [1, 70]
  normal: 24
  units: {mEq/L: 1}

anion_gap:
  description: Anion gap
  unit: mmol/L
  range: [-15, 70]
  normal: 12
  units: {mEq/L: 1}

calcium:
  description: Total calcium
  unit: mg/dL
  range: [2, 25]
  normal: 9.4
  units: {mmol/L: 4.008, mEq/L: 2.004}

ionized_calcium:
  description: Ionised calcium
  unit: mmol/L
  range: [0.4, 2.5]
  normal: 1.2
  units: {mg/dL: 0.2495, mEq/L: 0.5}
  rescue: [mmol/L] # Some eICU hospitals label mmol/L as mg/dL.

magnesium:
  description: Magnesium
  unit: mg/dL
  range: [0.1, 20]
  normal: 2
  units: {mmol/L: 2.4307, mEq/L: 1.2153}

phosphate:
  description: Phosphate
  unit: mg/dL
  range: [0.1, 40]
  normal: 3.5
  units: {mmol/L: 3.097}

glucose:
  description: Glucose
  unit: mg/dL
  range: [5, 2500]
  normal: 100
  units: {mmol/L: 18.016}

bun:
  description: Urea nitrogen; urea in mmol/L is converted
  unit: mg/dL
  range: [1, 300]
  normal: 14
  units: {mmol/L: 2.8}

creatinine:
  description: Creatinine
  unit: mg/dL
  range: [0.1, 60]
  normal: 0.9
  units: {µmol/L: 0.011312217194570135} # 1 ÷ 88.4

prior_creatinine:
  description: Creatinine from 7 days to 24 h before admission
  unit: mg/dL
  range: [0.1, 60]
  units: {µmol/L: 0.011312217194570135}
  label_only: true

urea_creatinine_ratio:
  description: Urea in mmol/L ÷ creatinine in µmol/L
  range: [0.001, 5]
  normal: 0.06
  derive: # The weight is 1 ÷ (2.8 × 88.4).
    at: [bun, creatinine]
    within: 6h
    terms: [{of: [bun], per: [creatinine], weight: 0.004040077569489334}]

egfr:
  description: Estimated glomerular filtration rate, as the laboratory reports it
  unit: mL/min/1.73m2
  range: [0, 300]
  normal: 100

uric_acid:
  description: Uric acid
  unit: mg/dL
  range: [0.1, 50]
  normal: 5
  units: {µmol/L: 0.016812}

osmolality:
  description: Osmolality
  unit: mOsm/kg
  range: [180, 500]
  normal: 290
  units: {mmol/kg: 1}

hba1c:
  description: Glycated haemoglobin
  unit: "%"
  range: [2, 25]
  normal: 5.3

cholesterol:
  description: Total cholesterol
  unit: mg/dL
  range: [10, 1500]
  normal: 180
  units: {mmol/L: 38.67}

hdl:
  description: HDL cholesterol
  unit: mg/dL
  range: [1, 250]
  normal: 55
  units: {mmol/L: 38.67}

ldl:
  description: LDL cholesterol
  unit: mg/dL
  range: [1, 1000]
  normal: 100
  units: {mmol/L: 38.67}

triglycerides:
  description: Triglycerides
  unit: mg/dL
  range: [5, 20000]
  normal: 110
  units: {mmol/L: 88.57}

tsh:
  description: Thyroid-stimulating hormone
  unit: mU/L
  range: [0, 1000]
  normal: 2

free_t4:
  description: Free thyroxine
  unit: ng/dL
  range: [0, 15]
  normal: 1.2
  units: {pmol/L: 0.07769}

cortisol:
  description: Cortisol
  unit: µg/dL
  range: [0, 500]
  normal: 15
  units: {nmol/L: 0.03625}
