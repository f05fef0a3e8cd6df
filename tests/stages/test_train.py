import mlflow
import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.metrics import roc_auc_score

import icuflow
from icuflow.cli import main
from icuflow.errors import IcuflowError
from tests.small_study import BOOSTER, SITES, STUDY, write_records
from tests.training.outputs import read_features, read_predictions, read_table, score_lake

pytestmark = pytest.mark.usefixtures("tracking")

KEYS = ["stay_id", "hour"]
HOLDOUT = {"scheme": "holdout"}
FAMILIES = [
    BOOSTER,
    "logistic",
    "lasso",
    "elastic_net",
    {"family": "random_forest", "settings": {"trees": 15}},
    "mlp",
    "points",
]


def ingest_records(directory, location=None, **record_options):
    return icuflow.ingest(
        "table", write_records(directory / "records", **record_options), lake=location or directory / "lake"
    )


def to_polars(frame):
    return pl.DataFrame(frame.toArrow())


def compute_auroc(rows):
    labelled = rows.drop_nulls("label")
    return roc_auc_score(labelled["label"], labelled["risk"])


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return ingest_records(tmp_path_factory.mktemp("primary"))


@pytest.fixture(scope="module")
def other_lake(tmp_path_factory):
    """Other patients with the same ids as the first, and no respiratory rate."""
    return ingest_records(
        tmp_path_factory.mktemp("other"),
        stays=200,
        seed=1,
        concepts=["heart_rate", "sbp"],
        sites=["MICU"],
        start_year=2015,
    )


@pytest.fixture(scope="module")
def site_run(lake, tracking):
    outcome = {"event": "hospital_death", "lookaheads": ["24h", "stay"]}
    evaluation = {"resamples": 50, "explanations": {"samples": 200}}
    study = STUDY | {"name": "loio", "outcome": outcome, "comparators": ["qsofa", "age"], "evaluation": evaluation}
    result = icuflow.train(study, lake)
    return result, read_features(study, lake), read_predictions(lake, "loio", result)


def test_study_name_that_collides_with_another_predictions_table_is_rejected(site_run, lake):
    with pytest.raises(IcuflowError, match="'loio' and 'LOIO' would share the table predictions_loio"):
        icuflow.train(STUDY | {"name": "LOIO"}, lake)


def test_every_sample_is_predicted_once_for_each_lookahead_by_the_fold_of_its_site(site_run):
    _, features, predictions = site_run
    assert predictions.columns[:7] == ["stay_id", "hour", "site", "model", "lookahead", "label", "risk"]
    assert (predictions["fold"] == predictions["site"]).all()
    assert 0 < predictions["risk"].min() < predictions["risk"].max() < 1
    for lookahead in ("24h", "stay"):
        lookahead_rows = predictions.filter(lookahead=lookahead).sort(KEYS)
        assert lookahead_rows["label"].has_nulls()
        assert lookahead_rows.select(*KEYS, "label").equals(
            features.select(*KEYS, label=f"label_{lookahead}").sort(KEYS)
        )


def test_reported_metrics_match_the_predictions(site_run):
    result, _, all_predictions = site_run
    predictions = all_predictions.filter(lookahead="stay")
    assert compute_auroc(predictions) > 0.8
    assert result.results.figures("xgboost", "stay")["auroc"] == pytest.approx(compute_auroc(predictions))
    for site in SITES:
        metrics = result.results.figures("xgboost", "stay", site)
        assert metrics["auroc"] == pytest.approx(compute_auroc(predictions.filter(site=site)))
    (fold,) = mlflow.search_runs(
        experiment_names=["loio"],
        filter_string="params.held_out = 'MICU' and params.lookahead = 'stay'",
        output_format="list",
    )
    logged_metrics = fold.data.metrics
    assert logged_metrics["auroc"] == pytest.approx(compute_auroc(predictions.filter(site="MICU")))
    assert logged_metrics["auroc_low"] < logged_metrics["auroc"] < logged_metrics["auroc_high"]
    assert mlflow.get_run(result.run_id).data.metrics["auroc"] == result.results.figures("xgboost", "24h")["auroc"]


def test_heterogeneity_and_the_recalibration_curve_are_in_the_result_mlflow_and_the_report(site_run):
    result, _, _ = site_run
    row = result.heterogeneity.filter(lookahead="24h", metric="auroc").row(0, named=True)
    logged_metrics = mlflow.get_run(result.run_id).data.metrics
    assert row["sites"] == len(SITES) and logged_metrics["auroc_prediction_low"] == row["prediction_low"]
    assert logged_metrics["auroc_within_site"] == pytest.approx(logged_metrics["auroc"], abs=0.03)
    for name in ("heterogeneity", "recalibration_curve"):
        table = mlflow.artifacts.load_dict(f"runs:/{result.run_id}/{name}.json")
        assert len(table["data"]) == result.results[name].height > 0
    header, _, body = result.report.read_text("utf-8").partition("</header>")
    assert f"a new ICU should expect AUROC {row['prediction_low']:.3f} to " in header
    assert "figures/site_calibration.svg" in body and "figures/recalibration.svg" in body


def test_run_registers_candidates_and_logs_a_report_and_explanations(site_run):
    result, _, _ = site_run
    client = mlflow.MlflowClient()
    candidate = client.get_model_version_by_alias("loio_xgboost_24h", "candidate")
    assert result.model_uris["24h"] == f"models:/loio_xgboost_24h/{candidate.version}"
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(result.run_id)]
    assert result.report.is_file()
    assert result.results.select("importance", level="concept", lookahead="stay")["name"][0] != "age"
    for table in ("site_shift", "characteristics", "flow", "quality", "comparisons"):
        assert not result.results[table].is_empty(), table
    assert result.summary()["Model"].to_list() == ["xgboost", "qsofa (partial)", "age"] * 2
    assert "qsofa (partial)" in result._repr_html_()


@pytest.mark.cluster
def test_with_shuffled_labels_auroc_is_about_a_half(spark, tmp_path):
    """The lake is in a catalog, so that this also trains from staged files."""
    shuffled = ingest_records(tmp_path, "catalog:shuffled", stays=1500, shuffled=True)
    study = STUDY | {"name": "shuffled", "outcome": {"lookaheads": ["stay"]}, "validation": {"scheme": "k_fold"}}
    assert compute_auroc(to_polars(icuflow.train(study, shuffled).predictions)) == pytest.approx(0.5, abs=0.05)


@pytest.fixture(scope="module")
def families_run(lake, other_lake, tracking):
    external = {"lake": other_lake.location, "models": "best"}
    study = STUDY | {"name": "families", "models": FAMILIES, "validation": HOLDOUT | {"external": external}}
    return icuflow.train(study, lake)


@pytest.mark.parametrize("family", [model if isinstance(model, str) else model["family"] for model in FAMILIES])
def test_the_reloaded_registered_model_gives_the_risks_that_were_evaluated(families_run, lake, family):
    (version,) = mlflow.MlflowClient().search_model_versions(f"name = 'families_{family}_24h_folds'")
    risks = score_lake(f"models:/{version.name}/{version.version}", lake)
    predictions = read_predictions(lake, "families", families_run)
    joined = predictions.filter(test_set="internal", model=family).join(risks, on=KEYS, how="left")
    assert compute_auroc(joined) > 0.65
    np.testing.assert_allclose(joined["risk_right"], joined["risk"], atol=1e-6)


def test_only_the_best_model_is_tested_externally_with_the_shared_concepts(families_run, lake, other_lake):
    predictions = read_predictions(lake, "families", families_run)
    internal = {
        name: compute_auroc(rows) for (name,), rows in predictions.filter(test_set="internal").group_by("model")
    }
    external = predictions.filter(test_set="external")
    (best_model,) = external["model"].unique()
    assert internal[best_model] == max(internal.values())
    risks = score_lake(families_run.all_model_uris[best_model, "24h"], other_lake)
    np.testing.assert_allclose(external.sort(KEYS)["risk"], risks.sort(KEYS)["risk"], atol=1e-6)
    assert any("do without" in warning and "resp_rate" in warning for warning in families_run.warnings)


def test_external_cohort_of_the_same_lake_excludes_overlapping_patients(lake):
    validation = {"scheme": "external", "external": {"cohort": {"where": {"diagnosis": "covid"}}}}
    study = STUDY | {"name": "transfer", "cohort": {"where": {"diagnosis": "flu"}}, "validation": validation}
    result = icuflow.train(study, lake)
    stays = read_table(lake, "stays")
    covid, flu = (set(stays.filter(diagnosis=name)["patient_id"]) for name in ("covid", "flu"))
    assert covid & flu
    assert set(read_predictions(lake, "transfer", result)["patient_id"]) == covid - flu
    assert result.results["flow"]["step"][-1] == "Patient not in both cohorts"


def test_a_model_of_samples_before_the_end_is_also_tested_on_rolling_samples_of_pooled_lakes(spark, lake, other_lake):
    """This also tests that the result's DataFrames read the tables of both lakes."""
    study = STUDY | {
        "name": "rolling",
        "samples": {"before_end": True},
        "outcome": {"lookaheads": ["12h", "36h"]},
        "validation": {"folds": 2, "rolling": "6h", "pool": [other_lake.location]},
    }
    result = icuflow.train(study, lake)
    predictions = to_polars(result.all_predictions)
    internal, rolling = (predictions.filter(test_set=name) for name in ("internal", "rolling"))
    assert predictions.height == read_predictions(lake, "rolling", result).height
    assert to_polars(result.predictions).sort(pl.all()).equals(internal.sort(pl.all()))
    assert set(internal["site"]) == {*SITES, "MICU (lake 2)"}
    assert not internal.select("site", "stay_id", "lookahead").is_duplicated().any()
    assert internal.filter(lookahead="36h").height < internal.filter(lookahead="12h").height
    short_stays = result.results.select("quality", topic="stays too short, or with an unknown label", item="36h")
    assert (
        short_stays["count"].item() == internal.filter(lookahead="12h").height - internal.filter(lookahead="36h").height
    )
    assert set(rolling["hour"]) == set(range(6, 60, 6))
    assert predictions.select("site", "fold").n_unique() == 4
    assert compute_auroc(rolling.filter(lookahead="36h")) > 0.7


MANY_MODELS = [{"name": f"m{index}", "family": "lasso"} for index in range(50)]
HOURLY_LOOKAHEADS = [f"{hours}h" for hours in range(1, 13)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"cohort": {"where": {"site": "CCU"}}}, "single site"),
        ({"soft_labels": {"agee": {0: 0.5}}}, "soft_labels.agee: unknown attribute"),
        ({"soft_labels": {"sex": {0: 0.5}}}, "soft_labels.sex: must be numeric in .*; got String"),
        (
            {"samples": {"every": "1m"}, "models": MANY_MODELS, "outcome": {"lookaheads": HOURLY_LOOKAHEADS}},
            "limit is 250,000,000",
        ),
        ({"cohort": {"min_age": 89}, "validation": HOLDOUT}, "Too few events"),
        ({"validation": HOLDOUT | {"by": "diagnoses"}}, "did you mean 'diagnosis'"),
        ({"validation": {"external": {"lake": "/no/such/lake"}}}, "no lake at /no/such/lake"),
    ],
)
def test_invalid_study_is_rejected_before_anything_is_written(lake, overrides, message):
    assert_study_is_rejected(lake, overrides, message)


def test_data_parallel_study_with_too_many_workers_is_rejected_before_anything_is_written(spark, lake):
    assert_study_is_rejected(lake, {"training": {"way": "data_parallel", "workers": 99}}, "99 tasks at once")


def assert_study_is_rejected(lake, overrides, message):
    initial_manifest = lake.refresh()
    with pytest.raises(IcuflowError, match=message):
        icuflow.train(STUDY | {"name": "invalid"} | overrides, lake)
    assert lake.refresh() == initial_manifest
    assert mlflow.get_experiment_by_name("invalid") is None


def test_check_counts_what_train_would_use(lake, tmp_path, capsys):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(STUDY | {"name": "checked"}))
    main(["check", str(tmp_path / "study.yaml"), "--lake", lake.location, "--by-site"])
    output = capsys.readouterr().out
    labels = read_features(STUDY, lake)["label_24h"]
    (row,) = (line.split() for line in output.splitlines() if " all " in line)
    assert row[-3:] == [f"{count:,}" for count in (labels.count(), labels.sum(), labels.null_count())]
    assert "4 fits" in output
    assert all(site in output for site in SITES)
    assert mlflow.get_experiment_by_name("checked") is None
