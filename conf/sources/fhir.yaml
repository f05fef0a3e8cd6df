# The codes of FHIR resources, as system|code. `text|` matches the name where no coding is listed.
# sources/fhir/codes.py adds the LOINC codes of conf/standards, MIMIC-IV's item ids and the names of antibiotics.
tables:
  Observation:
    units: {"{score}": "", "{count}/min": /min, "{beat}/min": /min, "{breath}/min": /min, "{cells}/min": /min}
    codes:
      http://loinc.org|9270-0:
        - gcs_verbal
        - {concept: intubated, text: {"*-ETT": 1, "*intubat*": 1, "*endotracheal*": 1, "*": 0}}
      # Cultures of blood, urine, sputum, other fluids and unspecified specimens
      http://loinc.org|600-7: &culture {concept: culture, value: 1}
      http://loinc.org|630-4: *culture
      http://loinc.org|6460-0: *culture
      http://loinc.org|611-4: *culture
      http://loinc.org|6463-4: *culture
    patterns:
      http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-microbiology-test|*: *culture

  Procedure: # SNOMED CT needs a licence, so its procedures are matched by the text that the records give them.
    patterns:
      # Billing codes have no usable times, and MIMIC's other items are not read by their names.
      http*icd*|*: []
      http://mimic.mit.edu/*: []
      text|*weaning*: []
      text|*catheter*: []
      text|*fistula*: []
      text|*education*: []
      text|*non?invasive*ventilation*: &mask {concept: noninvasive_ventilation, value: 1}
      text|*noninvasive*ventilation*: *mask
      text|*mechanical ventilation*: &ventilated {concept: ventilation, value: 1}
      text|*invasive ventilation*: *ventilated
      text|*mandatory ventilation*: *ventilated
      text|artificial ventilation*: *ventilated
      text|artificial respiration*: *ventilated
      text|*extubation*: &extubated {concept: ventilation, value: 0, ignore_end: true}
      text|removal of endotracheal tube*: *extubated
      text|intubation: &intubated {concept: ventilation, value: 1, ignore_end: true}
      text|intubation (*: *intubated
      text|*tracheal intubation*: *intubated
      text|insertion of endotracheal tube*: *intubated
      text|continuous*filtration*: &continuous {concept: dialysis, value: 1}
      text|continuous*dialysis*: *continuous
      text|continuous renal replacement*: *continuous
      text|h*modialysis*: &session {concept: dialysis, value: 1, lasts: 4h}
      text|renal dialysis*: *session
      text|peritoneal dialysis*: *session

  MedicationRequest:
    patterns:
      http://www.whocc.no/atc|J01*: &antibiotic {concept: antibiotic, value: 1}

  MedicationAdministration:
    units: {"[iU]/h": U/h, "[IU]/h": U/h, "[iU]/min": U/min, "[IU]/min": U/min}
    codes: # Each drug's ATC code, and its RxNorm ingredient
      http://www.whocc.no/atc|C01CA03: norepinephrine
      http://www.nlm.nih.gov/research/umls/rxnorm|7512: norepinephrine
      http://www.whocc.no/atc|C01CA24: epinephrine
      http://www.nlm.nih.gov/research/umls/rxnorm|3992: epinephrine
      http://www.whocc.no/atc|C01CA04: dopamine
      http://www.nlm.nih.gov/research/umls/rxnorm|3628: dopamine
      http://www.whocc.no/atc|C01CA07: dobutamine
      http://www.nlm.nih.gov/research/umls/rxnorm|3616: dobutamine
      http://www.whocc.no/atc|C01CA06: phenylephrine
      http://www.nlm.nih.gov/research/umls/rxnorm|8163: phenylephrine
      http://www.whocc.no/atc|H01BA01: vasopressin
      http://www.nlm.nih.gov/research/umls/rxnorm|11149: vasopressin
      http://www.whocc.no/atc|C01CE02: milrinone
      http://www.nlm.nih.gov/research/umls/rxnorm|52769: milrinone
      http://www.whocc.no/atc|C01DA02: nitroglycerin
      http://www.nlm.nih.gov/research/umls/rxnorm|4917: nitroglycerin
      http://www.whocc.no/atc|C08CA04: nicardipine
      http://www.nlm.nih.gov/research/umls/rxnorm|7396: nicardipine
      http://www.whocc.no/atc|C01BD01: amiodarone
      http://www.nlm.nih.gov/research/umls/rxnorm|703: amiodarone
      http://www.whocc.no/atc|N01AX10: propofol
      http://www.nlm.nih.gov/research/umls/rxnorm|8782: propofol
      http://www.whocc.no/atc|N05CD08: midazolam
      http://www.nlm.nih.gov/research/umls/rxnorm|6960: midazolam
      http://www.whocc.no/atc|N05CM18: dexmedetomidine
      http://www.nlm.nih.gov/research/umls/rxnorm|48937: dexmedetomidine
      http://www.whocc.no/atc|N01AH01: fentanyl
      http://www.nlm.nih.gov/research/umls/rxnorm|4337: fentanyl
      http://www.whocc.no/atc|A10AB01: insulin
      http://www.nlm.nih.gov/research/umls/rxnorm|253182: insulin
      http://www.whocc.no/atc|B01AB01: heparin
      http://www.nlm.nih.gov/research/umls/rxnorm|5224: heparin
      http://www.whocc.no/atc|C03CA01: furosemide
      http://www.nlm.nih.gov/research/umls/rxnorm|4603: furosemide
    patterns:
      http://www.whocc.no/atc|J01*: *antibiotic
      # As in mimic-iv, the other items are not read by their names, and antibiotics come from the orders.
      http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-medication-icu|*: []
      # Names that contain one of the drugs below, and are not its infusion
      text|*topical*: []
      text|*caine*: []
      text|*flush*: []
      text|*racepinephrine*: []
      text|*remifentan*: []
      text|*transdermal*: []
      text|*patch*: []
      text|*nasal*: []
      # The first match applies, so norepinephrine comes before epinephrine.
      text|*norepinephrine*: norepinephrine
      text|*noradrenalin*: norepinephrine
      text|*levophed*: norepinephrine
      text|*epinephrine*: epinephrine
      text|*adrenalin*: epinephrine
      text|*dopamine*: dopamine
      text|*dobutamine*: dobutamine
      text|*phenylephrine*: phenylephrine
      text|*vasopressin*: vasopressin
      text|*argipressin*: vasopressin
      text|*milrinone*: milrinone
      text|*nitroglycerin*: nitroglycerin
      text|*glyceryl trinitrate*: nitroglycerin
      text|*nicardipine*: nicardipine
      text|*amiodarone*: amiodarone
      text|*propofol*: propofol
      text|*midazolam*: midazolam
      text|*dexmedetomidine*: dexmedetomidine
      text|*fentanyl*: fentanyl
      text|*insulin*: insulin
      text|*heparin*: heparin
      text|*furosemide*: furosemide
