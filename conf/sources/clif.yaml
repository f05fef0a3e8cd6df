# CLIF's categories, in lower snake case. The first code of a concept is the one that the generator writes.
extends: antibiotics
tables:
  vitals:
    codes:
      heart_rate: heart_rate
      sbp: sbp
      dbp: dbp
      map: map
      respiratory_rate: resp_rate
      spo2: spo2
      temp_c: temperature
      weight_kg: weight
      height_cm: height
      intracranial_pressure: icp

  labs: # The reader appends any specimen but blood, as in creatinine_urine. `unit` is the category's fixed unit.
    codes:
      albumin: {concept: albumin, unit: g/dl}
      alkaline_phosphatase: {concept: alp, unit: u/l}
      alt: {concept: alt, unit: u/l}
      amylase: {concept: amylase, unit: u/l}
      ast: {concept: ast, unit: u/l}
      basophils_absolute: {concept: basophils, unit: 10^3/ul}
      basophils_percent: {concept: basophils_percent, unit: "%"}
      bicarbonate: {concept: bicarbonate, unit: mmol/l}
      bilirubin: &bilirubin {concept: bilirubin, unit: mg/dl}
      bilirubin_conjugated: {concept: direct_bilirubin, unit: mg/dl}
      bnp: {concept: bnp, unit: pg/ml}
      bun: {concept: bun, unit: mg/dl}
      calcium_ionized: {concept: ionized_calcium, unit: mg/dl}
      calcium_total: {concept: calcium, unit: mg/dl}
      chloride: {concept: chloride, unit: mmol/l}
      ckmb: {concept: ck_mb, unit: ng/ml}
      creatinine: {concept: creatinine, unit: mg/dl}
      crp: {concept: crp, unit: mg/l}
      d_dimer: {concept: d_dimer, unit: ug/ml} # fibrinogen-equivalent units
      eosinophils_absolute: {concept: eosinophils, unit: 10^3/ul}
      eosinophils_percent: {concept: eosinophils_percent, unit: "%"}
      esr: {concept: esr, unit: mm/hour}
      ferritin: {concept: ferritin, unit: ng/ml}
      fibrinogen: {concept: fibrinogen, unit: mg/dl}
      free_t4: {concept: free_t4, unit: ng/dl}
      glucose: &glucose {concept: glucose, unit: mg/dl}
      hematocrit: {concept: hematocrit, unit: "%"}
      hemoglobin: {concept: hemoglobin, unit: g/dl}
      inr: inr
      interleukin_06: {concept: interleukin_6, unit: pg/ml}
      lactate: {concept: lactate, unit: mmol/l}
      ldh: {concept: ldh, unit: u/l}
      lymphocytes_absolute: {concept: lymphocytes, unit: 10^3/ul}
      lymphocytes_percent: {concept: lymphocytes_percent, unit: "%"}
      magnesium: {concept: magnesium, unit: mg/dl}
      monocytes_absolute: {concept: monocytes, unit: 10^3/ul}
      monocytes_percent: {concept: monocytes_percent, unit: "%"}
      neutrophils_absolute: {concept: neutrophils, unit: 10^3/ul}
      neutrophils_percent: {concept: neutrophils_percent, unit: "%"}
      nt_pro_bnp: {concept: nt_probnp, unit: pg/ml}
      pco2_arterial: {concept: paco2, unit: mmhg}
      pco2_venous: {concept: venous_pco2, unit: mmhg}
      ph_arterial: ph
      ph_venous: venous_ph
      phosphate: {concept: phosphate, unit: mg/dl}
      platelet_count: {concept: platelets, unit: 10^3/ul}
      po2_arterial: {concept: pao2, unit: mmhg}
      potassium: {concept: potassium, unit: mmol/l}
      procalcitonin: {concept: procalcitonin, unit: ng/ml}
      pt: {concept: pt, unit: sec}
      ptt: {concept: ptt, unit: sec}
      so2_arterial: {concept: sao2, unit: "%"}
      so2_mixed_venous: {concept: svo2, unit: "%"}
      sodium: {concept: sodium, unit: mmol/l}
      total_protein: {concept: total_protein, unit: g/dl}
      triglycerides: {concept: triglycerides, unit: mg/dl}
      troponin_i: {concept: troponin_i, unit: ng/l}
      troponin_t: {concept: troponin_t, unit: ng/l}
      tsh: {concept: tsh, unit: miu/l}
      wbc: {concept: wbc, unit: 10^3/ul}
      # Version 2.1
      bilirubin_total: *bilirubin
      glucose_serum: *glucose
      glucose_fingerstick: *glucose

  patient_assessments:
    codes:
      gcs_total: gcs
      gcs_eye: gcs_eye
      gcs_motor: gcs_motor
      # A verbal score of 1 does not say whether a tube caused it.
      gcs_verbal: [gcs_verbal, {concept: intubated, text: {2*: 0, 3*: 0, 4*: 0, 5*: 0}}]
      gcs_verbal_untestable: [{concept: gcs_verbal, value: 1}, {concept: intubated, value: 1}] # from the reader
      rass: rass
      cam_total: {concept: delirium, text: {Positive: 1, Negative: 0, "Yes": 1, "No": 0, 1*: 1, 0*: 0}}
      nrs: pain_score
      dvprs: pain_score

  respiratory_support: # A code is a column. The reader adds the device `oxygen` and the mode `mask`.
    codes:
      device_category:
        - concept: ventilation
          text: {imv: 1, nippv: 0, cpap: 0, hfnc: 0, face_mask: 0, trach_collar: 0, t_piece: 0, nasal_cannula: 0,
                 blow_by: 0, room_air: 0}
        - concept: noninvasive_ventilation
          text: {imv: 0, nippv: 1, cpap: 1, hfnc: 0, face_mask: 0, trach_collar: 0, t_piece: 0, nasal_cannula: 0,
                 blow_by: 0, room_air: 0}
        - concept: supplemental_oxygen
          text: {imv: 1, nippv: 1, cpap: 1, hfnc: 1, face_mask: 1, trach_collar: 1, t_piece: 1, nasal_cannula: 1,
                 blow_by: 1, room_air: 0, oxygen: 1}
      mode_category:
        concept: ventilator_mode
        text: {mask: 1, avaps: 1, ps_or_cpap: 2, volume_support: 2, simv: 3, aprv: 3, acvc: 4, pressure_control: 4, prvc: 4}
      fio2_set: fio2
      lpm_set: oxygen_flow
      peep_set: peep
      pressure_support_set: pressure_support
      tidal_volume_set: tidal_volume_set
      resp_rate_set: resp_rate_set
      tidal_volume_obs: tidal_volume
      resp_rate_obs: resp_rate
      plateau_pressure_obs: plateau_pressure
      peak_inspiratory_pressure_obs: peak_pressure
      mean_airway_pressure_obs: mean_airway_pressure
      minute_vent_obs: minute_volume

  airway:
    codes:
      ett: ventilation

  medication_admin_continuous: # The reader appends any route that is not intravenous.
    codes:
      norepinephrine: norepinephrine
      epinephrine: epinephrine
      dopamine: dopamine
      dobutamine: dobutamine
      phenylephrine: phenylephrine
      vasopressin: vasopressin
      milrinone: milrinone
      angiotensin_ii: &angiotensin {concept: unspecified_vasopressor, flag: true}
      nitroglycerin: nitroglycerin
      nicardipine: nicardipine
      amiodarone: amiodarone
      propofol: propofol
      midazolam: midazolam
      dexmedetomidine: dexmedetomidine
      fentanyl: fentanyl
      insulin_regular: insulin
      heparin: heparin
      furosemide: furosemide
      # Version 2.1
      angiotensin: *angiotensin
      insulin: insulin

  medication_admin_intermittent: # The patterns of antibiotics.yaml apply too.
    codes:
      cephalothin: antibiotic
      cephapirin: antibiotic
      cephradine: antibiotic
      cinoxacin: antibiotic
      kanamycin: antibiotic
      lefamulin: antibiotic
      lincomycin: antibiotic
      plazomicin: antibiotic
      polymyxin_b: antibiotic
      sulbactam_durlobactam: antibiotic
      sulfadiazine: antibiotic
      sulfisoxazole: antibiotic
    patterns:
      "*_local_route": []

  microbiology_culture: # A code is the specimen's fluid.
    patterns: {"*": culture}

  output:
    codes:
      indwelling_urinary_catheter: &catheter {concept: urine_output, net: true}
      suprapubic_catheter: *catheter
      urinary_other: *catheter
      urethral: *catheter
      external_urinary_catheter: urine_output
      nephrostomy: urine_output
      urostomy: urine_output
      flush_irrigation_urine: &irrigant {concept: urine_output, net: true, scale: -1} # from the table input
      chest_tube_temporary: chest_tube_output
      chest_tube_durable: chest_tube_output
      orogastric_nasogastric_tube: gastric_output
      gastrostomy: gastric_output
      emesis: gastric_output
      ultrafiltration: [ultrafiltrate, &dialysis {concept: dialysis, flag: true, lasts: 2h}]
      pd_output: {concept: dialysis, flag: true, lasts: 6h}

  intake_output: # Version 2.1. A code is the site's name for the fluid, with `_intake` appended for an intake.
    patterns:
      "*bladder*irrig*_intake": *irrigant
      "gu_irrig*_intake": *irrigant
      "*_intake": []
      "*occurrence*": []
      "*count*": []
      "*unmeasured*": []
      "*residual*": []
      "*urine*": *catheter
      "*foley*": *catheter
      "*urinary*": *catheter
      "*void*": urine_output
      "*nephrostomy*": urine_output
      "*chest_tube*": chest_tube_output

  renal_replacement_therapy: # A code is a column.
    codes: &dialysis_settings
      blood_flow_rate: *dialysis
      dialysate_flow_rate: *dialysis
      pre_filter_replacement_fluid_rate: *dialysis
      post_filter_replacement_fluid_rate: *dialysis
      mode_category: &mode
        concept: dialysis
        text: {scuf: 1, cvvh*: 1, avvh*: 1, ihd: 1, iuf: 1}
        lasts: 2h
      # Version 2.1
      crrt_mode_category: *mode
      ultrafiltration_out: *dialysis
  crrt_therapy: {codes: *dialysis_settings}
  intermittent_dialysis: {codes: *dialysis_settings}

  invasive_hemodynamics:
    codes:
      cvp: cvp
      pa_systolic: pa_systolic
      pa_diastolic: pa_diastolic
      pa_mean: pa_mean
      pcwp: wedge_pressure
      co_thermodilution: cardiac_output
      co_fick: cardiac_output
      cco: cardiac_output
      # Version 2.1
      cardiac_output_thermodilution: cardiac_output
      cardiac_output_fick: cardiac_output
