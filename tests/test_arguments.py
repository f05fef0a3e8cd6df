"""Every public function rejects every argument of a wrong type before it does any work."""

from inspect import Parameter, isfunction, signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import icuflow
from icuflow.arguments import ARGUMENT_TYPES, validate_arguments
from icuflow.synthetic.generate import generate

FUNCTIONS = [*filter(isfunction, (getattr(icuflow, name) for name in icuflow.__all__)), generate]
ALWAYS_INVALID = [object(), 1.5, float("nan"), b"secret", "", " ", "secret\0", [1.5], {1: 2}, len]
INVALID_BY_NAME = {
    "lake": [3, ["lake"], {"a": 1}, pd.DataFrame(), True],
    "study": [3, ["demo"], pd.DataFrame()],
    "path": [3, pd.DataFrame(), [pd.DataFrame()]],
    "sample_count": [0, -1, "10", True],
    "latest": ["no", 0],
    "append": ["false", None],
    "patient_ids": [True, [None], pd.DataFrame({"patient_id": ["secret"]})],
    "overrides": [{"cohort.min_age": 50}, [3]],
}


def list_parameters(function):
    return [item for item in signature(function).parameters.values() if item.kind is not Parameter.VAR_KEYWORD]


def build_arguments(function):
    required = (item.name for item in list_parameters(function) if item.default is Parameter.empty)
    return {name: 10 if name == "stays" else "absent" for name in required}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_invalid_argument_is_named_and_not_quoted(function):
    for parameter in list_parameters(function):
        assert parameter.name in ARGUMENT_TYPES
        values = [*ALWAYS_INVALID, *INVALID_BY_NAME.get(parameter.name, ()), *[None] * (parameter.default is not None)]
        for value in values:
            with pytest.raises(icuflow.IcuflowError, match=f"^{function.__name__}: {parameter.name} must be") as error:
                function(**build_arguments(function) | {parameter.name: value})
            assert "secret" not in str(error.value)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_surplus_argument_is_rejected(function):
    with pytest.raises(icuflow.IcuflowError, match="too many positional arguments"):
        function(*["absent"] * 10)


def test_missing_and_misspelt_arguments_are_named():
    with pytest.raises(icuflow.IcuflowError, match="missing a required argument: 'lake'"):
        icuflow.train("demo")
    with pytest.raises(icuflow.IcuflowError, match="did you mean 'sample_count'"):
        icuflow.compute_shap_values("uri", "lake", sample_cout=3)


def test_equivalent_types_are_converted():
    @validate_arguments
    def get_arguments(uri, stay_id, patient_ids, overrides, latest):
        return uri, stay_id, patient_ids, overrides, latest

    arguments = get_arguments(Path("model"), np.int64(7), pd.Series([1, 2]), "seed=1", np.True_)
    assert arguments == ("model", "7", ["1", "2"], ["seed=1"], True)
