"""The top-level settings of a study."""

from typing import Literal, Self

from pydantic import Field, model_validator

from icuflow.study.cohort import Cohort, Sampling
from icuflow.study.concepts import StudyConcepts
from icuflow.study.default_features import get_default_features
from icuflow.study.evaluation import Evaluation
from icuflow.study.families import get_family
from icuflow.study.features import FeatureGroup, NameList
from icuflow.study.models import ModelingSettings
from icuflow.study.outcome import Outcome
from icuflow.study.registry import Registry
from icuflow.study.soft_labels import SAMPLE_TIME_COLUMNS
from icuflow.study.validation import Training, Validation


class Study(ModelingSettings):
    """A validated study file."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    """Letters, digits, - and _. It names the experiment's runs and the registered models."""
    description: str = ""
    seed: int = Field(0, ge=0, lt=2**31)
    cohort: Cohort = Cohort()
    samples: Sampling = Sampling(every="24h")
    concepts: StudyConcepts = {}
    """Concepts that an expression derives at feature time, for use in features and scores."""
    features: tuple[FeatureGroup, ...] = Field(default_factory=tuple, min_length=1)
    """By default, windows over all of the lake's concepts, which depend on `samples`."""
    clock: Literal["known", "charted"] = "known"
    """`charted` ignores reporting delays, as most papers do. Such a model sees results before they existed."""
    allow_leakage: NameList = ()
    """Attributes, concepts, scores or `chronic_conditions` that are inputs although they leak the outcome."""
    outcome: Outcome
    monotone_risks: bool = True
    """Project each sample's calibrated risks so that they never decrease as the lookahead grows."""
    comparators: NameList = ()
    """Severity scores, by name or path, to evaluate alongside the models."""
    validation: Validation = Validation()
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    registry: Registry = Registry()

    @model_validator(mode="after")
    def _fill_default_features(self) -> Self:
        """Leave `features` out of `model_fields_set`, so that an override of `samples` selects the default again."""
        object.__setattr__(self, "features", self.features or get_default_features(self.samples))
        return self

    @model_validator(mode="after")
    def _validate_samples(self) -> Self:
        if self.samples.before_end and "stay" in self.outcome.lookaheads:
            raise ValueError("samples.before_end needs lookaheads of a fixed length, not `stay`.")
        if self.outcome.labels and self.validation.rolling:
            raise ValueError("validation.rolling needs labels at other times than the rows of outcome.labels have.")
        return self

    def list_soft_label_attributes(self) -> tuple[str, ...]:
        """Return the distinct stay attributes that the soft labels of any model read."""
        names = (name for config in self.fit_configs for name in config.soft_labels if name not in SAMPLE_TIME_COLUMNS)
        return tuple(dict.fromkeys(names))

    def list_scores(self) -> tuple[str, ...]:
        """Return the names or paths of the severity scores that are comparators or features."""
        return (*self.comparators, *(name for group in self.features for name in group.scores))

    def list_concepts(self) -> tuple[str, ...]:
        """Return the distinct concepts that the features, cohort, samples and points score cuts refer to."""
        names = [name for group in self.features for name in group.concepts if not group.selector]
        names += self.cohort.measured.concepts if self.cohort.measured else ()
        names += [self.samples.at_start_of] if self.samples.at_start_of else ()
        points_models = [model for model in self.models if get_family(model.family).has_points]
        cut_names = (name for model in points_models for name in model.settings.get("cuts", ()))
        attributes = {name for group in self.features for name in group.attributes}
        return tuple(dict.fromkeys([*names, *(name for name in cut_names if name not in attributes)]))
