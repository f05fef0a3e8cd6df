# An example of a wide export: the hourly eICU demo of Yet Another ICU Benchmark (van de Water et al. 2024).
# It has no outcomes or hospitals, which come from the eICU demo's patient table in a sibling directory.
stays:
  table: sta
  join:
    - {table: ../eicu-demo/patient, by: {stay_id: patientunitstayid}}
  columns:
    patient_id: uniquepid
    site: hospitalid
    discharge_time: unitdischargeoffset
    hospital_discharge_time: hospitaldischargeoffset
    died: hospitaldischargestatus
    died_in_unit: unitdischargestatus
    transferred: hospitaldischargelocation
    unit_type: unittype
    height: height
    weight: weight
  offsets: minutes
  values:
    died: {Expired: true, Alive: false}
    died_in_unit: {Expired: true, Alive: false}
    transferred: {Other Hospital: true, "*": false}
  observed_for: 169h # the last rows are stamped at hour 168

events:
  table: dyn
  layout: wide
  interval: 1h
  codes:
    hr: heart_rate
    resp: resp_rate
    o2sat: spo2
    temp: temperature
    urine: urine_output
    po2: pao2
    pco2: paco2
    be: base_excess
    lact: lactate
    methb: methemoglobin
    na: sodium
    k: potassium
    cl: chloride
    bicar: bicarbonate
    ca: calcium
    cai: {concept: ionized_calcium, unit: mmol/L}
    mg: magnesium
    phos: phosphate
    glu: glucose
    crea: creatinine
    alb: albumin
    bili: bilirubin
    bili_dir: direct_bilirubin
    ckmb: ck_mb
    tnt: troponin_t
    hgb: hemoglobin
    plt: platelets
    mchc: {concept: mchc, unit: g/dL}
    neut: neutrophils_percent
    lymph: lymphocytes_percent
    bnd: bands_percent
    inr_pt: inr
    fgn: fibrinogen
    # The other columns, such as sbp, ph and wbc, already have icuflow's names and units.
