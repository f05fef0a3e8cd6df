# Invasive monitoring of the circulation, and indices derived from the vital signs.

cvp:
  description: Central venous pressure
  unit: mmHg
  range: [-10, 50]
  normal: 6

pa_systolic:
  description: Pulmonary artery pressure, systolic
  unit: mmHg
  range: [1, 150]
  normal: 25

pa_diastolic:
  description: Pulmonary artery pressure, diastolic
  unit: mmHg
  range: [0, 100]
  normal: 10

pa_mean:
  description: Pulmonary artery pressure, mean
  unit: mmHg
  range: [1, 120]
  normal: 15

wedge_pressure:
  description: Pulmonary artery wedge pressure
  unit: mmHg
  range: [0, 60]
  normal: 10

cardiac_output:
  description: Cardiac output
  unit: L/min
  range: [0.3, 25]
  normal: 5

svo2:
  description: Mixed venous oxygen saturation
  unit: "%"
  range: [5, 100]
  normal: 70
  rescue: [fraction, "%"]

bladder_pressure:
  description: Intra-abdominal pressure, measured in the bladder
  unit: mmHg
  range: [0, 60]
  normal: 6

shock_index:
  description: Heart rate ÷ systolic pressure
  range: [0.05, 10]
  normal: 0.65
  derive: {at: [sbp], within: 1h, terms: [{of: [heart_rate], per: [sbp]}]}
