"""The LOINC codes and OMOP ids of the built-in concepts, and the standard spellings of units, from conf/standards."""

from collections.abc import Mapping
from functools import cache
from typing import Literal

from icuflow.cleaning.code_maps import CodeMap, CodeRule
from icuflow.settings import Settings, list_builtin_configs, read_yaml

Vocabulary = Literal["loinc", "omop"]


class StandardCode(CodeRule):
    """A rule with the code that it applies to, in each vocabulary that has one."""

    loinc: str | None = None
    omop: int | None = None


class StandardUnit(Settings):
    unit: str
    """icuflow's spelling."""
    ucum: str
    omop: int | None = None


@cache
def list_standard_codes() -> Mapping[str, tuple[StandardCode, ...]]:
    """Return the codes of each concept. The first is the most general one, and is in the concept's own unit."""
    path = list_builtin_configs("standards")["codes"]
    return {
        name: tuple(StandardCode.parse({"concept": name, **entry}, f"{path.name}, {name}") for entry in entries)
        for name, entries in read_yaml(path).items()
    }


@cache
def list_standard_units() -> tuple[StandardUnit, ...]:
    """Return the units. Of several entries for one `unit`, the first is the usual one."""
    path = list_builtin_configs("standards")["units"]
    return tuple(StandardUnit.parse(entry, path.name) for entry in read_yaml(path))


def find_standard_unit(unit: str) -> StandardUnit | None:
    """Return the usual entry for icuflow's spelling `unit`, or None."""
    return next((entry for entry in list_standard_units() if entry.unit == unit), None)


@cache
def load_standard_codes(vocabulary: Vocabulary) -> CodeMap:
    """Return the code map for `vocabulary`. Its units are the UCUM codes and, for OMOP, the unit ids too."""
    codes: dict[str, tuple[CodeRule, ...]] = {}
    for entry in (entry for entries in list_standard_codes().values() for entry in entries):
        if code := getattr(entry, vocabulary):
            rule = CodeRule.model_validate(entry.model_dump(exclude={"loinc", "omop"}, exclude_unset=True))
            codes[str(code)] = (*codes.get(str(code), ()), rule)
    units = {entry.ucum: entry.unit for entry in reversed(list_standard_units())}
    if vocabulary == "omop":
        units |= {str(entry.omop): entry.unit for entry in list_standard_units() if entry.omop}
    return CodeMap(codes=codes, units=units)
