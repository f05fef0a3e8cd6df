"""Builds a study's feature table for a few stays, without a lake."""

import pyarrow as pa

from icuflow.features.definition import define_features
from icuflow.features.plan import FeaturePlan
from icuflow.labels.censoring import FollowUp
from tests.builders import DICTIONARY, make_rows, make_stays, make_study, to_timestamp


def build_plan(stays, events=(), extract_hour=1000, **study_keys):
    """Return the study's plan, and the rows of the timelines table."""
    study = make_study(**{"samples": {"every": "1h"}, "features": [{"attributes": ["age"]}]} | study_keys)
    rows = make_rows(list(events), make_stays(*stays))
    present_concepts = frozenset(name for names in rows["concepts"].to_pylist() for name in names)
    definition = define_features(study, DICTIONARY, present_concepts, rows, ())
    follow_up = FollowUp.from_stays(rows, study.outcome, to_timestamp(extract_hour), {})
    plan = FeaturePlan(definition, study.cohort, study.samples, study.outcome, (), follow_up, present_concepts)
    return plan, rows


def build_feature_table(stays, events=(), extract_hour=1000, **study_keys):
    plan, rows = build_plan(stays, events, extract_hour, **study_keys)
    cohort, tables = plan.build_rows(rows)
    return dict(cohort.flow), pa.concat_tables([plan.schema.empty_table(), *tables])
