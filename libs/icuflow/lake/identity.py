"""Record linkage between lakes: which stays and patients of one lake are also in another."""

from collections.abc import Mapping
from itertools import combinations, product

import polars as pl

from icuflow.cleaning.timestamps import UNDATED_ADMISSION

LENGTH_OF_STAY_HOURS = (pl.col("discharge_time") - pl.col("admit_time")).dt.total_seconds() / 3600

_SCHEMA: dict[str, pl.DataType] = {
    "stay_id": pl.String(),
    "patient_id": pl.String(),
    "admit_time": pl.Datetime("us", "UTC"),
    "age": pl.Float64(),
    "sex": pl.String(),
    "length_of_stay_hours": pl.Float64(),
}
_MAX_ADMISSION_OFFSET = pl.duration(hours=24)
"""Exclusive. It covers another time zone, or a date in place of a time."""
_MAX_BIRTH_YEAR_OFFSET = 2
_MIN_INEXACT_MATCH_RATE = 0.5
"""Age and sex agree by chance in a few percent of the stays of unrelated lakes."""
_MAX_CONFLICT_RATE = 0.1
_MIN_COMPARABLE_PATIENTS = 3


def link_lakes(stays_by_lake: Mapping[int, pl.DataFrame]) -> pl.DataFrame:
    """Assign keys that are equal for one patient, and for one stay, in every lake.

    Args:
        stays_by_lake: All stays of each lake, by lake number. Only `stay_id` and `patient_id` are required;
            `admit_time`, `age`, `sex` and `length_of_stay_hours` are the evidence for a link.

    Returns:
        One row for each input row: `lake_number`, `stay_id`, `patient_id`, `admit_time`, `patient_key` and
        `stay_key`. A key is the id, prefixed with the lowest number of a lake that holds that patient or stay.
    """
    lakes = {number: _select_link_columns(stays) for number, stays in sorted(stays_by_lake.items())}
    keys = {
        number: stays.select("stay_id", "patient_id", "admit_time", stay_lake=number, patient_lake=number)
        for number, stays in lakes.items()
    }
    links = [(pair, _match_ids(*(lakes[number] for number in pair))) for pair in combinations(lakes, 2)]
    # A chain of links has fewer steps than there are lakes, so this many passes reach the transitive closure.
    for _, ((first, second), (stay_ids, patient_ids)) in product(range(len(lakes) - 1), links):
        for source, target in ((first, second), (second, first)):
            keys[target] = _propagate_minimum(keys[source], keys[target], stay_ids, "stay_lake")
            keys[target] = _propagate_minimum(keys[source], keys[target], patient_ids, "patient_lake")
    return pl.concat(
        stays.select(
            "stay_id",
            "patient_id",
            "admit_time",
            lake_number=pl.lit(number, pl.Int32),
            patient_key=pl.format("{}:{}", "patient_lake", "patient_id"),
            stay_key=pl.format("{}:{}", "stay_lake", "stay_id"),
        )
        for number, stays in keys.items()
    )


def match_patients(first: pl.DataFrame, second: pl.DataFrame) -> pl.Series:
    """Return the patient ids that denote the same person in two tables of stays, as `link_lakes` takes them."""
    return _match_ids(_select_link_columns(first), _select_link_columns(second))[1]


def _select_link_columns(stays: pl.DataFrame) -> pl.DataFrame:
    return stays.select(
        (pl.col(name) if name in stays.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in _SCHEMA.items()
    )


def _match_ids(first: pl.DataFrame, second: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Return the stay ids and the patient ids that both lakes use for the same stay or person.

    A patient with a shared stay is one person. So is any other patient with an equal id, if the lakes number their
    patients alike: nearly all equal ids then agree in sex and year of birth, which reused ids such as 1, 2, 3 do not.
    """
    stays = _compare_stays(first, second)
    patients = _compare_patients(first, second).join(
        stays.group_by("patient_id").agg(has_shared_stay=pl.col("is_shared").any()), on="patient_id", how="left"
    )
    # Null: no stay id is in both lakes. False: an equal stay id denotes another stay, so that id is reused.
    has_shared_stay = pl.col("has_shared_stay")
    is_consistent = has_shared_stay.fill_null(pl.col("has_equal_demographics"))
    shares_id_space = (is_consistent.mean() >= 1 - _MAX_CONFLICT_RATE) & (
        has_shared_stay.any() | (is_consistent.count() >= _MIN_COMPARABLE_PATIENTS)
    )
    linked = patients.filter(has_shared_stay.fill_null(shares_id_space))
    return stays.filter("is_shared")["stay_id"], linked["patient_id"]


def _compare_stays(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Mark, as `is_shared`, the stays with equal stay and patient ids that are one stay.

    An equal admission time decides. A placeholder or a nearby time needs equal age and sex too.
    """
    offset = _compute_difference("admit_time")
    is_equal_time = offset == pl.duration(hours=0)
    is_exact = is_equal_time & (pl.col("admit_time") != UNDATED_ADMISSION.dt.replace_time_zone("UTC"))
    is_inexact = ~is_exact & (offset < _MAX_ADMISSION_OFFSET)
    has_conflict = pl.any_horizontal(
        _compute_difference("age") >= 1,
        pl.col("sex") != pl.col("sex_right"),
        is_equal_time & (_compute_difference("length_of_stay_hours") >= 1),
    ).fill_null(False)
    is_systematic = (~has_conflict).filter(is_inexact).mean() >= _MIN_INEXACT_MATCH_RATE
    return first.join(second, on=["stay_id", "patient_id"], how="inner").select(
        "stay_id", "patient_id", is_shared=(is_exact | (is_inexact & ~has_conflict & is_systematic)).fill_null(False)
    )


def _compare_patients(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """For each patient id of both lakes, `has_equal_demographics`: null if age or sex is unknown."""
    birth_year = pl.col("admit_time").dt.year() + pl.col("admit_time").dt.ordinal_day() / 365 - pl.col("age")
    left, right = (
        stays.group_by("patient_id").agg(pl.col("sex").min(), birth_year=birth_year.min()) for stays in (first, second)
    )
    is_same_age = _compute_difference("birth_year") <= _MAX_BIRTH_YEAR_OFFSET
    return left.join(right, on="patient_id", how="inner").select(
        "patient_id", has_equal_demographics=is_same_age & (pl.col("sex") == pl.col("sex_right"))
    )


def _compute_difference(column: str) -> pl.Expr:
    return (pl.col(column) - pl.col(f"{column}_right")).abs()


def _propagate_minimum(source: pl.DataFrame, target: pl.DataFrame, ids: pl.Series, column: str) -> pl.DataFrame:
    """Lower `column` of `target` to its value in `source`, in the rows whose id is among `ids`."""
    linked = source.filter(pl.col(ids.name).is_in(ids.implode())).group_by(ids.name).agg(_linked=pl.min(column))
    joined_rows = target.join(linked, on=ids.name, how="left", maintain_order="left")
    return joined_rows.with_columns(pl.min_horizontal(column, "_linked")).drop("_linked")
