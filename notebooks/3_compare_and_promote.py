# Databricks notebook source
# MAGIC %md
# MAGIC # Compare and promote
# MAGIC Training gives each final model the alias `candidate`. Only you move `champion`, which is the alias to score
# MAGIC with.

# COMMAND ----------

# MAGIC %pip install --quiet ..
# MAGIC %restart_python

# COMMAND ----------

import icuflow

dbutils.widgets.text("study", "", "Study or run id (empty: the latest)")
dbutils.widgets.text("against", "", "Another study (optional)")
dbutils.widgets.dropdown("metric", "auroc", ["auroc", "auprc", "brier"], "Metric")
dbutils.widgets.text("promote", "", "URI to promote (optional)")

study = dbutils.widgets.get("study") or None
metric = dbutils.widgets.get("metric")

# COMMAND ----------

# DBTITLE 1,Lookaheads, models and sites
display(icuflow.compare(study, metric=metric))

# COMMAND ----------

# DBTITLE 1,Against another study, on the samples that both have
if against := dbutils.widgets.get("against"):
    display(icuflow.compare(study, against, metric=metric))

# COMMAND ----------

# DBTITLE 1,Promote
if uri := dbutils.widgets.get("promote"):
    promotion = icuflow.promote(uri)
    print(f"{promotion.uri} is the champion. Before it: {promotion.previous_uri or 'none'}.")
