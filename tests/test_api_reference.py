"""docs/api.md lists exactly the public names, with their real signatures."""

import re
from dataclasses import fields
from inspect import Parameter, Signature, signature
from pathlib import Path

import pytest

import icuflow
from icuflow.lake.lake import Lake
from icuflow.serving.loaded_model import LoadedModel
from icuflow.training.result import TrainResult

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text()


def list_entries(heading):
    """Map each name in the first column of the table under `heading` to its parameter list, if it has one."""
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.M))
    return dict(re.findall(r"`(\w+)(\(.*?\))?`", cells))


def format_parameters(function):
    parameters = (item for item in signature(function).parameters.values() if item.name != "self")
    return str(Signature([item.replace(annotation=Parameter.empty) for item in parameters]))


def describe_members(owner, names):
    members = {name: getattr(owner, name, None) for name in names}
    return {name: format_parameters(member) if callable(member) else "" for name, member in members.items()}


def test_every_function_is_listed_with_its_signature():
    assert list_entries("Functions") == describe_members(icuflow, {*icuflow.__all__} - {"IcuflowError", "__version__"})


@pytest.mark.parametrize(
    ("owner", "names", "internal_names"),
    [
        (LoadedModel, dir(LoadedModel), set()),
        (
            TrainResult,
            [*dir(TrainResult), *(field.name for field in fields(TrainResult))],
            {"read_predictions", "main_test_set", "title"},
        ),
    ],
)
def test_every_member_of_a_result_is_listed(owner, names, internal_names):
    public_names = {name for name in names if not name.startswith("_")} - internal_names
    assert list_entries(owner.__name__) == describe_members(owner, public_names)


def test_listed_members_of_a_lake_exist(tmp_path):
    entries = list_entries("Lake")
    assert entries == describe_members(Lake, entries) and set(entries) <= set(dir(Lake(tmp_path)))
