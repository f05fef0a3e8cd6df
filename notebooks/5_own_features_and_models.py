# Databricks notebook source
# MAGIC %md
# MAGIC # Your own features and models
# MAGIC DataFrames go in. Models, calibrators, SHAP values and a dataset come out. The records are random, so the
# MAGIC figures say nothing about real patients. `docs/api.md` describes every function.
# MAGIC
# MAGIC The next cell installs icuflow and `example_features`, a package with one feature function.

# COMMAND ----------

# MAGIC %pip install --quiet .. ./example_features
# MAGIC %restart_python

# COMMAND ----------

import tempfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import shap
import xgboost
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import icuflow

dbutils.widgets.text("lake", "catalog:main.icuflow_frames", "Lake")
dbutils.widgets.text("stays", "1000", "Stays to generate")

# COMMAND ----------

# DBTITLE 1,Two DataFrames, with a hospital's own codes
rng, stay_count = np.random.default_rng(0), int(dbutils.widgets.get("stays"))
severity = rng.normal(size=stay_count)
stays = pd.DataFrame(
    {
        "stay_id": range(stay_count),
        "patient_id": range(stay_count),
        "site": rng.choice(["MICU", "SICU"], stay_count),
        "age": rng.integers(20, 90, stay_count),
        "sex": rng.choice(["F", "M"], stay_count),
        "admit_time": pd.date_range("2030-01-01", periods=stay_count, freq="6h"),
    }
)
stays["discharge_time"] = stays["admit_time"] + pd.to_timedelta(rng.integers(30, 60, stay_count), "h")
stays["death_time"] = stays["discharge_time"].where(severity + rng.normal(0, 0.8, stay_count) > 0.7)

signals = pd.DataFrame({"concept": ["HR", "ABPm", "PI", "PAIN"], "mean": [88, 75, 5, 4], "effect": [10, -8, -0.7, 0]})
events = stays.assign(severity=severity).merge(pd.Series(range(1, 60, 2), name="hour"), how="cross")
events["time"] = events["admit_time"] + pd.to_timedelta(events["hour"], "h")
events = events[events["time"] < events["discharge_time"]].merge(signals, how="cross")
events["value"] = events["mean"] + events["effect"] * (events["severity"] + rng.normal(0, 1.5, len(events)))
events = events[["stay_id", "time", "concept", "value"]].astype({"time": str})

# COMMAND ----------

# DBTITLE 1,Ingest pandas and Spark frames, with a concept of your own
mapping = {
    "concepts": {"perfusion_index": {"unit": "%", "range": [0, 20]}},
    "events": [{"table": "events", "codes": {"HR": "heart_rate", "ABPm": "map", "PI": "perfusion_index"}}],
}
is_new_stay, is_new_event = (table["stay_id"] >= stay_count - 20 for table in (stays, events))
tables = {"stays": stays[~is_new_stay], "events": spark.createDataFrame(events[~is_new_event])}
lake = icuflow.ingest("table", tables, lake=dbutils.widgets.get("lake"), mapping=mapping, replace=True)
display(lake.frame("quality").where("outcome = 'unmapped'"))

# COMMAND ----------

# DBTITLE 1,Append a Polars frame and a temporary view
spark.createDataFrame(events[is_new_event]).createOrReplaceTempView("new_events")
tables = {"stays": pl.from_pandas(stays[is_new_stay]), "events": "new_events"}
lake = icuflow.ingest("table", tables, lake=lake, append=True)
display(lake.stays().groupBy("site").count())

# COMMAND ----------

# DBTITLE 1,Your own concepts, features and estimator
study = {
    "name": "own-features",
    "samples": {"every": "12h"},
    "concepts": {"hypotension": {"expression": "map < 65"}},
    "features": [
        {"attributes": ["age"]},
        {"concepts": ["heart_rate", "map", "perfusion_index"], "window": "12h", "statistics": ["time_weighted_mean"]},
        {"concepts": ["hypotension"], "window": "12h", "statistics": ["time_integral"]},  # hours with MAP under 65
        {"functions": ["largest_map_drop"]},
    ],
    "outcome": {"event": "hospital_death", "lookaheads": ["48h"]},
    "comparators": ["sirs"],
    "models": [
        {
            "family": "sklearn",
            "estimator": "sklearn.ensemble.HistGradientBoostingClassifier",  # or lightgbm.LGBMClassifier
            "settings": {"max_depth": 3, "max_iter": 40},
        }
    ],
    "validation": {"scheme": "leave_one_site_out"},
    "evaluation": {"resamples": 200},
}
display(icuflow.build_features(study, lake).limit(10))

# COMMAND ----------

# DBTITLE 1,Train
result = icuflow.train(study, lake)
display(result)

# COMMAND ----------

# DBTITLE 1,SHAP plots. The waterfall shows one patient's row
explanation = icuflow.compute_shap_values(result.model_uris["48h"], lake, sample_count=500)
for plot, values in ((shap.plots.beeswarm, explanation), (shap.plots.waterfall, explanation[0])):
    plot(values, show=False)
    display(plt.gcf())
    plt.close()

# COMMAND ----------

# DBTITLE 1,Export the dataset, with the folds of train
directory = icuflow.export_dataset(study, lake, tempfile.mkdtemp())
dataset = pd.read_parquet(directory).dropna(subset="label_48h")

# COMMAND ----------

# DBTITLE 1,A fold's booster and calibrator
model = icuflow.load_model(result.get_model_uri("48h", fold="MICU"))
matrix = dataset.loc[dataset["fold"] == "MICU", model.feature_names]
probabilities = model.booster.predict(xgboost.DMatrix(matrix))
risks = {"calibrator": model.calibrator.predict(probabilities), "predict_risk": model.predict_risk(matrix)}
display(pd.DataFrame({"booster": probabilities, **risks}).describe())

# COMMAND ----------

# DBTITLE 1,Train a model outside icuflow, and evaluate it in the same way
for fold in dataset["fold"].unique():
    training_rows = dataset[[fold in folds for folds in dataset["training_folds"]]]
    network = make_pipeline(SimpleImputer(), StandardScaler(), MLPClassifier((8,), tol=1e-3, random_state=0))
    network.fit(training_rows[model.feature_names], training_rows["label_48h"])
    is_held_out = dataset["fold"] == fold
    dataset.loc[is_held_out, "risk_48h"] = network.predict_proba(dataset.loc[is_held_out, model.feature_names])[:, 1]

display(icuflow.evaluate_predictions(study, lake, dataset[["stay_id", "hour", "risk_48h"]]))
