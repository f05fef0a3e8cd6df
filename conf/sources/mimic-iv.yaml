# MIMIC-IV's item ids. The comment after each id is its label in d_items or d_labitems, and a test checks it.
# Laboratory results that are copied into chartevents are not mapped there, to avoid duplicates.
# Nor are 226531 and 226707, which repeat the admission weight in pounds and the height in inches.
extends: antibiotics
tables:
  chartevents:
    units: {"?F": °F, "?C": °C} # as MIMIC-III spells them
    codes:
      220045: heart_rate # Heart Rate
      220050: sbp # Arterial Blood Pressure systolic
      225309: sbp # ART BP Systolic
      220179: sbp # Non Invasive Blood Pressure systolic
      224167: sbp # Manual Blood Pressure Systolic Left
      227243: sbp # Manual Blood Pressure Systolic Right
      220051: dbp # Arterial Blood Pressure diastolic
      225310: dbp # ART BP Diastolic
      220180: dbp # Non Invasive Blood Pressure diastolic
      224643: dbp # Manual Blood Pressure Diastolic Left
      227242: dbp # Manual Blood Pressure Diastolic Right
      220052: map # Arterial Blood Pressure mean
      225312: map # ART BP Mean
      220181: map # Non Invasive Blood Pressure mean
      220210: resp_rate # Respiratory Rate
      224690: resp_rate # Respiratory Rate (Total)
      220277: spo2 # O2 saturation pulseoxymetry
      223761: {concept: temperature, unit: °F} # Temperature Fahrenheit
      223762: temperature # Temperature Celsius
      226329: temperature # Blood Temperature CCO (C)
      227632: temperature # Arctic Sun/Alsius Temp #1 C
      227634: temperature # Arctic Sun/Alsius Temp #2 C
      226730: height # Height (cm)
      226512: weight # Admission Weight (Kg)
      224639: weight # Daily Weight
      220074: cvp # Central Venous Pressure
      220059: pa_systolic # Pulmonary Artery Pressure systolic
      220060: pa_diastolic # Pulmonary Artery Pressure diastolic
      220061: pa_mean # Pulmonary Artery Pressure mean
      223771: wedge_pressure # PCWP
      220088: cardiac_output # Cardiac Output (thermodilution)
      224842: cardiac_output # Cardiac Output (CCO)
      227543: cardiac_output # CO (Arterial)
      228178: cardiac_output # CO (PiCCO)
      228369: cardiac_output # Cardiac Output (CO NICOM)
      223772: svo2 # SvO2
      225674: svo2 # Mixed Venous O2% Sat
      223763: bladder_pressure # Bladder Pressure
      220739: gcs_eye # GCS - Eye Opening
      223900: # GCS - Verbal Response
        - gcs_verbal
        - {concept: intubated, text: {No Response-ETT: 1, "*": 0}}
      223901: gcs_motor # GCS - Motor Response
      228096: rass # Richmond-RAS Scale
      228332: {concept: delirium, text: {Positive: 1, Negative: 0}} # Delirium assessment
      223791: pain_score # Pain Level
      220765: icp # Intra Cranial Pressure
      227989: icp # Intra Cranial Pressure #2
      227066: cpp # Cerebral Perfusion Pressure
      225664: {concept: glucose, unit: mg/dL, override_unit: true} # Glucose finger stick (range 70-100)
      223835: fio2 # Inspired O2 Fraction
      223834: [oxygen_flow, {concept: supplemental_oxygen, flag: true}] # O2 Flow
      # Procedures are stored when they end, so the device and the mode are the real-time evidence of ventilation.
      226732: # O2 Delivery Device(s)
        - {concept: supplemental_oxygen, text: {None: 0, Other: null, "*": 1}}
        - {concept: ventilation, text: {Endotracheal tube: 1, Tracheostomy tube: 1, Other: null, "*": 0}}
        - {concept: noninvasive_ventilation, text: {Bipap mask: 1, CPAP mask: 1, Other: null, "*": 0}}
      223849: &modes # Ventilator Mode
        - concept: ventilator_mode
          text:
            Standby: 0
            Ambient: 0
            NIV*: 1
            DuoPaP: 1
            nCPAP*: 1
            "*SIMV*": 3
            MMV*: 3
            APRV*: 3
            ASV: 3
            CPAP*: 2
            PSV*: 2
            SPONT: 2
            VS: 2
            "*CMV*": 4
            PRVC*: 4
            PCV*: 4
            "*/AC": 4
            Apnea Ventilation: 4
            SYNCHRON*: 4
        # Plain CPAP is also given by mask, so it is not evidence of invasive ventilation.
        - concept: ventilation
          text:
            NIV*: 0
            "*CMV*": 1
            "*SIMV*": 1
            MMV*: 1
            APRV*: 1
            ASV: 1
            PRVC*: 1
            PCV*: 1
            "*/AC": 1
            CPAP/P*: 1
            PSV*: 1
            SPONT: 1
            VS: 1
            Apnea Ventilation: 1
            SYNCHRON*: 1
        - {concept: noninvasive_ventilation, text: {NIV*: 1, DuoPaP: 1, nCPAP*: 1}}
      229314: *modes # Ventilator Mode (Hamilton)
      223837: &tube {concept: ventilation, text: {Not applicable: null, "?*": 1}} # ETT Size (ID)
      223838: *tube # ETT Location
      224415: *tube # ETT Mark (cm)
      227577: &mask {concept: noninvasive_ventilation, text: {Not applicable: null, "?*": 1}} # BiPap Mode
      227578: *mask # BiPap Mask
      225949: *mask # NIV Mask
      227579: &mask_pressure {concept: noninvasive_ventilation, flag: true} # BiPap EPAP
      227580: *mask_pressure # BiPap IPAP
      220339: peep # PEEP set
      224695: peak_pressure # Peak Insp. Pressure
      224696: [plateau_pressure, &ventilated {concept: ventilation, flag: true}] # Plateau Pressure
      224697: mean_airway_pressure # Mean Airway Pressure
      224701: {concept: pressure_support, unit: cmH2O} # PSV Level
      224685: tidal_volume # Tidal Volume (observed)
      224684: [tidal_volume_set, *ventilated] # Tidal Volume (set)
      224687: minute_volume # Minute Volume
      224688: resp_rate_set # Respiratory Rate (Set)
      228640: etco2 # EtCO2
      224144: &dialysis {concept: dialysis, flag: true, lasts: 2h} # Blood Flow (ml/min)
      224153: *dialysis # Replacement Rate
      224154: *dialysis # Dialysate Rate
      224191: *dialysis # Hourly Patient Fluid Removal
      225183: *dialysis # Current Goal
      228004: *dialysis # Citrate (ACD-A)
      228005: *dialysis # PBP (Prefilter) Replacement Rate
      228006: *dialysis # Post Filter Replacement Rate
      227290: {concept: dialysis, text: {"?*": 1}, lasts: 2h} # CRRT mode
      225806: &exchange {concept: dialysis, flag: true, lasts: 6h} # Volume In (PD)
      225807: *exchange # Volume Out (PD)
      225810: *exchange # Dwell Time (Peritoneal Dialysis)
      225965: {concept: dialysis, text: {In use: 1}, lasts: 6h} # Peritoneal Dialysis Catheter Status
      226457: [ultrafiltrate, *dialysis] # Ultrafiltrate Output
      226499: [ultrafiltrate, {concept: dialysis, value: 1, lasts: 2h}] # Hemodialysis Output

  labevents:
    codes:
      50820: # pH
        - {concept: ph, arterial: true}
        - {concept: venous_ph, arterial: false}
      50818: # pCO2
        - {concept: paco2, arterial: true}
        - {concept: venous_pco2, arterial: false}
      50821: {concept: pao2, arterial: true} # pO2
      50817: {concept: sao2, arterial: true} # Oxygen Saturation
      50816: fio2 # Oxygen
      50815: oxygen_flow # O2 Flow
      50819: peep # PEEP
      50802: base_excess # Base Excess
      50804: total_co2 # Calculated Total CO2
      51739: total_co2 # Total CO2
      50813: lactate # Lactate
      52442: lactate # Lactate
      53154: lactate # Lactate
      50805: carboxyhemoglobin # Carboxyhemoglobin
      50814: methemoglobin # Methemoglobin
      50983: sodium # Sodium
      50824: sodium # Sodium, Whole Blood
      52455: sodium # Sodium, Whole Blood
      52623: sodium # Sodium
      50971: potassium # Potassium
      50822: potassium # Potassium, Whole Blood
      52452: potassium # Potassium, Whole Blood
      52610: potassium # Potassium
      51677: potassium # K (GREEN)
      50902: chloride # Chloride
      50806: chloride # Chloride, Whole Blood
      52434: chloride # Chloride, Whole Blood
      52535: chloride # Chloride
      50882: bicarbonate # Bicarbonate
      50803: bicarbonate # Calculated Bicarbonate, Whole Blood
      50868: anion_gap # Anion Gap
      52500: anion_gap # Anion Gap
      50893: calcium # Calcium, Total
      50808: ionized_calcium # Free Calcium
      51624: ionized_calcium # Free Calcium
      50960: magnesium # Magnesium
      50970: phosphate # Phosphate
      50931: glucose # Glucose
      50809: glucose # Glucose
      52027: glucose # Glucose, Whole Blood
      52569: glucose # Glucose
      51006: bun # Urea Nitrogen
      52647: bun # Urea Nitrogen
      50912: creatinine # Creatinine
      52024: creatinine # Creatinine, Whole Blood
      52546: creatinine # Creatinine
      51007: uric_acid # Uric Acid
      50964: osmolality # Osmolality, Measured
      52031: osmolality # Osmolality
      50852: hba1c # % Hemoglobin A1c
      50907: cholesterol # Cholesterol, Total
      50904: hdl # Cholesterol, HDL
      50905: ldl # Cholesterol, LDL, Calculated
      50906: ldl # Cholesterol, LDL, Measured
      51000: triglycerides # Triglycerides
      50993: tsh # Thyroid Stimulating Hormone
      50995: free_t4 # Thyroxine (T4), Free
      50909: cortisol # Cortisol
      50885: bilirubin # Bilirubin, Total
      53089: bilirubin # Bilirubin, Total
      50883: direct_bilirubin # Bilirubin, Direct
      50861: alt # Alanine Aminotransferase (ALT)
      53084: alt # Alanine Aminotransferase
      50878: ast # Asparate Aminotransferase (AST)
      53088: ast # Asparate Aminotransferase
      50863: alp # Alkaline Phosphatase
      53086: alp # Alkaline Phosphatase
      50927: ggt # Gamma Glutamyltransferase
      53093: ggt # Gamma Glutamyltranferase
      50954: ldh # Lactate Dehydrogenase (LD)
      50862: albumin # Albumin
      53085: albumin # Albumin
      52022: albumin # Albumin, Blood
      50976: total_protein # Protein, Total
      53096: total_protein # Protein, Total
      50930: globulin # Globulin
      50866: ammonia # Ammonia
      50867: amylase # Amylase
      53087: amylase # Amylase
      50956: lipase # Lipase
      51002: troponin_i # Troponin I
      52642: troponin_i # Troponin I
      51003: troponin_t # Troponin T
      50910: ck # Creatine Kinase (CK)
      50911: ck_mb # Creatine Kinase, MB Isoenzyme
      50963: nt_probnp # NTproBNP
      50889: crp # C-Reactive Protein
      51652: crp # High-Sensitivity CRP
      50924: ferritin # Ferritin
      51288: esr # Sedimentation Rate
      51222: hemoglobin # Hemoglobin
      50811: hemoglobin # Hemoglobin
      51640: hemoglobin # Hemoglobin
      51645: hemoglobin # Hemoglobin, Calculated
      51221: hematocrit # Hematocrit
      50810: hematocrit # Hematocrit, Calculated
      51638: hematocrit # Hematocrit
      51639: hematocrit # Hematocrit
      52028: hematocrit # Hematocrit
      51279: rbc # Red Blood Cells
      51250: mcv # MCV
      51691: mcv # MCV
      51248: mch # MCH
      51249: mchc # MCHC
      51277: rdw # RDW
      51283: reticulocytes # Reticulocyte Count, Automated
      51284: reticulocytes # Reticulocyte Count, Manual
      51265: platelets # Platelet Count
      51704: platelets # Platelet Count
      51301: wbc # White Blood Cells
      51300: wbc # WBC Count
      51755: wbc # White Blood Cells
      51756: wbc # White Blood Cells
      51256: neutrophils_percent # Neutrophils
      51244: lymphocytes_percent # Lymphocytes
      51245: lymphocytes_percent # Lymphocytes, Percent
      51690: lymphocytes_percent # Lymphocytes
      51254: monocytes_percent # Monocytes
      51200: eosinophils_percent # Eosinophils
      51146: basophils_percent # Basophils
      51144: bands_percent # Bands
      52075: neutrophils # Absolute Neutrophil Count
      53133: neutrophils # Absolute Neutrophil
      51133: lymphocytes # Absolute Lymphocyte Count
      52769: {concept: lymphocytes, unit: /µL} # Absolute Lymphocyte Count
      53132: {concept: lymphocytes, unit: /µL} # Absolute Lymphocyte Count
      52074: monocytes # Absolute Monocyte Count
      51253: {concept: monocytes, unit: /µL} # Monocyte Count
      52073: eosinophils # Absolute Eosinophil Count
      51199: {concept: eosinophils, unit: /µL} # Eosinophil Count
      52069: basophils # Absolute Basophil Count
      50952: iron # Iron
      50998: transferrin # Transferrin
      50935: haptoglobin # Haptoglobin
      51237: inr # INR(PT)
      51675: inr # INR(PT)
      51274: pt # PT
      52921: pt # PT
      51275: ptt # PTT
      52923: ptt # PTT
      51214: fibrinogen # Fibrinogen, Functional
      51623: fibrinogen # Fibrinogen
      52116: fibrinogen # Fibrinogen
      51196: d_dimer # D-Dimer
      50915: d_dimer # D-Dimer
      52551: {concept: d_dimer, unit: ng/mL DDU} # D-Dimer

  outputevents:
    codes:
      226559: {concept: urine_output, net: true} # Foley
      226560: urine_output # Void
      226561: urine_output # Condom Cath
      226584: urine_output # Ileoconduit
      226563: urine_output # Suprapubic
      226564: urine_output # R Nephrostomy
      226565: urine_output # L Nephrostomy
      226567: urine_output # Straight Cath
      226557: urine_output # R Ureteral Stent
      226558: urine_output # L Ureteral Stent
      227489: {concept: urine_output, net: required} # GU Irrigant/Urine Volume Out
      226566: {concept: urine_output, net: required} # Urine and GU Irrigant Out
      227488: {concept: urine_output, net: true, scale: -1} # GU Irrigant Volume In
      226588: chest_tube_output # Chest Tube #1
      226589: chest_tube_output # Chest Tube #2
      226590: chest_tube_output # L Pleural #1
      226591: chest_tube_output # L Pleural #2
      226592: chest_tube_output # Mediastinal
      226593: chest_tube_output # R Pleural #1
      226595: chest_tube_output # R Pleural #2
      229413: chest_tube_output # Chest Tube #3
      229414: chest_tube_output # Chest Tube #4
      226571: gastric_output # Emesis
      226573: gastric_output # Gastric Tube
      226575: gastric_output # Nasogastric
      226576: gastric_output # Oral Gastric
      226569: gastric_output # Anderson (gastric)
      226570: gastric_output # Blakemore
      226572: gastric_output # Ewald

  inputevents:
    codes:
      221906: norepinephrine # Norepinephrine
      221289: epinephrine # Epinephrine
      221662: dopamine # Dopamine
      221653: dobutamine # Dobutamine
      221749: phenylephrine # Phenylephrine
      229630: phenylephrine # Phenylephrine (50/250)
      229631: phenylephrine # Phenylephrine (200/250)_OLD_1
      229632: phenylephrine # Phenylephrine (200/250)
      222315: {concept: vasopressin, unit: U/h} # Vasopressin
      221986: milrinone # Milrinone
      222056: nitroglycerin # Nitroglycerin
      222042: nicardipine # Nicardipine
      229624: nicardipine # Nicardipine 40mg/200
      221347: amiodarone # Amiodarone
      228339: amiodarone # Amiodarone 600/500
      229654: amiodarone # Amiodarone 450/250
      230034: amiodarone # Amiodarone 150/100
      222168: propofol # Propofol
      221668: midazolam # Midazolam (Versed)
      225150: dexmedetomidine # Dexmedetomidine (Precedex)
      229420: dexmedetomidine # Dexmedetomidine (Precedex)
      221744: fentanyl # Fentanyl
      225942: fentanyl # Fentanyl (Concentrate)
      223258: insulin # Insulin - Regular
      225152: heparin # Heparin Sodium
      221794: furosemide # Furosemide (Lasix)
      228340: furosemide # Furosemide (Lasix) 250/50
      227525: {concept: dialysis, value: 1} # Calcium Gluconate (CRRT)
      227536: {concept: dialysis, value: 1} # KCl (CRRT)

  microbiologyevents: # A code is the specimen's type. Every specimen counts, as in mimic-code and ricu.
    patterns: {"*": culture}

  procedureevents:
    codes:
      225792: {concept: ventilation, value: 1} # Invasive Ventilation
      224385: {concept: ventilation, value: 1, ignore_end: true} # Intubation
      227194: &extubated {concept: ventilation, value: 0, ignore_end: true} # Extubation
      225468: *extubated # Unplanned Extubation (patient-initiated)
      225477: *extubated # Unplanned Extubation (non-patient initiated)
      225794: {concept: noninvasive_ventilation, value: 1} # Non-invasive Ventilation
      225441: {concept: dialysis, value: 1} # Hemodialysis
      225802: {concept: dialysis, value: 1} # Dialysis - CRRT
      225803: {concept: dialysis, value: 1} # Dialysis - CVVHD
      225805: {concept: dialysis, value: 1} # Peritoneal Dialysis
      225809: {concept: dialysis, value: 1} # Dialysis - CVVHDF
      225955: {concept: dialysis, value: 1} # Dialysis - SCUF
