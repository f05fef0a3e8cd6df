import os
import subprocess
import sys

import pytest

from icuflow import load_study
from icuflow.cli import COMMANDS, main
from tests.stages.exports import write_export


def test_help_imports_no_heavy_library():
    program = "import sys; from icuflow.cli import main; main(['--help']); sys.exit(' '.join(sys.modules))"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ingest" in process.stdout
    assert not {"numpy", "pyarrow", "polars", "pyspark", "mlflow", "pydantic"} & set(process.stderr.split())


@pytest.mark.parametrize("command", [name for names in COMMANDS.values() for name in names])
def test_every_command_has_an_example(command, capsys):
    main([command, "--help"])
    assert f"icuflow {command}" in capsys.readouterr().out.partition("Example")[2]


def test_init_writes_a_study_that_loads_and_overwrites_nothing(tmp_path):
    main(["init", str(tmp_path / "my study.yaml")])
    assert load_study(tmp_path / "my study.yaml").name == "my-study"
    with pytest.raises(SystemExit, match="File exists"):
        main(["init", str(tmp_path / "my study.yaml")])


def test_a_missing_lake_gives_a_one_line_error(tmp_path):
    with pytest.raises(SystemExit, match=r"\AError: There is no lake at .*icuflow ingest`.\Z"):
        main(["features", "demo", "--lake", str(tmp_path / "none")])


def ingest_without_java(directory, executor):
    arguments = ["ingest", "table", write_export(directory / "export"), "--lake", directory / "lake"]
    environment = os.environ | {"PATH": "", "JAVA_HOME": "", "ICUFLOW_EXECUTOR": executor}
    command = [sys.executable, "-m", "icuflow", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_an_ingest_on_threads_needs_no_java(tmp_path):
    process = ingest_without_java(tmp_path, "threads")
    assert process.returncode == 0, process.stderr


def test_spark_without_java_names_the_fix_and_creates_no_lake(tmp_path):
    process = ingest_without_java(tmp_path, "spark")
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)
    assert "Install Java 25" in process.stderr
    assert not (tmp_path / "lake").exists()
