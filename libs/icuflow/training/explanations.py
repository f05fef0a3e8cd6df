"""Explain a run's final models and describe its features, in tasks that receive a bounded random sample."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from icuflow.evaluation.explanations import explain_model
from icuflow.evaluation.inputs import FeatureSample
from icuflow.evaluation.masking import Mask
from icuflow.evaluation.results import Results
from icuflow.evaluation.site_shift import describe_features
from icuflow.execution.executor import BlobGroup, KeyedBlob
from icuflow.execution.job_progress import show_job_progress
from icuflow.models.risk_model import RiskModel
from icuflow.study.outcome import get_label_column
from icuflow.training.column_shuffle import VALUES_PER_SAMPLE
from icuflow.training.context import TrainingContext
from icuflow.training.feature_sampling import FeatureSampler
from icuflow.training.jobs import INTERNAL
from icuflow.training.sample_scan import SampleBatch

_SHIFT_ROW_COUNT = 20_000


def describe_run(context: TrainingContext, models: Mapping[tuple[str, str], RiskModel], mask: Mask) -> Results:
    """Return explanations of `models` (by name and lookahead), and the site shift and input profile under `mask`."""
    settings, lookaheads = context.study.evaluation, context.study.outcome.lookaheads
    tasks: list[tuple[FeatureSampler, Callable[[FeatureSample], Results]]] = [
        (_build_sampler(context, lookahead, options.samples), partial(explain_model, name, model, settings=settings))
        for (name, lookahead), model in models.items()
        if (options := settings.explanations)
    ]
    describe_sample = partial(describe_features, settings=settings, masked_sites=mask.list_masked_groups("site"))
    tasks.append((_build_sampler(context, lookaheads[0], _SHIFT_ROW_COUNT), describe_sample))
    samplers = [sampler for sampler, _ in tasks]  # The scan's closure must not hold the models.

    def route_rows(batch: SampleBatch) -> Iterator[KeyedBlob]:
        for key, sampler in enumerate(samplers):
            is_labelled = batch.rows[get_label_column(sampler.lookahead)].is_valid().to_numpy()
            yield from (KeyedBlob(key, blob) for blob in sampler.encode_batch(batch, is_labelled))

    def describe_group(group: BlobGroup) -> Iterator[tuple[int, Results]]:
        sampler, describe = tasks[group.key]
        yield group.key, describe(sampler.decode_sample(group))

    internal = context.samples.sets[INTERNAL]
    executor = context.samples.select_executor(internal.row_count * VALUES_PER_SAMPLE)
    batches = internal.scan([*context.workload.column_names, *map(get_label_column, lookaheads)], executor)
    with (
        show_job_progress("Explaining the models" if models else "Describing the features"),
        executor.shuffle([job.flat_map(route_rows) for job in batches], len(tasks), None, keys_per_task=1) as groups,
    ):
        results = dict(groups.flat_map(describe_group).collect())
    return Results.concat_results(results[key] for key in range(len(tasks)))


def _build_sampler(context: TrainingContext, lookahead: str, max_row_count: int) -> FeatureSampler:
    """Return a sampler of the internal samples that have a label at `lookahead`."""
    counts, stay_index = context.samples.sets[INTERNAL].label_counts[lookahead], context.samples.stay_index
    return FeatureSampler(
        lookahead,
        context.workload.columns,
        max_row_count,
        int(counts.positive.sum() + counts.negative.sum()),
        context.study.seed,
        stay_index.patient_indices,
        stay_index.stays["site"],
    )
