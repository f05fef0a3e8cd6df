# The blood count, and iron. G/L is giga per litre here, and m/µL millions.

hemoglobin:
  description: Haemoglobin
  unit: g/dL
  range: [1, 25]
  normal: 14
  units: {mmol/L: 1.6113}

hematocrit:
  description: Haematocrit
  unit: "%"
  range: [5, 80]
  normal: 42
  units: {L/L: 100}
  rescue: [fraction]

rbc:
  description: Red cells
  unit: 10^12/L
  range: [0.3, 10]
  normal: 4.7
  units: {m/µL: 1, m/mcL: 1, T/L: 1}

mcv:
  description: Mean corpuscular volume
  unit: fL
  range: [40, 160]
  normal: 90

mch:
  description: Mean corpuscular haemoglobin
  unit: pg
  range: [10, 60]
  normal: 30

mchc:
  description: Mean corpuscular haemoglobin concentration
  unit: g/dL
  range: [20, 55]
  normal: 34
  units: {"%": 1}

rdw:
  description: Red cell distribution width
  unit: "%"
  range: [5, 50]
  normal: 13

reticulocytes:
  description: Reticulocytes, of red cells
  unit: "%"
  range: [0, 60]
  normal: 1.2

platelets:
  description: Platelets
  unit: 10^9/L
  range: [0, 3000]
  normal: 250
  units: {G/L: 1}

wbc:
  description: White cells
  unit: 10^9/L
  range: [0, 1000]
  normal: 7.5
  units: {G/L: 1}

neutrophils_percent:
  description: Neutrophils, of white cells
  unit: "%"
  range: [0, 100]
  normal: 60

lymphocytes_percent:
  description: Lymphocytes, of white cells
  unit: "%"
  range: [0, 100]
  normal: 30

monocytes_percent:
  description: Monocytes, of white cells
  unit: "%"
  range: [0, 100]
  normal: 6

eosinophils_percent:
  description: Eosinophils, of white cells
  unit: "%"
  range: [0, 100]
  normal: 2

basophils_percent:
  description: Basophils, of white cells
  unit: "%"
  range: [0, 100]
  normal: 0.5

bands_percent:
  description: Band forms, of white cells
  unit: "%"
  range: [0, 100]
  normal: 0

neutrophils:
  description: "Neutrophils: white cells × their share"
  unit: 10^9/L
  range: [0, 500]
  normal: 4.5
  units: {G/L: 1}
  derive: {at: [neutrophils_percent], within: 1h, terms: [{of: [wbc, neutrophils_percent], weight: 0.01}]}

lymphocytes:
  description: "Lymphocytes: white cells × their share"
  unit: 10^9/L
  range: [0, 1000]
  normal: 2
  units: {G/L: 1}
  derive: {at: [lymphocytes_percent], within: 1h, terms: [{of: [wbc, lymphocytes_percent], weight: 0.01}]}

monocytes:
  description: "Monocytes: white cells × their share"
  unit: 10^9/L
  range: [0, 500]
  normal: 0.5
  units: {G/L: 1}
  derive: {at: [monocytes_percent], within: 1h, terms: [{of: [wbc, monocytes_percent], weight: 0.01}]}

eosinophils:
  description: "Eosinophils: white cells × their share"
  unit: 10^9/L
  range: [0, 200]
  normal: 0.15
  units: {G/L: 1}
  derive: {at: [eosinophils_percent], within: 1h, terms: [{of: [wbc, eosinophils_percent], weight: 0.01}]}

basophils:
  description: "Basophils: white cells × their share"
  unit: 10^9/L
  range: [0, 100]
  normal: 0.04
  units: {G/L: 1}
  derive: {at: [basophils_percent], within: 1h, terms: [{of: [wbc, basophils_percent], weight: 0.01}]}

neutrophil_lymphocyte_ratio:
  description: Neutrophils ÷ lymphocytes
  range: [0, 1000]
  normal: 2
  derive: {at: [neutrophils], within: 1h, terms: [{of: [neutrophils], per: [lymphocytes]}]}

iron:
  description: Iron
  unit: µg/dL
  range: [1, 2000]
  normal: 100
  units: {µmol/L: 5.585}

transferrin:
  description: Transferrin
  unit: mg/dL
  range: [10, 800]
  normal: 270

haptoglobin:
  description: Haptoglobin
  unit: mg/dL
  range: [0, 1200]
  normal: 120
