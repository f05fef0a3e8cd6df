"""FHIR's data types as Polars types, and functions of references, codings and ids."""

import zlib

import numpy as np
import polars as pl
import pyarrow as pa

TEXT = pl.String()
CODING = pl.Struct({"system": TEXT, "code": TEXT, "display": TEXT})
CONCEPT = pl.Struct({"coding": pl.List(CODING), "text": TEXT})
IDENTIFIER = pl.Struct({"system": TEXT, "value": TEXT})
REFERENCE = pl.Struct({"reference": TEXT, "identifier": IDENTIFIER})
NAMED_REFERENCE = pl.Struct({**REFERENCE.to_schema(), "display": TEXT})
PERIOD = pl.Struct({"start": TEXT, "end": TEXT})
QUANTITY = pl.Struct({"value": pl.Float64(), "unit": TEXT, "code": TEXT})
META = pl.Struct({"lastUpdated": TEXT})

IDENTIFIER_PREFIX = "?identifier="
"""With `system|value`, the key of a reference by identifier."""
PARTIAL_DATE = r"^\d{4}(-\d\d)?$"

_WORD_BYTES = 8
_BYTE_MASKS = np.array([2 ** (8 * byte_count) - 1 for byte_count in range(_WORD_BYTES + 1)], np.uint64)


def get_field(path: str) -> pl.Expr:
    """Return the field at the dotted `path`, such as `period.start`. The name `0` selects a list's first item."""
    column, *names = path.split(".")
    expression = pl.col(column)
    for name in names:
        expression = expression.list.first() if name == "0" else expression.struct.field(name)
    return expression


def get_display(concept: pl.Expr) -> pl.Expr:
    """Return the text of a CodeableConcept, or else the display text of its first coding."""
    return pl.coalesce(
        concept.struct.field("text"), concept.struct.field("coding").list.first().struct.field("display")
    )


def has_coding(concept: pl.Expr, code_pattern: str) -> pl.Expr:
    """Return whether a CodeableConcept has a code that matches the regular expression `code_pattern`."""
    is_match = pl.element().struct.field("code").str.contains(code_pattern)
    return concept.struct.field("coding").list.eval(is_match).list.any().fill_null(False)


def format_identifier(identifier: pl.Expr) -> pl.Expr:
    """Return the key by which references name the resource that has `identifier`."""
    system, value = identifier.struct.field("system"), identifier.struct.field("value")
    return pl.concat_str(pl.lit(IDENTIFIER_PREFIX), system.fill_null(""), pl.lit("|"), value)


def parse_references(references: pl.Series, aliases: pl.DataFrame | None = None) -> pl.Series:
    """Return the id that each of `references` names, or its identifier's key. `aliases` replaces a `key` by a `target`.

    A reference may be relative, absolute, versioned, a `urn:uuid:`, a search by identifier, or only an identifier.
    """
    texts = references.struct.field("reference")
    if texts.null_count() > references.null_count():
        texts = texts.fill_null(pl.select(format_identifier(pl.lit(references.struct.field("identifier")))).to_series())
    text, distinct_texts = pl.col("reference"), texts.unique().drop_nulls()
    query = text.str.extract(r"(\?identifier=.*)").str.replace_many(
        ["%7C", "%3A", "%2F"], ["|", ":", "/"], ascii_case_insensitive=True
    )
    resource_id = text.str.replace(r"/_history/[^/]*$", "").str.replace(r"^(.*/|urn:uuid:)", "")
    keys = distinct_texts.to_frame().select(pl.coalesce(query, resource_id)).to_series()
    if aliases is not None:
        keys = apply_aliases(keys, aliases)
    if keys.is_empty():
        return texts.alias(references.name)
    return texts.replace_strict(distinct_texts, keys, default=None, return_dtype=TEXT).alias(references.name)


def apply_aliases(keys: pl.Series, aliases: pl.DataFrame) -> pl.Series:
    """Replace each of `keys` that is a `key` of `aliases` with its `target`."""
    matches = aliases.filter(pl.col("key").is_in(keys.implode()))
    return keys.replace(matches["key"], matches["target"]) if len(matches) else keys


def hash_resource_ids(ids: pl.Series, resource_type: str) -> pl.Series:
    """Return a 64-bit hash of each of `ids` of `resource_type`. Lakes store it, so it must never change.

    Every resource has a distinct id, and BLAKE2 in Python would take longer than parsing it. Here all ids advance
    together by one 8-byte word, which the finalizer of SplitMix64 mixes in.
    """
    array = ids.fill_null("").rechunk().to_arrow().cast(pa.large_string())
    offsets = np.frombuffer(array.buffers()[1], np.int64)[array.offset : array.offset + len(array) + 1]
    data = bytes(array.buffers()[2] or b"") + bytes(_WORD_BYTES)
    words = np.ndarray(len(data) - _WORD_BYTES + 1, "<u8", data, strides=(1,))
    starts, lengths = offsets[:-1], np.diff(offsets)
    hashes = lengths.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(zlib.crc32(resource_type.encode()))
    indices: np.ndarray | slice = slice(None)
    for position in range(0, lengths.max(initial=0), _WORD_BYTES):
        if position >= lengths.min():
            indices = np.flatnonzero(lengths > position)
        masks = _BYTE_MASKS[np.minimum(lengths[indices] - position, _WORD_BYTES)]
        state = hashes[indices] ^ (words[starts[indices] + position] & masks)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        hashes[indices] = state ^ (state >> 31)
    return pl.Series("result", hashes.view(np.int64)).set(ids.is_null(), None)
