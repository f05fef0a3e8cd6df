# Databricks notebook source
# MAGIC %md
# MAGIC # Score and explain
# MAGIC Write a model's risks to the lake, and see what drives them in one stay. The output shows patients' rows:
# MAGIC clear it before you share this notebook. icuflow is a research tool, not a medical device.

# COMMAND ----------

# MAGIC %pip install --quiet ..
# MAGIC %restart_python

# COMMAND ----------

import matplotlib.pyplot as plt

import icuflow

dbutils.widgets.text("model", "models:/main.icuflow_demo.demo_xgboost_24h@candidate", "Model")
dbutils.widgets.text("lake", "catalog:main.icuflow_demo", "Lake")
dbutils.widgets.text("stay", "", "Stay id (empty: the highest risk)")

model = dbutils.widgets.get("model")
lake = icuflow.open_lake(dbutils.widgets.get("lake"))

# COMMAND ----------

# DBTITLE 1,Score every stay
highest_risks = icuflow.score(model, lake).orderBy("risk", ascending=False).limit(100)
display(highest_risks)

# COMMAND ----------

# DBTITLE 1,One stay's risk, and its six strongest drivers
explanation = icuflow.explain(model, lake, dbutils.widgets.get("stay") or highest_risks.first().stay_id)
drivers = explanation.drop(columns=["risk", "baseline"])
top_drivers = drivers.abs().mean().nlargest(6).index

figure, (risk_axes, driver_axes) = plt.subplots(2, sharex=True, figsize=(8, 6), layout="constrained")
explanation["risk"].plot(ax=risk_axes, marker="o", ylabel="Calibrated risk", ylim=(0, 1))
drivers[top_drivers].plot(ax=driver_axes, marker=".", ylabel="SHAP value", xlabel="Hours since admission")
display(figure)
plt.close(figure)
