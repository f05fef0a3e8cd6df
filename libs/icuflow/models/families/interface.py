"""The two classes that implement a model family: a learner, and the fitted estimator that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from icuflow.models.data import FitData

if TYPE_CHECKING:
    import xgboost

    from icuflow.study.models import FitConfig
    from icuflow.study.tuning import Range


class Estimator(ABC):
    """A fitted model. It takes preprocessed float32 matrices, and must be picklable and store no patient's row."""

    @abstractmethod
    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        """Return the uncalibrated output for each row of `matrix`, on the scale of `ModelFamily.output`."""

    @abstractmethod
    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Return the SHAP values of `matrix`, with the bias in an extra column. Each row sums to the raw output."""

    @abstractmethod
    def to_files(self) -> dict[str, bytes]:
        """Serialize the estimator without pickle, as file contents keyed by file name."""

    @classmethod
    @abstractmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        """Deserialize the result of `to_files`. Raise KeyError or ValueError if `files` is incomplete or invalid."""

    @property
    def outputs_probabilities(self) -> bool:
        """Whether `predict_raw` applies `convert_to_log_odds` to a probability."""
        return False

    def get_booster(self) -> "xgboost.Booster | None":
        """Return the booster whose prediction is the uncalibrated probability, or None if the model has none."""
        return None

    def list_requirements(self) -> tuple[str, ...]:
        """Return the pip requirements of the model besides icuflow, such as `lightgbm==4.7.0`."""
        return ()

    def get_coefficients(self) -> np.ndarray | None:
        """Return the coefficient of each column, or None if the model is not linear."""
        return None

    def count_splits(self) -> np.ndarray | None:
        """Return the number of splits on each column, or None if the model has no trees."""
        return None

    def compute_points(self, matrix: np.ndarray) -> np.ndarray | None:
        """Return the total points of each row of `matrix`, or None if the model is not a points score."""
        return None

    def format_card(self) -> str | None:
        """Return the point table as printable text, or None if the model is not a points score."""
        return None


class Learner(ABC):
    """One training run, which advances through the values of one setting, such as the number of trees.

    Tuning and early stopping therefore evaluate all values of that setting with a single run.
    """

    step_setting: ClassVar[str]
    """The name of the setting whose values are the steps."""
    descending: ClassVar[bool] = False
    """Whether the run visits the steps in descending order."""

    @abstractmethod
    def __init__(self, data: FitData, settings: Any, seed: int) -> None:
        """Start a run on the preprocessed `data`, whose weights are the training weights.

        `settings` is an instance of the family's settings class, and `seed` must determine every random draw.
        """

    @classmethod  # noqa: B027 (implementing it is optional)
    def validate_config(cls, config: "FitConfig") -> None:
        """Raise IcuflowError if `config` cannot be fitted. It is called if the family has `validates_config`."""

    @staticmethod
    def is_integer_setting(settings: Any, name: str, domain: "Range") -> bool:
        """Return whether a search of the setting `name` over `domain` takes only integers."""
        return type(settings).model_fields[name].annotation in (int, int | None)

    @staticmethod
    def resolve_settings(settings: Any, data: FitData) -> Any:
        """Return `settings` with the defaults that depend on the size of `data` filled in."""
        return settings

    @classmethod
    def list_steps(cls, settings: Any) -> Sequence[Any]:
        """Return the steps that `settings` allows, in run order. The held-out loss selects one of them."""
        return [getattr(settings, cls.step_setting)]

    @classmethod
    def get_early_stopping_rounds(cls, settings: Any) -> int:
        """Return how many steps without a lower held-out loss end a run with `settings`; 0 disables early stopping."""
        return 0

    @abstractmethod
    def advance_to(self, step: Any) -> None:
        """Continue training until the step setting has the value `step`."""

    @abstractmethod
    def get_estimator(self, step: Any) -> Estimator:
        """Return the estimator at `step`, which must have been passed to `advance_to`."""

    def finalize_estimator(self, step: Any, data: FitData) -> Estimator:
        """Return the estimator at `step`, after privacy pruning against the training `data`."""
        return self.get_estimator(step)

    def predict_held_out(self, matrix: np.ndarray, step: Any) -> np.ndarray:
        """Return the raw output at `step`, the latest one. Every call of a run passes the same `matrix`."""
        return self.get_estimator(step).predict_raw(matrix)

    @classmethod
    def train(cls, data: FitData, settings: Any, seed: int) -> Estimator:
        """Fit an estimator to `data` with exactly these `settings` and `seed`, without early stopping."""
        learner, step = cls(data, settings, seed), getattr(settings, cls.step_setting)
        learner.advance_to(step)
        return learner.finalize_estimator(step, data)


class EarlyStoppingLearner(Learner):
    """A learner whose step setting is a number of rounds, and whose settings have the field `early_stopping`."""

    @classmethod
    def list_steps(cls, settings: Any) -> Sequence[int]:
        max_round_count = getattr(settings, cls.step_setting)
        return range(1 if settings.early_stopping else max_round_count, max_round_count + 1)

    @classmethod
    def get_early_stopping_rounds(cls, settings: Any) -> int:
        return int(settings.early_stopping)
