# The column headers of the Tongji COVID-19 workbook. It states no units; these are those its values fit.
# `PH value` is not mapped because most of its entries are from urine.
tables:
  results:
    codes:
      serum sodium: sodium
      Serum potassium: potassium
      Serum chloride: chloride
      HCO3-: bicarbonate
      calcium: {concept: calcium, unit: mmol/L}
      glucose: {concept: glucose, unit: mmol/L}
      Urea: {concept: bun, unit: mmol/L}
      creatinine: {concept: creatinine, unit: µmol/L}
      eGFR: egfr
      Uric acid: {concept: uric_acid, unit: µmol/L}
      Total cholesterol: {concept: cholesterol, unit: mmol/L}
      Total bilirubin: {concept: bilirubin, unit: µmol/L}
      Direct bilirubin: {concept: direct_bilirubin, unit: µmol/L}
      glutamic-pyruvic transaminase: alt
      aspartate aminotransferase: ast
      Alkaline phosphatase: alp
      γ-glutamyl transpeptidase: ggt
      Lactate dehydrogenase: ldh
      albumin: {concept: albumin, unit: g/L}
      globulin: {concept: globulin, unit: g/L}
      total protein: {concept: total_protein, unit: g/L}
      Hypersensitive cardiac troponinI: {concept: troponin_i, unit: pg/mL}
      Amino-terminal brain natriuretic peptide precursor(NT-proBNP): nt_probnp
      High sensitivity C-reactive protein: crp
      procalcitonin: procalcitonin
      ferritin: ferritin
      ESR: esr
      Interleukin 6: interleukin_6
      hemoglobin: {concept: hemoglobin, unit: g/L}
      hematocrit: hematocrit
      Red blood cell count: rbc
      mean corpuscular volume: mcv
      mean corpuscular hemoglobin: mch
      mean corpuscular hemoglobin concentration: {concept: mchc, unit: g/L}
      Red blood cell distribution width: rdw
      Platelet count: platelets
      White blood cell count: wbc
      neutrophils(%): neutrophils_percent
      (%)lymphocyte: lymphocytes_percent
      monocytes(%): monocytes_percent
      eosinophils(%): eosinophils_percent
      basophil(%): basophils_percent
      neutrophils count: neutrophils
      lymphocyte count: lymphocytes
      monocytes count: monocytes
      Eosinophil count: eosinophils
      basophil count(#): basophils
      International standard ratio: inr
      Prothrombin time: pt
      Activation of partial thromboplastin time: ptt
      fibrinogen: {concept: fibrinogen, unit: g/L}
      D-D dimer: {concept: d_dimer, unit: µg/mL FEU}
