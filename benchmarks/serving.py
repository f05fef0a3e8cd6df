"""One stay's risk from `mlflow models serve`, compared with a no-op model that takes the same input."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import Model

from benchmarks.harness import BenchmarkTable, format_ratio, time_runs
from benchmarks.risk_model import save_benchmark_model
from benchmarks.windows.records import CONCEPTS
from icuflow.concepts.dictionary import load_dictionary
from tests.platform.services import fetch_url, start_model_server

STAYS = 100
"""The number of requests. Each has one stay."""

_EVENTS = 2_500
_HOURS = 192


class _ConstantModel:
    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        return pd.DataFrame({"risk": [0.5], "unused_events": [0], "rejected_events": [0]})


def _load_pyfunc(_: str) -> _ConstantModel:
    return _ConstantModel()


def run(stays: int, runs: int) -> BenchmarkTable:
    icuflow_model = save_benchmark_model()
    baseline_model = icuflow_model.with_name("do-nothing")
    mlflow.pyfunc.save_model(
        str(baseline_model), __name__, signature=Model.load(icuflow_model).signature, pip_requirements=[]
    )
    rng = np.random.default_rng(0)
    inputs = {
        "Numbers": [_build_request(rng, with_text=False) for _ in range(stays)],
        "Numbers, and one result as text": [_build_request(rng, with_text=True) for _ in range(stays)],
    }
    rows = []
    with (
        start_model_server(icuflow_model, icuflow_model.with_name("ours.log")) as icuflow_url,
        start_model_server(
            baseline_model, icuflow_model.with_name("idle.log"), PYTHONPATH=str(Path(__file__).parents[1])
        ) as baseline_url,
    ):
        for name, bodies in inputs.items():
            served, baseline_milliseconds = _measure_milliseconds([icuflow_url, baseline_url], bodies, runs)
            rows.append(
                [name, f"{served:.1f}", f"{baseline_milliseconds:.1f}", format_ratio(served / baseline_milliseconds)]
            )
    description = (
        f"{stays} requests over loopback, each one stay of {_EVENTS:,} events of {len(CONCEPTS)} concepts. Medians."
    )
    return BenchmarkTable(description, ["Values", "icuflow, ms", "Do nothing, ms", "Ratio"], rows)


def _measure_milliseconds(urls: list[str], bodies: list[bytes], runs: int) -> np.ndarray:
    """Alternate requests between the servers, so that both are timed under the same machine load."""
    seconds = [
        [time_runs(partial(fetch_url, f"{url}/invocations", body), runs).seconds for url in urls] for body in bodies
    ]
    return 1000 * np.median(seconds, axis=0)


def _build_request(rng: np.random.Generator, with_text: bool) -> bytes:
    dictionary, rates = load_dictionary(), np.array(list(CONCEPTS.values()))
    names = rng.choice(list(CONCEPTS), _EVENTS, p=rates / rates.sum()).tolist()
    admitted = np.datetime64("2100-01-01T00:00:00")
    charted = admitted + rng.integers(0, _HOURS * 3600, _EVENTS)
    concepts = [dictionary[name] for name in names]
    values = [round(float(np.clip((item.normal or 1) * rng.lognormal(0, 0.12), *item.range)), 2) for item in concepts]
    stay = {
        "admit_time": str(admitted),
        "as_of": str(admitted + _HOURS * 3600),
        "concept": names,
        "time": charted.astype(str).tolist(),
        "known_time": (charted + rng.integers(0, 3600, _EVENTS)).astype(str).tolist(),
        "value": [f"<{values[0]}", *values[1:]] if with_text else values,
        "unit": [concept.unit for concept in concepts],
    }
    return json.dumps({"dataframe_records": [stay]}).encode()
