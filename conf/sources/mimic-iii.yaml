# MIMIC-III's CareVue item ids. Its MetaVision and laboratory ids are those of MIMIC-IV.
# The comment after each id is its label in D_ITEMS, and a test checks it.
extends: mimic-iv
tables:
  chartevents:
    units: {ml/B: mL, L/m: L/min, ".": cmH2O}
    codes:
      211: heart_rate # Heart Rate
      51: sbp # Arterial BP [Systolic]
      6: sbp # ABP [Systolic]
      6701: sbp # Arterial BP #2 [Systolic]
      455: sbp # NBP [Systolic]
      442: sbp # Manual BP [Systolic]
      8368: dbp # Arterial BP [Diastolic]
      8555: dbp # Arterial BP #2 [Diastolic]
      8441: dbp # NBP [Diastolic]
      8440: dbp # Manual BP [Diastolic]
      52: map # Arterial BP Mean
      6702: map # Arterial BP Mean #2
      456: map # NBP Mean
      443: map # Manual BP Mean(calc)
      618: resp_rate # Respiratory Rate
      615: resp_rate # Resp Rate (Total)
      646: spo2 # SpO2
      # 677 and 679 are the same readings, converted to the other scale.
      676: temperature # Temperature C
      678: {concept: temperature, unit: °F} # Temperature F
      920: {concept: height, unit: in} # Admit Ht
      1394: {concept: height, unit: in} # Height Inches
      762: weight # Admit Wt
      763: weight # Daily Weight
      113: cvp # CVP
      1103: cvp # cvp
      492: pa_systolic # PAP [Systolic]
      8448: pa_diastolic # PAP [Diastolic]
      491: pa_mean # PAP Mean
      504: wedge_pressure # PCWP
      89: cardiac_output # C.O. (fick)
      90: cardiac_output # C.O.(thermodilution)
      664: svo2 # Swan SVO2
      823: svo2 # Mixed Venous O2% Sat
      838: svo2 # SvO2
      1411: bladder_pressure # Bladder Pressure
      198: gcs # GCS Total
      184: gcs_eye # Eye Opening
      723: # Verbal Response
        - gcs_verbal
        - {concept: intubated, text: {1.0 ET/Trach: 1, "*": 0}}
      454: gcs_motor # Motor Response
      226: icp # ICP
      92: cpp # CPP
      1044: # Pain Level
        {concept: pain_score, text: {0-*: 0, 1-*: 1, 2-*: 2, 3-*: 3, 4-*: 4, 5-*: 5, 6-*: 6, 7-*: 7, 8-*: 8, 9-*: 9, 10-*: 10}}
      807: {concept: glucose, unit: mg/dL, override_unit: true} # Fingerstick Glucose
      190: {concept: fio2, unit: fraction, override_unit: true} # FiO2 Set
      3420: {concept: fio2, unit: "%", override_unit: true} # FIO2
      3422: {concept: fio2, unit: "%", override_unit: true} # FIO2 [Meas]
      189: {concept: fio2, unit: "%", override_unit: true} # FiO2 (Analyzed)
      727: {concept: fio2, unit: "%", override_unit: true} # Vision FiO2
      470: [oxygen_flow, {concept: supplemental_oxygen, flag: true}] # O2 Flow (lpm)
      467: # O2 Delivery Device
        - {concept: supplemental_oxygen, text: {None: 0, Other/Remarks: null, "*": 1}}
        - {concept: ventilation, text: {Ventilator: 1, T-Piece: null, Other/Remarks: null, "*": 0}}
        - {concept: noninvasive_ventilation, text: {Bipap Mask: 1, CPAP Mask: 1, Other/Remarks: null, "*": 0}}
      720: # Ventilator Mode
        - concept: ventilator_mode
          text: {CPAP*: 2, Pressure Support: 2, SIMV*: 3, CMV: 4, Assist Control: 4, Pressure Control: 4, TCPCV: 4}
        - {concept: ventilation, text: {Other/Remarks: null, "*": 1}}
        - {concept: supplemental_oxygen, text: {Other/Remarks: null, "*": 1}}
      640: {concept: ventilation, text: {Intubated: 1, Extubated: 0, Self Extubation: 0}} # Significant Events
      40: {concept: ventilation, text: {Endotracheal: 1}} # Airway Type
      722: {concept: ventilation, text: {Other/Remarks: null, "?*": 1}} # Ventilator Type
      64: {concept: noninvasive_ventilation, flag: true} # BIPAP - EPAP
      66: {concept: noninvasive_ventilation, flag: true} # BIPAP - IPAP
      68: {concept: noninvasive_ventilation, text: {"?*": 1}} # BIPAP-Mode
      # Mask ventilation has separate items, so these settings indicate invasive ventilation.
      505: [peep, &ventilated {concept: ventilation, flag: true}] # PEEP
      506: [peep, *ventilated] # PEEP Set
      535: [peak_pressure, *ventilated] # Peak Insp. Pressure
      543: [plateau_pressure, *ventilated] # Plateau Pressure
      444: [mean_airway_pressure, *ventilated] # Mean Airway Pressure
      578: pressure_support # Pressure Support
      682: [tidal_volume, *ventilated] # Tidal Volume (Obser)
      683: [tidal_volume_set, *ventilated] # Tidal Volume (Set)
      450: [minute_volume, *ventilated] # Minute Volume(Obser)
      445: [minute_volume, *ventilated] # Mech. Minute Volume
      448: [minute_volume, *ventilated] # Minute Volume
      681: [tidal_volume, *ventilated] # Tidal Volume
      1817: etco2 # ETCO2
      619: resp_rate_set # Respiratory Rate Set
      152: {concept: dialysis, text: {"?*": 1}, lasts: 4h} # Dialysis Type
      79: &dialysis {concept: dialysis, flag: true, lasts: 4h} # Blood Flow ml/min
      146: *dialysis # Dialysate Flow ml/hr
      611: *dialysis # Replace Rate ml/hr
      582: # Procedures
        - concept: dialysis
          text: {CAVH Start: 1, CVVHD Start: 1, Hemodialysis st: 1, CAVH D/C: 0, CVVHD D/C: 0, Hemodialysis end: 0}

  outputevents:
    codes:
      40055: urine_output # Urine Out Foley
      43175: urine_output # Urine .
      40069: urine_output # Urine Out Void
      40094: urine_output # Urine Out Condom Cath
      40715: urine_output # Urine Out Suprapubic
      40473: urine_output # Urine Out IleoConduit
      40085: urine_output # Urine Out Incontinent
      40057: urine_output # Urine Out Rt Nephrostomy
      40056: urine_output # Urine Out Lt Nephrostomy
      40405: urine_output # Urine Out Other
      40428: urine_output # Urine Out Straight Cath
      41184: urine_output # Drain Out #1 Lt Nephrostomy
      44676: urine_output # Drain Out #2 Lt Nephrostomy
      41839: urine_output # Drain Out #2 Rt Nephrostomy
      41868: urine_output # Drain Out #1 Rt Nephrostomy
      43053: urine_output # URINE OUT
      43462: urine_output # urine
      44706: urine_output # urine output
      42507: urine_output # TRUE URINE
      44925: urine_output # true urine
      45927: urine_output # True Urine
      40096: urine_output # Urine Out Ureteral Stent #1
      40651: urine_output # Urine Out Ureteral Stent #2
      40048: chest_tube_output # Chest Tubes Left Pleural 1
      40049: chest_tube_output # Chest Tubes Right Pleural 1
      40076: chest_tube_output # Chest Tubes CTICU CT 1
      41707: chest_tube_output # Chest Tubes CTICU CT 2
      40050: chest_tube_output # Chest Tubes Right Pleural 2
      40084: chest_tube_output # Chest Tubes Other
      40090: chest_tube_output # Chest Tubes Left Pleural 2
      40091: chest_tube_output # Chest Tubes Mediastinal
      43177: chest_tube_output # Chest Tubes Chest Tube
      40052: gastric_output # Gastric Nasogastric
      40059: gastric_output # Gastric Oral Gastric
      40067: gastric_output # Gastric Emesis
      40051: gastric_output # Gastric Gastric Tube
      40406: gastric_output # Gastric Other
      40652: gastric_output # Gastric Blakemore
      41258: gastric_output # Gastric Ewald
      40286: &removal [ultrafiltrate, {concept: dialysis, flag: true, lasts: 2h}] # Ultrafiltrate Ultrafiltrate
      43703: *removal # ULTRAFILTRATE
      44890: *removal # ultrafiltrate
      46473: *removal # HD Ultrafiltrate
      46622: *removal # ultrafiltrate out
      40386: *removal # hemodialysis
      40425: *removal # dialysis output
      40426: *removal # dialysis out
      40507: *removal # Dialysis out
      40613: *removal # DIALYSIS OUT
      40624: *removal # dialysis
      40690: *removal # DIALYSIS
      40745: *removal # Dialysis
      40881: *removal # Hemodialysis
      41016: *removal # hemodialysis out
      41250: *removal # HEMODIALYSIS OUT
      41374: *removal # Dialysis Out
      41417: *removal # Hemodialysis Out
      41500: *removal # hemodialysis output
      41527: *removal # HEMODIALYSIS
      41635: *removal # Hemodialysis removal
      41750: *removal # dialysis  out
      41829: *removal # HEMODIALYSIS OUTPUT
      41842: *removal # Dialysis Output.
      42289: *removal # dialysis off
      42388: *removal # DIALYSIS OUTPUT
      42464: *removal # hemodialysis ultrafe
      42524: *removal # HemoDialysis
      42536: *removal # Dialysis output
      42868: *removal # hemodialysis off
      42928: *removal # HEMODIALYSIS.
      42972: *removal # HEMODIALYSIS OFF
      43052: *removal # DIALYSIS REMOVED
      44027: *removal # dialysis fluid off
      44085: *removal # DIALYSIS OFF
      44193: *removal # Dialysis.
      44199: *removal # HEMODIALYSIS O/P
      44216: *removal # Hemodialysis out
      44567: *removal # Hemodialysis.
      44857: *removal # dialysis- fluid off
      44901: *removal # Dialysis Removed
      44943: *removal # fluid removed dialys
      45828: *removal # Hemo dialysis out
      46464: *removal # Hemodialysis OUT
      46741: *removal # dialysis removed
      40789: &exchange {concept: dialysis, flag: true, lasts: 6h} # PD dialysate out
      40910: *exchange # PERITONEAL DIALYSIS
      41069: *exchange # PD Dialysate Output
      44843: *exchange # peritoneal dialysis
      46394: *exchange # Peritoneal dialysis

  inputevents: # Prescriptions have only dates, so MetaVision's doses give the exact times.
    codes:
      225798: &dose {concept: antibiotic, value: 1, ignore_end: true} # Vancomycin
      225840: *dose # Amikacin
      225842: *dose # Ampicillin
      225843: *dose # Ampicillin/Sulbactam (Unasyn)
      225845: *dose # Azithromycin
      225847: *dose # Aztreonam
      225850: *dose # Cefazolin
      225851: *dose # Cefepime
      225853: *dose # Ceftazidime
      225855: *dose # Ceftriaxone
      225859: *dose # Ciprofloxacin
      225860: *dose # Clindamycin
      225862: *dose # Colistin
      225863: *dose # Daptomycin
      225865: *dose # Doxycycline
      225866: *dose # Erythromycin
      225875: *dose # Gentamicin
      225876: *dose # Imipenem/Cilastatin
      225879: *dose # Levofloxacin
      225881: *dose # Linezolid
      225883: *dose # Meropenem
      225884: *dose # Metronidazole
      225886: *dose # Moxifloxacin
      225888: *dose # Nafcillin
      225889: *dose # Oxacillin
      225890: *dose # Penicillin G potassium
      225892: *dose # Piperacillin
      225893: *dose # Piperacillin/Tazobactam (Zosyn)
      225898: *dose # Rifampin
      225899: *dose # Bactrim (SMX/TMP)
      225900: *dose # Dalfopristin/Quinupristin (Synercid)
      225902: *dose # Tobramycin
      227691: *dose # Keflex

  inputevents_cv:
    rates_last: 4h # Rates are charted about hourly while they run, and a stop is often missing.
    units: {mcgkghr: µg/kg/h, mcghr: µg/h, mghr: mg/h, mgmin: mg/min, Uhr: U/h, Umin: U/min}
    codes:
      30120: norepinephrine # Levophed-k
      30047: norepinephrine # Levophed
      30119: epinephrine # Epinephrine-k
      30309: epinephrine # Epinephrine Drip
      30044: epinephrine # Epinephrine
      30043: dopamine # Dopamine
      30307: dopamine # Dopamine Drip
      30042: dobutamine # Dobutamine
      30306: dobutamine # Dobutamine Drip
      30128: phenylephrine # Neosynephrine-k
      30127: phenylephrine # Neosynephrine
      30051: vasopressin # Vasopressin
      42273: vasopressin # vasopressin unit/min
      30125: milrinone # Milrinone
      30121: nitroglycerin # Nitroglycerine-k
      30049: nitroglycerin # Nitroglycerine
      30178: nicardipine # Nicardipine
      30112: amiodarone # Amiodarone
      30131: propofol # Propofol
      30124: midazolam # Midazolam
      30167: dexmedetomidine # Precedex
      30118: fentanyl # Fentanyl
      30149: fentanyl # Fentanyl (Conc)
      30308: fentanyl # Fentanyl Drip
      30045: insulin # Insulin
      30100: insulin # Regular Insulin
      30025: heparin # Heparin
      30123: furosemide # Lasix
