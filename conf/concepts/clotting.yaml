# Coagulation.

inr:
  description: International normalised ratio
  range: [0.5, 30]
  normal: 1

pt:
  description: Prothrombin time
  unit: s
  range: [5, 200]
  normal: 12

ptt:
  description: Activated partial thromboplastin time
  unit: s
  range: [5, 500]
  normal: 30

fibrinogen:
  description: Fibrinogen
  unit: mg/dL
  range: [10, 2000]
  normal: 300

d_dimer:
  description: D-dimer, in fibrinogen-equivalent units
  unit: ng/mL
  range: [0, 200000]
  normal: 250
  units: {ng/mL FEU: 1, µg/mL FEU: 1000, mg/L FEU: 1000, ng/mL DDU: 2}
