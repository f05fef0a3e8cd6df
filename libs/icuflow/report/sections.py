"""The sections of the report, in page order."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from icuflow.evaluation.results import Results
from icuflow.report import formatting, sites, tables
from icuflow.report.canvas import Chart
from icuflow.report.charts import calibration, cohort, discrimination, explanations, groups, time_courses
from icuflow.report.description import RunDescription
from icuflow.report.methods import describe_threshold
from icuflow.report.model_card import build_model_card
from icuflow.report.tables import ReportTable


@dataclass(frozen=True)
class TextBlock:
    """A bedside card, as plain text."""

    title: str
    text: str


ReportBlock = Chart | ReportTable | TextBlock


def build_sections(results: Results, run: RunDescription) -> dict[str, Iterable[ReportBlock]]:
    """Return the blocks that `results` and `run` yield, by section title and without empty tables.

    The iterables are lazy, so only one chart is in memory at a time.
    """
    ratio_metrics = ("accuracy", "lr_positive", "lr_negative", "diagnostic_odds_ratio")
    sections: dict[str, list[Iterable[ReportBlock]]] = {
        "Results": [tables.build_summary_table(results)],
        "Cohort": [
            cohort.plot_cohort_flow(results),
            tables.build_flow_table(results),
            tables.build_label_case_table(results),
        ],
        "Characteristics": [tables.build_characteristics_tables(results)],
        "Data quality": [tables.build_quality_table(results), cohort.plot_coverage(results)],
        "Discrimination": [
            discrimination.plot_ranking_curves(results),
            discrimination.plot_auroc_by_lookahead(results),
            tables.build_comparison_table(results),
            tables.build_fold_table(results),
        ],
        "Sites": [
            groups.plot_site_forest(results),
            groups.plot_site_calibration_forest(results),
            sites.build_heterogeneity_table(results),
            tables.build_group_tables(results, formatting.IS_SITE, "Site"),
            sites.build_recalibration_blocks(results),
        ],
        "Calibration": [
            calibration.plot_calibration(results),
            tables.build_calibration_table(results),
            calibration.plot_score_levels(results),
            tables.build_score_level_tables(results),
        ],
        "Decisions and alerts": [
            calibration.plot_decision_curves(results),
            tables.build_operating_point_table(results, run, describe_threshold(run)),
            tables.build_pooled_table(results, "Accuracy and likelihood ratios at that threshold", ratio_metrics, True),
            tables.build_alert_table(results),
            tables.build_threshold_tables(results),
        ],
        "Subgroups": [
            groups.plot_subgroup_forest(results),
            groups.plot_subgroup_curves(results),
            tables.build_group_tables(results, formatting.IS_SUBGROUP, "Subgroup"),
        ],
        "Time courses": [time_courses.plot_time_courses(results)],
        "Explanations": [
            explanations.plot_shap_summary(results),
            explanations.plot_partial_dependence(results),
            tables.build_top_feature_tables(results),
        ],
        "Site shift and correlations": [
            cohort.plot_site_shift(results),
            tables.build_site_shift_table(results),
            cohort.plot_correlations(results),
        ],
        "Bedside card": [[TextBlock(title, text) for title, text in run.cards.items()]],
        "Model card": [build_model_card(results, run)],
    }
    return {title: filter(_has_content, chain(*generators)) for title, generators in sections.items()}


def _has_content(block: ReportBlock) -> bool:
    return not isinstance(block, ReportTable) or bool(block.rows)
