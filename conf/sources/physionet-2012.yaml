# The Parameter names of the PhysioNet/Computing in Cardiology Challenge 2012. Rows state no units.
tables:
  records:
    codes:
      HR: heart_rate
      SysABP: sbp
      NISysABP: sbp
      DiasABP: dbp
      NIDiasABP: dbp
      MAP: map
      NIMAP: map
      RespRate: resp_rate
      Temp: temperature
      Height: height
      Weight: weight
      GCS: gcs
      FiO2: {concept: fio2, unit: fraction}
      MechVent: {concept: ventilation, lasts: 8h} # Charted with each ventilator check, and never as 0.
      Urine: urine_output
      pH: ph
      PaO2: pao2
      PaCO2: paco2
      SaO2: sao2
      Lactate: lactate
      HCO3: bicarbonate
      Na: sodium
      K: potassium
      Mg: magnesium # Documented as mmol/L, but its median of 1.9 is a value in mg/dL.
      Glucose: glucose
      BUN: bun
      Creatinine: creatinine
      Cholesterol: cholesterol
      Albumin: albumin
      Bilirubin: bilirubin
      ALP: alp
      ALT: alt
      AST: ast
      TroponinI: troponin_i
      TroponinT: troponin_t
      HCT: hematocrit
      Platelets: platelets
      WBC: wbc
