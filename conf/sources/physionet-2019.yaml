# The columns of the PhysioNet/Computing in Cardiology Challenge 2019. Rows state no units.
tables:
  records:
    codes:
      HR: heart_rate
      O2Sat: spo2
      Temp: temperature
      SBP: sbp
      MAP: map
      DBP: dbp
      Resp: resp_rate
      EtCO2: etco2
      BaseExcess: base_excess
      HCO3: bicarbonate
      FiO2: {concept: fio2, unit: fraction}
      pH: ph
      PaCO2: paco2
      SaO2: sao2
      AST: ast
      BUN: bun
      Alkalinephos: alp
      Calcium: calcium
      IonizedCalcium: ionized_calcium # The values of Calcium below 2, which are ionized calcium in mmol/L.
      Chloride: chloride
      Creatinine: creatinine
      Bilirubin_direct: direct_bilirubin
      Glucose: glucose
      Lactate: lactate # Documented as mg/dL, but its values are in mmol/L.
      Magnesium: magnesium # Documented as mmol/dL, but its values are in mg/dL.
      Phosphate: phosphate
      Potassium: potassium
      Bilirubin_total: bilirubin
      TroponinI: troponin_i
      Hct: hematocrit
      Hgb: hemoglobin
      PTT: ptt
      WBC: wbc
      Fibrinogen: fibrinogen
      Platelets: platelets
      ICULOS: icu_hours # Every row has it, so a model that reads it has data at every row.
      SepsisLabel: sepsis_label
