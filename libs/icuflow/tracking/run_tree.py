"""Nested MLflow runs. They are created through a client, so the user's active run is never modified."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from mlflow import MlflowClient
from mlflow.entities import DatasetInput, Metric, Param, Run
from mlflow.exceptions import MlflowException

from icuflow.tracking.paging import iter_pages


class RunTree:
    """A root run and its descendants, which all have `tags` and `inputs`.

    Each run has a key. If the latest root with the same key did not finish, its runs are resumed by their keys. As a
    context manager, the tree marks every run that it opened as failed or killed if the block raises an exception.
    """

    def __init__(
        self, client: MlflowClient, experiment_id: str, tags: Mapping[str, str], inputs: Sequence[DatasetInput] = ()
    ) -> None:
        self.client = client
        self._experiment_id = experiment_id
        self._tags = dict(tags)
        self._inputs = list(inputs)  # MLflow rejects any other sequence type.
        self._resumable_runs: dict[str, Run] = {}
        self._opened_run_ids: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            with suppress(MlflowException):  # the store itself may have caused the error
                for run_id in self._opened_run_ids:
                    self.client.set_terminated(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")

    def open_root(self, key: str, name: str, tags: Mapping[str, str]) -> Run:
        """Resume the latest run with `key` if it did not finish. Otherwise create the run `name` with `tags`."""
        latest = self._search_runs("icuflow.key", key)[:1]
        if latest and latest[0].info.status != "FINISHED":
            runs = latest + self._search_runs("icuflow.study_run", latest[0].info.run_id)
            self._resumable_runs = {run.data.tags["icuflow.key"]: run for run in runs}
        root = self._open_run(key, name, tags)
        self._tags["icuflow.study_run"] = root.info.run_id
        return root

    def open_child(self, parent: Run, key: str, name: str, tags: Mapping[str, str]) -> Run:
        """Resume the run with `key`, or create the run `name` with `tags` under `parent`."""
        return self._open_run(key, name, {**tags, "mlflow.parentRunId": parent.info.run_id})

    def log_params(self, run: Run, params: Mapping[str, object]) -> None:
        """Log those of `params` that `run` does not have yet, because MLflow rejects a changed parameter."""
        new_params = [Param(key, str(value)) for key, value in params.items() if key not in run.data.params]
        self.client.log_batch(run.info.run_id, params=new_params, synchronous=True)

    def log_metrics(self, run: Run, values: Mapping[str, float], **links: str) -> None:
        """Log the metric `values` at the start time of `run`, so that resuming it does not duplicate them.

        `links` are the model and data set arguments of `Metric`.
        """
        metrics = [Metric(key, float(value), run.info.start_time, 0, **links) for key, value in values.items()]
        self.client.log_batch(run.info.run_id, metrics, synchronous=True)

    def is_resumed(self, run: Run) -> bool:
        """Return whether `run` was created by an earlier attempt."""
        return run.data.tags["icuflow.key"] in self._resumable_runs

    def _open_run(self, key: str, name: str, tags: Mapping[str, str]) -> Run:
        if run := self._resumable_runs.get(key):
            self.client.update_run(run.info.run_id, status="RUNNING")
        else:
            run_tags = {**self._tags, **tags, "icuflow.key": key}
            run = self.client.create_run(self._experiment_id, tags=run_tags, run_name=name)
        self._opened_run_ids.append(run.info.run_id)
        self.client.log_inputs(run.info.run_id, self._inputs)
        return run

    def _search_runs(self, tag: str, value: str) -> list[Run]:
        """Return the runs in which `tag` equals `value`, newest first."""
        return list(iter_pages(self.client.search_runs, [self._experiment_id], f"tags.`{tag}` = '{value}'"))
