"""Parses hand-written YAML: keys are text, and only unambiguous scalars become numbers or booleans."""

import re
from typing import IO, Any

import yaml

_BOOLEAN_WORDS = {"yes": True, "on": True, "no": False, "off": False}
_TAG_PREFIX = "tag:yaml.org,2002:"
_DIGITS = r"(?:0|[1-9][0-9]*(?:_[0-9]{3})*)"
_SCALAR_PATTERNS = {
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": f"[-+]?{_DIGITS}",
    "float": rf"[-+]?(?:{_DIGITS}\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?{_DIGITS}[eE]-[0-9]+"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)",
}
"""YAML 1.1, which PyYAML follows, also reads NO as false, 010 as 8 and 1:30 as 90."""
_TYPOGRAPHIC_QUOTES = "“”„‘’‚«»"
_QUOTED_PATTERN = re.compile(f"[{_TYPOGRAPHIC_QUOTES}](.*)[{_TYPOGRAPHIC_QUOTES}]")
_REMEDIES = {
    "tab character": "Indent with spaces, not tabs.",
    "cannot start any token": "Indent with spaces, not tabs, and quote text that begins with % or @.",
    "alias": 'Quote text that begins with *, as in "*".',
    "UTF-8": "Save the file as UTF-8.",
    "mapping values are not allowed": "Check the indentation, and quote text that contains a colon.",
}


class _StrictLoader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {
        first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(("null", "merge", "timestamp"))]
        for first_character, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag.endswith("merge"):
                continue
            key.tag, name = _TAG_PREFIX + "str", _parse_text(self, key)
            if name in keys:  # PyYAML would keep the last
                raise _build_error(key, f"'{name}' is given twice")
            if node.flow_style and value.tag.endswith("null") and not value.value:
                raise _build_error(
                    key,
                    f"'{name}' has no value. Put a space after each colon, write decimals with a point, and put "
                    "straight quotes around text that contains a comma",
                )
            keys.add(name)
        return super().construct_mapping(node, deep)


def _parse_text(loader: _StrictLoader, node: yaml.ScalarNode) -> str:
    if node.style:
        return node.value
    if quote_match := _QUOTED_PATTERN.fullmatch(node.value):
        return quote_match[1]
    if node.value.startswith(tuple(_TYPOGRAPHIC_QUOTES)):
        raise _build_error(node, 'a typographic quote is not closed. Use straight quotes (")')
    if node.value.startswith("\N{NO-BREAK SPACE}"):
        raise _build_error(node, "the text begins with a no-break space. Indent with plain spaces")
    return node.value.rstrip("\N{NO-BREAK SPACE}")


def _parse_timestamp(loader: _StrictLoader, node: yaml.ScalarNode) -> Any:
    try:
        return loader.construct_yaml_timestamp(node)
    except ValueError:
        raise _build_error(node, f"'{node.value}' is not a valid date. Write it as YYYY-MM-DD") from None


def _build_error(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


for _name, _pattern in _SCALAR_PATTERNS.items():
    _StrictLoader.add_implicit_resolver(_TAG_PREFIX + _name, re.compile(f"(?:{_pattern})$"), None)
_StrictLoader.add_constructor(_TAG_PREFIX + "str", _parse_text)
_StrictLoader.add_constructor(_TAG_PREFIX + "timestamp", _parse_timestamp)


def parse_boolean_word(value: Any) -> Any:
    """Return the boolean that yes, no, on or off stands for, or else `value`. Call it where a boolean is expected."""
    return _BOOLEAN_WORDS.get(value.lower(), value) if isinstance(value, str) else value


def parse_yaml(source: str | IO[bytes]) -> Any:
    """Return the document in `source`. Raises ValueError with the line, the cause and the remedy if it is invalid."""
    try:
        return yaml.load(source, _StrictLoader)
    except yaml.YAMLError as error:
        message = " ".join(str(error).split())
        remedy = next((remedy for symptom, remedy in _REMEDIES.items() if symptom in message), "")
        raise ValueError(f"{message}. {remedy}".rstrip()) from None
