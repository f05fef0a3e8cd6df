import json
import os
from dataclasses import replace
from pathlib import Path

import mlflow
import pytest
import yaml
from mlflow.utils import autologging_utils

from icuflow.errors import IcuflowError
from icuflow.study.loading import load_study
from icuflow.study.registry import Registry
from icuflow.tracking import registry
from icuflow.tracking.artifacts import download_results
from icuflow.tracking.runs import check_tracking, open_study_run

SPECIAL_CHARACTER_SITE = "Cardiac / 'surgery' <b>: 5.5%"


def get_runs_by_name(client, study):
    runs = client.search_runs([client.get_experiment_by_name(study.name).experiment_id])
    assert len({run.info.run_name for run in runs}) == len(runs)
    return {run.info.run_name: run for run in runs}


def log_study(study, study_data, *models):
    with open_study_run(study, study_data) as run:
        return [run.log_model(model) for model in models]


def test_fold_runs_nest_under_model_runs_with_equal_metric_keys(client, study, study_data, make_validated):
    log_study(study, study_data, make_validated("12h"), make_validated("24h"))
    runs = get_runs_by_name(client, study)
    names = {run.info.run_id: name for name, run in runs.items()}
    assert {name: names.get(run.data.tags.get("mlflow.parentRunId")) for name, run in runs.items()} == {
        study.name: None,
        "xgboost 12h": study.name,
        "xgboost 24h": study.name,
        "xgboost 12h MICU": "xgboost 12h",
        "xgboost 24h MICU": "xgboost 24h",
    }
    assert {(run.info.status, *sorted(run.data.metrics)) for run in runs.values()} == {("FINISHED", "auroc", "brier")}
    expected_params = {
        "family": "xgboost",
        "lookahead": "12h",
        "lookahead_hours": "12",
        "held_out": "MICU",
        "level": "fold",
    }
    assert expected_params.items() <= runs["xgboost 12h MICU"].data.params.items()


def test_fold_models_are_registered_separately_from_the_candidate(client, study, study_data, make_validated):
    (uri,) = log_study(study, study_data, make_validated(sites=("MICU", SPECIAL_CHARACTER_SITE)))
    name = f"{study.name}_xgboost_24h"
    assert uri == f"models:/{name}/1"
    assert {alias: int(version) for alias, version in client.get_registered_model(name).aliases.items()} == {
        "candidate": 1
    }
    folds = [client.get_model_version(f"{name}_folds", version) for version in "12"]
    assert [version.tags["held_out"] for version in folds] == ["MICU", SPECIAL_CHARACTER_SITE]
    model_directory = Path(mlflow.artifacts.download_artifacts(f"models:/{name}_folds/2"))
    assert (model_directory / "data/icuflow/calibrator.json").is_file()
    (output,) = client.get_run(folds[0].run_id).outputs.model_outputs
    metrics = {metric.key: metric for metric in client.get_logged_model(output.model_id).metrics}
    assert (metrics["auroc"].value, metrics["auroc"].dataset_name) == (0.7, "held-out")


def test_runs_record_the_study_the_delta_versions_and_the_code(client, study, study_data, make_validated, tmp_path):
    log_study(study, replace(study_data, lake="abfss://me:secret@account/lake?sig=secret"), make_validated())
    runs = get_runs_by_name(client, study)
    for run in runs.values():
        assert json.loads(run.data.tags["icuflow.delta_versions"]) == study_data.tables
        assert {dataset_input.dataset.name for dataset_input in run.inputs.dataset_inputs} == {
            "timelines",
            "features_1",
            "held-out",
        }
        assert run.data.tags["records"] == "generated"
        assert {"icuflow.version", "icuflow.code_digest"} <= set(run.data.tags)
        assert "secret" not in str(run.to_dictionary())
    study_path = client.download_artifacts(runs[study.name].info.run_id, "study.yaml", tmp_path)
    assert load_study(yaml.safe_load(Path(study_path).read_text())) == study


@pytest.mark.parametrize(("error", "status"), [(RuntimeError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_unfinished_study_sets_its_status_and_moves_no_alias(client, study, study_data, make_validated, error, status):
    with pytest.raises(error), open_study_run(study, study_data) as run:
        run.log_model(make_validated())
        raise error
    assert [run.info.status for run in get_runs_by_name(client, study).values()] == [status] * 3
    assert not client.get_registered_model(f"{study.name}_xgboost_24h").aliases


def test_failed_study_is_resumed_without_duplicates(client, study, study_data, make_validated):
    invalid_model = replace(make_validated().final, metrics={"auroc@0": 1})  # fails once its model is logged
    with pytest.raises(IcuflowError, match="auroc@0"):
        log_study(study, study_data, make_validated("12h"), replace(make_validated(), final=invalid_model))
    uris = log_study(study, study_data, make_validated("12h"), make_validated("24h"))
    runs = get_runs_by_name(client, study)
    assert uris == [f"models:/{study.name}_xgboost_{lookahead}/1" for lookahead in ("12h", "24h")]
    assert [run.info.status for run in runs.values()] == ["FINISHED"] * 5
    assert len(client.search_logged_models([runs[study.name].info.experiment_id])) == 4
    assert len(registry.list_versions(client, f"{study.name}_xgboost_24h_folds")) == 1
    assert len(client.get_metric_history(runs[study.name].info.run_id, "auroc")) == 1


def test_retraining_moves_the_candidate_and_not_the_champion(client, study, study_data, make_validated):
    name = f"{study.name}_xgboost_24h"
    (first_uri,) = log_study(study, study_data, make_validated(sites=()))
    assert registry.promote(name) == registry.Promotion(first_uri, None, generated=True)
    (second_uri,) = log_study(study, study_data, make_validated(sites=()))
    aliases = client.get_registered_model(name).aliases
    assert (int(aliases["champion"]), int(aliases["candidate"])) == (1, 2)
    assert registry.promote(f"models:/{name}/latest") == registry.Promotion(second_uri, first_uri, generated=True)


def test_only_an_existing_final_model_can_be_promoted(client, study, study_data, make_validated):
    log_study(study, study_data, make_validated())
    name = f"{study.name}_xgboost_24h"
    messages_by_model = {
        f"{name}_folds/1": "a fold's model",
        f"{name}r": f"did you mean '{name}'",
        f"{name}@champion": "has no alias 'champion'",
        f"{name}/7": "version=7",
        "runs:/1/model": "not a registered model",
    }
    for model, message in messages_by_model.items():
        with pytest.raises(IcuflowError, match=message):
            registry.promote(model)


def test_active_run_and_mlflow_settings_are_preserved(client, study, study_data, make_validated):
    with mlflow.start_run() as user_run:
        environment = dict(os.environ)
        with open_study_run(study, study_data) as run:
            run.log_model(make_validated(sites=()))
            assert autologging_utils._AUTOLOGGING_GLOBALLY_DISABLED
        assert not autologging_utils._AUTOLOGGING_GLOBALLY_DISABLED
        assert mlflow.active_run().info.run_id == user_run.info.run_id
        assert not client.get_run(user_run.info.run_id).data.metrics
        assert mlflow.get_active_model_id() is None
        assert dict(os.environ) == environment


def test_study_experiment_takes_precedence_over_the_mlflow_setting(client, study, study_data, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment("configured"))
    for settings, expected in ((Registry(), "configured"), (Registry(experiment="named"), "named")):
        with open_study_run(study.model_copy(update={"registry": settings}), study_data) as run:
            assert client.get_experiment(client.get_run(run.run_id).info.experiment_id).name == expected


def test_deleted_experiment_error_names_the_restore_command(client, study):
    client.delete_experiment(client.create_experiment(study.name))
    with pytest.raises(IcuflowError, match="mlflow experiments restore"):
        check_tracking(study, "/data/lake")


def test_results_are_found_by_study_name_or_any_run_id(client, study, study_data, make_validated, tmp_path):
    (tmp_path / "report/results").mkdir(parents=True)
    (tmp_path / "report/results/table.csv").write_text("a")
    with open_study_run(study, study_data) as run:
        run.log_model(make_validated(sites=()))
        run.log_directory(tmp_path / "report")
    for reference in (study.name, None, get_runs_by_name(client, study)["xgboost 24h"].info.run_id):
        run_id, directory = download_results(reference, tmp_path)
        assert (run_id, (directory / "table.csv").read_text()) == (run.run_id, "a")
    with pytest.raises(IcuflowError, match=f"did you mean '{study.name}'"):
        download_results(study.name[:-1], tmp_path)


def test_namespace_produces_three_level_names(client, study, study_data, make_validated):
    (uri,) = log_study(
        study.model_copy(update={"registry": Registry(namespace="Main.icu")}), study_data, make_validated("1.5h")
    )
    assert uri == f"models:/main.icu.{study.name}_xgboost_1p5h/1"
    assert not any("." in key for key in registry.find_version(client, uri).tags)
