# Databricks notebook source
# MAGIC %md
# MAGIC # Your own data
# MAGIC Ingest a hospital's export, see what was kept, check a study against it, and train.
# MAGIC
# MAGIC The records are a directory, or a schema such as `catalog:main.raw`, with the tables `stays` and `events`. Other
# MAGIC layouts and local codes need a mapping file: see `docs/own-data.md`.

# COMMAND ----------

# MAGIC %pip install --quiet ..
# MAGIC %restart_python

# COMMAND ----------

import pandas as pd

import icuflow

dbutils.widgets.text("records", "/Volumes/main/icu/work/records", "Records")
dbutils.widgets.text("mapping", "", "Mapping file (optional)")
dbutils.widgets.text("lake", "catalog:main.icu", "Lake")

# COMMAND ----------

# DBTITLE 1,Ingest, and count what was dropped
mapping = dbutils.widgets.get("mapping") or None
lake = icuflow.ingest("table", dbutils.widgets.get("records"), lake=dbutils.widgets.get("lake"), mapping=mapping)
display(lake.frame("quality"))

# COMMAND ----------

# DBTITLE 1,Which concepts each site charts
display(lake.frame("coverage"))

# COMMAND ----------

# DBTITLE 1,Describe the study
settings = {
    "name": "first-look",
    "cohort": {"min_age": 18},
    "samples": {"every": "12h"},
    "features": [
        {"attributes": ["age", "sex"]},
        {"concepts": "all", "window": "12h", "statistics": ["min", "max", "last"]},
    ],
    "outcome": {"event": "hospital_death", "lookaheads": ["48h"]},
    "comparators": ["qsofa"],
    "validation": {"scheme": "leave_one_site_out"},  # with one site, use k_fold
}
study = icuflow.load_study(settings, lake=lake)

# COMMAND ----------

# DBTITLE 1,Count patients and events before training
study_check = icuflow.check(study, lake)
print(study_check.refusal or f"{study_check.fits} fits of {study_check.features} features")
display(pd.DataFrame(study_check.events))

# COMMAND ----------

# DBTITLE 1,Train
result = icuflow.train(study, lake)
display(result)

# COMMAND ----------

# DBTITLE 1,The report
displayHTML(result.report.read_text("utf-8"))
