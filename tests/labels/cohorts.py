"""Labels a few stays without a lake, with every time in hours since their common admission."""

from dataclasses import dataclass

from icuflow.durations import HOUR, MAX_TIMESTAMP
from icuflow.features.calculator import FeatureCalculator
from icuflow.labels.cases import LabelCase
from tests.builders import START, make_event
from tests.features.tables import build_plan


@dataclass(frozen=True)
class LabelledStays:
    flow: dict
    onsets: list
    """Each stay's onset hour, or None."""
    cases: list
    """For each stay, the LabelCase by sample hour."""

    def get_labels(self, stay=0):
        return {hour: case.label for hour, case in self.cases[stay].items()}


def label_stays(event, events=(), stays=({},), lookahead="24h", samples=None, extract_hour=10_000, **outcome_keys):
    """`event` is the name of an outcome, or the `onset` of a definition."""
    source = {"event": event} if isinstance(event, str) else {"definition": {"name": "own", "onset": event}}
    outcome = source | outcome_keys | {"lookaheads": [lookahead]}
    plan, rows = build_plan(stays, events, extract_hour, outcome=outcome, samples=samples or {"every": "1h"})
    cohort, cases = plan.label_cohort(FeatureCalculator(plan.definition, rows)), [{} for _ in stays]
    for stay, hour, case in zip(
        cohort.samples.stay, cohort.samples.compute_hours(rows), cohort.cases[lookahead], strict=True
    ):
        cases[stay][float(hour)] = LabelCase(case)
    onsets = [(time - START) / HOUR if time < MAX_TIMESTAMP else None for time in cohort.event_times.tolist()]
    return LabelledStays(dict(cohort.flow), onsets, cases)


def make_series(concept, values_by_hour, stay=0, **fields):
    return [make_event(concept, hour, value, stay=stay, **fields) for hour, value in values_by_hour.items()]
