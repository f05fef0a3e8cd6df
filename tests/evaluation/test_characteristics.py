import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import roc_auc_score

from icuflow.evaluation.characteristics import summarize_characteristics
from icuflow.study.evaluation import Evaluation

STAY = np.arange(200)
HAD_EVENT = STAY >= 150


def summarize_variable(values, patient=STAY):
    results = summarize_characteristics(pl.DataFrame({"x": values}), HAD_EVENT, patient, Evaluation())
    return results.select("characteristics", variable="x")


def get_cells(rows):
    return rows.select("all", "with_event", "without_event").rows()


def test_numeric_variable_is_summarized_by_outcome_with_its_missing_count():
    values = np.where(STAY % 5 == 0, np.nan, STAY % 151)
    rows, is_known = summarize_variable(values), ~np.isnan(values)
    assert rows["statistic"].to_list() == ["median [IQR]", "mean (SD)", "missing, n (%)"]
    assert rows["with_event"].to_list() == [
        "24 [11.8, 36.2]",
        f"24 ({np.nanstd(values[HAD_EVENT], ddof=1):.1f})",
        "10 (20.0%)",
    ]
    assert rows["auroc"][0] == pytest.approx(roc_auc_score(HAD_EVENT[is_known], values[is_known]))


def test_levels_are_counted_and_tested():
    rows = summarize_variable(np.where(STAY % 5 == 0, "F", "M"))
    assert get_cells(rows) == [("40 (20.0%)", "10 (20.0%)", "30 (20.0%)"), ("160 (80.0%)", "40 (80.0%)", "120 (80.0%)")]
    assert rows["p_value"][0] == chi2_contingency([[10, 40], [30, 120]]).pvalue


def test_small_cell_is_masked_with_its_complementary_cells():
    rows = summarize_variable(np.where(STAY < 153, "a", np.where(STAY < 170, "b", "c")))
    assert get_cells(rows) == [
        ("153 (76.5%)", "masked", "masked"),
        ("17 (8.5%)", "masked", "masked"),
        ("30 (15.0%)", "30 (60.0%)", "0 (0.0%)"),
    ]


def test_cell_size_counts_patients_and_not_stays():
    assert summarize_variable(STAY * 1.0, patient=np.minimum(STAY, 152))["with_event"].to_list() == ["masked", "masked"]


def test_identifier_values_are_never_shown():
    assert summarize_variable([f"record-{stay}" for stay in STAY])["level"].to_list() == ["(other)"]
