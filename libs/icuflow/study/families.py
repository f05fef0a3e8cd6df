"""The registry of model families, and the settings and capabilities of the built-in ones.

A family names its learner and estimator by import path, so validating a study imports no machine learning library.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from icuflow.errors import IcuflowError
from icuflow.plugins import list_plugins, load_plugin
from icuflow.settings import Settings

if TYPE_CHECKING:
    from icuflow.models.families.interface import Estimator, Learner

Proportion = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
EarlyStoppingRounds = Annotated[int, Field(ge=0, le=10_000)]

MAX_CUT_COUNT = 200

_ENTRY_POINT_GROUP = "icuflow.model_families"
_PROBABILITY_MARGIN = 1e-4


@dataclass(frozen=True)
class ModelFamily:
    """A kind of model with its capabilities: the value of an entry point in the group `icuflow.model_families`."""

    settings_class: type[Settings]
    """Validates a model's `settings` key and supplies the defaults."""
    estimator_path: str
    """The `Estimator` subclass, as `module:Class`."""
    learner_path: str = ""
    """The `Learner` subclass, as `module:Class`. A family with members has none."""
    output: Literal["log_odds", "probability"] = "log_odds"
    """The scale of `Estimator.predict_raw`. Only a family that outputs log-odds can be a member of an ensemble."""
    needs_scaling: bool = False
    """Whether the input must be standardized, which also imputes its missing values."""
    supports_missing_values: bool = False
    """Whether the input may contain NaN. If not, `impute: auto` imputes medians."""
    supports_soft_labels: bool = False
    """Whether the learner fits the fractional `FitData.targets`."""
    supports_data_parallel: bool = False
    """Whether XGBoost's distributed training can replace the learner. It needs `XGBoostSettings` and `TreeModel`."""
    supports_sampling: bool = False
    """Whether the learner is as accurate on a small weighted sample, so that `max_rows: auto` may draw one."""
    shares_binned_matrix: bool = False
    """Whether the learner ignores rows of weight 0, so that all lookaheads can share a matrix in `FitData.cache`."""
    has_points: bool = False
    """Whether the estimator is a points score, which implements `compute_points`."""
    default_members: tuple[str, ...] = ()
    """The families to average unless a study lists `members`. Empty for a family that cannot have members."""
    validates_config: bool = False
    """Whether loading a study imports the learner and calls its `validate_config`."""

    def load_learner(self) -> "type[Learner]":
        """Import and return the class that trains this family."""
        return resolve_name(self.learner_path)

    def load_estimator(self, files: Mapping[str, bytes]) -> "Estimator":
        """Deserialize a fitted estimator from the contents of its `files`, keyed by file name."""
        return resolve_name(self.estimator_path).from_files(files)

    def to_log_odds(self, raw: np.ndarray) -> np.ndarray:
        """Convert the estimator's `raw` output to finite log-odds."""
        return raw if self.output == "log_odds" else convert_to_log_odds(raw)


def convert_to_log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Return the log-odds of `probabilities`, which are first scaled away from 0 and 1 to keep the result finite."""
    from scipy.special import logit

    return logit(_PROBABILITY_MARGIN + (1 - 2 * _PROBABILITY_MARGIN) * probabilities.clip(0, 1))


def convert_to_probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Invert `convert_to_log_odds`."""
    from scipy.special import expit

    return ((expit(log_odds) - _PROBABILITY_MARGIN) / (1 - 2 * _PROBABILITY_MARGIN)).clip(0, 1)


def list_families() -> list[str]:
    """Return the names of the registered model families, the built-in ones first."""
    return list_plugins(_ENTRY_POINT_GROUP)


@cache
def get_family(name: str) -> ModelFamily:
    """Return the family registered as `name`, or raise IcuflowError if it is unknown or cannot be loaded."""
    family = load_plugin(_ENTRY_POINT_GROUP, name)
    if not isinstance(family, ModelFamily):
        raise IcuflowError(f"{_ENTRY_POINT_GROUP}: '{name}' must be a ModelFamily; got {type(family).__name__}.")
    return family


class XGBoostSettings(Settings):
    """The settings of `xgboost`. All but the first two are XGBoost parameters."""

    trees: int = Field(1000, ge=1, le=20_000)
    """The maximum number of trees; early stopping selects how many are kept."""
    early_stopping: EarlyStoppingRounds = 30
    """Stop after this many trees without a lower held-out loss; 0 disables early stopping."""
    learning_rate: Proportion | None = None
    """By default 0.08, or 0.04 with early stopping, 100 columns or more, and fewer than 3,000 event rows."""
    max_depth: int | None = Field(None, ge=1, le=20)
    """By default from 3 to 5, growing with the number of patients with the event."""
    min_child_weight: NonNegative | None = None
    """By default 1% of the event rows, from 0.5 to 5: a small cohort could not split at 5."""
    subsample: Proportion = 0.7
    colsample_bytree: Proportion | None = None
    """By default about 20 columns, from 15% to 80% of them."""
    gamma: NonNegative = 0
    reg_lambda: NonNegative | None = None
    """By default 10% of the event rows, from 1 to 50."""
    reg_alpha: NonNegative = 0
    max_bin: int = Field(64, ge=2, le=1024)


class PenaltySettings(Settings):
    """The settings of `logistic` and `lasso`."""

    penalty: Positive | None = None
    """glmnet's lambda, relative to the mean log loss. By default, cross-validation selects it."""


class ElasticNetSettings(PenaltySettings):
    """The settings of `elastic_net`."""

    l1_ratio: float = Field(0.5, ge=0, le=1)


class AdditiveSettings(PenaltySettings):
    """The settings of `additive`."""

    l1_ratio: float = Field(0.05, ge=0, le=1)


class ForestSettings(Settings):
    """The settings of `random_forest`. All but `trees` are scikit-learn parameters."""

    trees: int = Field(200, ge=1, le=5000)
    max_depth: int = Field(10, ge=1, le=30)
    min_samples_leaf: int = Field(10, ge=1)
    max_features: Literal["sqrt", "log2"] | Proportion = "sqrt"


class MLPSettings(Settings):
    """The settings of `mlp`."""

    epochs: int = Field(100, ge=1, le=5000)
    """The maximum number of epochs; early stopping selects how many are run."""
    early_stopping: EarlyStoppingRounds = 5
    layers: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = Field((64,), min_length=1, max_length=8)
    learning_rate: Proportion = 0.001
    alpha: NonNegative = 1
    """scikit-learn's L2 penalty."""
    batch_size: int = Field(128, ge=1)


class Cuts(Settings):
    """The thresholds that a points score may use for one variable: `low`, `low + step`, … up to `high`."""

    worst: Literal["high", "low"]
    low: float = Field(allow_inf_nan=False)
    high: float = Field(allow_inf_nan=False)
    step: Positive

    @model_validator(mode="after")
    def _validate_cut_count(self) -> Self:
        if not 0 <= (self.high - self.low) / self.step < MAX_CUT_COUNT:
            raise ValueError(f"`low`, `high` and `step` must define between 1 and {MAX_CUT_COUNT} steps.")
        return self

    @property
    def values(self) -> list[float]:
        """The thresholds, in ascending order."""
        cut_count = int((self.high - self.low) / self.step + 1e-9) + 1
        return [round(self.low + index * self.step, 9) for index in range(cut_count)]


class PointsSettings(PenaltySettings):
    """The settings of `points`."""

    variables: int = Field(10, ge=1, le=100)
    """The number of concepts that pass the screening."""
    points_per_log_odds: Positive = 4
    cuts: dict[str, Cuts] = Field(default_factory=dict)
    """The thresholds by concept. Other concepts get round numbers across the range of their training values."""


class SklearnSettings(Settings):
    """The settings of `sklearn`. Every other key is an argument of the classifier, which the learner validates."""

    model_config = ConfigDict(extra="allow")

    estimator_class: str
    """The model's `estimator` key. Meta-estimators have an argument of that name."""

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, content: Any) -> Any:
        """Replace the base class's check of the keys with a check that `content` is plain data."""
        try:
            return json.loads(json.dumps(content, default=np.generic.item, allow_nan=False))
        except (TypeError, ValueError):
            raise ValueError(
                "settings must be finite numbers, text, lists and mappings. "
                "Write a nested classifier as {estimator: PATH, settings: {...}}."
            ) from None

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments of the classifier."""
        return dict(self.model_extra or {})


_PACKAGE = "icuflow.models.families"
_TREE_MODEL = f"{_PACKAGE}.trees:TreeModel"

XGBOOST = ModelFamily(
    XGBoostSettings,
    _TREE_MODEL,
    f"{_PACKAGE}.boosting:XGBoostLearner",
    supports_missing_values=True,
    supports_soft_labels=True,
    supports_data_parallel=True,
    supports_sampling=True,
    shares_binned_matrix=True,
)
ELASTIC_NET = ModelFamily(
    ElasticNetSettings,
    f"{_PACKAGE}.linear:LinearModel",
    f"{_PACKAGE}.linear:ElasticNetLearner",
    needs_scaling=True,
    supports_soft_labels=True,
    supports_sampling=True,
)
LOGISTIC = replace(ELASTIC_NET, settings_class=PenaltySettings, learner_path=f"{_PACKAGE}.linear:RidgeLearner")
LASSO = replace(ELASTIC_NET, settings_class=PenaltySettings, learner_path=f"{_PACKAGE}.linear:LassoLearner")
RANDOM_FOREST = ModelFamily(
    ForestSettings, _TREE_MODEL, f"{_PACKAGE}.forest:RandomForestLearner", "probability", supports_missing_values=True
)
MLP = ModelFamily(
    MLPSettings, f"{_PACKAGE}.mlp:MLPModel", f"{_PACKAGE}.mlp:MLPLearner", needs_scaling=True, supports_sampling=True
)
ADDITIVE = ModelFamily(
    AdditiveSettings,
    f"{_PACKAGE}.additive:AdditiveModel",
    f"{_PACKAGE}.additive:AdditiveLearner",
    supports_missing_values=True,
    supports_soft_labels=True,
    supports_sampling=True,
)
POINTS = ModelFamily(
    PointsSettings,
    f"{_PACKAGE}.points:PointsModel",
    f"{_PACKAGE}.points:PointsLearner",
    supports_missing_values=True,
    has_points=True,
)
SKLEARN = ModelFamily(
    SklearnSettings,
    f"{_PACKAGE}.scikit_learn.model:SklearnModel",
    f"{_PACKAGE}.scikit_learn.learner:SklearnLearner",
    supports_missing_values=True,
    validates_config=True,
)
ENSEMBLE = ModelFamily(
    Settings, f"{_PACKAGE}.ensemble:EnsembleModel", supports_soft_labels=True, default_members=("xgboost", "additive")
)
