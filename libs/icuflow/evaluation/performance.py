"""The performance of the models and comparators of one lookahead on held-out patients.

A plan needs only the stays. Its parts, which need the samples, run in any order and in any process.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from icuflow.errors import IcuflowError
from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.group_metrics import GroupEvaluator, PredictorMetrics, are_rates_masked, compare_predictors
from icuflow.evaluation.groups import StayGroup, build_count_row, build_groupings, mask_groups
from icuflow.evaluation.inputs import BoolArray, HeldOutSamples, HeldOutStays, find_run_starts
from icuflow.evaluation.masking import Mask, is_small, round_ratio, round_share
from icuflow.evaluation.predictors import PredictorKey, build_predictors, list_predictors
from icuflow.evaluation.results import Results, Row
from icuflow.evaluation.risk_levels import evaluate_risk_levels, evaluate_risk_thresholds
from icuflow.evaluation.site_summary import build_heterogeneity_tables, compute_within_site_aurocs
from icuflow.evaluation.time_courses import evaluate_time_courses
from icuflow.study.evaluation import Evaluation
from icuflow.study.models import Threshold
from icuflow.thread_limits import limit_native_threads

MAX_PART_VALUE_COUNT = 1_000_000
"""An evaluation is split by predictor above this many scores, and also by grouping above this many samples."""


@dataclass(frozen=True)
class EvaluationPart:
    """Some of the work of a plan."""

    predictors: tuple[PredictorKey, ...]
    group_indices: tuple[int, ...]
    has_pooled_tables: bool
    """Whether it computes the tables that have no groups, such as the time courses."""


@dataclass(frozen=True)
class PartResult:
    """The aggregates that one part computes."""

    groups: dict[int, dict[PredictorKey, PredictorMetrics]] = field(default_factory=dict)
    """By group index."""
    pooled_tables: dict[str, list[Row]] = field(default_factory=dict)


@dataclass(frozen=True)
class EvaluationPlan:
    """The masked groups of one test set and lookahead, and the settings with which to evaluate them."""

    test_set: str
    lookahead: str
    groups: Sequence[StayGroup]
    """The first has all stays."""
    settings: Evaluation
    rule: Threshold
    seed: int
    held_out_sites: frozenset[str] | None = None
    """The sites without training patients. If None, the results have no summary over the sites."""

    def split_parts(self, predictors: Sequence[PredictorKey]) -> list[EvaluationPart]:
        """Split the evaluation of `predictors` into parts of bounded work. The results do not depend on the split."""
        indices = tuple(index for index, source in self._find_source_groups().items() if index == source)
        sample_count = self.groups[0].sample_count
        if sample_count * len(predictors) <= MAX_PART_VALUE_COUNT:
            return [EvaluationPart(tuple(predictors), indices, True)]
        if sample_count <= MAX_PART_VALUE_COUNT:
            return [EvaluationPart((key,), indices, key.kind != "uncalibrated") for key in predictors]
        groupings = dict.fromkeys(self.groups[index].grouping for index in indices)
        subsets = [tuple(index for index in indices if self.groups[index].grouping == name) for name in groupings]
        parts = [EvaluationPart((key,), subset, False) for key in predictors for subset in subsets]
        return parts + [EvaluationPart((key,), (), True) for key in predictors if key.kind != "uncalibrated"]

    def evaluate_part(
        self, part: EvaluationPart, load_samples: Callable[[], HeldOutSamples], score_masks: Mapping[str, BoolArray]
    ) -> PartResult:
        """Run `part`.

        Args:
            part: One of `split_parts`.
            load_samples: Returns all samples of the plan, with the predictors of `part`. They are loaded here so that
                the arrays that the groups do not need can be freed.
            score_masks: For each comparator of the plan, the samples that it has a score for.
        """
        held_out = load_samples()
        with limit_native_threads():  # The matrices are small, and BLAS threads would only compete with other tasks.
            result = PartResult(pooled_tables=self._build_pooled_tables(held_out) if part.has_pooled_tables else {})
            predictors = build_predictors(held_out, self.rule, part.predictors) if part.group_indices else []
            if 0 in part.group_indices and not are_rates_masked(self.groups[0]):
                result.pooled_tables["alert_thresholds"] = [
                    item.key._asdict() | {"fold": fold, "threshold": threshold}
                    for item in predictors
                    for fold, threshold in item.fold_thresholds.items()
                ]
            starts, label, weight = find_run_starts(held_out.stay), held_out.label, held_out.weight
            stays, patients, lengths = (
                held_out.stay[starts],
                held_out.patient[starts],
                np.diff(starts, append=label.size),
            )
            del held_out
            for index in part.group_indices:
                is_group_stay = np.isin(stays, self.groups[index].stays)
                in_group = is_group_stay.repeat(lengths)
                rows = slice(None) if in_group.all() else in_group
                samples = LabelledSamples.from_arrays(
                    label[rows], patients.repeat(lengths * is_group_stay), weight if weight is None else weight[rows]
                )
                masks = {name: has_score[rows] for name, has_score in score_masks.items()}
                evaluator = GroupEvaluator(self.groups[index], samples, masks, self.settings, self.seed)
                result.groups[index] = evaluator.evaluate_predictors(
                    [item.select_rows(in_group) for item in predictors]
                )
        return result

    def merge_results(self, part_results: Iterable[PartResult]) -> Results:
        """Return the performance tables, with small counts masked, from the results of `split_parts` in order."""
        groups: dict[int, dict[PredictorKey, PredictorMetrics]] = {}
        tables: dict[str, list[Row]] = {"curves": [], "comparisons": []}
        for result in part_results:
            for index, predictors in result.groups.items():
                groups.setdefault(index, {}).update(predictors)
            for name, rows in result.pooled_tables.items():
                tables.setdefault(name, []).extend(rows)
        tables["time_courses"].sort(key=lambda row: (row["course"] != "since_admission", row["hours"]))
        metrics: list[Row] = []
        sources = self._find_source_groups()
        for index, source in sources.items():
            overrides = {} if index == source else self.groups[index].key | {"low": np.nan, "high": np.nan}
            metrics += (row | overrides for predictor in groups[source].values() for row in predictor.metrics)
            if index == source:
                tables["curves"] += (row for predictor in groups[index].values() for row in predictor.curves)
                tables["comparisons"] += compare_predictors(self.groups[index], groups[index])
        if self.held_out_sites is not None:
            tables |= build_heterogeneity_tables(metrics, self.held_out_sites)
            metrics += compute_within_site_aurocs(metrics, self.groups)
        folds = (self.groups[index] for index in sources if self.groups[index].grouping == "fold")
        has_masked_fold = any(group.is_event_count_masked for group in folds)
        return Results.from_rows(
            {"test_set": self.test_set, "lookahead": self.lookahead},
            groups=(build_count_row(group, self.settings) for group in self.groups),
            metrics=(row | dict.fromkeys(("estimate", "low", "high")) if row["masked"] else row for row in metrics),
            fold_summary=_summarize_folds(metrics, round_ratio if has_masked_fold else float),
            **tables,
        )

    def _find_source_groups(self) -> dict[int, int]:
        """Map each group that gets metrics to itself or, if it is a fold, to an earlier group with the same stays."""
        sources: dict[int, int] = {}
        for index, group in enumerate(self.groups):
            if group.grouping == "all" or not group.is_too_small(self.settings):
                equal_groups = (other for other in sources if np.array_equal(self.groups[other].stays, group.stays))
                sources[index] = next(equal_groups, index) if group.grouping == "fold" else index
        return sources

    def _build_pooled_tables(self, held_out: HeldOutSamples) -> dict[str, list[Row]]:
        settings, seed = self.settings, self.seed
        tables = {"comparators": list(_iter_comparator_rows(held_out, settings.mask_below))}
        if are_rates_masked(self.groups[0]):
            return tables | {"risk_thresholds": [], "risk_levels": [], "time_courses": []}
        tables["time_courses"] = list(evaluate_time_courses(held_out, list_predictors(held_out), settings, seed))
        samples = LabelledSamples.from_arrays(held_out.label, held_out.patient, held_out.weight)
        tables["risk_thresholds"] = list(evaluate_risk_thresholds(held_out, samples, settings, seed))
        tables["risk_levels"] = list(evaluate_risk_levels(held_out, samples, settings, seed))
        return tables


def plan_evaluation(
    stays: HeldOutStays, settings: Evaluation, rule: Threshold, seed: int, mask: Mask | None = None
) -> EvaluationPlan:
    """Plan the evaluation of the samples of `stays`: pooled, and by site, fold and subgroup.

    Args:
        stays: The stays of one test set that have a labelled sample at one lookahead.
        settings: The study's evaluation settings.
        rule: The rule that chose the models' thresholds. It also chooses the comparators' thresholds.
        seed: The seed of the bootstrap.
        mask: The mask of the run's other tables, which these tables extend.

    Raises:
        IcuflowError: If a subgroup's cuts do not match its attribute.
    """
    groupings = mask_groups(stays, build_groupings(stays, settings), mask or Mask(settings.mask_below))
    groups = [group for grouping in groupings for group in grouping]
    return EvaluationPlan(stays.test_set, stays.lookahead, groups, settings, rule, seed)


def require_both_labels(plan: EvaluationPlan) -> None:
    """Raise IcuflowError unless `plan` has samples with and without the event."""
    if not plan.groups[0].minority_patient_count:
        raise IcuflowError(
            f"The {plan.test_set} test set cannot be evaluated at lookahead {plan.lookahead}: it needs "
            "samples with and without the event. Widen its cohort, or choose another lookahead."
        )


def evaluate_held_out(
    held_out: HeldOutSamples,
    settings: Evaluation,
    rule: Threshold,
    seed: int,
    mask: Mask | None = None,
    held_out_sites: frozenset[str] | None = None,
) -> Results:
    """Evaluate every model and comparator of `held_out` in this process.

    `held_out_sites` is that of `EvaluationPlan`, and the other parameters are `plan_evaluation`'s.

    Raises:
        IcuflowError: If `held_out` has only one label value, or a subgroup's cuts do not match its attribute.
    """
    plan = plan_evaluation(HeldOutStays.from_samples(held_out), settings, rule, seed, mask)
    plan = replace(plan, held_out_sites=held_out_sites)
    require_both_labels(plan)
    score_masks = {name: ~np.isnan(comparator.score) for name, comparator in held_out.comparators.items()}

    def evaluate_part(part: EvaluationPart) -> PartResult:
        models = {name: held_out.models[name] for name, kind in part.predictors if kind != "comparator"}
        comparators = {name: held_out.comparators[name] for name, kind in part.predictors if kind == "comparator"}
        return plan.evaluate_part(part, lambda: replace(held_out, models=models, comparators=comparators), score_masks)

    keys = [predictor.key for predictor in list_predictors(held_out)]
    return plan.merge_results(map(evaluate_part, plan.split_parts(keys)))


def _summarize_folds(metrics: list[Row], round_value: Callable[[Any], float]) -> Iterator[Row]:
    """Yield the mean and sample SD of each of `metrics` over the folds in which it is defined."""
    fold_values: dict[tuple[str, str, str], list[float]] = {}
    masked_keys = set()
    for row in metrics:
        key = (row["predictor"], row["kind"], row["metric"])
        if row["grouping"] == "fold" and np.isfinite(row["estimate"]):
            fold_values.setdefault(key, []).append(row["estimate"])
        elif row["grouping"] == "all" and row["masked"]:
            masked_keys.add(key)
    for (predictor, kind, metric), values in fold_values.items():
        if len(values) > 1 and (predictor, kind, metric) not in masked_keys:
            mean, sd = round_value(np.mean(values)), round_value(np.std(values, ddof=1))
            yield {"predictor": predictor, "kind": kind, "metric": metric, "folds": len(values), "mean": mean, "sd": sd}


def _iter_comparator_rows(held_out: HeldOutSamples, mask_below: int) -> Iterator[Row]:
    for name, comparator in held_out.comparators.items():
        has_score = ~np.isnan(comparator.score)
        share = float(has_score.mean())
        patient_counts = [np.unique(held_out.patient[row_mask]).size for row_mask in (has_score, ~has_score)]
        if is_small(patient_counts, mask_below).any():
            share = round_share(share, has_score.size, mask_below)
        yield {
            "predictor": name,
            "lacks": ", ".join(comparator.missing_inputs),
            "computed_share": share,
            "missing_inputs_share": None if comparator.missing is None else float(np.mean(comparator.missing)),
        }
