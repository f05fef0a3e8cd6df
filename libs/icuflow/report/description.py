"""The metadata of the run that a report describes."""

from typing import Any

from pydantic import Field

from icuflow.settings import Settings
from icuflow.study.cohort import Sampling
from icuflow.study.evaluation import Evaluation
from icuflow.study.outcome import Outcome
from icuflow.study.validation import Validation
from icuflow.study.wording import format_sampling, format_validation


class FinalModel(Settings):
    """What training selected for a registered model."""

    threshold: float
    calibration_split: str
    feature_count: int
    settings: dict[str, Any]
    """The family's settings, after tuning and early stopping."""


class RunDescription(Settings):
    """Everything that a report shows besides the results. It is stored as results/run.json."""

    study: dict[str, Any]
    """The study's settings, as JSON."""
    source: str
    """The name of the records' format, such as mimic-iv."""
    generated: bool
    """Whether any of the records came from `icuflow synth`."""
    features: int
    """The number of feature columns."""
    model_uris: dict[str, str] = Field(default_factory=dict)
    """The model URIs, keyed by a label such as `xgboost, 24h`."""
    final_models: dict[str, FinalModel] = Field(default_factory=dict)
    """Keyed like `model_uris`. Runs of release 0.1.0 have none."""
    provenance: dict[str, str] = Field(default_factory=dict)
    """Identifiers such as the run id, the code version and the table versions."""
    warnings: tuple[str, ...] = ()
    cards: dict[str, str] = Field(default_factory=dict)
    """The bedside card of each derived points score as plain text, keyed like `model_uris`."""
    is_trained: bool = True
    """False if the run evaluates risks that were computed elsewhere, so the study's training settings do not apply."""

    @property
    def evaluation(self) -> Evaluation:
        """The study's evaluation settings."""
        return Evaluation.model_validate(self.study.get("evaluation", {}))

    @property
    def outcome(self) -> Outcome:
        """The study's outcome."""
        return Outcome.model_validate(self.study["outcome"])

    @property
    def samples(self) -> Sampling:
        """The study's sample times."""
        return Sampling.model_validate(self.study["samples"])

    @property
    def has_patient_weights(self) -> bool:
        """Whether the metrics weight each sample by the inverse of its patient's sample count."""
        return bool(self.study.get("weights", {}).get("patients"))

    @property
    def schedule(self) -> str:
        """The sample times, as an adverbial phrase."""
        return format_sampling(self.samples, self.outcome)

    @property
    def summary(self) -> str:
        """Two sentences on the outcome, the sample times, the features and the validation scheme."""
        validation = format_validation(Validation.model_validate(self.study["validation"]))
        inputs = f"from {self.features:,} features of" if self.is_trained else "with a model trained elsewhere, in"
        return (
            f"Predicting {self.outcome.format_title()} {inputs} {self.source} records, {self.schedule}. "
            f"Validation: {validation}."
        )
