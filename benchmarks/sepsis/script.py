"""python -m benchmarks.sepsis.script HOURS.parquet all|sampled: held-out risks with Polars and XGBoost on all cores."""

import sys

import numpy as np
import polars as pl
import xgboost

from benchmarks.sepsis.study import ATTRIBUTES, BOOSTING, CONCEPTS, TREES, VITAL_SIGNS, WINDOW_HOURS, WINDOW_STATISTICS

OUTPUT_FILE = "risks.parquet"
_NEGATIVES_PER_POSITIVE = 3


def compute_features(hours: pl.DataFrame) -> np.ndarray:
    """Return the features of `hours`, which has a row for each hour and is sorted by `stay` and `hour`."""
    # One sorted key with gaps between stays, so that no window or fill needs a group.
    rows = hours.with_columns(key=pl.col("stay").cast(pl.Int64) * 100_000 + pl.col("hour").cast(pl.Int64))
    first_row = pl.when(pl.col("stay").is_first_distinct()).then(pl.int_range(pl.len())).forward_fill()
    rows = rows.with_columns(first_row=first_row)
    columns = [pl.col(ATTRIBUTES)]
    for name in CONCEPTS:
        is_measured = pl.col(name).is_not_null()
        count = is_measured.cum_sum() - (is_measured.cum_sum() - is_measured).gather("first_row")
        last = pl.when(count > 0).then(pl.col(name).forward_fill())
        columns += [last.alias(f"{name}_last"), count.alias(f"{name}_count")]
        for statistic in WINDOW_STATISTICS if name in VITAL_SIGNS else ():
            window = getattr(pl.col(name), f"rolling_{statistic}_by")("key", f"{WINDOW_HOURS}i")
            columns.append(window.fill_null(last).alias(f"{name}_{statistic}"))
    return rows.lazy().select(columns).cast(pl.Float32).collect().to_numpy(order="c")


def predict_held_out(matrix: np.ndarray, labels: np.ndarray, folds: np.ndarray, is_sampled: bool) -> np.ndarray:
    """Return each row's risk from the other folds. `is_sampled` keeps all positives and a few weighted negatives."""
    risks, generator = np.empty(len(labels)), np.random.default_rng(0)
    for fold in np.unique(folds):
        is_training, weights = folds != fold, None
        if is_sampled:
            fraction = _NEGATIVES_PER_POSITIVE * labels[is_training].sum() / (1 - labels[is_training]).sum()
            is_training &= (labels == 1) | (generator.random(len(labels)) < fraction)
            weights = np.where(labels[is_training] == 1, 1, 1 / fraction)
        bin_count = int(BOOSTING["max_bin"])
        rows = xgboost.QuantileDMatrix(matrix[is_training], labels[is_training], weight=weights, max_bin=bin_count)
        booster = xgboost.train({**BOOSTING, "objective": "binary:logistic"}, rows, TREES)
        risks[folds == fold] = booster.inplace_predict(matrix[folds == fold])
    return risks


def main(path: str, rows_used: str) -> None:
    hours = pl.read_parquet(path)
    labels, folds = hours["label"].to_numpy(), hours["fold"].to_numpy()
    risks = predict_held_out(compute_features(hours), labels, folds, rows_used == "sampled")
    hours.select("stay", "hour", "label", risk=risks).write_parquet(OUTPUT_FILE)


if __name__ == "__main__":
    main(*sys.argv[1:])
