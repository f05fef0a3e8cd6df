"""A stay's age, diagnosis groups, comorbidities and admission type."""

from functools import cache

import polars as pl

from icuflow.settings import Settings, list_builtin_configs, read_yaml


class DiagnosisGroup(Settings):
    """The codes and texts that identify a group of diagnoses."""

    icd9: str = ""
    """Space-separated code prefixes and ranges of prefixes."""
    icd10: str = ""
    eicu: tuple[str, ...] = ()
    """Substrings of eICU's diagnosis text."""

    def match_code(self, version: pl.Expr, code: pl.Expr) -> pl.Expr:
        is_icd9_match = (version == 9) & _match_prefixes(code, self.icd9)
        return is_icd9_match | ((version == 10) & _match_prefixes(code, self.icd10))

    def match_text(self, text: pl.Expr) -> pl.Expr:
        return text.str.contains_any(pl.lit(list(self.eicu), pl.List(pl.String)))


class StayAttributes(Settings):
    """The content of conf/sources/stay-attributes.yaml."""

    diagnosis_groups: dict[str, DiagnosisGroup]
    acute: tuple[str, ...]
    """The groups that are not chronic conditions."""
    surgical_services: tuple[str, ...]
    scheduled_admissions: tuple[str, ...]
    admitted_from: dict[str, tuple[str, ...]]


@cache
def load_stay_attributes() -> StayAttributes:
    """Load the built-in definitions of the stay attributes."""
    path = list_builtin_configs("sources")["stay-attributes"]
    return StayAttributes.parse(read_yaml(path), path.name)


def flag_diagnoses_by_code(diagnoses: pl.DataFrame, key: str) -> pl.DataFrame:
    """Return a row for each `key` of `diagnoses`, with a flag for each group, from `icd_version` and `icd_code`."""
    groups = load_stay_attributes().diagnosis_groups
    version = pl.col("icd_version").cast(pl.Int32, strict=False)
    code = pl.col("icd_code").cast(pl.String).str.replace_all(r"[.\s]", "").str.to_uppercase()
    rows = diagnoses.select(key, version, code).drop_nulls()
    codes = rows.select("icd_version", "icd_code").unique()
    codes = codes.with_columns(
        group.match_code(pl.col("icd_version"), pl.col("icd_code")).alias(name) for name, group in groups.items()
    )
    return rows.join(codes, on=["icd_version", "icd_code"], how="inner").group_by(key).agg(pl.col(*groups).any())


def flag_diagnoses_by_text(diagnoses: pl.DataFrame, key: str) -> pl.DataFrame:
    """Return the same as `flag_diagnoses_by_code`, from eICU's diagnosis text in the column `wording`."""
    groups = load_stay_attributes().diagnosis_groups
    flags = (group.match_text(pl.col("wording").cast(pl.String)).alias(name) for name, group in groups.items())
    return diagnoses.select(key, *flags).group_by(key).agg(pl.all().any())


def compute_age(time: pl.Expr, birth_time: pl.Expr) -> pl.Expr:
    """Return the age at `time`, in completed years since `birth_time`."""
    is_before_birthday = time.dt.strftime("%m%d") < birth_time.dt.strftime("%m%d")
    return time.dt.year() - birth_time.dt.year() - is_before_birthday.cast(pl.Int32)


def classify_admission_source(location: pl.Expr) -> pl.Expr:
    """Map a source's admission `location` to a category of `admitted_from`; null if it is not listed."""
    groups = load_stay_attributes().admitted_from
    categories = {name: category for category, names in groups.items() for name in names}
    return location.replace_strict(categories, default=None, return_dtype=pl.String).alias("admitted_from")


def classify_admission_type(surgical: pl.Expr, scheduled: pl.Expr) -> pl.Expr:
    """Return the `admission_type` that the severity scores use, from two flags; null where `surgical` is null."""
    surgery_type = pl.when(scheduled).then(pl.lit("scheduled_surgical")).otherwise(pl.lit("unscheduled_surgical"))
    return pl.when(surgical).then(surgery_type).when(~surgical).then(pl.lit("medical")).alias("admission_type")


def classify_mimic_admission_type(stated_type: pl.Expr, first_service: pl.Expr) -> pl.Expr:
    """Return the `admission_type` from MIMIC's admissions.admission_type and earliest services.curr_service."""
    config = load_stay_attributes()
    is_surgical = first_service.is_in(config.surgical_services)
    return classify_admission_type(is_surgical, stated_type.is_in(config.scheduled_admissions))


def _match_prefixes(code: pl.Expr, prefixes: str) -> pl.Expr:
    ranges = [(entry.partition("-")[0], entry.rpartition("-")[2]) for entry in prefixes.split()]
    conditions = (
        code.str.head(len(lower)).is_between(pl.lit(lower), pl.lit(upper)) & (code.str.len_chars() >= len(lower))
        for lower, upper in ranges
    )
    return pl.any_horizontal(pl.lit(False), *conditions)
