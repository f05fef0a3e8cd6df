"""MLflow searches that return every match. A single call returns only one page."""

from collections.abc import Callable, Iterator
from itertools import batched
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Run

MAX_EXPERIMENTS_PER_SEARCH = 100
"""Databricks rejects a search of more experiments."""


def iter_pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    """Yield the items of every page of `search`, a method of `MlflowClient`, called with `arguments` and `options`."""
    page = search(*arguments, **options)
    yield from page
    while page.token:
        page = search(*arguments, **options, page_token=page.token)
        yield from page


def search_all_experiments(client: MlflowClient, query: str) -> list[Run]:
    """Return the runs of all active experiments that match the filter `query`, newest first."""
    experiment_ids = [experiment.experiment_id for experiment in iter_pages(client.search_experiments)]
    runs = [
        run
        for ids in batched(experiment_ids, MAX_EXPERIMENTS_PER_SEARCH)
        for run in iter_pages(client.search_runs, list(ids), query)
    ]
    return sorted(runs, key=lambda run: -run.info.start_time)
