"""The setting `mapping` of a published source: codes and concepts that the user adds to the built-in ones."""

from dataclasses import replace
from os import PathLike
from typing import Any

from pydantic import Field

from icuflow.cleaning.code_maps import CodeMap
from icuflow.concepts.dictionary import Concept, load_dictionary
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.settings import read_yaml
from icuflow.sources.interface import EventTable, SourceExtract
from icuflow.storage.paths import resolve_path


class CustomCodes(CodeMap):
    """A code map for every event table, which takes precedence over the source's own."""

    own_concepts: dict[str, Concept] = Field(default_factory=dict, alias="concepts")
    tables: dict[str, CodeMap] = Field(default_factory=dict)
    """Code maps that each apply to one table only."""


def read_mapping(mapping: object) -> dict[str, Any]:
    """Return `mapping` if it is a dict, or the content of the YAML file at that path. Raises IcuflowError otherwise."""
    content = read_yaml(resolve_path(mapping)) if isinstance(mapping, str | PathLike) else mapping
    if not isinstance(content, dict):
        name = mapping if isinstance(mapping, str | PathLike) else "mapping"
        raise IcuflowError(f"{name} must be a YAML file or a dict, with keys such as codes and concepts.")
    return content


def apply_custom_codes(extract: SourceExtract, custom_codes: CustomCodes) -> SourceExtract:
    """Return `extract` with the concepts and codes of `custom_codes`.

    Raises:
        IcuflowError: If a table or concept is unknown, or a rule does not suit its concept.
    """
    builtin_concepts = load_dictionary()
    source_concepts = {name: value for name, value in extract.dictionary.items() if value != builtin_concepts.get(name)}
    dictionary = load_dictionary(source_concepts | custom_codes.own_concepts)
    table_names = {name.casefold(): name for name in (*(table.name for table in extract.events), *extract.missing)}
    for name in custom_codes.tables:
        if name.casefold() not in table_names:
            raise IcuflowError(f"mapping.tables: {format_unknown_name('table', name, table_names.values())}")
    for codes in (custom_codes, *custom_codes.tables.values()):
        codes.validate_rules(dictionary)
    table_codes = {name.casefold(): codes for name, codes in custom_codes.tables.items()}
    events = tuple(
        _extend_table(table, custom_codes.merge_with(table_codes.get(table.name.casefold(), CodeMap())))
        for table in extract.events
    )
    return replace(extract, events=events, dictionary=dictionary)


def _extend_table(table: EventTable, codes: CodeMap) -> EventTable:
    selection = table.selection
    if table.has_code_columns:
        columns = {code: (code,) for code in codes.codes if selection.table.has_column(code)}
        selection = replace(selection, columns=columns | dict(selection.columns))
    if code_filter := selection.code_filter:
        code_filter = replace(code_filter, codes=code_filter.codes | set(codes.codes))
        selection = replace(selection, code_filter=None if codes.patterns else code_filter)
    return replace(table, selection=selection, codes=table.codes.merge_with(codes))
