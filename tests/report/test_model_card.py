import re

import pytest

from icuflow.evaluation.results import Results
from icuflow.report.model_card import build_model_card
from icuflow.study.loading import load_study
from icuflow.study.study import Study
from tests.report.cases import RUN

MINIMAL_STUDY = {"name": "card", "outcome": {"lookaheads": ["24h"]}}


def build_card(study, **run_fields):
    run = RUN.model_copy(update={"study": study.model_dump(mode="json", by_alias=True), **run_fields})
    return "\n".join(text for *_, text in next(build_model_card(Results(), run)).rows)


@pytest.mark.parametrize(
    "name", ["demo", "lichtner-2021", "physionet-2012", "plecko-2022", "ryan-2020", "smit-2022", "xu-2022"]
)
def test_the_card_of_a_built_in_study_has_no_yaml(name):
    assert not re.search(r"[{}\[\]]|\b(None|null|true|false|True|False)\b", build_card(load_study(name)))


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"preprocessing": {"impute": "knn", "neighbours": 7}}, "nearest"),
        ({"weights": {"classes": True}}, "same total weight"),
        ({"clock": "charted"}, "delays are ignored"),
        ({"threshold": "best_f1"}, "highest F1"),
        ({"calibration": "none"}, "not calibrated"),
        ({"outcome": {"event": "icu_death", "lookaheads": ["24h"]}}, "1h after leaving the ICU"),
        ({"outcome": {"lookaheads": ["24h", "48h"]}}, "never decrease"),
        ({"validation": {"scheme": "holdout", "by": "admit_time"}}, "the latest 30% of the stays"),
        ({"validation": {"external": {"cohort": {"min_age": 80}}}}, "externally on stays of patients aged 80 or over"),
        ({"models": [{"family": "lasso", "tuning": {"space": {"penalty": [0.1, 1]}}}]}, "search over penalty (0.1, 1)"),
        ({"soft_labels": {"hours_to_event": {48: 0.5}}}, "soft labels from hours_to_event"),
    ],
)
def test_a_setting_is_described_only_if_it_applies(settings, phrase):
    assert phrase in build_card(Study.model_validate(MINIMAL_STUDY | settings))
    assert phrase not in build_card(Study.model_validate(MINIMAL_STUDY))


def test_the_card_gives_what_training_selected_and_omits_unused_settings():
    card = build_card(Study.model_validate(MINIMAL_STUDY | {"threshold": "utility"}))
    assert "uses 4 columns and alerts from a risk of 12.5%. Settings: number of trees 80." in card
    assert "a reserved 20%" in card and "inner folds" not in card and "sensitivity" not in card


def test_the_card_of_another_models_risks_claims_no_training():
    card = build_card(Study.model_validate(MINIMAL_STUDY), is_trained=False, model_uris={})
    assert "XGBoost" not in card and "chosen on training patients" not in card
