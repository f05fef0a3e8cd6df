"""MIMIC-IV's files and headers. The generator's frames store times as integer Unix seconds."""

import polars as pl

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY + 6 * HOUR

HEADERS = {
    "hosp/patients": "subject_id,gender,anchor_age,anchor_year,anchor_year_group,dod",
    "hosp/admissions": "subject_id,hadm_id,admittime,dischtime,deathtime,admission_type,admit_provider_id,"
    "admission_location,discharge_location,insurance,language,marital_status,race,edregtime,edouttime,"
    "hospital_expire_flag",
    "hosp/diagnoses_icd": "subject_id,hadm_id,seq_num,icd_code,icd_version",
    "hosp/services": "subject_id,hadm_id,transfertime,prev_service,curr_service",
    "hosp/labevents": "labevent_id,subject_id,hadm_id,specimen_id,itemid,order_provider_id,charttime,storetime,value,"
    "valuenum,valueuom,ref_range_lower,ref_range_upper,flag,priority,comments",
    "hosp/microbiologyevents": "microevent_id,subject_id,hadm_id,micro_specimen_id,order_provider_id,chartdate,"
    "charttime,spec_itemid,spec_type_desc,test_seq,storedate,storetime,test_itemid,test_name,org_itemid,org_name,"
    "isolate_num,quantity,ab_itemid,ab_name,dilution_text,dilution_comparison,dilution_value,interpretation,comments",
    "hosp/prescriptions": "subject_id,hadm_id,pharmacy_id,poe_id,poe_seq,order_provider_id,starttime,stoptime,"
    "drug_type,drug,formulary_drug_cd,gsn,ndc,prod_strength,form_rx,dose_val_rx,dose_unit_rx,form_val_disp,"
    "form_unit_disp,doses_per_24_hrs,route",
    "icu/icustays": "subject_id,hadm_id,stay_id,first_careunit,last_careunit,intime,outtime,los",
    "icu/chartevents": "subject_id,hadm_id,stay_id,caregiver_id,charttime,storetime,itemid,value,valuenum,valueuom,"
    "warning",
    "icu/outputevents": "subject_id,hadm_id,stay_id,caregiver_id,charttime,storetime,itemid,value,valueuom",
    "icu/inputevents": "subject_id,hadm_id,stay_id,caregiver_id,starttime,endtime,storetime,itemid,amount,amountuom,"
    "rate,rateuom,orderid,linkorderid,ordercategoryname,secondaryordercategoryname,ordercomponenttypedescription,"
    "ordercategorydescription,patientweight,totalamount,totalamountuom,isopenbag,continueinnextdept,"
    "statusdescription,originalamount,originalrate",
    "icu/procedureevents": "subject_id,hadm_id,stay_id,caregiver_id,starttime,endtime,storetime,itemid,value,valueuom,"
    "location,locationcategory,orderid,linkorderid,ordercategoryname,ordercategorydescription,patientweight,"
    "isopenbag,continueinnextdept,statusdescription,ORIGINALAMOUNT,ORIGINALRATE",
}


def convert_tables(tables: dict[str, pl.DataFrame], first_stay_index: int) -> dict[str, pl.DataFrame]:
    """Return the rows of each file of MIMIC-IV. Columns that `tables` lack are empty. See `formats.Converter`."""
    return {
        f"{table}.csv.gz": rows.select(_format_column(rows, name) for name in HEADERS[table].split(","))
        for table, rows in tables.items()
    }


def _format_column(rows: pl.DataFrame, name: str) -> pl.Expr | pl.Series:
    if name not in rows.columns:
        return pl.lit(None, pl.String).alias(name)
    return _format_times(rows[name]) if name.endswith("time") else pl.col(name)


def _format_times(seconds: pl.Series) -> pl.Series:
    # Formatting dominates the cost of writing, so each run of equal times is formatted once.
    run_values = seconds.rle().struct.field("value")
    run_texts = pl.from_epoch(run_values, "s").dt.strftime("%Y-%m-%d %H:%M:%S")
    return run_texts.gather(seconds.rle_id()).alias(seconds.name)
