"""The status of a risk: whether the model applies to a sample, from only what is known at the sample time."""

from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.cohort.inclusion import evaluate_admission_criteria
from icuflow.cohort.samples import Samples
from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.outcome_inputs import find_known_onsets
from icuflow.study.cohort import Cohort, Sampling
from icuflow.timelines.batch import get_timestamps


class Status(StrEnum):
    """The statuses, in order of precedence."""

    OUTSIDE_COHORT = "outside_cohort"
    NO_DATA = "no_data"
    OUTSIDE_VALIDATED_HOURS = "outside_validated_hours"
    OK = "ok"


def get_prospective_cohort(cohort: Cohort, attributes: Collection[str], concepts: Collection[str]) -> Cohort:
    """Return `cohort` with only the criteria that can exclude a stay while it is in progress.

    A stay may still reach `min_stay`, be ventilated or die on a ward, so those criteria are removed. So are criteria
    on anything other than `attributes` (the stay columns known at admission) and `concepts` (those with readings).
    """
    measured = cohort.measured
    required = tuple(name for name in measured.concepts if name in concepts) if measured and measured.within else ()
    return Cohort(
        min_age=cohort.min_age if "age" in attributes else None,
        max_age=cohort.max_age if "age" in attributes else None,
        max_stay=cohort.max_stay,
        first_stay_only=cohort.first_stay_only and "stay_number" in attributes,
        where={name: condition for name, condition in cohort.where.items() if name in attributes},
        ventilated=False if cohort.ventilated is False else None,
        measured=measured.model_copy(update={"concepts": required}) if measured and required else None,
    )


def list_cohort_attributes(cohorts: Iterable[Cohort]) -> list[str]:
    """Return the stay columns that the criteria of `cohorts` read."""
    names: list[str] = []
    for cohort in cohorts:
        names += ["age"] * (cohort.min_age is not None or cohort.max_age is not None)
        names += ["stay_number"] * cohort.first_stay_only + list(cohort.where)
    return list(dict.fromkeys(names))


def list_cohort_concepts(cohorts: Iterable[Cohort]) -> list[str]:
    """Return the concepts that the criteria of `cohorts` read."""
    names: list[str] = []
    for cohort in cohorts:
        names += ["ventilation"] * (cohort.ventilated is not None)
        names += cohort.measured.concepts if cohort.measured else ()
    return names


def compute_statuses(
    calculator: FeatureCalculator, samples: Samples, cohorts: Sequence[Cohort], rolling: Sampling | None
) -> np.ndarray:
    """Return the `Status` value of each of `samples`.

    `cohorts` come from `get_prospective_cohort`; a sample must belong to one of them, unless there are none. `rolling`
    defines the sample times at which the model was validated in addition to those of `calculator.definition`.
    """
    definition = calculator.definition
    all_true = np.ones(len(samples), bool)
    in_cohort = np.any([_is_in_cohort(cohort, calculator, samples) for cohort in cohorts] or [all_true], axis=0)
    has_data = _has_visible_reading(calculator, samples, definition.concepts) if definition.concepts else all_true
    samplings = filter(None, (definition.samples, rolling))
    is_validated = np.any([_is_validated_time(sampling, calculator, samples) for sampling in samplings], axis=0)
    if condition := definition.outcome and definition.outcome.onset:  # no sample followed an onset
        is_validated &= samples.time < find_known_onsets(calculator, condition, samples)[samples.stay]
    status_indices = np.argmin([in_cohort, has_data, is_validated, ~all_true], axis=0)
    return np.array([status.value for status in Status], object)[status_indices]


def has_null_risk(statuses: np.ndarray) -> np.ndarray:
    """Return a mask of the `statuses` for which no risk is given."""
    return (statuses == Status.OUTSIDE_COHORT.value) | (statuses == Status.NO_DATA.value)


def _is_in_cohort(cohort: Cohort, calculator: FeatureCalculator, samples: Samples) -> np.ndarray:
    admit_times = get_timestamps(calculator.rows, "admit_time")
    elapsed_times = samples.time - admit_times[samples.stay]
    in_cohort = elapsed_times <= (parse_duration(cohort.max_stay) if cohort.max_stay else MAX_TIMESTAMP)
    for _, is_met in evaluate_admission_criteria(cohort, calculator.rows):
        in_cohort &= is_met[samples.stay]
    if cohort.ventilated is False:
        in_cohort &= ~_has_visible_reading(calculator, samples, ("ventilation",), positive=True)
    if (measured := cohort.measured) and measured.within:
        time_limit = parse_duration(measured.within)
        deadlines = admit_times + time_limit
        missing_counts = sum(
            ~_has_visible_reading(calculator, samples, (name,), deadlines) for name in measured.concepts
        )
        in_cohort &= (elapsed_times < time_limit) | (missing_counts <= measured.missing_at_most)
    return in_cohort


def _is_validated_time(sampling: Sampling, calculator: FeatureCalculator, samples: Samples) -> np.ndarray:
    """Return whether `sampling` covers the time of each of `samples`, which includes times between regular samples."""
    admit_times = get_timestamps(calculator.rows, "admit_time")
    elapsed_times = samples.time - admit_times[samples.stay]
    min_elapsed_time = parse_duration(sampling.earliest or "0h")
    if sampling.at_start_of:
        starts = calculator.timelines.find_first_time(sampling.at_start_of, positive=True) - admit_times
        is_validated = elapsed_times == np.maximum(starts, min_elapsed_time)[samples.stay]
    elif sampling.at_discharge:
        # A request has no ICU exit time: its `as_of` is taken for the discharge.
        is_request = "icu_exit_time" not in calculator.rows.column_names
        exit_times = samples.time if is_request else get_timestamps(calculator.rows, "icu_exit_time")[samples.stay]
        is_validated = (samples.time == exit_times) & (elapsed_times >= min_elapsed_time)
    elif sampling.at:
        is_validated = elapsed_times == parse_duration(sampling.at)
    else:
        is_validated = elapsed_times >= max(min_elapsed_time, parse_duration(sampling.every or "0h"))
    return is_validated & (elapsed_times <= (parse_duration(sampling.latest) if sampling.latest else MAX_TIMESTAMP))


def _has_visible_reading(
    calculator: FeatureCalculator,
    samples: Samples,
    concepts: tuple[str, ...],
    deadlines: np.ndarray | None = None,
    positive: bool = False,
) -> np.ndarray:
    """Return whether a reading of `concepts` is visible at each of `samples`.

    `deadlines` excludes the readings that were taken after a time for each stay. `positive` excludes values up to 0.
    """
    timelines = calculator.visible_timelines
    time, delay, value, revised_time = timelines.readings
    lengths = np.diff(timelines.offsets)
    stay = np.repeat(timelines.series_stay, lengths)
    is_requested = pc.is_in(timelines.series_concept, pa.array(concepts, timelines.series_concept.type))
    is_selected = np.repeat(is_requested.to_numpy(zero_copy_only=False), lengths)
    if deadlines is not None:
        is_selected &= time <= deadlines[stay]
    if positive:
        is_selected &= value > 0
    known_time = time + delay
    is_final = revised_time == MAX_TIMESTAMP if len(revised_time) else np.ones(len(time), bool)
    first_known = np.full(timelines.stay_count, MAX_TIMESTAMP)
    np.minimum.at(first_known, stay[is_selected & is_final], known_time[is_selected & is_final])
    is_visible = samples.time >= first_known[samples.stay]
    # A revised reading matters only if it was known before the stay's first final one.
    for index in np.flatnonzero(is_selected & ~is_final & (known_time < first_known[stay])):
        span = slice(*np.searchsorted(samples.stay, [stay[index], stay[index] + 1]))
        is_visible[span] |= (known_time[index] <= samples.time[span]) & (samples.time[span] < revised_time[index])
    return is_visible
