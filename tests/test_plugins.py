"""The registries, and the example package of docs/extending.md, which is installed with pip."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pytest
import yaml
from sklearn.metrics import roc_auc_score

import icuflow
from icuflow.plugins import BUILTIN_PLUGINS, load_plugin
from tests.small_study import STUDY, write_records

ROOT = Path(__file__).parent.parent
PROGRAM = """
from icuflow.cli import main
main(["ingest", "monitor-export", "records", "--lake", "lake"])
main(["train", "study.yaml", "--lake", "lake"])
main(["score", "models:/small_discriminant_24h/1", "--lake", "lake"])
"""


def build_example_wheel(directory):
    """Package the code blocks of the manual page. A build backend would have to be downloaded, so none is used."""
    page = (ROOT / "docs/extending.md").read_text("utf-8")
    files = dict(re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", page, re.M | re.S))
    project = tomllib.loads(files.pop("pyproject.toml"))["project"]
    entry_points = "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in project["entry-points"].items()
    )
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": entry_points,
        "RECORD": "",
    }
    stem = f"{project['name'].replace('-', '_')}-{project['version']}"
    files |= {f"{stem}.dist-info/{name}": text for name, text in metadata.items()}
    with ZipFile(directory / f"{stem}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return wheel.filename


def write_monitor_export(directory):
    """Write simulated records in the format of the example source, and return its stays."""
    write_records(directory, concepts=("heart_rate", "sbp"))
    stays, events = (pl.read_parquet(directory / f"{name}.parquet") for name in ("stays", "events"))
    visits = stays.select("age", visit="stay_id", person="patient_id", start="admit_time", end="discharge_time")
    visits.with_columns(expired=stays["died"], expired_at=stays["death_time"]).write_csv(directory / "visits.csv")
    signal = pl.col("concept").replace_strict({"heart_rate": "HR", "sbp": "SYS"})
    events.select("time", visit="stay_id", signal=signal, reading="value").write_csv(directory / "signals.csv")
    for path in directory.glob("*.parquet"):
        path.unlink()
    return stays


def run_python(*arguments, **options):
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=600, **options)
    assert process.returncode == 0, process.stdout + process.stderr


def test_an_installed_package_adds_a_source_and_a_model_family(tmp_path):
    site_directory = tmp_path / "site"
    pip_options = ["--no-index", "--no-deps", "--disable-pip-version-check", "--target", site_directory]
    run_python("-m", "pip", "install", *pip_options, build_example_wheel(tmp_path))
    stays = write_monitor_export(tmp_path / "records")
    model = {"family": "discriminant", "tuning": {"space": {"shrinkage": [0, 0.1]}, "folds": 2}}
    study = STUDY | {"models": [model], "validation": {"scheme": "holdout"}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(site_directory), os.environ.get("PYTHONPATH")])),
        "ICUFLOW_EXECUTOR": "threads",
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db",
    }

    run_python("-c", PROGRAM, cwd=tmp_path, env=environment)

    risks = pl.from_arrow(icuflow.open_lake(tmp_path / "lake").read("risks_small_discriminant_24h"))
    scored_stays = risks.group_by("stay_id").agg(pl.col("risk").mean()).join(stays, on="stay_id")
    assert scored_stays.height == stays.height
    assert roc_auc_score(scored_stays["died"], scored_stays["risk"]) > 0.85
    # This process does not have the package on its path.
    with pytest.raises(icuflow.IcuflowError, match=r"models\[0\].family: unknown value 'discriminant'"):
        icuflow.load_study(study)


def test_the_builtin_table_equals_the_entry_points_of_pyproject():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["entry-points"] == BUILTIN_PLUGINS


@pytest.mark.parametrize("group", BUILTIN_PLUGINS)
def test_every_builtin_plugin_loads_and_an_unknown_name_is_rejected(group):
    assert all(load_plugin(group, name) for name in BUILTIN_PLUGINS[group])
    with pytest.raises(icuflow.IcuflowError, match=f"{group}: unknown name 'absent'"):
        load_plugin(group, "absent")
