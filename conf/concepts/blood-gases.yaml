# Blood gases. The arterial concepts use only arterial specimens, if the source distinguishes them.

ph:
  description: Arterial pH
  range: [6.3, 8.4]
  normal: 7.4

pao2:
  description: Arterial oxygen tension
  unit: mmHg
  range: [15, 720]
  normal: 95

paco2:
  description: Arterial carbon dioxide tension
  unit: mmHg
  range: [5, 250]
  normal: 40

sao2:
  description: Arterial oxygen saturation
  unit: "%"
  range: [1, 100]
  normal: 97
  rescue: [fraction, "%"]

venous_ph:
  description: Venous pH
  range: [6.3, 8.4]
  normal: 7.36

venous_pco2:
  description: Venous carbon dioxide tension
  unit: mmHg
  range: [5, 250]
  normal: 46

base_excess:
  description: Base excess
  unit: mmol/L
  range: [-50, 50]
  normal: 0
  units: {mEq/L: 1}

total_co2:
  description: Total carbon dioxide
  unit: mmol/L
  range: [1, 80]
  normal: 25
  units: {mEq/L: 1}

lactate:
  description: Lactate
  unit: mmol/L
  range: [0.1, 40]
  normal: 1
  units: {mEq/L: 1, mg/dL: 0.111}

carboxyhemoglobin:
  description: Carboxyhaemoglobin
  unit: "%"
  range: [0, 100]
  normal: 1

methemoglobin:
  description: Methaemoglobin
  unit: "%"
  range: [0, 100]
  normal: 0.5
