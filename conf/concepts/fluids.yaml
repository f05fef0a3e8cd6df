# Fluid output, in mL for each entry, and renal replacement.

urine_output:
  description: Urine, net of bladder irrigant
  unit: mL
  range: [0, 5000]
  kind: amount

chest_tube_output:
  description: Chest tube drainage
  unit: mL
  range: [0, 5000]
  kind: amount

gastric_output:
  description: Gastric drainage and vomit
  unit: mL
  range: [0, 5000]
  kind: amount

ultrafiltrate:
  description: Fluid removed by dialysis
  unit: mL
  range: [0, 10000]
  kind: amount

dialysis:
  description: On renal replacement therapy of any kind
  range: [0, 1]
  normal: 0
  kind: episode
