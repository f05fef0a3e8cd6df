"""The data and fitted models that training passes to MLflow tracking."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from icuflow.cleaning.timestamps import TimeFormat
from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.features.definition import FeatureDefinition
from icuflow.models.risk_model import RiskModel
from icuflow.study.cohort import Cohort, Sampling


@dataclass(frozen=True)
class StudyData:
    """A description of a study's training data."""

    lake: str
    tables: Mapping[str, int]
    """The Delta version of each table read."""
    definition: FeatureDefinition
    dictionary: ConceptDictionary
    present: Collection[str]
    """The concepts that had any readings."""
    generated: bool
    """Whether the records came from the generator, and not from patients."""
    cohorts: Sequence[Cohort] = ()
    """The prospective criteria of the development and external cohorts."""
    rolling: Sampling | None = None
    """The sample times of the rolling validation."""
    time_format: TimeFormat | None = None
    """The lake's `time_zone` and `date_order`."""

    @property
    def records(self) -> str:
        """The value of the MLflow tag `records`."""
        return "generated" if self.generated else "real"


@dataclass(frozen=True)
class FittedModel:
    """One fit, with metrics from held-out patients only."""

    model: RiskModel
    metrics: Mapping[str, float]
    params: Mapping[str, object] = field(default_factory=dict)
    group_models: Mapping[str, RiskModel] | None = None
    """The models of the `LookaheadGroup` of `model`; by default `model` alone."""


@dataclass(frozen=True)
class ValidatedModel:
    """One family at one lookahead."""

    family: str
    lookahead: str
    final: FittedModel
    """Trained on every site. Its metrics are pooled over the folds."""
    folds: Mapping[str, FittedModel]
    """By the name of the held-out group, such as an ICU."""
