import pytest

from icuflow.errors import IcuflowError
from icuflow.plugins import list_plugins
from icuflow.sources import tongji
from icuflow.sources.registry import SOURCE_GROUP, has_shifted_dates, load_source


def test_builtin_sources_declare_their_capabilities():
    names = list_plugins(SOURCE_GROUP)
    appendable_names = {name for name in names if load_source(name, {})[0].supports_append}
    assert appendable_names == {"table", "omop", "clif", "fhir"} & set(names)
    assert list(filter(has_shifted_dates, names)) == [
        "mimic-iv",
        "mimic-iii",
        "eicu",
        "physionet-2012",
        "physionet-2019",
    ]


def test_uninstalled_source_has_no_shifted_dates():
    assert not has_shifted_dates("uninstalled")


def test_settings_are_parsed_as_the_options_of_the_source():
    assert load_source("mimic-iv", {"stays": "hospital"})[1].stays == "hospital"
    with pytest.raises(IcuflowError, match="source 'eicu'"):
        load_source("eicu", {"stays": "hospital"})


def test_entry_point_of_another_type_is_rejected(monkeypatch):
    monkeypatch.setattr(tongji, "SOURCE", {})
    with pytest.raises(IcuflowError, match="'tongji' must be a Source; got dict"):
        load_source("tongji", {})
