"""Small stays and timelines for tests, with every time given in hours since a common admission."""

import numpy as np
import pyarrow as pa

from icuflow.cohort.samples import Samples
from icuflow.concepts.dictionary import load_dictionary
from icuflow.durations import HOUR, MAX_TIMESTAMP
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.definition import define_features
from icuflow.study.loading import load_study
from icuflow.timelines.assemble import assemble_timelines
from icuflow.timelines.schema import EVENTS_SCHEMA, STAYS_SCHEMA, UTC_TIMESTAMP

DICTIONARY = load_dictionary()
START = 1_700_000_000_000_000


def to_timestamp(hour):
    return None if hour is None else START + round(hour * HOUR)


def make_stays(*stays):
    """Return a stays table with a row for each dict of overrides. The default is a survivor's stay of 100 hours."""
    rows = []
    for index, overrides in enumerate(stays or [{}]):
        row = {"stay_id": f"s{index}", "patient_id": f"p{index}", "site": "A", "age": 60.0, "sex": "F"}
        row |= {"admit_time": 0, "discharge_time": 100, "died": "death_time" in overrides, "stay_number": 1} | overrides
        row = {"icu_exit_time": row["discharge_time"], "hospital_discharge_time": row["discharge_time"]} | row
        rows.append({key: to_timestamp(value) if _is_time(key) else value for key, value in row.items()})
    attribute_names = dict.fromkeys(key for row in rows for key in row if key not in STAYS_SCHEMA.names)
    table = pa.Table.from_pylist(rows, STAYS_SCHEMA)
    for key in attribute_names:
        table = table.append_column(
            key, pa.array([row.get(key) for row in rows], UTC_TIMESTAMP if _is_time(key) else None)
        )
    return table


def make_event(concept, hour, value, known=None, stay=0, item=1, result=None, end=None):
    return {
        "stay": stay,
        "concept": list(DICTIONARY).index(concept),
        "time": to_timestamp(hour),
        "known": to_timestamp(hour if known is None else known),
        "value": value,
        "item": item,
        "result": result,
        "end": to_timestamp(end),
    }


def assemble_events(events, stays=None):
    return assemble_timelines(
        make_stays() if stays is None else stays, pa.Table.from_pylist(events, EVENTS_SCHEMA), DICTIONARY
    )


def make_rows(events, stays=None):
    return assemble_events(events, stays).rows


def list_events(rows):
    """Return each stored event as a dict, with its times in hours since admission."""
    events = []
    rows = rows.set_column(
        STAYS_SCHEMA.get_field_index("admit_time"), "admit_time", rows["admit_time"].cast(pa.int64())
    )
    for row in rows.to_pylist():
        concepts = np.repeat(row["concepts"], row["counts"]).tolist()
        revised = row["revised"] or [MAX_TIMESTAMP] * len(concepts)
        for concept, time, delay, value, until in zip(
            concepts, row["times"], row["delays"], row["values"], revised, strict=True
        ):
            hours = [
                (timestamp - row["admit_time"]) / HOUR if timestamp < MAX_TIMESTAMP else None
                for timestamp in (time, time + delay, until)
            ]
            times = dict(zip(("hour", "known_hour", "revised_hour"), hours, strict=True))
            events.append({"stay_id": row["stay_id"], "concept": concept, "value": value} | times)
    return events


def make_study(**keys):
    return load_study({"name": "test", "outcome": {"lookaheads": ["24h"]}} | keys)


def compute_features_at(hours, events, group, stays=None, **keys):
    """Return the first stay's features as {column: [a value or None for each of `hours`]}."""
    rows = make_rows(events, stays)
    definition = define_features(make_study(features=[group], **keys), DICTIONARY, (), rows, ())
    samples = Samples(np.zeros(len(hours), np.int64), np.array([to_timestamp(hour) for hour in hours]))
    matrix = compute_features(definition, rows, samples)
    columns = zip(definition.columns, matrix.T.tolist(), strict=True)
    return {name: [None if np.isnan(value) else value for value in values] for name, values in columns}


def _is_time(key):
    return key.endswith(("_time", "_until")) or key == "death_after"


def compute_features(definition, rows, samples):
    """Return the feature matrix, samples by columns."""
    return np.ascontiguousarray(FeatureCalculator(definition, rows).compute_features(samples).T)
