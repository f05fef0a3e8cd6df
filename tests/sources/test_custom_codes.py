import polars as pl
import pytest
import yaml

import icuflow
from icuflow.errors import IcuflowError
from icuflow.readers import delimited

BRADEN = {"unit": "", "range": [1, 4], "description": "Braden mobility"}
MAPPING = {"concepts": {"braden_mobility": BRADEN}, "codes": {224057: "braden_mobility"}}


def list_unmapped(lake):
    return {row["detail"]: row for row in lake.read("quality").to_pylist() if row["outcome"] == "unmapped"}


def count_stays_with(lake, concept):
    return pl.DataFrame(lake.read("coverage")).filter(concept=concept)["stays_with"].sum()


@pytest.mark.parametrize(("source", "directory"), [("mimic-iv", "mimic-iv-demo"), ("meds", "mimic-iv-demo-meds")])
def test_a_mapping_adds_an_item_that_the_source_lists_with_its_label(
    real_data, tmp_path, monkeypatch, source, directory
):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**21)  # so that the prefilter runs
    (tmp_path / "mapping.yaml").write_text(yaml.safe_dump(MAPPING))
    lake = icuflow.ingest(source, real_data / directory, tmp_path / "lake", mapping=tmp_path / "mapping.yaml")
    unmapped = list_unmapped(lake)
    assert "224057" not in unmapped and count_stays_with(lake, "braden_mobility") > 130
    assert "heart_rate" in lake.manifest.present
    if source == "mimic-iv":
        assert unmapped["224058"]["label"] == "Braden Nutrition"
    assert sum(row["label"] is not None for row in unmapped.values()) > 50


def test_a_mapping_adds_a_column_of_a_wide_table(real_data, tmp_path):
    mapping = {"concepts": {"esr": {"unit": "mm/h", "range": [0, 200], "description": "ESR"}}, "codes": {"ESR": "esr"}}
    lake = icuflow.ingest("tongji", real_data / "tongji", tmp_path / "lake", mapping=mapping)
    assert count_stays_with(lake, "esr") > 250


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"codes": {"ESR": "sedimentation"}}, "'ESR' maps to an unknown concept"),
        ({"tables": {"labs": {"codes": {}}}}, "mapping.tables: unknown table 'labs'"),
        ({"code": {}}, "did you mean 'codes'"),
        ("absent.yaml", "Cannot read .*absent.yaml"),
        (3, "mapping must be a YAML file"),
    ],
)
def test_an_invalid_mapping_is_rejected_with_the_cause(real_data, tmp_path, mapping, message):
    with pytest.raises(IcuflowError, match=message):
        icuflow.ingest("tongji", real_data / "tongji", tmp_path / "lake", mapping=mapping)
