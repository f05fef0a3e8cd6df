"""The inclusion criteria of a study, evaluated separately so that each one's exclusions can be counted."""

from collections.abc import Collection, Iterator
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.labels.stay_events import is_ward_death
from icuflow.study.cohort import AttributeCondition, Between, Cohort, Measured
from icuflow.study.outcome import Outcome
from icuflow.timelines.batch import Timelines, compute_stay_end, get_flag_mask, get_observed_until, get_timestamps
from icuflow.yaml_loader import parse_boolean_word

Criterion = tuple[str, np.ndarray]
"""A criterion's description, and the mask of the stays that meet it."""


def evaluate_admission_criteria(cohort: Cohort, stays: pa.Table) -> Iterator[Criterion]:
    """Yield the criteria of `cohort` that read only age, stay number and attributes, evaluated on `stays`."""
    if cohort.min_age is not None:
        yield f"Aged {cohort.min_age:g} or more", stays["age"].fill_null(np.nan).to_numpy() >= cohort.min_age
    if cohort.max_age is not None:
        yield f"Aged {cohort.max_age:g} or less", stays["age"].fill_null(np.nan).to_numpy() <= cohort.max_age
    if cohort.first_stay_only:
        yield "First stay", stays["stay_number"].to_numpy() == 1
    for attribute, condition in cohort.where.items():
        yield f"{attribute}: {_describe_condition(condition)}", _evaluate_condition(stays, attribute, condition)


def iter_stay_criteria(cohort: Cohort, outcome: Outcome, stays: pa.Table, extract_time: int) -> Iterator[Criterion]:
    """Yield the criteria of `cohort` and `outcome` that need no events, evaluated on `stays` at `extract_time`."""
    end_times = np.minimum(compute_stay_end(stays), get_observed_until(stays, extract_time))
    durations = end_times - get_timestamps(stays, "admit_time")
    yield from evaluate_admission_criteria(cohort, stays)
    if cohort.min_stay:
        yield f"Stay of {cohort.min_stay} or more", durations >= parse_duration(cohort.min_stay)
    if cohort.max_stay:
        yield f"Stay of {cohort.max_stay} or less", durations <= parse_duration(cohort.max_stay)
    if outcome.transfer == "exclude":
        yield "Not transferred to another hospital", ~get_flag_mask(stays, "transferred")
    if cohort.exclude_ward_deaths:
        yield "No death on a ward", ~is_ward_death(stays, outcome)


def compute_eligibility_mask(cohort: Cohort, outcome: Outcome, stays: pa.Table, extract_time: int) -> np.ndarray:
    """Return the mask of `stays` that meet every criterion of `iter_stay_criteria`."""
    criteria = iter_stay_criteria(cohort, outcome, stays, extract_time)
    return np.all([np.ones(stays.num_rows, bool), *(mask for _, mask in criteria)], axis=0)


def iter_event_criteria(
    cohort: Cohort, stays: pa.Table, timelines: Timelines, present: Collection[str]
) -> Iterator[Criterion]:
    """Yield the criteria of `cohort` that read `timelines`. A required concept that is not in `present` is ignored."""
    if cohort.ventilated is not None:
        ventilated = timelines.find_first_time("ventilation", positive=True) < MAX_TIMESTAMP
        yield "Ventilated" if cohort.ventilated else "Not ventilated", ventilated == cohort.ventilated
    if cohort.measured:
        yield _evaluate_measured_rule(cohort.measured, stays, timelines, present)


def _evaluate_measured_rule(
    rule: Measured, stays: pa.Table, timelines: Timelines, present: Collection[str]
) -> Criterion:
    deadline = get_timestamps(stays, "admit_time") + parse_duration(rule.within) if rule.within else MAX_TIMESTAMP - 1
    masks = (timelines.find_first_time(name) > deadline for name in rule.concepts if name in present)
    missing_counts = sum(masks, np.zeros(stays.num_rows, int))
    return f"At most {rule.missing_at_most} required concepts missing", missing_counts <= rule.missing_at_most


def _evaluate_condition(stays: pa.Table, attribute: str, condition: AttributeCondition) -> np.ndarray:
    """Return the mask of `stays` whose `attribute` meets `condition`. A null meets no condition."""
    if attribute not in stays.column_names:
        raise IcuflowError(
            f"cohort.where: this lake has an {format_unknown_name('attribute', attribute, stays.column_names)}"
        )
    column = stays[attribute]
    try:
        if isinstance(condition, Between):
            if pa.types.is_string(column.type):
                raise pa.ArrowTypeError  # strings would be compared lexicographically
            mask = column.is_valid()
            for bound, compare in ((condition.min, pc.greater_equal), (condition.max, pc.less)):
                mask = mask if bound is None else pc.and_(mask, compare(column, _cast_value(bound, column.type)))
        else:
            allowed_values = condition if isinstance(condition, tuple) else (condition,)
            values = pa.array([_cast_value(value, column.type) for value in allowed_values], column.type)
            if pa.types.is_string(column.type):
                column, values = pc.utf8_lower(column), pc.utf8_lower(values)
            mask = pc.is_in(column, values)
    except pa.ArrowException:
        problem = f"'{_describe_condition(condition)}' does not fit {attribute}, whose type is {column.type}"
        raise IcuflowError(f"cohort.where: {problem}.") from None
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def _cast_value(value: float | str | date, dtype: pa.DataType) -> pa.Scalar:
    if pa.types.is_boolean(dtype):
        value = parse_boolean_word(value)
    return pa.scalar(value).cast(dtype)


def _describe_condition(condition: AttributeCondition) -> str:
    if isinstance(condition, Between):
        bounds = (("from", condition.min), ("below", condition.max))
        return ", ".join(f"{prefix} {_format_value(bound)}" for prefix, bound in bounds if bound is not None)
    return " or ".join(map(_format_value, condition if isinstance(condition, tuple) else (condition,)))


def _format_value(value: float | str | date) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)
