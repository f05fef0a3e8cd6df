"""The check stage: report what a study would train on, without training."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from icuflow.arguments import validate_arguments
from icuflow.errors import IcuflowError
from icuflow.features.plan import CohortFlow
from icuflow.lake.lake import Lake, open_lake
from icuflow.study.loading import load_study
from icuflow.study.study import Study
from icuflow.training.cohorts import find_cohorts, validate_cohorts
from icuflow.training.context import TrainingContext, build_training_context
from icuflow.training.jobs import ROLLING
from icuflow.training.planning import estimate_memory_gb


@dataclass(frozen=True)
class EventCount:
    """The patient and sample counts of one sample set, lookahead and site."""

    sample_set: str
    lookahead: str
    site: str | None
    """None for all sites together."""
    patients: int
    event_patients: int
    samples: int
    event_samples: int
    unknown_samples: int


@dataclass(frozen=True)
class StudyCheck:
    """The result of `check`."""

    flows: dict[str, CohortFlow]
    """For the internal cohort, and the external one if there is one."""
    events: tuple[EventCount, ...]
    features: int
    folds: int
    fits: int
    largest_fit_rows: int
    largest_fit_gb: float
    warnings: tuple[str, ...]
    refusal: str | None
    """The message of the error that `train` would raise after building the features, if any."""


@validate_arguments
def check(study: Study, lake: Lake) -> StudyCheck:
    """Return the cohort flows, event counts and fit plan of `study` on `lake`.

    The features are materialized, and `train` reuses them. MLflow is not accessed.

    Raises:
        IcuflowError: The stays alone show that the study cannot be trained, or its features cannot be built.
    """
    lake = open_lake(lake)
    cohorts = find_cohorts(load_study(study, (), lake.manifest.concepts), lake)
    validate_cohorts(cohorts)
    context = build_training_context(cohorts)
    try:
        jobs, refusal = context.plan_jobs(), None
    except IcuflowError as error:  # the counts are reported even then, because they explain the error
        jobs, refusal = [], str(error)
    feature_count = len(context.workload.columns)
    return StudyCheck(
        flows={name: context.sum_cohort_flow(name) for name in context.samples.sets if name != ROLLING},
        events=tuple(_iter_event_counts(context)),
        features=feature_count,
        folds=len(context.folds) - 1,
        fits=len(jobs),
        largest_fit_rows=max((job.row_count for job in jobs), default=0),
        largest_fit_gb=max((estimate_memory_gb(job, feature_count) for job in jobs), default=0),
        warnings=context.list_warnings(),
        refusal=refusal,
    )


def _iter_event_counts(context: TrainingContext) -> Iterator[EventCount]:
    stay_index, sites = context.samples.stay_index, context.samples.stay_index.stays["site"]
    for name, lookahead in product(context.samples.sets, context.study.outcome.lookaheads):
        counts = context.samples.sets[name].label_counts[lookahead]
        labelled = counts.positive + counts.negative
        unknown_counts = counts.unknown * (name == ROLLING or not context.study.samples.before_end)
        has_samples = labelled + unknown_counts > 0
        for site in (None, *sites.filter(has_samples).unique().sort()):
            mask = has_samples if site is None else has_samples & (sites == site).to_numpy()
            patient_counts = (stay_index.count_patients(mask & (count > 0)) for count in (labelled, counts.positive))
            sample_counts = (int(count[mask].sum()) for count in (labelled, counts.positive, unknown_counts))
            yield EventCount(name, lookahead, site, *patient_counts, *sample_counts)
