import pytest

from icuflow.errors import IcuflowError
from icuflow.tracking.flavor import fetch_model, save_model


@pytest.fixture
def model_directory(package, tmp_path):
    save_model(package, tmp_path / "model")
    return tmp_path / "model"


def test_manifest_stores_the_concepts_and_the_used_inputs(model_directory, package):
    manifest = fetch_model(model_directory.as_uri()).package.manifest
    assert manifest == package.manifest
    assert set(manifest.concepts) == {"heart_rate", "lactate", "shock_index", "sbp"}
    assert manifest.relies_on == ("heart_rate", "age")


def test_saved_model_contains_only_data_files(model_directory):
    assert {path.suffix for path in model_directory.rglob("*.*")} <= {".json", ".ubj", ".npz", ".yaml", ".txt"}


@pytest.mark.parametrize(("manifest_text", "message"), [('{"format_version": 99}', "format 99"), ("{", "damaged")])
def test_unreadable_manifest_error_names_the_cause(model_directory, manifest_text, message):
    (model_directory / "data/icuflow/package.json").write_text(manifest_text)
    with pytest.raises(IcuflowError, match=message):
        fetch_model(str(model_directory))


def test_uri_without_a_model_is_rejected(client, tmp_path):
    messages_by_uri = {
        str(tmp_path): "not an icuflow model",
        "no/such/directory": "no model at",
        "models:/none/1": "unknown model",
    }
    client.search_experiments()
    for uri, message in messages_by_uri.items():
        with pytest.raises(IcuflowError, match=message):
            fetch_model(uri)
