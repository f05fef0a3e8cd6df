import pytest

from icuflow.evaluation.results import Results
from icuflow.report.sites import describe_new_site

INTERVAL = {"sites": 4, "estimate": 0.85, "prediction_low": 0.8, "prediction_high": 0.9}
NOTE = {"sites": 2, "note": "Too few sites."}
EXPECTED = "a new ICU should expect AUROC 0.800 to 0.900 (95% prediction intervals for xgboost, from 4 held-out sites)."
UNKNOWN = "What a new ICU should expect is unknown"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("internal", "24h", NOTE), ("internal", "72h", NOTE)], [f"{UNKNOWN}. Too few sites."]),
        (
            [("internal", "24h", NOTE), ("internal", "72h", INTERVAL)],
            [f"{UNKNOWN} (within 24h). Too few sites.", f"Within 72h: {EXPECTED}"],
        ),
        (
            [("internal", "24h", INTERVAL), ("external", "24h", NOTE)],
            [f"Within 24h: {EXPECTED}", f"{UNKNOWN} (external test set). Too few sites."],
        ),
    ],
)
def test_each_lookahead_gets_its_prediction_intervals_or_the_reason_for_none(rows, expected):
    table = [{"test_set": test_set, "lookahead": lookahead} | values for test_set, lookahead, values in rows]
    results = Results.from_rows({"predictor": "xgboost", "metric": "auroc"}, heterogeneity=table)
    assert describe_new_site(results) == expected
