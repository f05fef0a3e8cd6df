from importlib.metadata import entry_points
from pathlib import Path
from string import Template

import pytest
import yaml

from icuflow.cli import main
from icuflow.study.loading import load_study
from icuflow.tracking.names import build_model_name

BUNDLE = yaml.safe_load((Path(__file__).parents[2] / "databricks.yml").read_text())
TASKS = BUNDLE["resources"]["jobs"]["icuflow"]["tasks"]
VALUES = {name: variable.get("default", "given") for name, variable in BUNDLE["variables"].items()}


def get_parameters(task):
    return [
        Template(entry.replace("${var.", "${")).substitute(VALUES) for entry in task["python_wheel_task"]["parameters"]
    ]


def test_the_tasks_run_one_after_another():
    order = [(get_parameters(task)[0], [entry["task_key"] for entry in task.get("depends_on", [])]) for task in TASKS]
    assert order == [("ingest", []), ("features", ["ingest"]), ("train", ["features"]), ("score", ["train"])]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task["task_key"])
def test_each_task_is_a_command_whose_entry_point_returns(task, capsys):
    (entry,) = entry_points(group="console_scripts", name=task["python_wheel_task"]["entry_point"])
    assert entry.load() is main
    main([*get_parameters(task), "--help"])
    assert f"icuflow {task['task_key']}" in capsys.readouterr().out


def test_the_model_that_is_scored_is_one_that_the_study_registers(monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
    study, (_, uri, _, lake) = load_study(VALUES["study"]), get_parameters(TASKS[-1])
    names = [build_model_name(study, lake, study.models[0].name, lookahead) for lookahead in study.outcome.lookaheads]
    assert uri in [f"models:/{name}@candidate" for name in names]
