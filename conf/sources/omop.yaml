# The OMOP concept ids that need a rule of their own. conf/standards/codes.yaml has those of plain measurements.
extends: antibiotics
tables:
  measurement: # and observation
    codes:
      36303946: [plateau_pressure, &ventilated {concept: ventilation, flag: true}]
      3012410: [tidal_volume_set, *ventilated]
      21490854: tidal_volume # observed or set, in MIMIC-IV
      1988610: {concept: dialysis, flag: true, lasts: 2h} # blood flow in the circuit
      4036936: # oxygen device, as text
        - concept: supplemental_oxygen
          text: {None: 0, Room air: 0, "*tube*": 1, "*cannula*": 1, "*mask*": 1, "*rebreather*": 1, Face tent: 1,
                 Aerosol*: 1, High flow*: 1, Ventilator: 1}
        - concept: ventilation
          text: {Endotracheal tube: 1, Tracheostomy tube: 1, None: 0, Room air: 0, "*cannula*": 0, "*mask*": 0,
                 "*rebreather*": 0, Face tent: 0, Aerosol*: 0, High flow*: 0}
        - concept: noninvasive_ventilation
          text: {Bipap*: 1, CPAP*: 1, None: 0, Room air: 0, "*tube*": 0, "*cannula*": 0, "*mask*": 0,
                 "*rebreather*": 0, Face tent: 0, Aerosol*: 0, High flow*: 0}
      3023368: &culture {concept: culture, value: 1} # blood
      3026008: *culture # urine
      3040827: *culture # anal swab
      4015189: *culture # sputum
      4024958: *culture # throat
      4107893: *culture # blood

  procedure_occurrence:
    codes:
      4230167: &ventilation {concept: ventilation, value: 1}
      4097246: *ventilation
      4013354: &intubation {concept: ventilation, value: 1, ignore_end: true}
      4202832: *intubation
      4150627: {concept: ventilation, value: 0, ignore_end: true} # extubation
      4177224: &mask {concept: noninvasive_ventilation, value: 1, lasts: 6h}
      40486624: *mask
      # `lasts` applies to a row without an end, as in version 5.3.
      37018292: &continuous {concept: dialysis, value: 1, lasts: 24h}
      4051330: *continuous # haemofiltration
      4049846: *continuous # haemodiafiltration
      4051326: &session {concept: dialysis, value: 1, lasts: 4h} # haemodialysis
      4120120: *session

  device_exposure:
    codes:
      4097216: *ventilation # endotracheal tube

  drug_exposure:
    codes: # The ingredient, then AmsterdamUMCdb's products.
      1321341: norepinephrine
      2907531: norepinephrine
      40072394: norepinephrine
      1343916: epinephrine
      19076867: epinephrine
      40038600: epinephrine
      1337860: dopamine
      36411287: dopamine
      1337720: dobutamine
      21088391: dobutamine
      1135766: phenylephrine
      40074086: phenylephrine
      1507835: vasopressin
      1368671: milrinone
      1361711: nitroglycerin
      35132166: nitroglycerin
      1318137: nicardipine
      40740720: nicardipine
      753626: propofol
      36896005: propofol
      40076610: propofol
      708298: midazolam
      1537583: midazolam
      19061088: dexmedetomidine
      40157263: amiodarone
      36280507: furosemide
      42483384: fentanyl
    patterns: # For a drug's name in `concept`, or else its source value. The patterns of antibiotics come first.
      "*caine*": [] # local anaesthetics with epinephrine
      "*tablet*": []
      "*inhal*": []
      "*nasal*": []
      "*norepinephrine*": norepinephrine
      "*noradrenalin*": norepinephrine
      "*epinephrine*": epinephrine
      "*adrenalin*": epinephrine
      "*dopamine*": dopamine
      "*dobutamine*": dobutamine
      "*phenylephrine*": phenylephrine
      "*vasopressin*": vasopressin
      "*milrinone*": milrinone
      "*propofol*": propofol
      "*midazolam*": midazolam
      "*dexmedetomidine*": dexmedetomidine
