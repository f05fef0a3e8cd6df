"""Loading the user's own outcome file, and its errors."""

import pytest

from icuflow.cohort.feasibility import validate_outcome_units
from icuflow.concepts.dictionary import Concept, load_dictionary
from icuflow.errors import IcuflowError
from icuflow.features.materialization import materialize_features
from icuflow.study.loading import load_study
from icuflow.study.study import Study
from tests.builders import make_study
from tests.labels.labelling import compute_labels, ingest_tables
from tests.sources.exports import make_event_row, make_stay_row

TACHYCARDIA = "title: tachycardia\nonset: {concept: heart_rate, above: 120}\n"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    events = [make_event_row(value=value, hour=hour) for hour, value in {1: 80, 20: 115, 40: 130}.items()]
    return ingest_tables(tmp_path_factory.mktemp("lake"), {"stays": [make_stay_row()], "events": events})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title: a\nonset:\n  concept: creatinin\n  above: 2", r"line 3: onset.concept: .*did you mean 'creatinine'"),
        ("onset:\n  any:\n  - {concept: map}\n  - concept: map\n    bellow: 3", r"line 5: onset.any\[1\]: .*'below'"),
        ("onset:\n  concept: map\n  rise:\n    above: 2\n    within: soon", "line 5: onset.rise.within: 'soon'"),
        ("onset:\n  concept: map\n  rise: {within: 2h}", "line 3: onset.rise: give one of below"),
        ("title: a\nonset: {concept: map, rate: {above: 1, over: 2h}}", "line 2: .*kind amount"),
        ("title: a\nonset: {score: sofaa, above: 2}", "line 2: onset.score: unknown score"),
        ("onset: {score: sofa}", "line 1: .*a score needs one of"),
        ("onset: {concept: map}\n\ndeath: ignored", "line 3: death: unknown value"),
        ("title: a", "line 1: give exactly one of onset"),
        ("title: a\nonset: {concept: map", "not valid YAML.*line 2"),
        ("", "line 1"),
        ("onset: &a {any: [*a]}", "more than 5,000 values"),
    ],
)
def test_an_invalid_file_is_reported_with_its_line(tmp_path, text, message):
    (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(IcuflowError, match=f"own.yaml.*{message}"):
        make_study(outcome={"event": tmp_path / "own.yaml", "lookaheads": ["6h"]})


def test_the_content_of_a_file_names_the_table_and_its_path_does_not(tmp_path, lake):
    def get_table(directory, text):
        (path := tmp_path / directory / "own.yaml").parent.mkdir(exist_ok=True)
        path.write_text(text)
        study = make_study(outcome={"event": str(path), "lookaheads": ["6h"]}, samples={"every": "12h"})
        return materialize_features(study, lake).table

    assert get_table("a", TACHYCARDIA) == get_table("b", TACHYCARDIA) != get_table("a", TACHYCARDIA.replace("12", "11"))
    assert compute_labels(lake, every="12h", event=str(tmp_path / "a/own.yaml"))["label_24h"].to_list() == [1]
    assert compute_labels(lake, every="12h", event=str(tmp_path / "b/own.yaml"))["label_24h"].to_list() == [0, 1, 1]


def test_a_loaded_study_needs_no_file(tmp_path):
    (tmp_path / "Fast Pulse.yml").write_text(TACHYCARDIA)
    (tmp_path / "study.yaml").write_text("name: a\noutcome: {event: Fast Pulse.yml, lookaheads: [6h]}")
    study = load_study(tmp_path / "study.yaml")
    (tmp_path / "Fast Pulse.yml").unlink()

    assert load_study(Study.parse(study.model_dump(mode="json"), "logged"), ["seed=0"]) == study
    assert (study.outcome.event, study.outcome.format_title()) == ("fast_pulse", "tachycardia")
    assert "heart rate above 120" in study.outcome.format_definition()
    assert load_study(study, ["outcome.event=dialysis"]).outcome.definition is None


def test_an_episode_concept_takes_precedence_over_a_builtin_outcome():
    concepts = load_dictionary({"aki": Concept(range=(0, 1), kind="episode")})
    assert (
        load_study({"name": "a", "outcome": {"event": "aki", "lookaheads": ["6h"]}}, (), concepts).outcome.definition
        is None
    )


@pytest.mark.parametrize(
    ("event", "samples", "message"),
    [
        ("aki", {"every": "1h"}, "aki needs the concepts creatinine, urine_output, weight"),
        ("sepsis3", {"every": "1h"}, "sepsis3 needs the concepts antibiotic, culture"),
        ("death", {"every": "1h"}, "death needs the column death_follow_up_until"),
        ("icu_discharge", {"at_discharge": True}, "icu_discharge cannot occur after discharge"),
    ],
)
def test_an_unsupported_outcome_names_what_is_missing(lake, event, samples, message):
    with pytest.raises(IcuflowError, match=message):
        materialize_features(make_study(outcome={"event": event, "lookaheads": ["6h"]}, samples=samples), lake)


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ({"event": "akii"}, "did you mean 'aki'"),
        ({"event": "aki", "onsets": "onsets.csv"}, "only one of event, onsets and labels"),
        ({"event": "death", "death": "negative"}, "the key death does not apply"),
        ({"event": "physionet_2019_sepsis"}, "only for the lookahead 6h"),
    ],
)
def test_contradictory_keys_are_rejected(outcome, message):
    with pytest.raises(IcuflowError, match=message):
        make_study(outcome={"lookaheads": ["24h"]} | outcome)


def test_only_a_builtin_outcome_rejects_a_redefined_unit(tmp_path):
    dictionary = load_dictionary({"creatinine": Concept(unit="µmol/L", range=(5, 5000))})
    builtin_outcome = make_study(outcome={"event": "aki", "lookaheads": ["6h"]}).outcome
    with pytest.raises(IcuflowError, match="thresholds for creatinine in mg/dL, and this lake defines it in µmol/L"):
        validate_outcome_units(builtin_outcome, dictionary)
    validate_outcome_units(builtin_outcome, load_dictionary({"creatinine": Concept(unit="mg/dl", range=(0, 50))}))
    (path := tmp_path / "aki.yaml").write_text("onset: {concept: creatinine, rise: {at_least: 26.5, within: 48h}}")
    validate_outcome_units(make_study(outcome={"event": str(path), "lookaheads": ["6h"]}).outcome, dictionary)
