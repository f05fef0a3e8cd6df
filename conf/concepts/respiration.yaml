# Oxygen therapy and mechanical ventilation.

fio2:
  description: Inspired oxygen
  unit: "%"
  range: [20, 100]
  normal: 21
  rescue: ["%", fraction]

oxygen_flow:
  description: Oxygen flow
  unit: L/min
  range: [0, 80]
  normal: 0

supplemental_oxygen:
  description: On any oxygen device or a ventilator
  range: [0, 1]
  normal: 0
  kind: episode

ventilation:
  description: On invasive mechanical ventilation
  range: [0, 1]
  normal: 0
  kind: episode

noninvasive_ventilation:
  description: On CPAP or bilevel ventilation by mask
  range: [0, 1]
  normal: 0
  kind: episode

ventilator_mode:
  description: 0 standby, 1 non-invasive, 2 spontaneous, 3 partly controlled, 4 controlled
  range: [0, 4]
  normal: 0

peep:
  description: Positive end-expiratory pressure
  unit: cmH2O
  range: [0, 60]

peak_pressure:
  description: Peak inspiratory pressure
  unit: cmH2O
  range: [0, 100]

plateau_pressure:
  description: Plateau pressure
  unit: cmH2O
  range: [0, 100]

mean_airway_pressure:
  description: Mean airway pressure
  unit: cmH2O
  range: [0, 80]

pressure_support:
  description: Pressure support
  unit: cmH2O
  range: [0, 60]

tidal_volume:
  description: Tidal volume, as observed
  unit: mL
  range: [50, 2500]
  normal: 500
  rescue: [L]

tidal_volume_set:
  description: Tidal volume, as set
  unit: mL
  range: [50, 2500]
  rescue: [L]

minute_volume:
  description: Minute volume
  unit: L/min
  range: [0.1, 60]
  normal: 7

resp_rate_set:
  description: Respiratory rate, as set on the ventilator
  unit: /min
  range: [0, 80]

etco2:
  description: End-tidal carbon dioxide
  unit: mmHg
  range: [1, 150]
  normal: 38

infiltrates:
  description: 1 where chest imaging shows pulmonary infiltrates, else 0
  range: [0, 1]
  normal: 0

driving_pressure:
  description: Plateau pressure − PEEP
  unit: cmH2O
  range: [0, 80]
  derive: {at: [plateau_pressure], within: 4h, terms: [{of: [plateau_pressure]}, {of: [peep], weight: -1}]}

lung_compliance:
  description: Tidal volume ÷ driving pressure
  unit: mL/cmH2O
  range: [1, 300]
  derive: {at: [driving_pressure], within: 4h, terms: [{of: [tidal_volume], per: [driving_pressure]}]}

pf_ratio:
  description: PaO2 ÷ the FiO2 of the last 4 h, as a fraction
  unit: mmHg
  range: [10, 1000]
  normal: 450
  derive: {at: [pao2], within: 4h, terms: [{of: [pao2], per: [fio2], weight: 100}]}

sf_ratio:
  description: SpO2 ÷ the FiO2 of the last 4 h, as a fraction
  range: [1, 500]
  normal: 460
  derive: {at: [spo2], within: 4h, terms: [{of: [spo2], per: [fio2], weight: 100}]}

aa_gradient:
  description: Alveolar-arterial oxygen difference at sea level
  unit: mmHg
  range: [-100, 700]
  normal: 10
  derive:
    at: [pao2]
    within: 4h
    terms: [{of: [fio2], weight: 7.13}, {of: [paco2], weight: -1.25}, {of: [pao2], weight: -1}]
