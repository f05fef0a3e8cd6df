"""The hospital's administrative tables: patients, admissions, ICU stays, services and billed diagnoses."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic.csv_format import DAY, HOUR
from icuflow.synthetic.population import COVID_YEARS, Population, draw_mask


@dataclass(frozen=True)
class _Diagnosis:
    icd9: str | None
    icd10: str


_PNEUMONIA_CODES = {
    "bacterial": (_Diagnosis("4829", "J159"),),
    "viral": (_Diagnosis("4809", "J129"),),
    "covid": (_Diagnosis(None, "U071"), _Diagnosis(None, "J1282")),
}
_CHRONIC_PREVALENCE = {
    _Diagnosis("4019", "I10"): 0.42,  # hypertension
    _Diagnosis("2724", "E785"): 0.35,  # hyperlipidaemia
    _Diagnosis("25000", "E119"): 0.25,  # diabetes
    _Diagnosis("41401", "I2510"): 0.24,  # coronary disease
    _Diagnosis("4280", "I509"): 0.2,  # heart failure
    _Diagnosis("5859", "N189"): 0.16,  # kidney disease
    _Diagnosis("496", "J449"): 0.12,  # chronic lung disease
    _Diagnosis("27800", "E669"): 0.1,  # obesity
    _Diagnosis("49390", "J45909"): 0.07,  # asthma
    _Diagnosis("1629", "C3490"): 0.06,  # lung cancer
    _Diagnosis("5715", "K7460"): 0.05,  # cirrhosis
    _Diagnosis("1977", "C787"): 0.04,  # metastases
    _Diagnosis("2900", "F0390"): 0.04,  # dementia
    _Diagnosis("34590", "G40909"): 0.04,  # epilepsy
    _Diagnosis("7140", "M069"): 0.03,  # rheumatoid arthritis
    _Diagnosis("20280", "C8590"): 0.025,  # lymphoma
    _Diagnosis("5723", "K766"): 0.02,  # portal hypertension
    _Diagnosis("V420", "Z940"): 0.02,  # kidney transplant
    _Diagnosis("042", "B20"): 0.008,  # AIDS
}
"""The prevalence of each condition at average frailty."""
_ICD10_YEARS = ("2017 - 2019", COVID_YEARS)
_DISCHARGE_LOCATIONS = ("HOME", "HOME HEALTH CARE", "SKILLED NURSING FACILITY", "REHAB")


def draw_patients(population: Population, rng: Generator) -> pl.DataFrame:
    """Return the rows of hosp/patients for `population`, with the deaths in the year after the last discharge."""
    rows = population.admissions.filter(pl.col("patient").is_last_distinct())
    log_odds = -1.5 + 0.5 * pl.col("acuity") + 0.7 * pl.col("frailty") + 0.02 * (pl.col("anchor_age") - 65)
    dies_later = draw_mask(rng, len(rows), 1 / (1 + (-log_odds).exp()))
    # The hazard is highest soon after discharge.
    survival_seconds = pl.Series((DAY * (2 + 362 * rng.random(len(rows)) ** 2.5)).astype(np.int64))
    death_time = pl.when("died").then("dischtime").when(dies_later).then(pl.col("dischtime") + survival_seconds)
    return rows.with_columns(dod=pl.from_epoch(death_time, "s").dt.date())


def draw_admissions(population: Population, rng: Generator) -> pl.DataFrame:
    """Return the rows of hosp/admissions for `population`, with admission routes and discharge locations from `rng`."""
    row_count = len(population.admissions)
    is_referred = draw_mask(rng, row_count, 0.2)
    is_emergency = ~pl.col("elective") & ~is_referred

    def select_by_route(elective: str, from_hospital: str, from_emergency_room: str) -> pl.Expr:
        unplanned_value = pl.when(is_referred).then(pl.lit(from_hospital)).otherwise(pl.lit(from_emergency_room))
        return pl.when("elective").then(pl.lit(elective)).otherwise(unplanned_value)

    locations = pl.Series(rng.choice(_DISCHARGE_LOCATIONS, row_count))
    survivor_location = pl.when("transferred").then(pl.lit("ACUTE HOSPITAL")).otherwise(locations)
    return population.admissions.with_columns(
        deathtime=pl.when("died").then("dischtime"),
        hospital_expire_flag=pl.col("died").cast(pl.Int8),
        admission_type=select_by_route("ELECTIVE", "URGENT", "EW EMER."),
        admission_location=select_by_route("PHYSICIAN REFERRAL", "TRANSFER FROM HOSPITAL", "EMERGENCY ROOM"),
        discharge_location=pl.when("died").then(pl.lit("DIED")).otherwise(survivor_location),
        insurance=pl.when(pl.col("anchor_age") >= 65).then(pl.lit("Medicare")).otherwise(pl.lit("Other")),
        language=pl.lit("ENGLISH"),
        race=pl.lit("UNKNOWN"),
        edregtime=pl.when(is_emergency).then(pl.col("admittime") - 3 * HOUR),
        edouttime=pl.when(is_emergency).then("admittime"),
    )


def build_icustays(population: Population) -> pl.DataFrame:
    """Return the rows of icu/icustays for `population`."""
    stay_days = (pl.col("outtime") - pl.col("intime")) / DAY
    return population.stays.with_columns(first_careunit="careunit", last_careunit="careunit", los=stay_days)


def build_services(population: Population) -> pl.DataFrame:
    """Return the rows of hosp/services for `population`."""
    return population.admissions.with_columns(transfertime="admittime", curr_service="service")


def draw_diagnoses(population: Population, rng: Generator) -> pl.DataFrame:
    """Return the rows of hosp/diagnoses_icd for `population`. A chronic condition is billed at every admission."""
    rows = population.admissions
    patient, frailty = rows["patient"].to_numpy(), rows["frailty"].to_numpy()
    masks = {
        code: (rows["pneumonia"] == cause).to_numpy() for cause, codes in _PNEUMONIA_CODES.items() for code in codes
    }
    for code, prevalence in _CHRONIC_PREVALENCE.items():
        masks[code] = rng.random(patient[-1] + 1)[patient] < prevalence * np.exp(0.45 * frailty - 0.1)

    is_icd10 = pl.col("anchor_year_group").is_in(_ICD10_YEARS)
    diagnoses = pl.concat(
        rows.filter(pl.Series(mask)).select(
            "subject_id",
            "hadm_id",
            icd_code=pl.when(is_icd10).then(pl.lit(code.icd10)).otherwise(pl.lit(code.icd9, pl.String)),
            icd_version=pl.when(is_icd10).then(10).otherwise(9),
        )
        for code, mask in masks.items()
    )
    diagnoses = diagnoses.sort("hadm_id", maintain_order=True)
    return diagnoses.with_columns(seq_num=1 + pl.int_range(pl.len()).over("hadm_id"))
