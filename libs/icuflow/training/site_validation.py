"""Which sites a validation holds out, and the shuffle of the samples for their recalibration curves."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from icuflow.evaluation.groups import group_indices_by_name
from icuflow.evaluation.inputs import HeldOutStays, IntArray
from icuflow.evaluation.performance import EvaluationPlan
from icuflow.evaluation.recalibration_curve import CurveSamples, RecalibrationPlan, select_site_patients
from icuflow.evaluation.results import Results
from icuflow.study.study import Study
from icuflow.training.column_shuffle import Columns, SortedColumns, encode_columns
from icuflow.training.jobs import ROLLING, Fold

_CURVE_COLUMNS = ("stay", "hour", "label", "risk", "uncalibrated_risk")


def find_held_out_sites(sites: pl.Series, folds: Sequence[Fold], test_stays: IntArray) -> frozenset[str]:
    """Return the sites of `test_stays` that have no training stay in any of the `folds` that test them.

    `sites` has the site of each stay of the study. Sites are matched by name, also across lakes.
    """
    is_tested = np.zeros(sites.len(), bool)
    is_tested[test_stays] = True
    names = []
    for name, stays in group_indices_by_name(sites).items():
        tested = stays[is_tested[stays]]
        if tested.size and not any(fold.test[tested].any() and fold.train[stays].any() for fold in folds):
            names.append(name)
    return frozenset(names)


def plan_recalibration(study: Study, plan: EvaluationPlan, stays: HeldOutStays, model: str) -> RecalibrationPlan | None:
    """Return the plan of the recalibration curves of `model`, or None if no held-out site of `plan` is large enough.

    Rolling samples get none, because `recalibrate` fits on the samples of `study`.
    """
    held_out_sites = () if plan.test_set == ROLLING else plan.held_out_sites or ()
    groups = [group for group in plan.groups if group.grouping == "site" and group.name in held_out_sites]
    if not (sites := select_site_patients(stays, groups, study.seed)):
        return None
    method, resample_count = study.calibration.recalibration_method, study.evaluation.resamples
    return RecalibrationPlan(
        plan.test_set, plan.lookahead, model, sites, method, study.weights, resample_count, study.seed
    )


def encode_curve_rows(
    plan: RecalibrationPlan, test_set: str, lookahead: str, model: str | None, columns: Columns
) -> bytes | None:
    """Return the rows that `plan` needs as a blob, if there are any. The other parameters are a `SampleColumns`."""
    if (test_set, lookahead) != (plan.test_set, plan.lookahead) or model not in (None, plan.model):
        return None
    if not (row_mask := np.isin(columns["stay"], plan.stays)).any():
        return None
    return encode_columns(model, {name: columns[name][row_mask] for name in _CURVE_COLUMNS if name in columns})


def evaluate_curve_rows(plan: RecalibrationPlan, sources: Mapping[str | None, SortedColumns]) -> Results:
    """Run `plan` on `sources`, the decoded blobs of `encode_curve_rows`."""
    samples, risks = sources[None], sources[plan.model]
    raw = risks["uncalibrated_risk" if "uncalibrated_risk" in risks else "risk"]
    return plan.evaluate_samples(CurveSamples(samples["stay"], samples["label"], risks["risk"], raw))
