"""Read the tables that training and scoring write to a lake, without starting Spark."""

import polars as pl

import icuflow
from icuflow.features.materialization import materialize_features
from icuflow.inference.batch import load_scoring_model, write_risks
from icuflow.training.predictions import find_prediction_tables


def read_table(lake, table):
    return pl.DataFrame(lake.read(table)).with_columns(pl.col(pl.Categorical).cast(pl.String))


def read_predictions(lake, study_name, result):
    """Return the rows of `result.all_predictions`."""
    return pl.concat(read_table(*entry) for entry in find_prediction_tables(lake, study_name, result.run_id))


def read_features(study, lake):
    return read_table(lake, materialize_features(icuflow.load_study(study), lake).table)


def score_lake(model_uri, lake):
    return read_table(lake, write_risks(load_scoring_model(model_uri), lake).table)
