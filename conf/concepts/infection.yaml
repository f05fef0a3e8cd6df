# The evidence of a suspected infection, where each row is an occurrence with the value 1, and sepsis labels.

antibiotic:
  description: The start of an order or a dose of a systemic antibacterial drug
  range: [0, 1]

culture:
  description: A specimen taken for microbiology
  range: [0, 1]

prior_culture:
  description: A specimen taken from 7 days to 24 h before admission
  range: [0, 1]
  label_only: true

icu_hours:
  description: Hours in the ICU, as each row of the PhysioNet Challenge 2019 states them
  unit: h
  range: [0, 8760]

sepsis_label:
  description: The label of the PhysioNet Challenge 2019, which is 1 from 6 h before the onset of sepsis
  range: [0, 1]
  label_only: true
