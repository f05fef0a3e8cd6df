"""The default features, and the concept selectors that they use."""

import numpy as np
import pytest

from icuflow.cohort.samples import Samples
from icuflow.errors import IcuflowError
from icuflow.features.definition import define_features
from icuflow.study.loading import load_study
from icuflow.study.study import Study
from tests.builders import DICTIONARY, compute_features, make_event, make_rows, make_stays, make_study, to_timestamp

CONCEPTS = ("lactate", "urine_output", "heart_rate")
SCHEDULES = [{"at": "48h"}, {"at_start_of": "lactate"}, {"every": "1h"}, {"before_end": True}, {"at_discharge": True}]


def build_definition(concepts=CONCEPTS, **keys):
    return define_features(make_study(**keys), DICTIONARY, concepts, make_stays(), ())


@pytest.mark.parametrize(
    ("selector", "expected"),
    [("all", CONCEPTS), ("all_vital_signs", CONCEPTS[1:]), ("all_amounts", ["urine_output"])],
)
def test_a_selector_expands_to_the_concepts_that_the_lake_has(selector, expected):
    assert build_definition(features=[{"concepts": selector, "statistics": "max"}]).concepts == tuple(expected)


def test_a_study_concept_cannot_have_the_name_of_a_selector():
    with pytest.raises(IcuflowError, match="'all_amounts' is reserved"):
        make_study(concepts={"all_amounts": "map < 65"})


@pytest.mark.parametrize("samples", SCHEDULES)
def test_default_features_read_only_the_concepts_that_the_lake_has(samples):
    assert build_definition(("lactate",), samples=samples).concepts == ("lactate",)
    assert build_definition((), samples=samples).columns[:2] == ("age", "sex")


def test_default_features_follow_an_override_of_the_samples():
    single = make_study(samples={"at": "48h"})
    periodic = load_study(single, ["samples={every: 1h}"])
    assert single.features != periodic.features == make_study(samples={"every": "1h"}).features


def test_a_stored_study_lists_its_default_features():
    study = make_study(samples={"at": "48h"})
    stored = study.model_dump(mode="json", by_alias=True) | {"samples": {"every": "1h"}}
    assert Study.parse(stored, "run").features == study.features != ()


@pytest.mark.parametrize("samples", [{"before_end": True}, {"at_discharge": True}, {"times": "times.csv"}])
def test_samples_that_depend_on_the_end_of_the_stay_get_no_feature_that_encodes_its_length(samples):
    study = Study.parse({"name": "test", "samples": samples, "outcome": {"lookaheads": ["24h"]}}, "test")
    specs = define_features(study, DICTIONARY, CONCEPTS, make_stays(), ()).specs
    assert {spec.name for spec in specs if spec.is_cumulative or spec.window != "24h"} == {"age", "sex"}


@pytest.mark.parametrize("samples", SCHEDULES)
def test_default_features_ignore_later_events_and_the_length_of_the_stay(samples):
    generator, definition = np.random.default_rng(0), build_definition(samples=samples)
    readings = [(name, *generator.uniform([0, 0, 1], [60, 5, 20]).round(1)) for name in CONCEPTS for _ in range(40)]

    def compute_row(end_hour):
        events = [
            make_event(name, hour, value, known=hour + delay)
            for name, hour, delay, value in readings
            if hour + delay <= end_hour
        ]
        rows = make_rows(events, make_stays({"discharge_time": end_hour + 1}))
        return compute_features(definition, rows, Samples(np.zeros(1, np.int64), np.array([to_timestamp(30)])))

    assert np.isfinite(compute_row(30)).mean() > 0.9
    np.testing.assert_array_equal(compute_row(30), compute_row(70))
