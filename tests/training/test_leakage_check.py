"""`check` and `train` both raise these errors through `TrainingContext.plan_jobs`."""

import mlflow
import numpy as np
import polars as pl
import pytest
import yaml

import icuflow
from icuflow.cli import main
from icuflow.errors import IcuflowError
from icuflow.features.definition import define_features
from icuflow.stages.check import check
from tests.builders import DICTIONARY, make_stays, make_study
from tests.small_study import STUDY, write_records

DIED, NOISE = pl.col("died"), pl.col("noise")
ATTRIBUTES = {
    "deceased": DIED,
    "disposition": pl.when(DIED)
    .then(pl.lit("Expired"))
    .when(NOISE > 0)
    .then(pl.lit("Home"))
    .otherwise(pl.lit("Rehab")),
    "status_code": pl.when(DIED).then(20).when(NOISE > 0).then(1).otherwise(62),
    "follow_up_days": pl.when(~DIED).then(NOISE + 90),
    "final_score": NOISE + 15 * DIED,
    "autopsy": DIED & (NOISE > 0),
    "ccu_form": pl.when(pl.col("site") == "CCU").then(DIED).otherwise(NOISE > 0),
}
OTHER_ATTRIBUTES = {
    "to_home": ~DIED & (NOISE > 0.4),
    "to_rehab": ~DIED & NOISE.is_between(-0.4, 0.4),
    "to_ward": ~DIED & (NOISE < -0.4),
    "severity": NOISE + 2.3 * DIED,
}


def ingest_records(directory, seed, has_leakage):
    records = write_records(directory / "records", seed=seed, ids=f"{seed}-")
    stays, events = (pl.read_parquet(records / f"{name}.parquet") for name in ("stays", "events"))
    stays = stays.with_columns(noise=np.random.default_rng(seed + 100).normal(size=stays.height))
    source = stays if has_leakage else stays.with_columns(DIED.shuffle(seed))
    stays.hstack(source.select(**ATTRIBUTES, **OTHER_ATTRIBUTES)).write_parquet(records / "stays.parquet")
    lactate = source.filter(DIED).select("stay_id", time="admit_time", concept=pl.lit("lactate"), value=3 + NOISE / 4)
    pl.concat([events, lactate]).write_parquet(records / "events.parquet")
    return icuflow.ingest("table", records, lake=directory / "lake")


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return ingest_records(tmp_path_factory.mktemp("leaking"), 0, has_leakage=True)


def get_error(lake, *attributes, **overrides):
    features = [{"attributes": ["age", *attributes]}]
    return check(icuflow.load_study(STUDY | {"features": features} | overrides), lake).refusal


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_attribute_that_states_the_outcome_is_rejected(lake, name):
    error = get_error(lake, name, "severity")
    assert f"Remove {name} from" in error
    assert "Expired" not in error


def test_flags_that_state_the_outcome_together_are_rejected(lake):
    assert "Remove to_home, to_rehab, to_ward from" in get_error(lake, "sex", "to_home", "to_rehab", "to_ward")


def test_concept_measured_only_in_non_survivors_is_rejected(lake):
    assert "Remove lactate from" in get_error(lake, features=STUDY["features"])
    assert get_error(lake, features=STUDY["features"], allow_leakage="lactate") is None


def test_strong_predictor_and_allowed_or_unused_inputs_pass(lake):
    assert get_error(lake, "severity") is None
    assert get_error(lake, "deceased", allow_leakage=["deceased"]) is None
    assert get_error(lake, "deceased", preprocessing={"leave_out": ["deceased"]}) is None
    assert "did you mean 'deceased'" in get_error(lake, "deceased", allow_leakage=["decesed"])


def test_leakage_in_a_pooled_or_external_lake_is_rejected(lake, tmp_path):
    clean_lake = ingest_records(tmp_path, 1, has_leakage=False)
    assert get_error(clean_lake, "deceased") is None
    for validation in ({"pool": [lake.location]}, {"external": {"lake": lake.location}}):
        assert lake.location in get_error(clean_lake, "deceased", validation=validation)


def test_check_command_reports_every_input(lake, tmp_path):
    study = STUDY | {"features": [{"attributes": ["deceased", "disposition"]}]}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    with pytest.raises(SystemExit, match=r"allow_leakage: \[deceased, disposition\]"):
        main(["check", str(tmp_path / "study.yaml"), "--lake", lake.location])


@pytest.mark.usefixtures("tracking")
def test_train_fits_and_registers_nothing(lake):
    with pytest.raises(IcuflowError, match="states the outcome"):
        icuflow.train(STUDY | {"name": "leaking", "features": [{"attributes": ["deceased", "disposition"]}]}, lake)
    assert not mlflow.search_runs(experiment_names=["leaking"], output_format="list")


def test_chronic_conditions_from_billing_codes_need_an_explicit_key():
    def get_columns(**overrides):
        study = make_study(features=[{"chronic_conditions": True}], **overrides)
        return define_features(study, DICTIONARY, (), make_stays({"diabetes": True}), ["diabetes"]).columns

    with pytest.raises(IcuflowError, match=r"allow_leakage: \[chronic_conditions\]"):
        get_columns()
    assert get_columns(allow_leakage="chronic_conditions") == get_columns(clock="charted") == ("diabetes",)
