import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import mlflow

from icuflow.tracking.provenance import build_training_inputs

DATA = SimpleNamespace(lake="catalog:main.icu", tables={"timelines": 3})


class TableLookupHandler(BaseHTTPRequestHandler):
    """Answers Unity Catalog's table lookup with an id that repeats the requested name."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"table_id": f"id of {self.path.partition('?')[0].split('/')[-1]}"}).encode())


def test_a_catalog_table_is_logged_by_name_and_version():
    (table,) = build_training_inputs(DATA)
    assert json.loads(table.dataset.source) == {"delta_table_name": "main.icu.timelines", "delta_table_version": 3}


def test_with_unity_catalog_an_input_has_the_table_id_that_lineage_needs(monkeypatch):
    monkeypatch.setattr(mlflow, "get_registry_uri", lambda: "databricks-uc")
    with HTTPServer(("127.0.0.1", 0), TableLookupHandler) as server:
        monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DATABRICKS_TOKEN", "dummy")
        monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")
        Thread(target=server.serve_forever, daemon=True).start()
        (table,) = build_training_inputs(DATA)
        server.shutdown()
    source = mlflow.data.get_source(table)
    assert (source.delta_table_id, source.delta_table_version) == ("id of main.icu.timelines", 3)
