"""Finds the type of the resource on each line, and unpacks Bundles."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from icuflow.readers.batch import ROW_INDEX, CellError, reject_cells
from icuflow.readers.ndjson import LINE, decode_lines
from icuflow.sources.fhir.elements import TEXT

REQUIRED_TYPES = ("Patient", "Encounter", "Observation")
EVENT_TYPES = ("Observation", "MedicationAdministration", "MedicationRequest", "Procedure")
RECORD_TYPES = ("Patient", "Encounter", "Location", "Organization", "Medication")
READ_TYPES = (*RECORD_TYPES, *EVENT_TYPES, "Specimen")
DELETION = "Deletion"
"""The type of the line that stands for a Bundle's DELETE request. Its `url` names the resource."""

_TYPE_KEY = r'"resourceType"\s*:\s*'
_URN = re.compile(r'"urn:uuid:[^"]*"')


def classify_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with the `type` of each line's resource, followed by a line for each entry of a Bundle.

    A line is decoded here only if its type is not read later, or if its text does not tell the type.

    Raises:
        CellError: If such a line is not a FHIR resource.
    """
    lines = rows[LINE]
    is_observation = lines.str.contains(_TYPE_KEY + '"Observation"')
    types = pl.repeat("Observation", len(rows), eager=True)
    if not is_observation.all():
        indices = (~is_observation).arg_true()
        types = types.scatter(indices, lines[indices].str.extract(_TYPE_KEY + r'"(\w+)"'))
    is_decoded_later = types.is_in([*RECORD_TYPES, *EVENT_TYPES]).fill_null(False)
    indices = (~is_decoded_later | (lines.str.count_matches('"resourceType"', literal=True) != 1)).arg_true()
    if indices.is_empty():
        return rows.with_columns(type=types)
    decoded = decode_lines(rows[indices], {"resourceType": TEXT})
    reject_cells(decoded, decoded["resourceType"].is_null(), LINE, "this has no resourceType, so it is not FHIR.")
    rows = rows.with_columns(type=types.scatter(indices, decoded["resourceType"]))
    bundles = rows.filter(type="Bundle").select(ROW_INDEX, LINE)
    entries = [(index, entry) for index, line in bundles.iter_rows() for entry in _unpack_bundle(line, index)]
    if not entries:
        return rows
    return pl.concat([rows, classify_lines(pl.DataFrame(entries, bundles.schema, orient="row")).select(rows.columns)])


def _unpack_bundle(line: str, row_index: int) -> list[str]:
    """Return a line for each entry of the Bundle `line`, with each `urn:uuid:` replaced by its entry's id."""
    try:
        entries = json.loads(line).get("entry") or []
        resources = list(_iter_entry_resources(entries))
    except (AttributeError, TypeError, RecursionError):
        raise CellError("the field 'entry' of this Bundle is not a list of entries.", LINE, row_index) from None
    ids = {json.dumps(url): json.dumps(resource["id"]) for url, resource in resources if url and "id" in resource}
    return [
        _URN.sub(lambda match: ids.get(match[0], match[0]), json.dumps(resource)) + "\n" for _, resource in resources
    ]


def _iter_entry_resources(entries: list[dict[str, Any]]) -> Iterator[tuple[str | None, dict[str, Any]]]:
    for entry in entries:
        request, url = entry.get("request") or {}, entry.get("fullUrl")
        if request.get("method") == "DELETE":
            yield None, {"resourceType": DELETION, "url": request.get("url")}
        elif resource := entry.get("resource"):
            yield url, ({"id": url.removeprefix("urn:uuid:").rpartition("/")[2]} if url else {}) | resource
