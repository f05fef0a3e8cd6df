"""Lakes whose feature tables hold rows that a test chooses."""

from datetime import datetime, timedelta
from uuid import uuid4

import numpy as np
import polars as pl

import icuflow
from icuflow.features.materialization import FeatureTable
from icuflow.lake.store import Partition
from icuflow.training.cohorts import find_cohorts, plan_shared_features
from icuflow.training.context import TrainingContext
from icuflow.training.folds import build_folds
from icuflow.training.samples import CohortSource, collect_samples

NAMES = ["signal", "noise", "sparse"]
BOOSTER = {"family": "xgboost", "settings": {"trees": 40, "learning_rate": 0.2, "colsample_bytree": 1}}


def ingest_stays(location, stay_count, **columns):
    """Ingest stays with the ids 0, 1, … in admission order. `columns` replace or add to their attributes."""
    ids = np.arange(stay_count).astype(str)
    times = pl.Series([datetime(2020, 1, 1) + timedelta(days=5 * index) for index in range(stay_count)])
    attributes = {"stay_id": ids, "patient_id": ids, "admit_time": times, "discharge_time": times + timedelta(days=2)}
    attributes |= {"age": 60, "sex": "F", "site": "ICU", "died": False, "death_time": times.clear(stay_count)}
    attributes |= dict.fromkeys(NAMES, np.linspace(0, 1, stay_count)) | columns
    stays = pl.DataFrame(attributes)
    events = stays.select("stay_id", time="admit_time", concept=pl.lit("heart_rate"), value=80.0)
    return icuflow.ingest("table", {"stays": stays, "events": events}, lake=location)


def write_feature_table(lake, rows, partition_count=1, definition=None):
    """Commit `rows` to `lake` as a new feature table, in `partition_count` runs of consecutive rows."""
    missing_columns = {"hours_to_event", "hours_to_end"} - set(rows.columns)
    rows = rows.with_columns(pl.lit(None, pl.Float32).alias(name) for name in missing_columns)
    rows, table = rows.to_arrow(compat_level=pl.CompatLevel.oldest()), f"features_{uuid4().hex[:16]}"
    row_indices = np.array_split(np.arange(len(rows)), partition_count)
    partitions = [Partition(index, rows.take(indices)) for index, indices in enumerate(row_indices)]
    with lake.open_transaction() as transaction:
        transaction.write_partitions(table, rows.schema, lake.select_executor(1).map(iter, [partitions]))
    return FeatureTable(table, definition, [], len(rows), {}, {}, ())


def make_feature_rows(stay_count=2000, hour_count=3):
    """Return rows in which only `signal` predicts the labels. Some rows have no label at 2d."""
    generator = np.random.default_rng(0)
    values = generator.normal(size=(stay_count * hour_count, 3)).astype(np.float32)
    latent_risk = generator.logistic(size=stay_count * hour_count) + 1.5 * values[:, 0]
    return pl.DataFrame(values, NAMES).with_columns(
        pl.when(pl.col("sparse") > 0).then("sparse"),
        stay_id=np.arange(stay_count).repeat(hour_count).astype(str),
        hour=np.tile(np.arange(1.0, hour_count + 1), stay_count),
        label_1d=(latent_risk > 3).astype(np.int8),
        label_2d=pl.when(pl.col("noise") < 1.5).then(pl.Series(latent_risk > 2.5).cast(pl.Int8)),
    )


def build_context(lake, rows, lookaheads=("1d",), partition_count=1, **keys):
    """Return the training context of a holdout study of `lake` whose samples are `rows`. `keys` are study keys."""
    study = {
        "name": "fits",
        "samples": {"every": "1h"},
        "features": [{"attributes": NAMES}],
        "outcome": {"lookaheads": lookaheads},
        "comparators": [],
        "models": [BOOSTER],
        "validation": {"scheme": "holdout"},
    }
    (cohort,) = cohorts = find_cohorts(icuflow.load_study(study | keys), lake)
    tables = {"internal": write_feature_table(cohort.lake, rows, partition_count, plan_shared_features(cohorts))}
    source = CohortSource(cohort.lake, 0, cohort.select_stay_columns(), tables)
    samples = collect_samples([source], cohort.study.outcome.lookaheads)
    return TrainingContext(cohorts, [tables], (), samples, build_folds(cohort.study.validation, samples.stay_index, 0))


def plan_fold_jobs(context):
    """Return the jobs of the first fold of `context`."""
    return [job for job in context.plan_jobs() if job.fold is context.folds[0]]


def select_test_rows(context, rows):
    """Return those of `rows` that the first fold of `context` holds out."""
    test_ids = context.samples.stay_index.stays["stay_id"].filter(context.folds[0].test)
    return rows.filter(pl.col("stay_id").is_in(test_ids.implode()))


def predict_risks(fit, rows):
    return fit.model.calibrate_output(fit.model.predict_raw(rows.select(NAMES).to_numpy(order="c")))
