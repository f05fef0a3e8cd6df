import gzip

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from icuflow.errors import IcuflowError
from icuflow.synthetic import generate as generator
from icuflow.synthetic.csv_format import DAY, HEADERS, HOUR
from icuflow.synthetic.generate import draw_tables, generate
from icuflow.timelines.facts import GENERATED_MARKER

VALUE = pl.col("valuenum").cast(pl.Float64)


@pytest.fixture(scope="module")
def tables():
    return draw_tables(1000, 0, seed=0)


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_headers_match_the_real_files(real_data):
    for table, header in HEADERS.items():
        with gzip.open(real_data / "mimic-iv-demo" / f"{table}.csv.gz", "rt", encoding="utf-8") as real:
            assert real.readline().strip() == header


def test_row_counts_match_the_files_and_ids_are_unique_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(generator, "_STAYS_PER_BATCH", 10)
    row_counts = generate(25, tmp_path)
    frames = {table: pl.read_csv(tmp_path / f"{table}.csv.gz", infer_schema=False) for table in HEADERS}
    assert {table: len(frame) for table, frame in frames.items()} == row_counts
    assert frames["icu/icustays"]["stay_id"].n_unique() == 25
    for table, key in {
        "hosp/patients": "subject_id",
        "hosp/admissions": "hadm_id",
        "hosp/labevents": "labevent_id",
    }.items():
        assert frames[table][key].is_unique().all()
    assert set(frames["icu/chartevents"]["stay_id"]) == set(frames["icu/icustays"]["stay_id"])
    assert {path.name for path in tmp_path.iterdir()} == {GENERATED_MARKER, "hosp", "icu"}


def test_output_bytes_depend_only_on_the_seed(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        generate(20, tmp_path / name, seed)
    assert read_files(tmp_path / "a") == read_files(tmp_path / "b")
    assert read_files(tmp_path / "a")["icu/chartevents.csv.gz"] != read_files(tmp_path / "c")["icu/chartevents.csv.gz"]


@pytest.mark.parametrize("seed", range(12))
def test_a_single_stay_can_be_generated(tmp_path, seed):
    assert generate(1, tmp_path, seed)["icu/icustays"] == 1


def test_generated_records_are_replaced_and_other_files_kept(tmp_path):
    generate(5, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    generate(3, tmp_path)
    assert len(pl.read_csv(tmp_path / "icu/icustays.csv.gz")) == 3
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_real_records_are_never_overwritten(tmp_path):
    (tmp_path / "icu").mkdir()
    with pytest.raises(IcuflowError, match="did not generate"):
        generate(5, tmp_path)


def test_failure_leaves_the_directory_unchanged(tmp_path, monkeypatch):
    def raise_disk_full(table, rows):
        raise OSError(28, "No space left on device")

    generate(3, tmp_path)
    original_files = read_files(tmp_path)
    monkeypatch.setattr(generator.FileChunk, "from_rows", raise_disk_full)
    with pytest.raises(IcuflowError, match="No space left"):
        generate(5, tmp_path)
    assert read_files(tmp_path) == original_files


@pytest.mark.parametrize(("stays", "seed"), [(0, 0), (10**9, 0), (5, -1)])
def test_out_of_range_arguments_are_rejected(tmp_path, stays, seed):
    with pytest.raises(IcuflowError, match="must be"):
        generate(stays, tmp_path, seed)


def test_stays_are_skewed_and_charted_at_the_real_rate(tables):
    days = tables["icu/icustays"]["los"]
    assert 2 < days.median() < 3 < days.mean() < 4.5
    assert 3800 < len(tables["icu/chartevents"]) / 1000 < 5200


def test_stays_are_within_admissions_that_never_overlap_or_follow_a_death(tables):
    stays, admissions = tables["icu/icustays"], tables["hosp/admissions"]
    assert ((stays["admittime"] <= stays["intime"]) & (stays["outtime"] <= stays["dischtime"])).all()
    previous_columns = pl.col("dischtime", "died").shift().over("subject_id").name.prefix("earlier_")
    readmissions = admissions.with_columns(previous_columns).drop_nulls("earlier_died")
    assert len(readmissions) > 100
    assert (readmissions["earlier_dischtime"] < readmissions["admittime"]).all()
    assert not readmissions["earlier_died"].any()


def test_the_six_units_differ_in_mortality(tables):
    mortality = tables["icu/icustays"].group_by("first_careunit").agg(pl.col("died").mean())["died"]
    assert len(mortality) == 6
    assert mortality.max() > 2 * mortality.min()


def test_cohorts_and_outcomes_of_the_papers_occur(tables):
    admissions, codes = tables["hosp/admissions"], tables["hosp/diagnoses_icd"]["icd_code"]
    assert min(codes.is_in(["U071"]).sum(), codes.is_in(["4809", "J129"]).sum()) > 50
    assert (admissions["icu_stays"] == 0).sum() > 200
    assert (admissions["died"] & ~admissions["died_in_icu"]).sum() > 20
    assert (admissions["discharge_location"] == "ACUTE HOSPITAL").sum() > 20
    stay_counts = tables["icu/procedureevents"].group_by("itemid").agg(pl.col("stay_id").n_unique())
    assert len(stay_counts) == 3 and stay_counts["stay_id"].min() > 40
    assert tables["icu/inputevents"]["stay_id"].n_unique() > 200


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ("icu/chartevents", pl.col("storetime") < pl.col("charttime")),
        ("icu/chartevents", pl.col("charttime") > pl.col("charttime").min().over("stay_id") + 300 * DAY),
        ("icu/chartevents", (pl.col("itemid") == 223762) & VALUE.is_between(95, 105)),
        ("icu/chartevents", (pl.col("itemid") == 223835) & (VALUE <= 1)),
        ("icu/chartevents", (pl.col("itemid") == 220210) & (VALUE > 1000)),
        ("icu/chartevents", pl.col("value") == "No Response-ETT"),
        ("icu/chartevents", pl.col("itemid") == 220621),
        ("icu/outputevents", pl.col("value") == "0"),
        ("icu/icustays", pl.col("intime") == pl.col("outtime").shift()),
        ("hosp/labevents", pl.col("hadm_id").is_null()),
        ("hosp/labevents", pl.col("valueuom") == "MG/DL"),
        ("hosp/labevents", pl.col("value") == "<0.01"),
        ("hosp/labevents", pl.col("value") == "VEN."),
        ("hosp/admissions", (pl.col("hospital_expire_flag") == 1) & pl.col("deathtime").is_null()),
        ("hosp/admissions", pl.col("deathtime") < pl.col("dischtime")),
        ("hosp/patients", pl.col("anchor_age") == 91),
    ],
)
def test_records_contain_the_faults_of_real_records(tables, table, fault):
    assert tables[table].select(fault.any()).item()


def test_auroc_of_death_decreases_with_the_lookahead(tables):
    itemids = [220045, 220210, 220277, 220739, 223901, 220615, 227457, 220546]
    readings = tables["icu/chartevents"].filter(pl.col("itemid").is_in(itemids), VALUE < 1000)
    shifts = (
        readings.with_columns(VALUE, until=(pl.col("charttime") // (8 * HOUR) + 1) * 8 * HOUR)
        .pivot("itemid", index=["stay_id", "until"], values="valuenum", aggregate_function="mean")
        .sort("stay_id", "until")
        .with_columns(pl.exclude("stay_id").forward_fill().over("stay_id"))
        .drop_nulls()
        .join(tables["icu/icustays"], on="stay_id")
        .filter(pl.col("until") < pl.col("outtime"))
    )
    features = shifts.select(map(str, itemids)).to_numpy()
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    aurocs = []
    for hours in (12, 24, 72):
        labels = (shifts["died"] & (shifts["dischtime"] - shifts["until"] <= hours * HOUR)).to_numpy()
        aurocs.append(roc_auc_score(labels, LogisticRegression().fit(features, labels).decision_function(features)))
    assert 0.83 < aurocs[0] < 0.96
    assert (np.diff(aurocs) < 0).all()


def test_infections_are_treated_and_cultured_and_some_survivors_die_within_a_year(tables):
    treated_ids = set(tables["hosp/prescriptions"].filter(drug="Vancomycin")["hadm_id"])
    assert len(treated_ids) > 30
    assert len(treated_ids & set(tables["hosp/microbiologyevents"]["hadm_id"])) > 0.8 * len(treated_ids)
    survivors = tables["hosp/patients"].filter(~pl.col("died"))
    survival_days = (survivors["dod"].dt.epoch("s") - survivors["dischtime"]) / DAY
    assert 0.1 < survival_days.count() / len(survivors) < 0.35
    assert survival_days.min() > 0 and survival_days.max() < 365
