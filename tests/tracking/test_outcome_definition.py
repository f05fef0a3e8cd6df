import shutil
from urllib.parse import urlparse

import pytest

from icuflow.errors import IcuflowError
from icuflow.study.loading import load_study
from icuflow.tracking import registry
from icuflow.tracking.runs import check_tracking, open_study_run


def register_model(study, study_data, make_validated):
    with open_study_run(study, study_data) as run:
        run.log_model(make_validated(sites=()))
    return run.run_id


@pytest.fixture(scope="module")
def registered_study(tracking, study_data, make_validated):
    study = load_study({"name": "defined", "outcome": {"event": "icu_death", "lookaheads": ["24h"]}})
    register_model(study, study_data, make_validated)
    return study


@pytest.mark.parametrize(
    "override",
    [
        "outcome.event=hospital_death",
        "outcome.transfer=alive",
        "outcome.icu_death_grace=24h",
        "cohort.exclude_ward_deaths=true",
        "samples.before_end=true",
    ],
)
def test_another_outcome_definition_is_rejected(registered_study, override):
    sampling = [] if "samples" not in override else ["samples={}"]
    with pytest.raises(IcuflowError, match=f"{override.partition('=')[0]}: models:/defined_xgboost_24h/1"):
        check_tracking(load_study(registered_study, [*sampling, override]), "/data/lake")


@pytest.mark.parametrize(
    "overrides",
    [
        ["cohort.min_age=50", "samples.every=1h", "calibration=logistic", "outcome.icu_death_grace=60m"],
        ["outcome.event=dialysis", "name=renamed"],
        ["outcome.event=dialysis", "outcome.lookaheads=[48h]"],
    ],
)
def test_other_changes_and_new_model_names_are_accepted(registered_study, client, overrides):
    study = load_study(registered_study, overrides)
    check_tracking(study, "/data/lake")
    assert client.get_experiment_by_name(study.name)


def test_champion_is_compared_when_versions_differ(client, study, study_data, make_validated):
    register_model(study, study_data, make_validated)
    registry.promote(f"{study.name}_xgboost_24h")
    redefined = load_study(study, ["outcome.event=dialysis"])
    register_model(redefined, study_data, make_validated)
    with pytest.raises(IcuflowError, match="/1 was trained with hospital_death"):
        check_tracking(redefined, "/data/lake")


def test_event_is_read_from_the_model_when_the_study_file_is_deleted(client, study, study_data, make_validated):
    run_id = register_model(study, study_data, make_validated)
    shutil.rmtree(urlparse(client.get_run(run_id).info.artifact_uri).path)
    check_tracking(study, "/data/lake")
    with pytest.raises(IcuflowError, match="was trained with hospital_death"):
        check_tracking(load_study(study, ["outcome.event=dialysis"]), "/data/lake")
