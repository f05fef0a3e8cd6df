"""The errors that are shown to users."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_MAX_LISTED_COUNT = 200
_MAX_LISTED_COUNT_WITH_SUGGESTION = 15
_MAX_EDIT_COUNT = 2
_MIN_SIMILARITY = 0.65

_SYNONYM_GROUPS = (
    ("p50", "median"),
    ("mean", "average", "avg"),
    ("sd", "std", "stdev", "stddev", "standard_deviation"),
    ("min", "minimum", "lowest"),
    ("max", "maximum", "highest"),
    ("last", "latest"),
    ("sum", "total"),
    ("slope", "trend"),
    ("time_weighted_mean", "twa", "time_weighted_average"),
    ("auroc", "auc", "roc_auc", "c_statistic"),
    ("auprc", "pr_auc", "average_precision"),
    ("logistic", "logistic_regression", "platt", "sigmoid"),
    ("xgboost", "xgb"),
    ("random_forest", "rf"),
    ("sklearn", "scikit-learn", "lightgbm", "lgbm"),
    ("heart_rate", "hr", "pulse"),
    ("sex", "gender"),
    ("hospital_death", "hospital_mortality", "in_hospital_mortality"),
    ("icu_death", "icu_mortality"),
)


class IcuflowError(Exception):
    """An error whose message names the cause, its location and the remedy. It never quotes a patient's id or value."""


class LakeUnavailableError(IcuflowError):
    """The lake cannot be read or written at present, whatever the input."""


class DamagedLakeError(LakeUnavailableError):
    """A file of a lake is missing, or fails its checksum."""


class DiskFullError(LakeUnavailableError):
    """A write failed for lack of space or quota."""


class StorageError(LakeUnavailableError):
    """A request to object storage failed: access is denied, the bucket is missing or the server does not respond."""


def find_disk_full_cause(error: BaseException) -> str | None:
    """Return the system's message for a full disk, if `error` or an error that caused it reports one.

    Spark, deltalake, Polars and SQLite pass them on only as text.
    """
    current: BaseException | None = error
    while current is not None:
        if match := re.search("No space left on device|Disk quota exceeded|database or disk is full", str(current)):
            return match[0]
        current = current.__cause__ or current.__context__
    return None


def format_unknown_name(kind: str, name: str, valid_names: Iterable[str]) -> str:
    """Return the error message for a `name` of some `kind` that is not in `valid_names`.

    It suggests a known synonym or a near spelling. Without one, it lists the valid values.
    """
    names = sorted(map(str, valid_names))
    suggestion = _find_synonym(str(name), names) or _find_near_spelling(str(name), names)
    message = f"unknown {kind} '{name}'" + (f"; did you mean '{suggestion}'?" if suggestion else ".")
    if not names or (suggestion and not 1 < len(names) <= _MAX_LISTED_COUNT_WITH_SUGGESTION):
        return message
    remainder = f" and {len(names) - _MAX_LISTED_COUNT} more" if len(names) > _MAX_LISTED_COUNT else ""
    return f"{message} Valid values: {', '.join(names[:_MAX_LISTED_COUNT])}{remainder}."


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _find_synonym(name: str, valid_names: list[str]) -> str | None:
    """Return the valid name that equals `name` or one of its synonyms, ignoring letter case and punctuation."""
    key = _normalize_name(name)
    synonyms = (synonym for group in _SYNONYM_GROUPS if key in map(_normalize_name, group) for synonym in group)
    names_by_key = {_normalize_name(valid_name): valid_name for valid_name in valid_names}
    return next(filter(None, (names_by_key.get(_normalize_name(synonym)) for synonym in (name, *synonyms))), None)


def _find_near_spelling(name: str, valid_names: list[str]) -> str | None:
    """Return the most similar valid name within _MAX_EDIT_COUNT edits of `name`, if any."""
    key, similarities = _normalize_name(name), {}
    for valid_name in valid_names:
        valid_key = _normalize_name(valid_name)
        if abs(len(key) - len(valid_key)) > _MAX_EDIT_COUNT:
            continue
        matcher = SequenceMatcher(None, key, valid_key)
        edits = (opcode[1:] for opcode in matcher.get_opcodes() if opcode[0] != "equal")
        edit_count = sum(max(end - start, other_end - other_start) for start, end, other_start, other_end in edits)
        if edit_count <= _MAX_EDIT_COUNT and matcher.ratio() >= _MIN_SIMILARITY:
            similarities[valid_name] = matcher.ratio()
    return max(similarities, key=similarities.__getitem__, default=None)
