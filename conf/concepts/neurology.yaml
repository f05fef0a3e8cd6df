# Consciousness, sedation and pain.

gcs:
  description: "Glasgow Coma Scale: the charted total, or the sum of its parts"
  range: [3, 15]
  normal: 15
  derive:
    at: [gcs_eye, gcs_verbal, gcs_motor]
    within: 6h
    terms: [{of: [gcs_eye]}, {of: [gcs_verbal]}, {of: [gcs_motor]}]

gcs_eye:
  description: Glasgow Coma Scale, eye opening
  range: [1, 4]
  normal: 4

gcs_verbal:
  description: Glasgow Coma Scale, verbal response; 1 where a tube prevents speech
  range: [1, 5]
  normal: 5

gcs_motor:
  description: Glasgow Coma Scale, motor response
  range: [1, 6]
  normal: 6

intubated:
  description: 1 where a tube made the verbal response untestable, else 0
  range: [0, 1]
  normal: 0

rass:
  description: Richmond Agitation-Sedation Scale
  range: [-5, 4]
  normal: 0

delirium:
  description: 1 for a positive delirium screen, 0 for a negative one
  range: [0, 1]
  normal: 0

pain_score:
  description: Pain, as rated from 0 to 10
  range: [0, 10]
  normal: 0

icp:
  description: Intracranial pressure
  unit: mmHg
  range: [-10, 150]
  normal: 10

cpp:
  description: Cerebral perfusion pressure
  unit: mmHg
  range: [-20, 200]
  normal: 75
