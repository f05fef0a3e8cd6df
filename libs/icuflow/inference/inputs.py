"""Matches a model's inputs and cohort criteria with the contents of a lake."""

import pyarrow as pa

from icuflow.errors import IcuflowError
from icuflow.features.attributes import list_admission_attributes, list_chronic_conditions
from icuflow.lake.lake import Lake
from icuflow.progress import print_warning
from icuflow.serving.package import PackagedModel, PackageManifest
from icuflow.serving.status import get_prospective_cohort, list_cohort_attributes
from icuflow.study.cohort import Cohort
from icuflow.timelines.batch import READ_COLUMNS
from icuflow.timelines.schema import OBSERVED_FROM, STAYS_SCHEMA


def resolve_input_columns(package: PackagedModel, lake: Lake, stays: pa.Table) -> list[str]:
    """Return the columns of the timelines table that `package` reads from `lake`, whose stays table is `stays`.

    Raises IcuflowError if `lake` lacks an input that the model relies on, or defines it with another unit or kind.
    """
    non_null_columns = {name for name in stays.column_names if stays[name].null_count < stays.num_rows}
    conditions = set(list_chronic_conditions(True, stays)).intersection(package.manifest.definition.attributes)
    available = non_null_columns - (set(lake.manifest.source.hindsight) - {condition.name for condition in conditions})
    _require_inputs(package.manifest, lake, {*available, *lake.manifest.source.declared_inputs})
    attributes = [name for name in (*package.attributes, OBSERVED_FROM) if name in available]
    return list(dict.fromkeys([*STAYS_SCHEMA.names, *attributes, *READ_COLUMNS]))


def get_lake_cohort(cohort: Cohort, lake: Lake, stays: pa.Table) -> Cohort:
    """Return the prospective criteria of `cohort` that can be evaluated in `lake`, whose stays table is `stays`."""
    candidates = list_admission_attributes(stays.schema, lake.manifest.source.hindsight)
    attributes = [name for name in candidates if stays[name].null_count < stays.num_rows]
    return get_prospective_cohort(cohort, attributes, lake.manifest.present)


def get_scoring_cohorts(manifest: PackageManifest, lake: Lake, stays: pa.Table) -> tuple[Cohort, ...]:
    """Return the cohorts of `manifest` as `lake` can evaluate them, and warn of attributes that it lacks."""
    cohorts = tuple(get_lake_cohort(cohort, lake, stays) for cohort in manifest.cohorts)
    if missing := sorted({*list_cohort_attributes(manifest.cohorts)} - {*list_cohort_attributes(cohorts)}):
        print_warning(
            f"the model's cohort criteria on {', '.join(missing)} are not applied: the lake has no values at admission."
        )
    return cohorts


def _require_inputs(manifest: PackageManifest, lake: Lake, attributes: set[str]) -> None:
    trigger_concept = manifest.definition.samples.at_start_of
    required = dict.fromkeys([*manifest.relies_on, *([trigger_concept] if trigger_concept else [])])
    if missing := [name for name in required if name not in {*lake.manifest.present, *attributes}]:
        raise IcuflowError(
            f"The model relies on {', '.join(missing)}, of which the lake at {lake.location} has no values. "
            "Map them at ingest, or train a model without them."
        )
    for name in (name for name in manifest.relies_on if name in manifest.concepts):
        expected, actual = manifest.concepts[name], lake.manifest.concepts[name]
        if (expected.unit, expected.kind) != (actual.unit, actual.kind):
            raise IcuflowError(
                f"The model defines {name} as '{expected.unit}' ({expected.kind}), and the lake as '{actual.unit}' "
                f"({actual.kind}). Ingest with the model's definition, or train on this lake."
            )
