"""Runs the drift checks of a registered model on a lake, and logs them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from icuflow.errors import IcuflowError
from icuflow.evaluation.results import Results
from icuflow.execution.executor import KeyedBlob
from icuflow.execution.job_progress import show_job_progress
from icuflow.lake.lake import Lake
from icuflow.lake.training_stays import TrainingPatients, find_training_patients, get_calibration_key
from icuflow.monitoring.drift import DriftCheck, flag_drift, iter_input_checks, iter_outcome_checks
from icuflow.monitoring.samples import (
    MISSING_RECORD_WARNING,
    MonitoringSamples,
    SampleFilter,
    calibrate_with_group,
    select_monitoring_samples,
)
from icuflow.progress import print_warning
from icuflow.serving.package import PackagedModel
from icuflow.tracking.artifacts import load_logged_results
from icuflow.tracking.monitoring import MonitoringRecord, RegisteredModel, log_monitoring
from icuflow.training.feature_sampling import FeatureSampler
from icuflow.training.sample_scan import SampleBatch

_MAX_PROFILED_SAMPLE_COUNT = 50_000


@dataclass(frozen=True)
class MonitoringResult:
    """The drift checks of one model version, and the MLflow run that stores them."""

    model_uri: str
    run_id: str
    patients: int
    generated: bool
    """Whether the model's training records or the monitored records are synthetic."""
    checks: pl.DataFrame
    """site (null for all sites pooled), check, concept, validation, recent, change, p_value and flagged."""

    @property
    def flags(self) -> pl.DataFrame:
        """The flagged rows of `checks`."""
        return self.checks.filter("flagged")


def monitor_model(model: RegisteredModel, lake: Lake, sample_filter: SampleFilter) -> MonitoringResult:
    """Check `model` on the samples of `lake` that pass `sample_filter`. Raise IcuflowError for too few patients."""
    validation, calibration = load_logged_results(model.study.run_id), _find_calibration_patients(model, lake)
    samples = select_monitoring_samples(model, lake, sample_filter, calibration.patient_ids, require_labels=False)
    settings, patient_count = samples.study.evaluation, samples.selected_stays["patient"].n_unique()
    if patient_count < (min_count := max(settings.mask_below, 2)):
        raise IcuflowError(
            f"Fewer than {min_count} new patients have samples, too few to monitor. Wait, or widen --since."
        )
    all_checks = _check_inputs(model.package, validation["input_profile"], samples)
    # An ingest with --replace removes the training lake's record of its training patients, but not the patients.
    is_unfiltered = lake.location == model.study.lake and not (sample_filter.since or sample_filter.site)
    is_held_out = not (samples.is_training_data or (is_unfiltered and not samples.has_training_record))
    if is_held_out and samples.plan is not None:
        family, group, recent = model.package.manifest.about.family, model.package.group, Results()
        if not samples.plan.groups[0].is_too_small(settings):
            recent = samples.evaluate_risks(group, {family: partial(calibrate_with_group, group)})
        all_checks += iter_outcome_checks(validation, samples.plan, recent, family)
    # One site's samples are not comparable with the pooled validation of all sites.
    checks = flag_drift([check for check in all_checks if sample_filter.site in (None, check.site)])
    _print_warnings(samples, checks, is_held_out, calibration.is_complete)
    generated = model.study.generated or lake.manifest.source.generated
    metrics = _summarize_checks(checks, sample_filter.site) | {"patients": patient_count}
    run_id = log_monitoring(model, MonitoringRecord(lake.location, generated, sample_filter.params, metrics, checks))
    return MonitoringResult(model.uri, run_id, patient_count, generated, checks)


def _find_calibration_patients(model: RegisteredModel, lake: Lake) -> TrainingPatients:
    if model.calibration_lake is None:
        return TrainingPatients(frozenset(), is_complete=True)
    return find_training_patients(lake, get_calibration_key(model.study.run_id, model.uri), model.calibration_lake)


def _check_inputs(package: PackagedModel, profile: pl.DataFrame, samples: MonitoringSamples) -> list[DriftCheck]:
    """Compare the concepts that `package` uses with the validation's `profile`. Only a task reads their values."""
    specs_by_name = {spec.name: spec for spec in package.manifest.definition.specs}
    used_concepts = {
        specs_by_name[name].concept for model in package.group.models.values() for name in model.used_columns
    }
    reference = profile.filter(pl.col("concept").is_in(used_concepts))
    columns, config = reference["feature"].unique(maintain_order=True).to_list(), samples.study.evaluation
    if not columns:
        return []
    sampler = FeatureSampler(
        samples.lookahead,
        tuple(specs_by_name[column] for column in columns),
        _MAX_PROFILED_SAMPLE_COUNT,
        int(samples.stays["sample_count"].sum()),
        samples.study.seed,
        samples.patient_indices,
        samples.stays["site"],
    )

    def route_rows(batch: SampleBatch) -> Iterator[KeyedBlob]:
        return (KeyedBlob(0, blob) for blob in sampler.encode_batch(batch, np.ones(len(batch), bool)))

    job = samples.scan(columns).flat_map(route_rows)
    with show_job_progress("Comparing the inputs"), samples.executor.shuffle([job], 1, None) as groups:
        return groups.flat_map(
            lambda group: iter_input_checks(reference, sampler.decode_sample(group), config)
        ).collect()


def _print_warnings(
    samples: MonitoringSamples, checks: pl.DataFrame, is_held_out: bool, has_calibration_record: bool
) -> None:
    if not samples.has_training_record:
        print_warning(MISSING_RECORD_WARNING)
    if not has_calibration_record:
        print_warning("the patients that this version was recalibrated on are unknown. Exclude them with --since.")
    if samples.is_training_data:
        print_warning("the model was trained on all these patients.")
    if samples.label_error:
        print_warning(
            f"labels are unavailable, so only the inputs are checked, also after an onset. {samples.label_error}"
        )
    elif not is_held_out:
        print_warning("only the inputs are checked: discrimination and calibration need held-out patients.")
    elif "auroc" not in checks["check"]:
        print_warning("too few outcomes are known to check discrimination and calibration.")


def _summarize_checks(checks: pl.DataFrame, site: str | None) -> dict[str, float]:
    """Return the metrics of `site` (None for all), under training's keys so that the MLflow UI can compare them."""
    site_checks = checks.filter(pl.col("site").eq_missing(pl.lit(site)))
    estimates = site_checks.filter(pl.col("concept").is_null()).drop_nulls("recent").select("check", "recent")
    max_shift = max(site_checks.filter(check="values")["change"].abs(), default=0)
    return {**dict(estimates.rows()), "largest_input_shift": max_shift, "flags": len(checks.filter("flagged"))}
