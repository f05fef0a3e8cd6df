# Databricks notebook source
# MAGIC %md
# MAGIC # Quick start
# MAGIC From generated ICU records to registered models and a report. The records are made up, so the figures say
# MAGIC nothing about real patients. Open this notebook in a Git folder of icuflow: the next cell installs the folder
# MAGIC above it.

# COMMAND ----------

# MAGIC %pip install --quiet ..
# MAGIC %restart_python

# COMMAND ----------

import icuflow
from icuflow.synthetic.generate import generate

dbutils.widgets.text("folder", "/Volumes/main/icu/work", "A directory that every node can read")
dbutils.widgets.text("lake", "catalog:main.icuflow_demo", "Lake")
dbutils.widgets.text("stays", "1000", "Stays to generate")
dbutils.widgets.text("study", "demo", "Study: a built-in name or a YAML file")

directory = dbutils.widgets.get("folder")

# COMMAND ----------

# DBTITLE 1,Generate records in MIMIC-IV's format, and ingest them with one more item
records = f"{directory}/generated-records"
generate(int(dbutils.widgets.get("stays")), records)
mapping = {"concepts": {"alarm_limit": {"unit": "/min", "range": [0, 300]}}, "codes": {220046: "alarm_limit"}}
lake = icuflow.ingest("mimic-iv", records, lake=dbutils.widgets.get("lake"), mapping=mapping)
display(lake.stays().groupBy("site").count())

# COMMAND ----------

# DBTITLE 1,The codes that are still unmapped
display(lake.frame("quality").where("outcome = 'unmapped'").limit(20))

# COMMAND ----------

# DBTITLE 1,Build the features
study = icuflow.load_study(dbutils.widgets.get("study"))
display(icuflow.build_features(study, lake).limit(100))

# COMMAND ----------

# DBTITLE 1,Train, with each ICU held out in turn
result = icuflow.train(study, lake)
display(result)

# COMMAND ----------

# DBTITLE 1,The report
displayHTML(result.report.read_text("utf-8"))
