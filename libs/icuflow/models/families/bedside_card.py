"""A derived score as printable plain text."""

import numpy as np

from icuflow.severity.rules import ScoreRule
from icuflow.severity.score import Score

_STATISTIC_LABELS = {"min": "lowest", "max": "highest", "last": "latest", "sum": "total"}
_COMPARISON_SIGNS = {"at_least": "≥", "at_most": "≤"}
_RISKS_PER_LINE = 10


def format_bedside_card(score: Score) -> str:
    """Return the point table and the risk table of `score` as text.

    `score` must have a risk formula, and one rule for each item with its bands ordered from severe to mild.
    """
    assert score.risk is not None
    rules = [item.rules[0] for item in score.items.values()]
    width = max((len(_format_title(rule)) for rule in rules), default=0)
    lines = ["Take the highest points that apply in each line, and add the lines. A missing value counts 0.", ""]
    for rule in rules:
        entries = [f"{condition}: {points:g}" for condition, points in _get_condition_points(rule).items()]
        lines.append("   ".join([_format_title(rule).ljust(width), *entries]))

    totals = np.arange(sum(max(_get_condition_points(rule).values()) for rule in rules) + 1)
    for start in range(0, len(totals), _RISKS_PER_LINE):
        line_totals = totals[start : start + _RISKS_PER_LINE]
        lines += ["", "Points " + "".join(f"{total:7.0f}" for total in line_totals)]
        lines += ["Risk   " + "".join(f"{risk:7.1%}" for risk in score.risk.compute_risk(line_totals))]
    formula = f"logistic({score.risk.intercept:g} + points / {1 / score.risk.slope:g})"
    return "\n".join([*lines, "", f"Risk before calibration = {formula}. For research only.", ""])


def _format_title(rule: ScoreRule) -> str:
    if rule.attribute:
        return rule.attribute
    period = "the stay" if rule.window == "stay" else rule.window
    return f"{rule.concept}, {_STATISTIC_LABELS[str(rule.statistic)]} in {period}"


def _get_condition_points(rule: ScoreRule) -> dict[str, float]:
    """Map each condition of `rule` to its points, from mild to severe."""
    return rule.categories or {
        f"{_COMPARISON_SIGNS[comparison]} {threshold:g}": band.points
        for band in reversed(rule.bands)
        for comparison, threshold in band.comparisons.items()
    }
