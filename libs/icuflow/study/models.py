"""The study keys that define a fit: models, preprocessing, weights, calibration and threshold."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.settings import Settings
from icuflow.study.families import SklearnSettings, get_family, list_families
from icuflow.study.parsing import ShortFormSettings
from icuflow.study.soft_labels import SoftLabels
from icuflow.study.tuning import Range, Tuning

MAX_MODEL_COUNT = 50
MAX_MEMBER_COUNT = 20

_NULL_AS_NONE = BeforeValidator(lambda value: "none" if value in (None, "") else value)


class Preprocessing(Settings):
    """The steps that are fitted on the training patients, in this order."""

    leave_out: tuple[str, ...] = ()
    """Columns, concepts or patterns such as `*_count_*` that the model must not use."""
    min_entry_density: float | None = Field(None, ge=0, lt=1)
    """Keep a concept if the median patient has it measured in more than this fraction of their samples."""
    max_missing: float | None = Field(None, ge=0, le=1)
    """Drop a column that is missing in more than this fraction of the rows."""
    drop_near_constant: bool = False
    max_correlation: float | None = Field(None, gt=0, lt=1)
    impute: Literal["auto", "median", "normal", "knn"] = "auto"
    """`auto` keeps missing values for families that support them, and is `median` for the others."""
    neighbours: int = Field(5, ge=1, le=100)
    top_concepts: int | None = Field(None, ge=1)
    """Refit on this many concepts: those with the largest mean absolute SHAP value."""


class Weights(Settings):
    """The row weights of a fit."""

    classes: bool = False
    """Give events and non-events the same total weight in training."""
    patients: bool = False
    """Weight a row by the inverse of its patient's row count in that class, in training and in metrics."""


class Calibration(ShortFormSettings):
    """The calibration method, and the split on which it is fitted."""

    short_form_key = "method"

    method: Literal["auto", "isotonic", "logistic", "none"] = "auto"
    """`auto` is `logistic`, but changes the slope only as far as the evidence supports."""
    split: Literal["auto", "cross_fit", "holdout"] = "auto"
    """`auto` cross-fits in small cohorts and uses a holdout set in large ones."""
    folds: int = Field(3, ge=2, le=20)
    """The number of cross-fitting folds. A tuned model uses its tuning folds instead."""
    share: float = Field(0.2, ge=0.05, le=0.5)
    """The fraction of patients that `holdout` reserves."""

    @property
    def recalibration_method(self) -> str:
        """The method with which a model is recalibrated on new patients."""
        return "logistic" if self.method == "none" else self.method


class Threshold(ShortFormSettings):
    """The rule that selects the alert threshold on training patients."""

    short_form_key = "rule"

    rule: Literal["sensitivity", "best_f1", "break_even", "utility"] = "sensitivity"
    """`break_even` maximizes min(sensitivity, PPV), the metric of the PhysioNet 2012 challenge.

    `utility` maximizes the utility of the 2019 challenge that the labels imply, and adds that metric to the results.
    """
    sensitivity: float = Field(0.8, gt=0, le=1)


class ModelSpec(ShortFormSettings):
    """One entry of `models`. Its `preprocessing` and `weights` override the study's, key by key."""

    short_form_key = "family"

    family: str = Field(json_schema_extra=lambda schema: schema.update({"enum": [*list_families()]}))
    name: str = ""
    """By default, the name of the family."""
    estimator: str | None = None
    """For the family `sklearn`, the classifier's import path."""
    settings: dict[str, Any] = Field(default_factory=dict)
    tuning: Tuning | None = None
    preprocessing: dict[str, Any] = Field(default_factory=dict)
    weights: dict[str, Any] = Field(default_factory=dict)
    soft_labels: SoftLabels | None = None
    """Replaces the study's soft labels; `{}` disables them."""
    members: tuple["ModelSpec", ...] = Field((), max_length=MAX_MEMBER_COUNT)
    """The models that an `ensemble` averages: by default, xgboost and additive."""

    @field_validator("family")
    @classmethod
    def _validate_family(cls, family: str) -> str:
        if family not in list_families():
            raise ValueError(format_unknown_name("value", family, list_families()))
        return family

    @field_validator("estimator", mode="before")
    @classmethod
    def _convert_class_to_path(cls, value: Any) -> Any:
        if hasattr(value, "fit") and not isinstance(value, type):
            raise ValueError("give the classifier's import path or class, and its arguments as `settings`.")
        return f"{value.__module__}.{value.__qualname__}" if isinstance(value, type) else value

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
            raise ValueError("a name starts with a letter and has up to 40 letters, digits, hyphens or underscores.")
        return name

    @model_validator(mode="after")
    def _validate_sections(self) -> Self:
        object.__setattr__(self, "name", self.name or self.family)
        Preprocessing.model_validate(self.preprocessing)
        Weights.model_validate(self.weights)
        is_sklearn = get_family(self.family).settings_class is SklearnSettings
        if is_sklearn and not self.estimator:
            raise ValueError("sklearn needs an `estimator`, such as sklearn.ensemble.HistGradientBoostingClassifier.")
        if self.estimator and not is_sklearn:
            raise ValueError(f"`estimator` needs `family: sklearn`; got {self.family}.")
        self.parse_settings(self.settings)
        for key, values in (self.tuning.space if self.tuning else {}).items():
            if key in self.settings:
                raise ValueError(f"'{key}' is both fixed in settings and searched in tuning; remove one.")
            for value in (values.low, values.high) if isinstance(values, Range) else values:
                self.parse_settings({key: value})
        return self

    def parse_settings(self, settings: dict[str, Any]) -> Any:
        """Return `settings` as an instance of the family's settings class."""
        if self.estimator:
            if "estimator_class" in settings:
                raise ValueError("name the classifier with `estimator`, not with the setting `estimator_class`.")
            settings = settings | {"estimator_class": self.estimator}
        return get_family(self.family).settings_class.model_validate(settings)

    @model_validator(mode="after")
    def _validate_members(self) -> Self:
        if self.members and not get_family(self.family).default_members:
            raise ValueError(f"`members` needs a family such as ensemble; {self.family} cannot have members.")
        for member in self.members:
            family = get_family(member.family)
            if family.default_members or family.output != "log_odds":
                raise ValueError(f"an ensemble averages the log-odds of single models, so {member.family} cannot join.")
            if member.tuning:
                raise ValueError("ensemble members cannot have `tuning`. Tune the model alone, then set `settings`.")
            if member.soft_labels is not None:
                raise ValueError("the members of an ensemble share its soft_labels; give them to the ensemble.")
        return self


@dataclass(frozen=True)
class FitConfig:
    """The resolved settings of one model, with the study's defaults applied."""

    name: str
    family: str
    settings: Any
    """An instance of the family's `settings_class`."""
    tuning: Tuning | None
    preprocessing: Preprocessing
    weights: Weights
    calibration: Calibration
    threshold: Threshold
    soft_labels: SoftLabels
    members: tuple["FitConfig", ...] = ()


class ModelingSettings(Settings):
    """The modeling keys, which `Study` inherits."""

    models: tuple[ModelSpec, ...] = Field((ModelSpec(family="xgboost"),), max_length=MAX_MODEL_COUNT)
    preprocessing: Preprocessing = Preprocessing()
    weights: Weights = Weights()
    soft_labels: SoftLabels = Field(default_factory=dict)
    """In training only, the target of a sample without the event is the maximum of these curves at that sample."""
    calibration: Annotated[Calibration, _NULL_AS_NONE] = Calibration()
    threshold: Threshold = Threshold()

    @field_validator("models", mode="before")
    @classmethod
    def _wrap_single_model(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | dict) else value

    @field_validator("models")
    @classmethod
    def _validate_model_names(cls, models: tuple[ModelSpec, ...]) -> tuple[ModelSpec, ...]:
        if not models:
            raise ValueError("name at least one model, such as xgboost.")
        names = [model.name.lower() for model in models]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two models are called '{name}'; give each its own name.")
        return models

    @model_validator(mode="after")
    def _validate_soft_labels(self) -> Self:
        for config in (config for config in self.fit_configs if config.soft_labels):
            if self.calibration.method == "none":
                raise ValueError("soft_labels raise a model's output above the real risk, so they need a calibration.")
            remedy = f"Give '{config.name}' `soft_labels: {{}}`."
            for family in (config.family, *(member.family for member in config.members)):
                if not get_family(family).supports_soft_labels:
                    raise ValueError(f"{family} cannot learn from soft_labels. {remedy}")
        return self

    @property
    def fit_configs(self) -> tuple[FitConfig, ...]:
        """The resolved settings of each entry of `models`."""
        return tuple(self._build_fit_config(model, self.preprocessing, self.weights) for model in self.models)

    def validate_fit_configs(self, source_name: str) -> None:
        """Let each learner with `validates_config` check its models. Raises IcuflowError that starts `source_name`."""
        for config in (item for model in self.fit_configs for item in (model, *model.members)):
            if (family := get_family(config.family)).validates_config:
                try:
                    family.load_learner().validate_config(config)
                except IcuflowError as error:
                    raise IcuflowError(f"{source_name}: model '{config.name}': {error}") from None

    def _build_fit_config(self, model: ModelSpec, preprocessing: Preprocessing, weights: Weights) -> FitConfig:
        preprocessing = Preprocessing.model_validate(preprocessing.model_dump() | model.preprocessing)
        weights = Weights.model_validate(weights.model_dump() | model.weights)
        family = get_family(model.family)
        members = model.members or [ModelSpec(family=name) for name in family.default_members]
        return FitConfig(
            name=model.name,
            family=model.family,
            settings=model.parse_settings(model.settings),
            tuning=model.tuning,
            preprocessing=preprocessing,
            weights=weights,
            calibration=self.calibration,
            threshold=self.threshold,
            soft_labels=self.soft_labels if model.soft_labels is None else model.soft_labels,
            members=tuple(self._build_fit_config(member, preprocessing, weights) for member in members),
        )
