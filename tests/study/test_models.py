import pytest

from icuflow.errors import IcuflowError
from icuflow.study.families import Cuts
from icuflow.study.models import ModelingSettings


def make_tuned_study(space, **model_keys):
    return {"models": [{"family": "xgboost", "tuning": {"space": space}, **model_keys}]}


def test_the_default_is_xgboost_with_automatic_calibration():
    [config] = ModelingSettings().fit_configs
    assert (config.name, config.family, config.calibration.method) == ("xgboost", "xgboost", "auto")


def test_short_forms_expand():
    [config] = ModelingSettings.parse(
        {"models": "lasso", "calibration": "logistic", "threshold": "best_f1"}, "s"
    ).fit_configs
    assert (config.family, config.calibration.method, config.threshold.rule) == ("lasso", "logistic", "best_f1")


def test_null_disables_calibration():
    assert ModelingSettings.parse({"calibration": None}, "study").calibration.method == "none"


def test_a_model_overrides_the_study_key_by_key_and_round_trips_through_json():
    document = {
        "preprocessing": {"max_missing": 0.1, "impute": "knn"},
        "models": ["lasso", {"name": "ageless", "family": "lasso", "preprocessing": {"leave_out": ["age"]}}],
    }
    first, second = ModelingSettings.model_validate_json(
        ModelingSettings.parse(document, "s").model_dump_json()
    ).fit_configs
    assert (first.preprocessing.leave_out, first.preprocessing.impute) == ((), "knn")
    assert (second.preprocessing.leave_out, second.preprocessing.impute) == (("age",), "knn")


def test_cuts_include_both_ends_despite_rounding():
    assert Cuts(worst="low", low=7.1, high=7.4, step=0.1).values == [7.1, 7.2, 7.3, 7.4]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"models": ["xgbost"]}, "did you mean 'xgboost'"),
        ({"models": []}, "at least one model"),
        ({"models": ["lasso", "lasso"]}, "two models are called 'lasso'"),
        ({"models": [{"family": "lasso", "name": "a/b"}]}, "a name starts with a letter"),
        ({"models": [{"family": "lasso", "settings": {"penalti": 1}}]}, "did you mean 'penalty'"),
        ({"models": [{"family": "mlp", "preprocessing": {"impute": "kn"}}]}, "did you mean 'knn'"),
        ({"models": [{"family": "lasso", "members": ["mlp"]}]}, "lasso cannot have members"),
        ({"models": [{"family": "ensemble", "members": ["random_forest"]}]}, "random_forest cannot join"),
        ({"calibration": "isotnic"}, "did you mean 'isotonic'"),
        ({"threshold": {"sensitivity": 80}}, "less than or equal to 1"),
        (make_tuned_study({"max_dept": [3]}), "did you mean 'max_depth'"),
        (make_tuned_study({"max_depth": [0]}), "greater than or equal to 1"),
        (make_tuned_study({"max_depth": 3}), "a list of values"),
        (make_tuned_study({"max_depth": {"low": 5, "high": 2}}), "low must be below high"),
        (make_tuned_study({"gamma": {"low": 0, "high": 2, "log": True}}), "must start above 0"),
        (make_tuned_study({"gamma": [0, 1]}, settings={"gamma": 1}), "both fixed"),
        (make_tuned_study({"gamma": list(range(100)), "trees": list(range(1, 100))}), "use search: bayesian"),
    ],
)
def test_an_invalid_setting_is_rejected_at_load(document, message):
    with pytest.raises(IcuflowError, match=message):
        ModelingSettings.parse(document, "study.yaml")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"calibration": "none"}, "need a calibration"),
        ({"models": ["random_forest"]}, "random_forest cannot learn from soft_labels"),
        ({"models": [{"family": "ensemble", "members": ["xgboost", "mlp"]}]}, "mlp cannot learn"),
        ({"models": [{"family": "ensemble", "members": [{"family": "lasso", "soft_labels": {}}]}]}, "share its"),
        ({"soft_labels": {"days": {0: 1.5}}}, "less than 1"),
    ],
)
def test_unsupported_soft_labels_are_rejected(overrides, message):
    with pytest.raises(IcuflowError, match=message):
        ModelingSettings.parse({"soft_labels": {"days": {0: 0.5}}} | overrides, "study")
