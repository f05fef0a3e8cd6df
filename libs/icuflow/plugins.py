"""The registries of sources, model families and feature functions, to which installed packages add entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from icuflow.errors import IcuflowError, format_unknown_name

BUILTIN_PLUGINS = {
    "icuflow.sources": {
        "mimic-iv": "icuflow.sources.mimic.mimic_iv:SOURCE",
        "mimic-iii": "icuflow.sources.mimic.mimic_iii:SOURCE",
        "eicu": "icuflow.sources.eicu.source:SOURCE",
        "physionet-2012": "icuflow.sources.physionet.challenge_2012:SOURCE",
        "physionet-2019": "icuflow.sources.physionet.challenge_2019:SOURCE",
        "meds": "icuflow.sources.meds.source:SOURCE",
        "tongji": "icuflow.sources.tongji:SOURCE",
        "omop": "icuflow.sources.omop.source:SOURCE",
        "clif": "icuflow.sources.clif.source:SOURCE",
        "fhir": "icuflow.sources.fhir.source:SOURCE",
        "table": "icuflow.sources.table.source:SOURCE",
    },
    "icuflow.model_families": {
        "xgboost": "icuflow.study.families:XGBOOST",
        "logistic": "icuflow.study.families:LOGISTIC",
        "lasso": "icuflow.study.families:LASSO",
        "elastic_net": "icuflow.study.families:ELASTIC_NET",
        "random_forest": "icuflow.study.families:RANDOM_FOREST",
        "mlp": "icuflow.study.families:MLP",
        "additive": "icuflow.study.families:ADDITIVE",
        "points": "icuflow.study.families:POINTS",
        "ensemble": "icuflow.study.families:ENSEMBLE",
        "sklearn": "icuflow.study.families:SKLEARN",
    },
}
"""The entry points of pyproject.toml, for workers that get icuflow without its metadata, as `--py-files` ships it."""


def list_plugins(group: str) -> list[str]:
    """Return the names in the entry point `group`, the built-in ones first."""
    return list(_find_entry_points(group))


def load_plugin(group: str, name: str) -> Any:
    """Import and return the object that is registered as `name` in the entry point `group`.

    Raises:
        IcuflowError: If `name` is not registered, or its module cannot be imported.
    """
    entry_point = get_entry_point(group, name)
    try:
        return entry_point.load()
    except (ImportError, AttributeError) as error:
        raise IcuflowError(f"{group}: cannot load '{name}' from {entry_point.value}: {error}") from error


def get_entry_point(group: str, name: str) -> EntryPoint:
    """Return the entry point `name` of `group`. Raise IcuflowError if there is none."""
    if name not in _find_entry_points(group):
        _find_entry_points.cache_clear()  # A notebook can install a package after the first lookup.
    entry_points_by_name = _find_entry_points(group)
    if name not in entry_points_by_name:
        raise IcuflowError(f"{group}: {format_unknown_name('name', name, entry_points_by_name)}")
    return entry_points_by_name[name]


@cache
def _find_entry_points(group: str) -> dict[str, EntryPoint]:
    """Map names to entry points. Another package cannot replace a built-in name, which stored data may refer to."""
    builtin = {name: EntryPoint(name, value, group) for name, value in BUILTIN_PLUGINS.get(group, {}).items()}
    return builtin | {entry.name: entry for entry in entry_points(group=group) if entry.name not in builtin}
