"""Loops over the fits: with XGBoost on all cores, and with SparkXGBClassifier."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import xgboost
from sklearn.isotonic import IsotonicRegression
from xgboost.spark import SparkXGBClassifier

from benchmarks.studies import BOOSTING, TREES
from benchmarks.training.samples import BaselineSamples, Split
from icuflow.execution.session import get_spark_session

Trainer = Callable[[Split], xgboost.Booster]


@dataclass(frozen=True)
class BaselineFit:
    split: Split
    booster: xgboost.Booster
    calibrator: IsotonicRegression
    risk: np.ndarray
    """The risks of the split's test samples."""


def create_local_trainer(samples: BaselineSamples) -> Trainer:
    def train(split: Split) -> xgboost.Booster:
        matrix, labels = samples.matrix[split.train], samples.labels[split.hours][split.train]
        rows = xgboost.QuantileDMatrix(matrix, labels, max_bin=int(BOOSTING["max_bin"]))
        return xgboost.train({**BOOSTING, "objective": "binary:logistic"}, rows, TREES)

    return train


def create_spark_trainer(samples: BaselineSamples) -> Trainer:
    """The samples are cached in Spark before any fit."""
    logging.getLogger("XGBoost-PySpark").setLevel(logging.ERROR)
    spark, (rows, width) = get_spark_session(), samples.matrix.shape
    workers = spark.sparkContext.defaultParallelism
    columns = {
        "features": pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, samples.matrix.ravel())
    }
    for split in samples.iter_splits():
        columns[f"label{split.hours}"] = samples.labels[split.hours].astype(np.int32)
        columns[_get_split_column(split)] = np.isin(np.arange(rows), split.train)
    frame = spark.createDataFrame(pa.table(columns)).repartition(workers).cache()
    frame.count()
    classifier = partial(SparkXGBClassifier, **BOOSTING, n_estimators=TREES, num_workers=workers, verbose=False)
    return lambda split: (
        classifier(label_col=f"label{split.hours}").fit(frame.where(frame[_get_split_column(split)])).get_booster()
    )


def _get_split_column(split: Split) -> str:
    return f"trains {split.hours} {split.site}"


def fit_each(samples: BaselineSamples, splits: Iterable[Split], train: Trainer) -> Iterator[BaselineFit]:
    for split in splits:
        booster = train(split)
        raw = booster.inplace_predict(samples.matrix[np.append(split.calibration, split.test)])
        calibrator = IsotonicRegression(out_of_bounds="clip")
        calibrator.fit(raw[: len(split.calibration)], samples.labels[split.hours][split.calibration])
        yield BaselineFit(split, booster, calibrator, calibrator.predict(raw)[len(split.calibration) :])


def collect_held_out_risks(samples: BaselineSamples, fits: Iterable[BaselineFit]) -> dict[int, np.ndarray]:
    risks: dict[int, np.ndarray] = defaultdict(lambda: np.empty(len(samples.matrix)))
    for fit in fits:
        risks[fit.split.hours][fit.split.test] = fit.risk
    return risks
