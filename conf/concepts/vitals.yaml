# Vital signs and body measures. Ranges are wide limits of plausibility for adults, not normal ranges.

heart_rate:
  description: Heart rate
  unit: /min
  range: [1, 300]
  normal: 80

sbp:
  description: Systolic blood pressure, invasive or by cuff
  unit: mmHg
  range: [1, 400]
  normal: 120

dbp:
  description: Diastolic blood pressure, invasive or by cuff
  unit: mmHg
  range: [1, 300]
  normal: 70

map:
  description: Mean arterial pressure, invasive or by cuff
  unit: mmHg
  range: [1, 300]
  normal: 85

resp_rate:
  description: Respiratory rate, as observed
  unit: /min
  range: [1, 100]
  normal: 16

spo2:
  description: Oxygen saturation by pulse oximetry
  unit: "%"
  range: [1, 100]
  normal: 98
  rescue: [fraction, "%"]

temperature:
  description: Body temperature
  unit: °C
  range: [25, 45]
  normal: 37
  rescue: [°C, °F]

height:
  description: Height
  unit: cm
  range: [100, 250]
  normal: 170
  rescue: [m]

weight:
  description: Body weight
  unit: kg
  range: [20, 500]
  normal: 75

bmi:
  description: Body mass index
  unit: kg/m2
  range: [8, 150]
  normal: 24
  derive:
    at: [weight, height]
    terms: [{of: [weight], per: [height, height], weight: 10000}]
