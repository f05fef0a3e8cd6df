# Continuous infusions. A rate of 0 means that the drug is not running.

norepinephrine:
  description: Norepinephrine
  unit: µg/kg/min
  range: [0, 5]
  normal: 0
  kind: rate

epinephrine:
  description: Epinephrine
  unit: µg/kg/min
  range: [0, 5]
  normal: 0
  kind: rate

dopamine:
  description: Dopamine
  unit: µg/kg/min
  range: [0, 60]
  normal: 0
  kind: rate

dobutamine:
  description: Dobutamine
  unit: µg/kg/min
  range: [0, 60]
  normal: 0
  kind: rate

phenylephrine:
  description: Phenylephrine
  unit: µg/kg/min
  range: [0, 20]
  normal: 0
  kind: rate

vasopressin:
  description: Vasopressin
  unit: U/min
  range: [0, 0.5]
  normal: 0
  kind: rate
  rescue: [U/h]

milrinone:
  description: Milrinone
  unit: µg/kg/min
  range: [0, 2]
  normal: 0
  kind: rate

unspecified_vasopressor:
  description: On a vasopressor that the record does not name
  range: [0, 1]
  normal: 0
  kind: episode

vasopressors:
  description: On norepinephrine, epinephrine, dopamine, phenylephrine, vasopressin or an unspecified vasopressor
  range: [0, 1]
  normal: 0
  kind: episode
  derive:
    at: [norepinephrine, epinephrine, dopamine, phenylephrine, vasopressin, unspecified_vasopressor]
    terms:
      - {of: [norepinephrine]}
      - {of: [epinephrine]}
      - {of: [dopamine]}
      - {of: [phenylephrine]}
      - {of: [vasopressin]}
      - {of: [unspecified_vasopressor]}
    missing: zero
    flag: true

vasoactive_inotropic_score:
  description: Vasoactive-inotropic score
  range: [0, 2000]
  normal: 0
  derive:
    at: [dopamine, dobutamine, epinephrine, norepinephrine, milrinone, vasopressin]
    terms:
      - {of: [dopamine]}
      - {of: [dobutamine]}
      - {of: [epinephrine], weight: 100}
      - {of: [norepinephrine], weight: 100}
      - {of: [milrinone], weight: 10}
      - {of: [vasopressin], per: [weight], weight: 10000}
    missing: zero

nitroglycerin:
  description: Nitroglycerin
  unit: µg/kg/min
  range: [0, 20]
  normal: 0
  kind: rate

nicardipine:
  description: Nicardipine
  unit: µg/kg/min
  range: [0, 10]
  normal: 0
  kind: rate

amiodarone:
  description: Amiodarone
  unit: mg/min
  range: [0, 20]
  normal: 0
  kind: rate

propofol:
  description: Propofol
  unit: µg/kg/min
  range: [0, 300]
  normal: 0
  kind: rate

midazolam:
  description: Midazolam
  unit: mg/h
  range: [0, 100]
  normal: 0
  kind: rate

dexmedetomidine:
  description: Dexmedetomidine
  unit: µg/kg/h
  range: [0, 5]
  normal: 0
  kind: rate

fentanyl:
  description: Fentanyl
  unit: µg/h
  range: [0, 2000]
  normal: 0
  kind: rate

insulin:
  description: Insulin
  unit: U/h
  range: [0, 200]
  normal: 0
  kind: rate

heparin:
  description: Heparin
  unit: U/h
  range: [0, 10000]
  normal: 0
  kind: rate

furosemide:
  description: Furosemide
  unit: mg/h
  range: [0, 200]
  normal: 0
  kind: rate
