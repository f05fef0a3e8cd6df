import pytest

from icuflow.errors import IcuflowError
from icuflow.study.registry import Registry
from icuflow.tracking.names import build_model_name
from tests.builders import make_study


def test_unity_catalog_uses_the_schema_of_a_catalog_lake(monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
    name = build_model_name(make_study(name="First"), "catalog:main.icu", "xgboost", "24h")
    assert name == "main.icu.first_xgboost_24h"
    with pytest.raises(IcuflowError, match=r"registry: \{namespace: main.icu\}"):
        build_model_name(make_study(), "/Volumes/main/icu/lake", "xgboost", "24h")


def test_other_registries_use_unqualified_names(tracking):
    assert build_model_name(make_study(), "catalog:main.icu", "xgboost", "stay") == "test_xgboost_stay"


@pytest.mark.parametrize("namespace", ["main", "a.b.c", "main.my icu", "main.icu'"])
def test_namespace_must_be_two_identifiers(namespace):
    with pytest.raises(IcuflowError, match="not a catalog and a schema"):
        Registry.parse({"namespace": namespace}, "study")
