"""Reject a study that a lake cannot support, before any task runs."""

from collections.abc import Collection

import pyarrow as pa

from icuflow.cohort.inclusion import compute_eligibility_mask
from icuflow.cohort.samples import compute_last_sample_time
from icuflow.concepts.dictionary import ConceptDictionary, load_dictionary
from icuflow.concepts.units import Conversion
from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.errors import IcuflowError
from icuflow.labels.outcomes import resolve_outcome
from icuflow.settings import list_builtin_configs
from icuflow.study.outcome import Outcome, parse_horizon
from icuflow.study.outcome_loading import load_outcome_file
from icuflow.study.study import Study
from icuflow.timelines.batch import get_timestamps
from icuflow.timelines.facts import SourceFacts

MAX_SAMPLE_COUNT = 1_000_000_000


def validate_feasibility(study: Study, source: SourceFacts, present: Collection[str], stays: pa.Table) -> None:
    """Check `study` against a lake's `source` facts, its `present` concepts and the columns of its `stays`.

    Raises:
        IcuflowError: The lake cannot support the outcome, a lookahead, the sampling or the cohort.
    """
    validate_outcome_inputs(study.outcome, source, present, stays)
    if study.cohort.exclude_ward_deaths:
        _require_icu_deaths(source)
    if study.samples.at_discharge:
        if not resolve_outcome(study.outcome).can_follow_discharge:
            raise IcuflowError(
                f"samples.at_discharge: {study.outcome.event} cannot occur after discharge, so no sample would have it."
            )
        _require_discharge_times("samples.at_discharge", stays)
    if study.samples.at_start_of:
        _require_concepts("samples.at_start_of", [study.samples.at_start_of], present)
    if study.cohort.ventilated is not None:
        _require_concepts("cohort.ventilated", ["ventilation"], present)


def validate_outcome_inputs(outcome: Outcome, source: SourceFacts, present: Collection[str], stays: pa.Table) -> None:
    """Raise IcuflowError if a lake's `source`, `present` concepts and `stays` cannot give the labels of `outcome`."""
    definition, event, min_lookahead = resolve_outcome(outcome), outcome.event, source.shortest_lookahead
    if definition.uses_icu_exit:
        _require_icu_deaths(source)
    if min_lookahead and min(map(parse_horizon, outcome.lookaheads)) < parse_horizon(min_lookahead):
        raise IcuflowError(
            f"{source.name} supports no lookahead under {min_lookahead}: "
            f"{source.shortest_lookahead_reason}. Use `stay` or a longer one."
        )
    if missing_columns := [name for name in definition.required_columns if name not in stays.column_names]:
        raise IcuflowError(
            f"The event {event} needs the column {missing_columns[0]}, which this {source.name} lake lacks. "
            f"It needs {definition.requirement}."
        )
    if definition.uses_icu_exit and not definition.is_mortality:
        _require_discharge_times(f"The event {event}", stays)
    scores = outcome.condition.scores if outcome.condition else ()
    score_concepts = [name for score in scores if not set(score.concepts) & set(present) for name in score.concepts]
    _require_concepts(f"outcome.event {event}", [*definition.required_concepts, *score_concepts], present)


def _require_icu_deaths(source: SourceFacts) -> None:
    if source.no_icu_deaths:
        raise IcuflowError(f"{source.name} cannot tell ICU deaths: {source.no_icu_deaths}. Use hospital_death.")


def _require_discharge_times(key: str, stays: pa.Table) -> None:
    if stays["discharge_time"].null_count == stays.num_rows:
        raise IcuflowError(f"{key} needs the column discharge_time, of which this lake has no values.")


def _require_concepts(key: str, concepts: Collection[str], present: Collection[str]) -> None:
    if missing := [name for name in concepts if name not in present]:
        raise IcuflowError(
            f"{key} needs the concept{'s' * (len(missing) > 1)} {', '.join(missing)}, of which this lake has no "
            "readings."
        )


def validate_outcome_units(outcome: Outcome, dictionary: ConceptDictionary) -> None:
    """Raise IcuflowError if `outcome` is built in, and a lake's `dictionary` gives one of its concepts another unit."""
    if not outcome.condition or not (path := list_builtin_configs("outcomes").get(outcome.event)):
        return
    builtin_concepts = load_dictionary()
    for name in (name for name in outcome.condition.concepts if name in dictionary and name in builtin_concepts):
        expected, actual_unit = builtin_concepts[name], dictionary[name].unit
        if expected.find_conversion(actual_unit) != Conversion() and load_outcome_file(path).onset == outcome.condition:
            raise IcuflowError(
                f"The event {outcome.event} has thresholds for {name} in {expected.unit}, and this lake defines it in "
                f"{actual_unit}. Ingest with the built-in concept, or copy {path.name} and convert its thresholds."
            )


def estimate_sample_count(study: Study, stays: pa.Table, extract_time: int) -> int:
    """Return a bound on the sample count of `study`, from `stays` and `extract_time` alone.

    Raises:
        IcuflowError: The bound exceeds MAX_SAMPLE_COUNT, or a `cohort.where` condition does not fit its attribute.
    """
    mask = compute_eligibility_mask(study.cohort, study.outcome, stays, extract_time)
    if not study.samples.every:
        return int(mask.sum())
    durations = (compute_last_sample_time(stays, extract_time) - get_timestamps(stays, "admit_time"))[mask]
    durations = durations.clip(0, parse_duration(study.samples.latest) if study.samples.latest else MAX_TIMESTAMP)
    sample_count = int((durations // parse_duration(study.samples.every)).sum())
    if sample_count > MAX_SAMPLE_COUNT:
        raise IcuflowError(
            f"The study would have {sample_count:,} samples; the limit is {MAX_SAMPLE_COUNT:,}. Lengthen samples.every."
        )
    return sample_count
