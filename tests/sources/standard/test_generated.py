"""The same generated patients give the same features and labels through each format as through `mimic-iv`."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import icuflow
from icuflow.features.materialization import materialize_features
from icuflow.synthetic.generate import generate

STAY_COUNT = 120
SHARED_CONCEPTS = [
    *("heart_rate", "sbp", "dbp", "map", "resp_rate", "spo2", "temperature", "weight", "gcs", "fio2", "peep"),
    *("urine_output", "lactate", "creatinine", "bun", "sodium", "potassium", "glucose", "bilirubin", "platelets"),
    *("wbc", "hemoglobin", "inr", "ph", "pao2", "pf_ratio"),
]
CLIF_CONCEPTS = ["supplemental_oxygen", "ventilation", "norepinephrine", "vasopressin", "antibiotic", "cvp"]
FORMATS = {
    "fhir": {
        "concepts": [*SHARED_CONCEPTS, "gcs_verbal", "intubated", "rass", "supplemental_oxygen", "antibiotic"],
        "clock": "known",
    },
    "clif": {"concepts": [*SHARED_CONCEPTS, *CLIF_CONCEPTS], "clock": "charted"},
    "omop": {"concepts": [*SHARED_CONCEPTS, "dialysis", "supplemental_oxygen"], "clock": "charted"},
}
"""For each format: the concepts that it holds, the clock on which it equals `mimic-iv`, and any ingest `settings`."""
SAMPLE_KEY = ["patient_id", "admit_time", "hour"]


def build_study(concepts, **keys):
    return {
        "name": "formats",
        "samples": {"every": "6h"},
        "features": [{"attributes": ["age"]}, {"concepts": concepts, "window": "6h", "statistics": ["mean", "max"]}],
        "outcome": {"event": "hospital_death", "lookaheads": ["24h", "72h"]},
        **keys,
    }


@pytest.fixture(scope="module")
def get_lake(tmp_path_factory):
    directory, lakes = tmp_path_factory.mktemp("formats"), {}

    def ingest_format(name, seed=0):
        if (name, seed) not in lakes:
            generate(STAY_COUNT, directory / f"{name}-{seed}", seed, format=name)
            settings = FORMATS.get(name, {}).get("settings", {})
            lake = directory / f"lake-{name}-{seed}"
            lakes[name, seed] = icuflow.ingest(name, directory / f"{name}-{seed}", lake=lake, **settings)
        return lakes[name, seed]

    return ingest_format


def read_samples(lake, study, stays):
    """Return the features and labels of `stays`, which are identified by patient and admission time."""
    rows = pl.DataFrame(lake.read(materialize_features(icuflow.load_study(study), lake).table))
    rows = rows.select("stay_id", "hour", "age", pl.col("^.*_6h$"), pl.col("^.*(24|72)h$"))
    ids = pl.DataFrame(lake.read("stays")).join(stays, on=SAMPLE_KEY[:2], how="semi").select("stay_id", *SAMPLE_KEY[:2])
    return rows.join(ids, on="stay_id").drop("stay_id").sort(SAMPLE_KEY)


@pytest.mark.parametrize("name", FORMATS)
def test_features_and_labels_equal_those_from_mimic_iv(get_lake, name):
    expected_lake, lake = get_lake("mimic-iv"), get_lake(name)
    # MIMIC-IV splits a move between ICUs into two stays, and keeps a chart row out of the next stay's first day.
    stays = pl.DataFrame(expected_lake.read("stays")).filter(pl.col("admission_id").is_unique())
    study = build_study(FORMATS[name]["concepts"], clock=FORMATS[name]["clock"])
    expected = read_samples(expected_lake, study, stays)
    assert expected.height > 500
    assert expected.width > 2 * len(FORMATS[name]["concepts"])
    assert_frame_equal(read_samples(lake, study, stays), expected, rel_tol=1e-5)
    assert lake.manifest.source.generated


def test_clif_holds_the_known_times_of_vital_signs_and_laboratory_results(get_lake):
    stays = pl.DataFrame(get_lake("mimic-iv").read("stays")).filter(pl.col("admission_id").is_unique())
    study = build_study(["heart_rate", "map", "temperature", "lactate", "creatinine", "glucose", "platelets", "pao2"])
    assert_frame_equal(*(read_samples(get_lake(name), study, stays) for name in ("clif", "mimic-iv")), rel_tol=1e-5)


def test_model_from_one_format_is_validated_on_another(get_lake, tracking):
    study = build_study(
        ["heart_rate", "map", "resp_rate", "lactate"],
        outcome={"event": "hospital_death", "lookaheads": ["30d"]},
        validation={"scheme": "external", "external": {"lake": get_lake("omop", seed=1).location}},
        models=[{"family": "logistic"}],
        evaluation={
            "resamples": 50,
            "subgroups": [],
            "since_admission": None,
            "before_endpoint": None,
            "explanations": None,
        },
    )
    result = icuflow.train(study, get_lake("mimic-iv"))
    assert "auroc" in str(result.metrics)
    assert "counts as known 4h after its draw" in result.report.read_text()
