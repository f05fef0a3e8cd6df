from pathlib import Path

import pytest

from icuflow.cli.records import concepts
from icuflow.errors import IcuflowError
from icuflow.sources.concept_listing import as_markdown, list_concepts, list_source_concepts


def test_docs_table_is_up_to_date():
    page = (Path(__file__).parents[2] / "docs/concepts.md").read_text("utf-8")
    assert page.endswith(f"\n\n{as_markdown(list_concepts())}\n"), "Replace it with `icuflow concepts --markdown`."


def test_derived_concept_is_listed_only_if_the_source_has_its_inputs():
    assert "pf_ratio" in list_source_concepts("physionet-2012")
    assert "sf_ratio" not in list_source_concepts("physionet-2012")


def test_command_filters_by_text_and_source(capsys):
    concepts("TROPONIN", source="tongji")
    output = capsys.readouterr().out
    assert "troponin_i" in output
    assert "troponin_t" not in output


def test_unknown_source_is_rejected_with_a_suggestion():
    with pytest.raises(IcuflowError, match="did you mean 'mimic-iv'"):
        list_concepts(source="mimiciv")
