"""Keeps a table of risks current: appends the records that arrive in a directory, and then scores."""

from collections import Counter
from typing import Any

import pyarrow as pa

from icuflow.errors import DiskFullError, IcuflowError, LakeUnavailableError, find_disk_full_cause
from icuflow.inference.batch import ScoringResult, load_scoring_model, write_risks
from icuflow.inference.input_directory import Delivery, list_deliveries
from icuflow.ingest.pipeline import ingest_records
from icuflow.lake.lake import Lake, open_lake
from icuflow.lake.manifest import TableEntry
from icuflow.lake.store import DELIVERIES_TABLE
from icuflow.progress import print_warning
from icuflow.serving.package import FetchedModel
from icuflow.sources.interface import SourceOptions
from icuflow.storage.paths import StoragePath
from icuflow.tracking.flavor import fetch_model


class DirectoryWatcher:
    """Polls an input directory. After construction, an IcuflowError is printed as a warning and retried later."""

    def __init__(
        self, model_uri: str, lake: Lake, directory: StoragePath, latest: bool, encoding: str | None = None
    ) -> None:
        """Score `lake` with `model_uri` once, as `write_risks` does with `latest`, and list `directory`.

        `encoding` is that of the deliveries' text files; by default that of the lake's first ingest.
        """
        self._settings: dict[str, Any] = {"encoding": encoding} if encoding else {}
        SourceOptions.parse(self._settings, "The settings of --watch")
        self._model_uri, self._lake, self._directory, self._latest = model_uri, lake, directory, latest
        self._deliveries = list_deliveries(directory)
        self._attempt_counts: Counter[str] = Counter()
        self.result: ScoringResult = write_risks(load_scoring_model(model_uri), lake, latest=latest)
        self._scored_state = self._get_lake_state()

    def poll_directory(self) -> bool:
        """Append the deliveries that are unchanged since the last poll, and score. Return whether `result` is new."""
        try:
            open_lake(self._lake)
            self._append_stable_deliveries()
            if self._get_lake_state() == self._scored_state:
                return False
            self.result = write_risks(self._fetch_current_model(), self._lake, latest=self._latest)
        except IcuflowError as error:
            print_warning(f"the risks were not refreshed. {error}")
            return False
        self._scored_state = self._get_lake_state()
        return True

    def _get_lake_state(self) -> tuple[TableEntry, int]:
        """Return the state of the lake that the risks depend on."""
        return self._lake.manifest.tables["timelines"], self._lake.manifest.extract_time

    def _append_stable_deliveries(self) -> None:
        previous, self._deliveries = set(self._deliveries), list_deliveries(self._directory)
        has_table = DELIVERIES_TABLE in self._lake.manifest.tables
        appended_signatures = set(self._lake.read(DELIVERIES_TABLE)["signature"].to_pylist() if has_table else ())
        for delivery in self._deliveries:
            if delivery in previous and delivery.signature not in appended_signatures and self._try_append(delivery):
                appended_signatures.add(delivery.signature)
                signatures = [entry.signature for entry in self._deliveries if entry.signature in appended_signatures]
                with self._lake.open_transaction() as transaction:
                    transaction.write(DELIVERIES_TABLE, pa.table({"signature": signatures}))

    def _try_append(self, delivery: Delivery) -> bool:
        """Return whether `delivery` was appended. A failed one is retried at polls 2, 4, 8…, and blocks no other."""
        self._attempt_counts[delivery.signature] += 1
        if self._attempt_counts[delivery.signature].bit_count() > 1:
            return False
        source_name = self._lake.manifest.source.name
        try:
            ingest_records(source_name, str(delivery.path), self._lake, self._settings, append=True)
        except LakeUnavailableError:  # Not caused by this delivery, so later ones must not be appended first.
            del self._attempt_counts[delivery.signature]
            raise
        except (IcuflowError, OSError) as error:
            if cause := find_disk_full_cause(error):
                del self._attempt_counts[delivery.signature]
                raise DiskFullError(f"Cannot append {delivery.path}: {cause}. Free some space.") from None
            print_warning(f"{delivery.path} was not appended. {error}")
            return False
        del self._attempt_counts[delivery.signature]
        return True

    def _fetch_current_model(self) -> FetchedModel:
        """Fetch the model again, to follow a moved alias. Keep the last one while the registry is unavailable."""
        try:
            return fetch_model(self._model_uri)
        except IcuflowError as error:
            print_warning(f"still scoring with version {self.result.model.version}. {error}")
            return self.result.model
