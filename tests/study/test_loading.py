import json

import pytest
from jsonschema import Draft202012Validator

from icuflow import IcuflowError, load_study
from icuflow.settings import list_builtin_configs, read_yaml
from icuflow.study.schema import build_study_schema
from tests.papers.reduced import list_variants

MINIMAL_STUDY = {"name": "s", "outcome": {"lookaheads": ["12h"]}}
WINDOW = {"concepts": ["sbp"], "window": "1h", "statistics": ["mean"]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"cohrot": {}}, "unknown key 'cohrot'; did you mean 'cohort'"),
        ({"cohort": {"minage": 3}}, "cohort: unknown key 'minage'; did you mean 'min_age'"),
        ({"features": [WINDOW | {"concepts": ["heartrate"]}]}, "did you mean 'heart_rate'"),
        ({"features": [WINDOW | {"statistics": ["maen"]}]}, "did you mean 'mean'"),
        ({"features": [WINDOW | {"window": 1}]}, r"features\[0\].window: '1' is not a duration"),
        ({"features": [WINDOW | {"carry_forward": "2 weeks"}]}, r"carry_forward: '2weeks' is not a duration"),
        ({"features": [WINDOW | {"window": "stay", "lags": 1}]}, "has no lags"),
        ({"samples": {"every": "1h", "at": "2h"}}, "exactly one of"),
        ({"cohort": {"where": {"patient_id": [7]}}}, "must hold no ids"),
        ({"clock": "chart"}, "did you mean 'charted'"),
        ({"outcome": {"event": "icu_deaths", "lookaheads": ["1d"]}}, "did you mean 'icu_death'"),
        ({"outcome": {"lookaheads": ["1d", "24h"]}}, "equally long"),
        ({"outcome": {"lookaheads": [24]}}, r"\A[^\n]*'24' is not a duration[^\n]*\Z"),
        ({"comparators": ["qsopha"]}, "did you mean 'qsofa'"),
    ],
)
def test_an_invalid_study_is_rejected_with_the_nearest_valid_name(document, message):
    with pytest.raises(IcuflowError, match=message):
        load_study(MINIMAL_STUDY | document)


@pytest.mark.parametrize(
    ("text", "message"),
    [("name: a\nname: b", "'name' is given twice"), ("a: [", "not valid YAML"), ("", "must hold keys")],
)
def test_an_invalid_file_is_rejected(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(IcuflowError, match=message):
        load_study(tmp_path / "study.yaml")


def test_any_key_can_be_overridden():
    study = load_study("demo", ["features.1.lags=3", "outcome.lookaheads=[stay]", "cohort.min_age=null"])
    overridden = load_study(study, ["seed=4"])
    assert (overridden.features[1].lags, overridden.outcome.lookaheads) == (3, ("stay",))
    assert (overridden.cohort.min_age, overridden.seed) == (None, 4)


def test_an_override_of_a_missing_list_index_is_rejected():
    with pytest.raises(IcuflowError, match=r"Invalid override path 'features\.9\.lags'"):
        load_study("demo", ["features.9.lags=3"])


def test_an_override_changes_one_of_two_models_that_share_their_keys():
    original, overridden = load_study("lichtner-2021"), load_study("lichtner-2021", ["models.1.tuning.trials=5"])
    assert (overridden.models[0], overridden.models[1].tuning.trials) == (original.models[0], 5)


@pytest.mark.parametrize("name", list_builtin_configs("studies"))
def test_every_built_in_study_and_variant_loads_under_a_distinct_name(name):
    assert load_study(name).name == name
    for variant in list_variants(name):
        assert load_study(f"{name}:{variant}").name == f"{name}-{variant}"


def test_the_json_schema_accepts_every_builtin_study_and_rejects_an_unknown_key():
    validator = Draft202012Validator(build_study_schema())
    for path in [*list_builtin_configs("studies").values(), list_builtin_configs("templates")["study"]]:
        validator.validate(json.loads(json.dumps(read_yaml(path), default=str)))
    assert not validator.is_valid(MINIMAL_STUDY | {"cohort": {"minage": 18}})
    assert not validator.is_valid(MINIMAL_STUDY | {"models": ["xgbost"]})


def test_null_disables_a_section_of_the_evaluation_and_restores_any_other_default():
    study = load_study("demo", ["evaluation.explanations=null", "samples=null"])
    assert (study.evaluation.explanations, study.samples.every) == (None, "24h")
