import os
import re
import socket
import sys
from html import unescape

import pytest
import yaml
from mlflow import MlflowClient

from icuflow.cli import main
from tests.platform.browser import open_page
from tests.platform.services import HOST, fetch_url, find_free_port, run_process, wait_until
from tests.small_study import STUDY, write_records

SITES = ("MICU", "<b>[a](b)|_c_", "SICU")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ui")
    study = STUDY | {"cohort": {"min_age": 18}, "outcome": {"lookaheads": ["12h", "24h"]}}
    (directory / "study.yaml").write_text(yaml.safe_dump(study))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{directory}/mlflow.db")
        patch.chdir(directory)
        main(["ingest", "table", str(write_records(directory / "records", sites=SITES)), "--lake", "lake"])
        main(["train", "study.yaml", "--lake", "lake"])
        yield directory / "mlflow.db"


@pytest.fixture(scope="module")
def printed_url(store):
    port, log = find_free_port(), store.parent / "ui.log"
    command = [sys.executable, "-m", "icuflow", "ui", "--store", store, "--port", port]
    with run_process(command, log, {**os.environ, "MLFLOW_TRACKING_URI": ""}) as process:
        wait_until(lambda: fetch_url(f"http://{HOST}:{port}/health"), process, log)
        assert "0.0.0.0:" not in log.read_text()
        yield re.search(r"Open (http\S+)", log.read_text())[1]


def search_runs(level):
    client = MlflowClient()
    return client.search_runs([client.get_experiment_by_name("small").experiment_id], f"tags.level = '{level}'")


def read_column(page, column):
    cells = re.findall(rf'<div(?=[^>]*role="gridcell")[^>]*col-id="\w+\.`{column}`"[^>]*>(.*?)</div>', page, re.DOTALL)
    return [unescape(re.sub("<[^>]*>", "", cell)) for cell in cells]


def test_the_printed_link_opens_on_the_aurocs_of_the_studys_models(printed_url, tmp_path):
    page, runs = open_page(printed_url, tmp_path), search_runs("model")[::-1]
    assert read_column(page, "lookahead") == ["12h", "24h"] and read_column(page, "family") == ["xgboost"] * 2
    for key in ("auroc", "auroc_low", "auroc_high", "auprc", "calibration_slope"):
        expected = [run.data.metrics[key] for run in runs]
        assert list(map(float, read_column(page, key))) == pytest.approx(expected, abs=1e-3)
    assert all(f"/runs/{run.info.run_id}" in page for run in runs)


def test_a_models_link_opens_on_a_table_of_the_held_out_sites(printed_url, tmp_path):
    run_id = search_runs("model")[0].info.run_id
    page = open_page(f"{printed_url.partition('?')[0]}/{run_id}", tmp_path)
    rows = dict(re.findall(r"<tr>\s*<td[^>]*>([^<]*)</td>\s*<td[^>]*>(0\.\d+)", page))
    folds = [run.data for run in search_runs("fold") if run.data.tags["mlflow.parentRunId"] == run_id]
    assert {unescape(site).strip(): auroc for site, auroc in rows.items()} == {
        fold.tags["held_out"]: f"{fold.metrics['auroc']:.3f}" for fold in folds
    }
    assert len(rows) == len(SITES) and "viewStateShareKey=icuflow-small-folds" in page


def test_the_registry_says_what_each_model_predicts_for_whom_and_how_well(store):
    client, auroc = MlflowClient(), search_runs("model")[0].data.metrics["auroc"]
    for entry in (client.get_registered_model("small_xgboost_24h"), client.get_model_version("small_xgboost_24h", "1")):
        assert entry.description.startswith(
            "Predicts hospital death within 24h, for stays of patients aged 18 or over, every 12h."
        )
        assert f"AUROC {auroc:.3f} (" in entry.description and "at a prevalence of" in entry.description


def test_a_port_in_use_is_rejected(store):
    with socket.create_server((HOST, 0)) as listener, pytest.raises(SystemExit, match="Choose another with --port"):
        main(["ui", "--port", str(listener.getsockname()[1])])
