# The eICU Collaborative Research Database. It seldom charts the end of an episode, so evidence of one `lasts` a fixed
# time. A 0 with no `lasts`, such as room air, ends the episode immediately.
extends: antibiotics
tables:
  # In the first three tables, a code is a column.
  patient:
    codes:
      admissionheight: height
      admissionweight: weight

  vitalPeriodic:
    codes:
      heartrate: heart_rate
      respiration: resp_rate
      sao2: spo2 # Despite its name, this is pulse oximetry.
      temperature: temperature
      systemicsystolic: sbp
      systemicdiastolic: dbp
      systemicmean: map
      cvp: cvp
      pasystolic: pa_systolic
      padiastolic: pa_diastolic
      pamean: pa_mean
      etco2: etco2
      icp: icp

  vitalAperiodic:
    codes:
      noninvasivesystolic: sbp
      noninvasivediastolic: dbp
      noninvasivemean: map
      paop: wedge_pressure
      cardiacoutput: cardiac_output

  nurseCharting: # A code is the row's label and name, separated by |.
    patterns:
      "*|Heart Rate": heart_rate
      "*|Respiratory Rate": resp_rate
      "*|O2 Saturation": spo2
      "*|Temperature (C)": temperature
      "*|Temperature (F)": {concept: temperature, unit: °F, decimals: 1} # Each reading is stored in both scales.
      "*Invasive BP Systolic": sbp # and Non-Invasive
      "*Invasive BP Diastolic": dbp
      "*Invasive BP Mean": map
      MAP (mmHg)|Value: map
      Arterial Line MAP (mmHg)|Value: map
      Pulse|Value: heart_rate
      SpO2|Value: spo2
      "*|CVP": cvp
      CVP (mmHg)|Value: cvp
      "*|PA Systolic": pa_systolic
      "*|PA Diastolic": pa_diastolic
      "*|PA Mean": pa_mean
      "*|PAOP": wedge_pressure
      "*|CO": cardiac_output
      "*|SVO2": svo2
      "*|IAP": bladder_pressure
      "*|ICP": icp
      "*|CPP": cpp
      "*|End Tidal CO2": etco2
      "*|Pain Score": pain_score
      "*|Delirium Score": {concept: delirium, text: {"Yes": 1, "No": 0}}
      "*|GCS Total": gcs
      Score (Glasgow Coma Scale)|Value: gcs
      Glasgow coma score|Eyes: gcs_eye
      Glasgow coma score|Verbal: gcs_verbal
      Glasgow coma score|Motor: gcs_motor
      Best Eye Response|*: {concept: gcs_eye, text: {1*: 1, 2*: 2, 3*: 3, 4*: 4}}
      Best Verbal Response|*:
        - concept: gcs_verbal
          text:
            1*: 1
            None: 1
            Clearly unresponsive: 1
            Trached or intubated: 1
            2*: 2
            Incomprehensible*: 2
            3*: 3
            Inappropriate*: 3
            4*: 4
            Confused: 4
            5*: 5
            Oriented: 5
            Clearly oriented*: 5
        - {concept: intubated, text: {Trached or intubated: 1, Oriented: 0, Confused: 0, "*(V4)*": 0, "*(V5)*": 0}}
      Best Motor Response|*:
        concept: gcs_motor
        text:
          1*: 1
          Flaccid: 1
          2*: 2
          Abnormal extension: 2
          3*: 3
          Abnormal flexion: 3
          4*: 4
          Withdraws: 4
          5*: 5
          Localizes*: 5
          6*: 6
          Obeys*: 6
      "*|O2 L/%": &oxygen_flow [oxygen_flow, &oxygen {concept: supplemental_oxygen, flag: true, lasts: 24h}]
      "*|O2 Admin Device": &device
        - concept: supplemental_oxygen
          text: {"*room air*": null, RA: null, None: null, Other*: null, "?*": 1}
          lasts: 24h
        - {concept: supplemental_oxygen, text: {"*room air*": 0, RA: 0, None: 0}}
        - {concept: ventilation, text: {"*ventilator*": 1, vent: 1, vented: 1, ETT: 1}, lasts: 8h}
        - {concept: noninvasive_ventilation, text: {"*BiPAP*": 1, Bi-PAP: 1, CPAP: 1, NIV: 1}, lasts: 8h}
        - concept: ventilation
          text: &unassisted
            "*PAP*": null
            "*room air*": 0
            RA: 0
            "*cannula*": 0
            NC: 0
            HFNC: 0
            "*rebreather*": 0
            Venturi*: 0
            Trach collar: 0
        - {concept: noninvasive_ventilation, text: *unassisted}

  lab:
    units: {mls: mL, cm H2O: cmH2O, mOsm/kg H2O: mOsm/kg}
    codes:
      pH: ph
      paO2: pao2
      paCO2: paco2
      O2 Sat (%): sao2
      FiO2: fio2
      LPM O2: oxygen_flow
      TV: tidal_volume_set
      Vent Rate: resp_rate_set
      Pressure Support: pressure_support
      PEEP: peep
      Peak Airway/Pressure: peak_pressure
      Base Excess: base_excess
      Base Deficit: {concept: base_excess, scale: -1}
      Total CO2: total_co2
      lactate: lactate
      Carboxyhemoglobin: carboxyhemoglobin
      Methemoglobin: methemoglobin
      sodium: sodium
      potassium: potassium
      chloride: chloride
      bicarbonate: bicarbonate
      HCO3: bicarbonate
      anion gap: anion_gap
      calcium: calcium
      ionized calcium: {concept: ionized_calcium, unit: mg/dL}
      magnesium: magnesium
      phosphate: phosphate
      glucose: glucose
      bedside glucose: glucose
      BUN: bun
      creatinine: creatinine
      uric acid: uric_acid
      serum osmolality: osmolality
      total cholesterol: cholesterol
      HDL: hdl
      LDL: ldl
      triglycerides: triglycerides
      TSH: tsh
      free T4: free_t4
      cortisol: cortisol
      total bilirubin: bilirubin
      direct bilirubin: direct_bilirubin
      ALT (SGPT): alt
      AST (SGOT): ast
      alkaline phos.: alp
      LDH: ldh
      albumin: albumin
      total protein: total_protein
      ammonia: {concept: ammonia, unit: µg/dL}
      amylase: amylase
      lipase: lipase
      troponin - I: troponin_i
      troponin - T: troponin_t
      CPK: ck
      CPK-MB: ck_mb
      BNP: bnp
      CRP: {concept: crp, unit: mg/dL}
      CRP-hs: crp
      Ferritin: ferritin
      ESR: esr
      Hgb: hemoglobin
      Hct: hematocrit
      RBC: rbc
      MCV: mcv
      MCH: mch
      MCHC: mchc
      RDW: rdw
      platelets x 1000: platelets
      WBC x 1000: wbc
      -polys: neutrophils_percent
      -lymphs: lymphocytes_percent
      -monos: monocytes_percent
      -eos: eosinophils_percent
      -basos: basophils_percent
      -bands: bands_percent
      Fe: iron
      transferrin: transferrin
      haptoglobin: haptoglobin
      reticulocyte count: reticulocytes
      PT - INR: inr
      PT: pt
      PTT: ptt
      fibrinogen: fibrinogen

  respiratoryCharting:
    patterns:
      FiO2: fio2
      FiO2 (%): fio2
      O2 Percentage: fio2
      Set Fraction of Inspired Oxygen*: fio2
      LPM O2: *oxygen_flow
      Oxygen Flow Rate: *oxygen_flow
      O2 Device: *device
      Oxygen Delivery Method: *device
      PEEP: peep
      PEEP/CPAP: peep
      Peak Insp. Pressure: peak_pressure
      Peak Pressure: peak_pressure
      # The other settings are also charted for a mask.
      Plateau Pressure: [plateau_pressure, &ventilated {concept: ventilation, flag: true, lasts: 8h}, *oxygen]
      Tidal Volume (set): &set_volume [tidal_volume_set, *ventilated, *oxygen]
      Adult Con Setting Set Vt: *set_volume
      Set Vt (Servo,LTV): *set_volume
      Set Vt (Drager): [{concept: tidal_volume_set, unit: L}, *ventilated, *oxygen]
      Pressure Control: [*ventilated, *oxygen]
      Mechanical Ventilator Mode: &mode
        - concept: ventilator_mode
          text: {"*SIMV*": 3, APRV*: 3, "*CMV*": 4, AC*: 4, PCV*: 4, PRVC*: 4, CPAP*: 2, PS*: 2, Spontaneous: 2}
        - {concept: ventilation, text: {"*SIMV*": 1, APRV*: 1, "*CMV*": 1, AC*: 1, PCV*: 1, PRVC*: 1}, lasts: 8h}
      Ventilator Support Mode: *mode
      RT Vent On/Off:
        - {concept: ventilation, text: {Start: 1, Continued: 1}, lasts: 8h}
        - {concept: ventilation, text: {"Off": 0}}
      Endotracheal Tube Placement: &tube {concept: ventilation, text: {"?*": 1}, lasts: 8h}
      Endotracheal Position at Lip: *tube
      Pos*ion at lip: *tube
      Secured at-ETT: *tube
      "*IPAP": &mask [{concept: noninvasive_ventilation, flag: true, lasts: 8h}, *oxygen]
      "*EPAP": *mask
      Bipap Delivery Mode: {concept: noninvasive_ventilation, text: {"?*": 1}, lasts: 8h}
      Non-invasive Ventilation Mode: {concept: noninvasive_ventilation, text: {S/T: 1, "*PAP*": 1, AVAPS: 1}, lasts: 8h}
      Mean Airway Pressure: mean_airway_pressure
      Pressure Support: pressure_support
      PS above PEEP: pressure_support
      Exhaled TV (*): tidal_volume
      Exhaled Vt: tidal_volume
      Tidal Volume Observed (VT): tidal_volume
      Exhaled MV: minute_volume
      Measured Ve: minute_volume
      Adult Con Pt/Vent MinuteVentil: minute_volume
      Vent Rate: resp_rate_set
      Adult Con Setting Set RR: resp_rate_set
      ETCO2: etco2
      Adult Con Pt/Vent ETCO2*: etco2

  infusionDrug:
    rates_last: 4h # Rates are charted about hourly while they run, and seldom when they stop.
    patterns:
      Volume*Phenylephrine*: {concept: phenylephrine, dose_unknown: true}
      Volume*: []
      "*PCEA*": []
      Norepinephrine*: norepinephrine
      Levophed*: norepinephrine
      NSS w* levo*: norepinephrine
      Epineph*rine*: epinephrine
      EPI (*: epinephrine
      Dopamine*: dopamine
      Phenylephrine*: phenylephrine
      Neo*syn*rine*: phenylephrine
      Vasopressin*: vasopressin
      Dobu*: dobutamine
      Milr?none*: milrinone
      Primacor*: milrinone
      Nitroglycerin*: nitroglycerin
      Nicardipine*: nicardipine
      Amiodarone*: amiodarone
      Propofol*: propofol
      Diprivan*: propofol
      Midazolam*: midazolam
      Versed*: midazolam
      Dexmedetomidine*: dexmedetomidine
      Precedex*: dexmedetomidine
      Fentanyl*: fentanyl
      Insulin*: insulin
      Heparin*: heparin
      Furosemide*: furosemide
      Lasix*: furosemide

  intakeOutput: # A code is the suffix of cellpath. The totals repeat on every row, so none is read as an amount.
    codes:
      dialysistotal: {concept: dialysis, value: 1, lasts: 8h}
      Weight|Bodyweight (kg): weight # Bodyweight (lb) is the same reading.
    patterns:
      "*Count*": []
      "*Occurrence*": []
      "*|*unmeasured*": []
      "*|*Flush*": []
      Intake (ml)|*Bladder*Irrig*: &irrigant {concept: urine_output, net: true, scale: -1}
      Intake (ml)|*Irrig*Bladder*: *irrigant
      Intake (ml)|*GU Irrig*: *irrigant
      Intake (ml)|*Foley*Irrig*: *irrigant
      Intake (ml)|*Urinary*Irrig*: *irrigant
      Intake (ml)|*Irrig*Urethral*: *irrigant
      Intake (ml)|*CBI*: *irrigant
      Output (ml)|True Urine*: urine_output
      Output (ml)|Actual Urine: urine_output
      Output (ml)|*Bladder*Irrig*: &mixed {concept: urine_output, net: required}
      Output (ml)|*GU Irrig*: *mixed
      Output (ml)|*Urine*Irrig*: *mixed
      Output (ml)|*Irrig*Urine*: *mixed
      Output (ml)|*Foley*Irrig*: *mixed
      Output (ml)|*CBI*: *mixed
      Output (ml)|*Nephrostomy*: urine_output
      Output (ml)|Urine, ? neph*: urine_output
      Output (ml)|*Urostomy*: urine_output
      Output (ml)|*Strai*t*Cath*: urine_output
      Output (ml)|*Condom*: urine_output
      Output (ml)|*External Ur*: urine_output
      Output (ml)|Voided Amount: urine_output
      Output (ml)|Urine*void*: urine_output
      Output (ml)|BRP (urine): urine_output
      Output (ml)|Urine: &catheter {concept: urine_output, net: true}
      Output (ml)|Urine (measured): *catheter
      Output (ml)|Urine Catheter: *catheter
      Output (ml)|*Urine Output*: *catheter
      Output (ml)|Urinary Output*: *catheter
      Output (ml)|*Urinary Catheter*: *catheter
      Output (ml)|Indwelling Catheter Output: *catheter
      Output (ml)|*Ureth*al Catheter*: *catheter
      Output (ml)|*Suprapubic*: *catheter
      Output (ml)|*Foley*: *catheter
      Output (ml)|*Chest Tube*: chest_tube_output
      Output (ml)|*Pleural CT: chest_tube_output
      Output (ml)|Gastric (NG): gastric_output
      Output (ml)|Gastric Tube Output*: gastric_output
      Output (ml)|*Gastric Drainage*: gastric_output
      Output (ml)|NG Tube: gastric_output
      Output (ml)|*NG/OG*: gastric_output
      Output (ml)|Emesis: gastric_output
      Output (ml)|Emesis Output: gastric_output
      Output (ml)|Actual Patient Fluid Removal: &removal [ultrafiltrate, &dialysis {concept: dialysis, flag: true, lasts: 8h}]
      Output (ml)|Hemofiltration: *removal
      Output (ml)|Hemodialysis*: *removal
      Output (ml)|Ultrafiltra*: *removal
      Output (ml)|*Dialysis*: *dialysis
      Output (ml)|*CRRT*: *dialysis
      Output (ml)|*CVVH*: *dialysis
      Intake (ml)|*|Hemodialysis*: *dialysis
      Dialysis (ml)|*: *dialysis
      # An infused volume shows that the infusion is running.
      Intake (ml)|*Norepinephrine*: {concept: norepinephrine, dose_unknown: true, lasts: 4h}
      Intake (ml)|*Levophed*: {concept: norepinephrine, dose_unknown: true, lasts: 4h}
      Intake (ml)|*|Epinephrine*: {concept: epinephrine, dose_unknown: true, lasts: 4h}
      Intake (ml)|*) Epinephrine*: {concept: epinephrine, dose_unknown: true, lasts: 4h}
      Intake (ml)|*Dopamine*: {concept: dopamine, dose_unknown: true, lasts: 4h}
      Intake (ml)|*Dobutamine*: {concept: dobutamine, dose_unknown: true, lasts: 4h}
      Intake (ml)|*Phenylephrine*: {concept: phenylephrine, dose_unknown: true, lasts: 4h}
      Intake (ml)|*Vasopressin*: {concept: vasopressin, dose_unknown: true, lasts: 4h}
      Intake (ml)|*Milrinone*: {concept: milrinone, dose_unknown: true, lasts: 4h}
      Intake (ml)|*Propofol*: {concept: propofol, dose_unknown: true, lasts: 4h}

  medication: # A code is the drug's name or, in the two fifths of rows without one, its HICL number.
    codes:
      HICL 3976: &antibiotic {concept: antibiotic, value: 1} # cefazolin
      HICL 25040: *antibiotic # cefazolin
      HICL 26808: *antibiotic # cefazolin
      HICL 35282: *antibiotic # cefazolin
      HICL 10132: *antibiotic # cefepime
      HICL 3996: *antibiotic # ceftriaxone
      HICL 33094: *antibiotic # ceftriaxone
      HICL 6334: *antibiotic # azithromycin
      HICL 6071: *antibiotic # ciprofloxacin
      HICL 12383: *antibiotic # levofloxacin
      HICL 12384: *antibiotic # levofloxacin
      HICL 18084: *antibiotic # levofloxacin
      HICL 11254: *antibiotic # meropenem
      HICL 4157: *antibiotic # metronidazole
      HICL 8259: *antibiotic # metronidazole
      HICL 8738: *antibiotic # piperacillin and tazobactam
      HICL 32900: *antibiotic # piperacillin and tazobactam
      HICL 4042: *antibiotic # vancomycin
      HICL 8466: *antibiotic # vancomycin
      HICL 10093: *antibiotic # vancomycin
      HICL 37442: *antibiotic # vancomycin

  microLab: # Few hospitals fill this table, so `treatment` gives most cultures.
    patterns: {"*": culture}

  treatment: # Doctors renew these entries about once a day. One treatment is listed under several organ systems.
    patterns:
      "*|non-invasive ventilation*": [{concept: noninvasive_ventilation, value: 1, lasts: 24h}, *oxygen]
      "*|mechanical ventilation*": &daily_ventilation [{concept: ventilation, value: 1, lasts: 24h}, *oxygen]
      "*|ventilator weaning*": *daily_ventilation
      "*|endotracheal tube removal*": {concept: ventilation, value: 0}
      "*|endotracheal tube*": *daily_ventilation
      "*|reintubation*": *daily_ventilation
      "*|oxygen therapy*": *oxygen
      "*|CPAP/PEEP therapy*": *oxygen
      renal|dialysis|insertion*: []
      renal|dialysis|arteriovenous shunt*: []
      renal|dialysis|*: &daily_dialysis {concept: dialysis, value: 1, lasts: 24h}
      "*|dialysis": *daily_dialysis
      "*|hemodialysis*": *daily_dialysis
      "*|norepinephrine*": {concept: norepinephrine, dose_unknown: true, lasts: 24h}
      "*|epinephrine*micrograms*": {concept: epinephrine, dose_unknown: true, lasts: 24h}
      "*|dopamine*micrograms*": {concept: dopamine, dose_unknown: true, lasts: 24h}
      "*|dopamine": {concept: dopamine, dose_unknown: true, lasts: 24h}
      "*|phenylephrine*": {concept: phenylephrine, dose_unknown: true, lasts: 24h}
      "*|vasopressin": {concept: vasopressin, dose_unknown: true, lasts: 24h}
      "*|vasopressors*": {concept: unspecified_vasopressor, value: 1, lasts: 24h}
      "*|dobutamine*": {concept: dobutamine, dose_unknown: true, lasts: 24h}
      "*|milrinone*": {concept: milrinone, dose_unknown: true, lasts: 24h}
      "*|sedative*|propofol": {concept: propofol, dose_unknown: true, lasts: 24h}
      "*|therapeutic antibacterials*": *antibiotic
      "*|medications|antibacterials*": *antibiotic
      "*|systemic antibiotics*": *antibiotic
      "*|cultures": culture
      "*|cultures|*": culture

  physicalExam: # Its vital signs are copies of the monitor's, and are not read.
    patterns:
      "*/GCS/?": gcs
      "*/GCS/1?": gcs
      "*/GCS/Eyes Score*": gcs_eye
      "*/GCS/Verbal Score*": gcs_verbal
      "*/GCS/Motor Score*": gcs_motor
      "*/Pulmonary/Airway/*":
        - {concept: intubated, text: {intubated: 1, tracheostomy: 1, not intubated: 0}}
        - {concept: ventilation, text: {intubated: 1}, lasts: 24h}
        - {concept: ventilation, text: {not intubated: 0}}
      "*/Resp Mode/ventilated": *daily_ventilation

  respiratoryCare: # A code is a column.
    codes:
      airwaytype: &airway
        - {concept: intubated, text: {"*ETT*": 1, Double-Lumen*: 1, Tracheostomy: 1, No Artificial Airway: 0}}
        - {concept: ventilation, text: {"*ETT*": 1, Double-Lumen*: 1}, lasts: 8h}
        - {concept: ventilation, text: {No Artificial Airway: 0}}
      ventstartoffset:
        - {concept: ventilation, value: 1, lasts: 8h}
        - {concept: supplemental_oxygen, value: 1, lasts: 24h}
      ventendoffset: {concept: ventilation, value: 0}

  carePlanGeneral:
    codes:
      Airway:
        - {concept: intubated, text: {Intubated*: 1, Not intubated*: 0}}
        - {concept: ventilation, text: {Intubated*ETT*: 1}, lasts: 24h}
        - {concept: ventilation, text: {Not intubated*: 0}}
      Ventilation:
        - {concept: ventilation, text: {Ventilated*: 1}, lasts: 24h}
        - {concept: ventilation, text: {Spontaneous*: 0, Non-invasive*: 0}}
        - {concept: noninvasive_ventilation, text: {Non-invasive*: 1}, lasts: 24h}
        - {concept: noninvasive_ventilation, text: {Spontaneous*: 0, Ventilated*: 0}}
        - {concept: supplemental_oxygen, text: {Ventilated*: 1, Non-invasive*: 1}, lasts: 24h}

  nurseCare:
    codes:
      Airway Type: *airway

  nurseAssessment:
    codes:
      Speech: {concept: intubated, text: {ET/Trach: 1, none: null, "?*": 0}}
