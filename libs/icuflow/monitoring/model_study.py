"""The study that selects and labels a registered model's samples in a monitored lake."""

from collections.abc import Sequence

from icuflow.cohort.feasibility import validate_outcome_inputs, validate_outcome_units
from icuflow.errors import IcuflowError
from icuflow.features.materialization import read_user_tables
from icuflow.lake.lake import Lake
from icuflow.study.cohort import Sampling
from icuflow.study.default_features import get_default_features
from icuflow.study.loading import load_study
from icuflow.study.outcome import Outcome
from icuflow.study.study import Study
from icuflow.tracking.monitoring import RegisteredModel

_TABLE_KEY_PREFIXES = ("outcome.", "samples.")


def load_model_study(
    model: RegisteredModel, lake: Lake, overrides: Sequence[str], other_lookaheads: Sequence[str]
) -> Study:
    """Return the study of `model` with its own lookahead first, and then only `other_lookaheads`.

    Raises IcuflowError for disallowed `overrides`.
    """
    study, manifest = model.study.study, model.package.manifest
    tables = {"outcome.onsets": study.outcome.onsets, "outcome.labels": study.outcome.labels}
    tables["samples.times"] = None if study.outcome.labels else study.samples.times
    table_keys = [key for key, path in tables.items() if path]
    for override in overrides:
        if not override.startswith(("cohort", "evaluation", "calibration", *table_keys)):
            raise IcuflowError(
                f"'{override}' changes the model's study. Set only cohort, evaluation or calibration"
                + "".join(f", or {key}" for key in table_keys)
                + "."
            )
    outcome = study.outcome.model_copy(update={"lookaheads": (manifest.about.lookahead, *other_lookaheads)})
    # The model stores its own features, and the comparators' files may no longer exist.
    update = {"outcome": outcome, "comparators": (), "features": get_default_features(study.samples)}
    return load_study(study.model_copy(update=update), overrides, {**manifest.concepts, **lake.manifest.concepts})


def find_label_error(study: Study, lake: Lake, overrides: Sequence[str]) -> str | None:
    """Return the reason why `lake` cannot give the labels of `study`, or None if it can.

    A table that `overrides` names is not checked, so that an invalid one remains an error.
    """
    manifest, outcome, stays = lake.manifest, study.outcome, lake.read("stays")
    try:
        validate_outcome_inputs(outcome, manifest.source, manifest.present, stays)
        validate_outcome_units(outcome, manifest.concepts)
        if (outcome.onsets or outcome.labels) and not any(item.startswith(_TABLE_KEY_PREFIXES) for item in overrides):
            read_user_tables(study, manifest, stays)
    except IcuflowError as error:
        return str(error)
    return None


def replace_outcome(study: Study, schedule: Sampling) -> Study:
    """Return `study` with the outcome `hospital_death`, which every lake supports. Its labels must be ignored.

    The model's scoring `schedule` replaces sample times that come from a table.
    """
    lookaheads = study.outcome.lookaheads if study.samples.before_end else ("stay",)
    outcome = Outcome(lookaheads=lookaheads, **study.outcome.model_dump(include={"transfer", "icu_death_grace"}))
    return study.model_copy(update={"outcome": outcome, "samples": schedule if study.samples.times else study.samples})
