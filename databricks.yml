# An asset bundle for ingest → features → train → score. docs/databricks.md says how to deploy it.
bundle:
  name: icuflow

variables:
  catalog:
    description: The catalog of the lake and of the registered models.
    default: main
  schema:
    description: Their schema.
    default: icu
  source:
    description: The format of the records, such as mimic-iv, eicu or table.
    default: mimic-iv
  records:
    description: The folder of the records, such as /Volumes/main/icu/work/mimic-iv.
  study:
    description: A built-in study's name, or the path of a YAML file in a Volume or the workspace.
    default: demo
  model:
    description: What the last task scores with, as STUDY_FAMILY_LOOKAHEAD@ALIAS.
    default: demo_xgboost_24h@candidate
  node_type:
    description: A node type of your cloud, such as i3.xlarge or Standard_D4ds_v5.

artifacts:
  wheel:
    type: whl
    path: .
    build: python3 -m pip wheel --no-deps --wheel-dir dist .

resources:
  jobs:
    icuflow:
      name: icuflow
      max_concurrent_runs: 1 # a lake has one writer at a time
      job_clusters:
        - job_cluster_key: cluster
          new_cluster:
            spark_version: 17.3.x-cpu-ml-scala2.13
            node_type_id: ${var.node_type}
            # Data-parallel XGBoost needs a dedicated cluster of fixed size.
            data_security_mode: SINGLE_USER
            num_workers: 2
            spark_env_vars:
              MLFLOW_DISABLE_TELEMETRY: "true"
      tasks:
        - task_key: ingest
          job_cluster_key: cluster
          libraries: &wheel
            - whl: ./dist/*.whl
          python_wheel_task:
            package_name: icuflow
            entry_point: icuflow
            parameters: [ingest, "${var.source}", "${var.records}", --lake, "catalog:${var.catalog}.${var.schema}"]
        - task_key: features
          depends_on: [{task_key: ingest}]
          job_cluster_key: cluster
          libraries: *wheel
          python_wheel_task:
            package_name: icuflow
            entry_point: icuflow
            parameters: [features, "${var.study}", --lake, "catalog:${var.catalog}.${var.schema}"]
        - task_key: train
          depends_on: [{task_key: features}]
          job_cluster_key: cluster
          libraries: *wheel
          python_wheel_task:
            package_name: icuflow
            entry_point: icuflow
            parameters: [train, "${var.study}", --lake, "catalog:${var.catalog}.${var.schema}"]
        - task_key: score
          depends_on: [{task_key: train}]
          job_cluster_key: cluster
          libraries: *wheel
          python_wheel_task:
            package_name: icuflow
            entry_point: icuflow
            parameters:
              - score
              - models:/${var.catalog}.${var.schema}.${var.model}
              - --lake
              - catalog:${var.catalog}.${var.schema}

targets:
  dev:
    mode: development
    default: true
