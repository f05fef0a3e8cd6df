"""The samples for monitoring and recalibration: those that a registered model was not trained on."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from icuflow.durations import HOUR, parse_duration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.evaluation.inputs import HeldOutStays
from icuflow.evaluation.performance import EvaluationPlan, plan_evaluation
from icuflow.evaluation.results import Results
from icuflow.execution.executor import Executor, Job
from icuflow.execution.job_progress import show_job_progress
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.materialization import FeatureTable, materialize_features, plan_features
from icuflow.features.plan import FeaturePlan
from icuflow.inference.inputs import get_scoring_cohorts
from icuflow.lake.companion_tables import read_companion_table
from icuflow.lake.identity import link_lakes
from icuflow.lake.lake import Lake
from icuflow.lake.training_stays import find_training_patients
from icuflow.models.lookahead_group import LookaheadGroup
from icuflow.models.patient_splits import hash_patient_ids
from icuflow.monitoring.model_study import find_label_error, load_model_study, replace_outcome
from icuflow.serving.status import Status, compute_statuses, has_null_risk
from icuflow.settings import compute_fingerprint
from icuflow.study.cohort import Cohort
from icuflow.study.outcome import get_label_column
from icuflow.study.study import Study
from icuflow.tracking.monitoring import RegisteredModel
from icuflow.training.column_shuffle import VALUES_PER_SAMPLE, Columns
from icuflow.training.evaluation_tasks import EvaluationInput, SampleColumns, build_stay_table, evaluate_in_tasks
from icuflow.training.sample_scan import SampleBatch, SampleTable, StayLookup

MISSING_RECORD_WARNING = (
    "the record of the model's training patients is unavailable, so they may be among these. "
    "Exclude them with --since or --site."
)
_DATE_PATTERN = re.compile(r".*\d{4}(?![a-z])")
"""Matches text that contains a year. In a duration, a unit follows the digits."""

_NULL_RISK_SCHEMA = pa.schema(
    {"stay_id": pa.string(), "status": pa.string(), "first_hour": pa.float64(), "last_hour": pa.float64()}
)


@dataclass(frozen=True)
class SampleFilter:
    """Selects the samples of a lake to monitor or recalibrate on."""

    since: str | None = None
    """A date, or a duration before the lake's extract time."""
    site: str | None = None
    overrides: Sequence[str] = ()
    """Overrides of the study's cohort, evaluation or calibration, such as `cohort.min_age=50`."""

    @property
    def overrides_cohort(self) -> bool:
        """Whether the overridden cohort replaces those that the model stores."""
        return any(override.startswith("cohort") for override in self.overrides)

    @property
    def params(self) -> dict[str, str]:
        """The fields that are set, as MLflow parameters."""
        fields = {"since": self.since, "site": self.site, "overrides": "; ".join(self.overrides)}
        return {key: value for key, value in fields.items() if value}


@dataclass(frozen=True)
class _RowSelector:
    """Selects the samples of a batch in a task."""

    label_column: str
    admit_times: np.ndarray
    """In microseconds, by stay index."""
    start_time: float
    null_risks: pl.DataFrame
    """The result of `read_null_risks`, with the stay index `stay` in place of stay_id."""
    has_labels: bool
    """If not, `label_column` is of another outcome, and every label becomes null."""

    def select_samples(self, batch: SampleBatch) -> Iterator[SampleBatch]:
        """Yield the samples of `batch` that are in the cohort from `start_time` on.

        A sample with no data has no risk to compare with its label, so the label becomes null. Its inputs still count.
        """
        keys = pl.DataFrame({"stay": batch.stays, "hour": batch.hours}).with_row_index()
        matches = keys.join(self.null_risks, "stay").filter(pl.col("hour").is_between("first_hour", "last_hour"))
        is_selected = self.admit_times[batch.stays] + batch.hours * HOUR >= self.start_time
        is_selected[matches.filter(status=Status.OUTSIDE_COHORT.value)["index"].to_numpy()] = False
        labels = batch.rows[self.label_column].fill_null(-1).to_numpy().copy()
        labels[matches["index"].to_numpy() if self.has_labels else slice(None)] = -1
        rows = batch.rows.drop_columns(self.label_column).append_column(
            self.label_column, pa.array(labels, mask=labels < 0)
        )
        if is_selected.any():
            yield replace(batch, rows=rows).select_rows(is_selected)


@dataclass(frozen=True)
class MonitoringSamples:
    """The selected samples of a lake. The driver holds only their counts by stay."""

    study: Study
    lookahead: str
    stays: pl.DataFrame
    """By stay index: stay_id, patient_id, site, admit_time, the hash `patient`, and the numbers of selected samples
    `sample_count`, `positive_count` and `negative_count`. Stays without selected samples are included."""
    table: SampleTable
    selector: _RowSelector
    executor: Executor
    is_training_data: bool
    """Whether the model was trained on all these patients, because the lake has no others."""
    has_training_record: bool
    """Whether the model's training patients are known. If not, they may be among these."""
    label_error: str | None
    """Why the lake cannot give the study's labels. The samples then have none, and do not stop at an onset."""

    @property
    def selected_stays(self) -> pl.DataFrame:
        """The rows of `stays` that have a selected sample."""
        return self.stays.filter(pl.col("sample_count") > 0)

    @cached_property
    def patient_indices(self) -> np.ndarray:
        """Each stay's patient, as a dense index from 0."""
        return np.unique(self.stays["patient"].to_numpy(), return_inverse=True)[1].astype(np.int32)

    @cached_property
    def plan(self) -> EvaluationPlan | None:
        """The evaluation of the labelled samples, pooled and by site. None if there are none."""
        positive, negative = (self.stays[name].to_numpy() for name in ("positive_count", "negative_count"))
        if not (indices := np.flatnonzero(positive + negative)).size:
            return None
        sites, folds = self.stays["site"].gather(indices), pl.repeat("all", indices.size, eager=True)
        stays = HeldOutStays(
            self.lookahead, indices, self.patient_indices[indices], positive[indices], negative[indices], sites, folds
        )
        overrides = {"subgroups": (), "since_admission": None, "before_endpoint": None}
        settings = self.study.evaluation.model_copy(update=overrides)
        return plan_evaluation(stays, settings, self.study.threshold, self.study.seed)

    def select_lookahead(self, lookahead: str) -> Self:
        """Return the same samples with the labels of `lookahead`, which is one of those of `study`."""
        if lookahead == self.lookahead:
            return self
        selector = replace(self.selector, label_column=get_label_column(lookahead))
        counts = _count_samples(self.table.scan([selector.label_column], self.executor), selector, self.stays.height)
        return replace(self, lookahead=lookahead, stays=self.stays.with_columns(**counts), selector=selector)

    def scan(self, columns: Sequence[str]) -> Job[SampleBatch]:
        """Return a job of `executor` that yields the selected samples with their label and `columns`."""
        batches = self.table.scan([self.selector.label_column, *columns], self.executor)
        return batches.flat_map(self.selector.select_samples)

    def evaluate_risks(
        self, group: LookaheadGroup, calibrators: Mapping[str, Callable[[np.ndarray, Columns], Columns]]
    ) -> Results:
        """Return the performance tables of `plan`, with one predictor for each of `calibrators`.

        Each maps stay indices and the raw outputs of `group`, by lookahead, to the columns `risk` and `threshold`.
        """
        assert self.plan is not None
        test_set, lookahead = self.plan.test_set, self.lookahead

        def predict_batch(batch: SampleBatch) -> Iterator[SampleColumns]:
            for columns, raw in iter_raw_outputs(group, batch):
                keys = {name: columns[name] for name in ("stay", "hour")}
                yield SampleColumns(test_set, lookahead, None, columns)
                for name, calibrate in calibrators.items():
                    yield SampleColumns(test_set, lookahead, name, {**keys, **calibrate(columns["stay"], raw)})

        folds = pl.repeat("all", self.stays.height, eager=True)
        stays = build_stay_table(self.patient_indices, self.stays["site"], folds)
        job = self.scan(["hours_to_event", *group.model.columns]).flat_map(predict_batch)
        with show_job_progress("Scoring"):
            return evaluate_in_tasks(
                self.executor, [job], [EvaluationInput(self.plan, stays, self.study.weights, list(calibrators))]
            )[0]


def iter_raw_outputs(group: LookaheadGroup, batch: SampleBatch) -> Iterator[tuple[Columns, Columns]]:
    """Yield the keys, `label` and `hours_to_event` of the labelled samples of `batch`, and `group`'s raw outputs."""
    label_column = get_label_column(group.lookahead)
    for block in batch.select_rows(batch.rows[label_column].is_valid().to_numpy()).iter_blocks():
        columns = {
            "stay": block.stays,
            "hour": block.hours,
            "label": block.rows[label_column].to_numpy(),
            "hours_to_event": block.rows["hours_to_event"].to_numpy(),
        }
        yield columns, group.predict_raw(block.to_matrix(group.model.columns))


def calibrate_with_group(group: LookaheadGroup, stays: np.ndarray, raw: Columns) -> Columns:
    """Return the `risk` and `threshold` of the `raw` outputs of `group`, for `MonitoringSamples.evaluate_risks`."""
    return {"risk": group.calibrate_outputs(raw), "threshold": np.full(stays.size, group.model.threshold)}


def select_monitoring_samples(
    model: RegisteredModel,
    lake: Lake,
    sample_filter: SampleFilter,
    excluded_patient_ids: Collection[str] = (),
    require_labels: bool = True,
    other_lookaheads: Sequence[str] = (),
) -> MonitoringSamples:
    """Return the samples of the study of `model` in `lake` that pass `sample_filter`, with the model's own features.

    `excluded_patient_ids` are treated like training patients. `other_lookaheads` are labelled too, for
    `MonitoringSamples.select_lookahead`.

    Raises:
        IcuflowError: If `sample_filter` is invalid or leaves no samples, or `require_labels` is set and `lake` lacks
            the inputs of the outcome.
    """
    start_time, stays = parse_since(sample_filter.since, lake), _read_site_stays(lake, sample_filter.site)
    study, manifest = load_model_study(model, lake, sample_filter.overrides, other_lookaheads), model.package.manifest
    if label_error := None if require_labels else find_label_error(study, lake, sample_filter.overrides):
        study = replace_outcome(study, manifest.definition.samples)
    features = materialize_features(study, lake, definition=manifest.definition)
    cohorts = () if sample_filter.overrides_cohort else get_scoring_cohorts(manifest, lake, lake.read("stays"))
    stay_indices = stays.select("stay_id", stay=pl.int_range(pl.len(), dtype=pl.Int32))
    null_risks = read_null_risks(study, lake, features, cohorts).join(stay_indices, "stay_id").drop("stay_id")
    admit_times, lookahead = stays["admit_time"].dt.epoch("us").to_numpy(), study.outcome.lookaheads[0]
    selector = _RowSelector(
        get_label_column(lookahead), admit_times, start_time, null_risks, has_labels=not label_error
    )
    table = SampleTable(lake, features.table, StayLookup.from_ids(stays["stay_id"]))
    executor = lake.select_executor(features.row_count * VALUES_PER_SAMPLE)
    counts = _count_samples(table.scan([selector.label_column], executor), selector, stays.height)
    if not (has_samples := counts["sample_count"] > 0).any():
        raise IcuflowError("No sample of the study's cohort is left. Widen --since or --site, or --set the cohort.")
    training = find_training_patients(lake, model.study.run_id, model.study.lake)
    is_excluded = stays["patient_id"].is_in([*training.patient_ids, *excluded_patient_ids]).to_numpy()
    is_training_data = bool(is_excluded[has_samples].all())
    is_selected = has_samples & (is_training_data | ~is_excluded)
    table = replace(
        table, lookup=StayLookup.from_ids(stays["stay_id"].filter(is_selected), np.flatnonzero(is_selected))
    )
    stays = stays.with_columns(**{name: values * is_selected for name, values in counts.items()})
    return MonitoringSamples(
        study, lookahead, stays, table, selector, executor, is_training_data, training.is_complete, label_error
    )


def _count_samples(batches: Job[SampleBatch], selector: _RowSelector, stay_count: int) -> dict[str, np.ndarray]:
    """Return the numbers of all, positive and negative samples of each stay that `selector` selects."""

    def count_task_samples(task_batches: Iterator[SampleBatch]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in task_batches:
            labels = batch.rows[selector.label_column].fill_null(2).to_numpy()
            yield np.unique(3 * batch.stays.astype(np.int64) + labels, return_counts=True)

    totals = np.zeros(3 * stay_count, np.int64)
    with show_job_progress("Selecting the samples"):
        for cells, counts in batches.flat_map(selector.select_samples).map_tasks(count_task_samples).collect():
            totals[cells] += counts
    negative, positive, unknown = totals.reshape(-1, 3).T
    return {"sample_count": negative + positive + unknown, "positive_count": positive, "negative_count": negative}


def parse_since(since: str | None, lake: Lake) -> float:
    """Return the time in microseconds that `since` denotes in `lake`; -inf for None. Raise IcuflowError if invalid."""
    if since is None:
        return -np.inf
    if _DATE_PATTERN.match(since):
        return lake.manifest.parse_time(since, "since")
    try:
        return lake.manifest.extract_time - parse_duration(since)
    except ValueError:
        message = f"since: '{since}' is neither a date, such as 2024-03-01, nor a duration, such as 90d."
        raise IcuflowError(message) from None


def read_null_risks(study: Study, lake: Lake, features: FeatureTable, cohorts: Sequence[Cohort]) -> pl.DataFrame:
    """Return each run of samples in `features` that have no data or are outside `cohorts`. A stay has few runs.

    The columns are stay_id, status, first_hour and last_hour.
    """
    plan = plan_features(study, lake, lake.read("stays"), definition=features.definition)
    compute_rows, fingerprint = partial(_compute_null_risks, plan, cohorts), compute_fingerprint(*cohorts)
    return read_companion_table(lake, features.table, "null_risks", fingerprint, _NULL_RISK_SCHEMA, compute_rows)


def _compute_null_risks(plan: FeaturePlan, cohorts: Sequence[Cohort], rows: pa.Table) -> pa.Table:
    calculator = FeatureCalculator(plan.definition, rows)
    samples = plan.select_samples(calculator)
    statuses, hours = compute_statuses(calculator, samples, cohorts, None), samples.compute_hours(rows)
    is_boundary = np.ones(len(samples) + 1, bool)
    is_boundary[1:-1] = (samples.stay[1:] != samples.stay[:-1]) | (statuses[1:] != statuses[:-1])
    first, last = np.flatnonzero(is_boundary[:-1]), np.flatnonzero(is_boundary[1:])
    columns = [rows["stay_id"].take(samples.stay[first]), statuses[first], hours[first], hours[last]]
    return pa.table(columns, schema=_NULL_RISK_SCHEMA).filter(has_null_risk(statuses[first]))


def _read_site_stays(lake: Lake, site: str | None) -> pl.DataFrame:
    """Return the stays of `site`, or all, in admission order and with the hash of each one's `patient`."""
    stays = pl.DataFrame(lake.read("stays", ["stay_id", "patient_id", "site", "admit_time"]))
    if site is not None and site not in (sites := set(stays["site"])):
        raise IcuflowError(f"The lake at {lake.location} has an {format_unknown_name('site', site, sites)}")
    stays = stays if site is None else stays.filter(site=site)
    stays = stays.join(link_lakes({0: stays}).select("stay_id", "patient_key"), "stay_id").sort("admit_time", "stay_id")
    return stays.with_columns(patient=hash_patient_ids(stays["patient_key"])).drop("patient_key")
