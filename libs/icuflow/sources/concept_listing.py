"""Lists the built-in concepts and the sources that provide them, for `icuflow concepts` and docs/concepts.md."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from icuflow.cleaning.code_maps import CodeMap, load_code_maps
from icuflow.concepts.dictionary import HISTORY_PREFIX, load_dictionary, load_topics
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.sources.fhir.codes import load_fhir_codes
from icuflow.sources.omop.source import load_omop_codes

MAPPED_SOURCES = ("mimic-iv", "mimic-iii", "eicu", "physionet-2012", "physionet-2019", "tongji", "omop", "clif", "fhir")
"""The names of the built-in code maps in conf/sources."""
_CODE_LOADERS: dict[str, Callable[[], Mapping[str, CodeMap]]] = {"omop": load_omop_codes, "fhir": load_fhir_codes}
"""For the sources that add the standard codes to their own."""
_SOURCES_WITHOUT_HISTORY = ("physionet-2012", "physionet-2019")
HEADER = ("Concept", "Meaning", "Unit", "Range", "Kind", "Sources")


@dataclass(frozen=True)
class ConceptEntry:
    topic: str
    row: tuple[str, ...]
    """One cell for each column of `HEADER`."""


def list_source_concepts(source: str) -> frozenset[str]:
    """Return the names of the concepts that `source` maps, and of those that can be derived from them."""
    code_maps = _CODE_LOADERS[source]() if source in _CODE_LOADERS else load_code_maps(source)
    names = {name for codes in code_maps.values() for name in codes.concepts}
    for name, concept in load_dictionary().items():
        rule = concept.derive
        if (rule and (names.intersection(rule.at) if rule.missing == "zero" else names.issuperset(rule.inputs))) or (
            concept.label_only and name.removeprefix(HISTORY_PREFIX) in names and source not in _SOURCES_WITHOUT_HISTORY
        ):
            names.add(name)
    return frozenset(names)


def list_concepts(search: str = "", source: str | None = None) -> list[ConceptEntry]:
    """Return the concepts whose name, description or topic contains `search`, limited to `source` if it is set.

    Raises:
        IcuflowError: If `source` is not in `MAPPED_SOURCES`.
    """
    if source is not None and source not in MAPPED_SOURCES:
        raise IcuflowError(f"Cannot list the concepts of an {format_unknown_name('source', source, MAPPED_SOURCES)}")
    concepts_by_source = {name: list_source_concepts(name) for name in MAPPED_SOURCES}
    entries = []
    for topic, concepts in load_topics().items():
        for name, concept in concepts.items():
            sources = [source_name for source_name, names in concepts_by_source.items() if name in names]
            if search.casefold() in f"{name} {concept.description} {topic}".casefold() and source in (None, *sources):
                limits = " to ".join(f"{limit:,.10g}" for limit in concept.range)
                kind = concept.kind + (", derived" if concept.derive else "")
                row = (name, concept.description, concept.unit, limits, kind, ", ".join(sources))
                entries.append(ConceptEntry(topic, row))
    return entries


def as_markdown(entries: list[ConceptEntry]) -> str:
    """Format `entries` as a Markdown table."""
    rows = [HEADER, ("---",) * len(HEADER), *((f"`{entry.row[0]}`", *entry.row[1:]) for entry in entries)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
