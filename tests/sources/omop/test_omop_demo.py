"""The open sets in OMOP. Run with -s for the agreement with `mimic-iv` by concept."""

import polars as pl

from tests.sources.reading import read_source

MAIN_CONCEPTS = [
    *("heart_rate", "sbp", "dbp", "map", "resp_rate", "spo2", "temperature"),
    *("sodium", "potassium", "chloride", "bicarbonate", "glucose", "bun", "creatinine", "lactate", "bilirubin"),
    *("hemoglobin", "hematocrit", "platelets", "wbc", "inr", "ph", "pao2", "paco2"),
]


def compute_hourly_means(result, stays, id_column):
    events = result.events.drop_nans("value").filter(pl.col("concept").is_in(MAIN_CONCEPTS), pl.col("hour") > 0)
    events = events.join(stays, left_on="stay_id", right_on=id_column).filter(pl.col("hour") <= pl.col("hour_count"))
    events = events.unique(["stay", "concept", "hour", "value"])
    return events.group_by("stay", "concept", pl.col("hour").ceil()).agg(pl.mean("value"))


def test_demo_agrees_with_mimic_iv(real_data):
    directory = real_data / "mimic-iv-demo-omop"
    omop, mimic = read_source("omop", directory), read_source("mimic-iv", real_data / "mimic-iv-demo")
    assert (len(omop.stays), omop.stays["admission_id"].n_unique()) == (138, 128)
    assert omop.stays.filter("died")["patient_id"].n_unique() == 15

    persons = pl.read_csv(directory / "person.csv.gz", infer_schema=False)
    subject_id = pl.col("patient_id").replace_strict(persons["person_id"], persons["person_source_value"])
    stays = mimic.stays.join(omop.stays.with_columns(subject_id), on=["patient_id", "admit_time"], suffix="_omop")
    assert stays["died"].equals(stays["died_omop"])
    duration = pl.min_horizontal("discharge_time", "discharge_time_omop") - pl.col("admit_time")
    stays = stays.select("stay_id", "stay_id_omop", hour_count=duration.dt.total_hours()).with_row_index("stay")
    means = compute_hourly_means(mimic, stays, "stay_id").join(
        compute_hourly_means(omop, stays, "stay_id_omop"), on=["stay", "concept", "hour"], how="full", coalesce=True
    )
    means = means.with_columns(is_equal=((pl.col("value") - pl.col("value_right")).abs() < 0.01).fill_null(False))
    shares = means.group_by("concept").agg(pl.mean("is_equal").round(3), pl.len(), pl.col("^value.*$").null_count())
    print(len(stays), len(means), means["is_equal"].mean(), *shares.sort("is_equal").rows(), sep="\n")
    assert len(stays) >= 130
    assert means["is_equal"].mean() >= 0.9


def test_synthea_gives_hospital_stays_with_dates(real_data):
    result = read_source("omop", real_data / "synthea27nj-omop", stays="hospital")
    assert len(result.stays) == 13
    assert {"sbp", "creatinine"} <= set(result.events["concept"])
    assert ((result.events["hour"] + 1e-6) % 24 < 1e-5).all()  # each counts from the end of its day
