# The liver, the pancreas and plasma proteins.

bilirubin:
  description: Total bilirubin
  unit: mg/dL
  range: [0, 100]
  normal: 0.7
  units: {µmol/L: 0.05847953216374269} # 1 ÷ 17.1

direct_bilirubin:
  description: Direct bilirubin
  unit: mg/dL
  range: [0, 80]
  normal: 0.2
  units: {µmol/L: 0.05847953216374269} # 1 ÷ 17.1

alt:
  description: Alanine aminotransferase
  unit: U/L
  range: [1, 30000]
  normal: 25

ast:
  description: Aspartate aminotransferase
  unit: U/L
  range: [1, 50000]
  normal: 25

alp:
  description: Alkaline phosphatase
  unit: U/L
  range: [5, 6000]
  normal: 80

ggt:
  description: Gamma-glutamyl transferase
  unit: U/L
  range: [1, 10000]
  normal: 30

ldh:
  description: Lactate dehydrogenase
  unit: U/L
  range: [20, 50000]
  normal: 180

albumin:
  description: Albumin
  unit: g/dL
  range: [0.5, 7]
  normal: 4.2

total_protein:
  description: Total protein
  unit: g/dL
  range: [1, 16]
  normal: 7

globulin:
  description: Globulin
  unit: g/dL
  range: [0.1, 12]
  normal: 2.8

ammonia:
  description: Ammonia
  unit: µmol/L
  range: [1, 2500]
  normal: 30
  units: {µg/dL: 0.5872}

amylase:
  description: Amylase
  unit: U/L
  range: [1, 30000]
  normal: 60

lipase:
  description: Lipase
  unit: U/L
  range: [1, 100000]
  normal: 35
