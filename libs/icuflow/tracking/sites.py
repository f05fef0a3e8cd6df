"""The meta-analysis over the held-out sites and their recalibration curves, as MLflow metrics and tables."""

from mlflow import MlflowClient

from icuflow.evaluation.results import Results

_TABLE_NAMES = ("heterogeneity", "recalibration_curve")
_COLUMNS_BY_SUFFIX = {"site_mean": "estimate"} | {
    name: name for name in ("prediction_low", "prediction_high", "tau2", "i2")
}


def collect_heterogeneity_metrics(results: Results, model: str, lookahead: str, test_set: str) -> dict[str, float]:
    """Return the meta-analysis of `model` in `results` under keys such as `auroc_i2`. An undefined value is NaN."""
    rows = results.select("heterogeneity", test_set=test_set, lookahead=lookahead, predictor=model)
    return {
        f"{row['metric']}_{suffix}": float("nan") if row[column] is None else row[column]
        for row in rows.iter_rows(named=True)
        for suffix, column in _COLUMNS_BY_SUFFIX.items()
    }


def log_site_tables(client: MlflowClient, run_id: str, results: Results) -> None:
    """Log the non-empty site tables of `results` in the run `run_id`, in the format that the UI shows as a table."""
    existing_paths = {artifact.path for artifact in client.list_artifacts(run_id)}
    for name in _TABLE_NAMES:
        # `log_table` appends, so a resumed run would get each row twice.
        if not results[name].is_empty() and f"{name}.json" not in existing_paths:
            client.log_table(run_id, results[name].to_dict(as_series=False), f"{name}.json")
