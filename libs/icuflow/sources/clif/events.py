"""The transforms of CLIF's measurements. Each takes a batch, the table's `CodeResolver` and the options."""

from hashlib import blake2b

import polars as pl

from icuflow.cleaning.ids import trim_cells
from icuflow.cleaning.timestamps import parse_times
from icuflow.cleaning.wide_tables import unpivot_columns
from icuflow.readers.batch import ROW_INDEX
from icuflow.sources.clif.codes import CodeResolver, normalize_categories
from icuflow.sources.clif.options import ClifOptions

_BLOOD_PATTERN = "blood|plasma|serum|^(arterial|venous|capillary)$"
_OTHER_FLUID_PATTERN = r"(?:^|_)(urine|pleural|peritoneal|ascites|bal|lavage|csf|fluid)(?:_|$)"
_UNTESTABLE_PATTERN = r"(?i)^\s*(0(\.0+)?|\d?\s*n?t)\s*$|\bett\b|intubat|tube|trach|untestable|not testable"
_INVASIVE_MODES = ("acvc", "prvc", "simv", "aprv")
_MASK_DEVICES = ("nippv", "cpap")
_CODE, _VALUE = pl.col("code"), pl.col("value")


def transform_readings(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch whose rows need only their code."""
    return resolver.resolve_codes(rows)


def transform_occurrences(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of cultures or airways, whose rows have no value."""
    return resolver.resolve_codes(rows).with_columns(_CODE.fill_null("other"), value=1)


def transform_vitals(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of vitals. Without a bedside time, the entry time is the only one."""
    return resolver.resolve_codes(_fill_times(rows))


def transform_labs(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of labs. Rows with one category, name, panel and draw time are versions of one result."""
    # Version 2.1 has only analytes of blood, and often leaves the specimen empty.
    stated_specimen = pl.col("specimen").replace(["unknown", "missing"], None)
    named_fluids = (pl.col(name).str.extract(_OTHER_FLUID_PATTERN) for name in ("specimen_name", "panel", "name"))
    specimen = pl.coalesce(stated_specimen, *named_fluids)
    other_fluid = pl.when(~specimen.str.contains(_BLOOD_PATTERN)).then(specimen)
    rows = resolver.resolve_codes(_fill_times(rows), other_fluid, result=_hash_tests)
    result = pl.col("result") ^ parse_times(rows, "time", options).to_instants().dt.epoch("us")
    # A pending row has no time at which it could withdraw the final one.
    is_pending = find_empty_cells(rows["known"])
    has_number = pl.coalesce(pl.col("value", "text").cast(pl.Float64, strict=False).fill_nan(None)).is_not_null()
    return rows.with_columns(
        pl.col("unit").cast(pl.String).replace("(no units)", None),
        result=pl.when(has_number | ~is_pending).then(result),
        is_laboratory=True,
    )


def transform_assessments(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of patient_assessments. A verbal response that a tube prevents gets a code of its own."""
    rows = resolver.resolve_codes(rows)
    texts = [trim_cells(rows[name]) for name in ("value", "category_text", "text")]
    is_untestable = pl.any_horizontal(text.str.contains(_UNTESTABLE_PATTERN) for text in texts[:2])
    is_untestable |= texts[0].is_null() & texts[2].str.contains(_UNTESTABLE_PATTERN)
    return rows.with_columns(
        code=pl.when(_CODE == "gcs_verbal", is_untestable).then(pl.lit("gcs_verbal_untestable")).otherwise(_CODE),
        text=pl.coalesce(texts),
    ).drop("category_text")


def transform_settings(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of a table with a column for each setting. The column's name is the code."""
    return unpivot_columns(rows, rows.drop("admission_id", "time", ROW_INDEX).columns)


def transform_respiratory_support(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of respiratory_support. A row without a device may imply one by its mode or its flow."""
    rows = rows.with_columns(normalize_categories(rows[name]) for name in ("device_category", "mode_category"))
    device, mode = pl.col("device_category"), pl.col("mode_category")
    has_flow = pl.col("lpm_set").cast(pl.Float64, strict=False).fill_nan(None) > 0
    implied_device = pl.when(mode.is_in(_INVASIVE_MODES)).then(pl.lit("imv")).when(has_flow).then(pl.lit("oxygen"))
    rows = rows.with_columns(
        device.fill_null(implied_device),
        mode_category=pl.when(device.is_in(_MASK_DEVICES), mode.is_not_null()).then(pl.lit("mask")).otherwise(mode),
    )
    is_fraction = (_CODE == "fio2_set") & (_VALUE.cast(pl.Float64, strict=False) <= 1)
    return transform_settings(rows, resolver, options).with_columns(unit=pl.when(is_fraction).then(pl.lit("fraction")))


def transform_outputs(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of output. A row of the group urine is urine whatever its category."""
    category = normalize_categories(rows["code"])
    is_unlisted = ~category.is_in(list(resolver.builtin_codes | resolver.local_codes)).fill_null(False)
    is_other_urine = (normalize_categories(rows["group"]) == "urine") & is_unlisted
    rows = rows.with_columns(code=pl.when(is_other_urine).then(pl.lit("urinary_other")).otherwise(category))
    return resolver.resolve_codes(rows.drop("group"))


def transform_fluids(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of intake_output, of version 2.1, which has only the site's name for each fluid."""
    is_intake = pl.col("direction").is_in(["1", "1_0", "true", "in"])
    rows = rows.with_columns(name=pl.lit(None, pl.String))
    return resolver.resolve_codes(rows, pl.when(is_intake).then(pl.lit("intake")))


def find_empty_cells(cells: pl.Series) -> pl.Series:
    """Return whether each of `cells` is null, or text that stands for a missing value."""
    return (trim_cells(cells).replace("", None) if cells.dtype == pl.String else cells).is_null()


def _fill_times(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill an empty `time` of `rows` from `known`."""
    times, known_times = rows["time"], rows["known"]
    is_empty = find_empty_cells(times)
    if is_empty.all():
        return rows.with_columns(time=known_times)
    if not (is_empty & known_times.is_not_null()).any():
        return rows
    if times.dtype != known_times.dtype:
        times, known_times = times.cast(pl.String), known_times.cast(pl.String)
    return rows.with_columns(time=known_times.zip_with(is_empty, times))


def _hash_tests(tests: pl.DataFrame) -> pl.Series:
    """Return a hash of each of `tests` that is the same in every release of Polars, since a lake stores it."""
    keys = tests.select(pl.concat_str(pl.col("code", "name", "panel").fill_null(""), separator=" ")).to_series()
    digests = (blake2b(key.encode(), digest_size=8).digest() for key in keys)
    return pl.Series([int.from_bytes(digest, signed=True) for digest in digests], dtype=pl.Int64)
