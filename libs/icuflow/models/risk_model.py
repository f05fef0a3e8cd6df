"""A trained model: its preprocessor, estimator, calibrator and alert threshold, which are stored without pickle."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Self
from zipfile import BadZipFile

import numpy as np
from scipy.special import expit

from icuflow.errors import IcuflowError
from icuflow.models.calibration import Calibrator
from icuflow.models.families.interface import Estimator
from icuflow.models.preprocessing import PREPROCESSING_FILE, Preprocessor
from icuflow.study.families import get_family, list_families

FORMAT_VERSION = 1

_DESCRIPTION_FILE = "model.json"
_CALIBRATOR_FILE = "calibrator.json"


@dataclass(frozen=True)
class RiskModel:
    """A calibrated model.

    Every `matrix` parameter has the columns of `columns` in that order, with NaN for a missing value. Another width
    raises IcuflowError.
    """

    family: str
    columns: tuple[str, ...]
    preprocessor: Preprocessor
    estimator: Estimator
    calibrator: Calibrator
    threshold: float
    """A risk of this or more raises an alert."""

    @property
    def used_columns(self) -> tuple[str, ...]:
        """The names of the columns that remain after column selection."""
        return tuple(self.columns[index] for index in self.preprocessor.kept_indices)

    @property
    def outputs_probabilities(self) -> bool:
        """Whether the calibrator's input is `convert_to_log_odds` of a probability, as for a forest."""
        return get_family(self.family).output == "probability" or self.estimator.outputs_probabilities

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        """Return the estimator's uncalibrated output for each row of `matrix`."""
        return self.estimator.predict_raw(self._preprocess_matrix(matrix)) if len(matrix) else np.empty(0)

    def predict_risk(self, matrix: np.ndarray) -> np.ndarray:
        """Return the calibrated risk for each row of `matrix`."""
        return self.calibrate_output(self.predict_raw(matrix))

    def calibrate_output(self, raw: np.ndarray) -> np.ndarray:
        """Convert the `raw` output of `predict_raw` to calibrated risks."""
        return self.calibrator.compute_risk(get_family(self.family).to_log_odds(raw))

    def to_probability(self, raw: np.ndarray) -> np.ndarray:
        """Convert the `raw` output of `predict_raw` to uncalibrated probabilities."""
        return expit(get_family(self.family).to_log_odds(raw))

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Return the SHAP values of `matrix`, with the bias in an extra column. Each row sums to the raw output."""
        values = np.zeros((len(matrix), len(self.columns) + 1))
        if len(matrix):
            contributions = self.estimator.compute_contributions(self._preprocess_matrix(matrix))
            values[:, [*self.preprocessor.kept_indices, -1]] = contributions
        return values

    def get_coefficients(self) -> dict[str, float]:
        """Return the log-odds per standard deviation by column name; empty if the family is not linear."""
        return self._map_to_columns(self.estimator.get_coefficients())

    def count_splits(self) -> dict[str, float]:
        """Return the number of tree splits by column name; empty if the family has no trees."""
        return self._map_to_columns(self.estimator.count_splits())

    def compute_points(self, matrix: np.ndarray) -> np.ndarray | None:
        """Return the total points of each row of `matrix`, or None if the family is not a points score."""
        has_points = get_family(self.family).has_points
        return self.estimator.compute_points(self._preprocess_matrix(matrix)) if has_points else None

    def format_card(self) -> str | None:
        """Return the point table as printable text, or None if the family is not a points score."""
        return self.estimator.format_card()

    def _preprocess_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Validate the shape of `matrix`, and return the estimator's input."""
        if matrix.ndim != 2 or matrix.shape[1] != len(self.columns):
            raise IcuflowError(f"matrix: expected rows of {len(self.columns)} features; got shape {matrix.shape}.")
        return self.preprocessor.transform(np.ascontiguousarray(matrix, np.float32))

    def _map_to_columns(self, values: np.ndarray | None) -> dict[str, float]:
        return {} if values is None else dict(zip(self.used_columns, values.tolist(), strict=True))

    def to_files(self) -> dict[str, bytes]:
        """Serialize the model as file contents keyed by file name."""
        description = {"family": self.family, "columns": self.columns, "threshold": self.threshold}
        return {
            _DESCRIPTION_FILE: json.dumps({"format_version": FORMAT_VERSION} | description, indent=1).encode(),
            _CALIBRATOR_FILE: json.dumps(asdict(self.calibrator), indent=1).encode(),
            PREPROCESSING_FILE: self.preprocessor.to_bytes(),
            **self.estimator.to_files(),
        }

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        """Deserialize the `files` that `to_files` returned.

        Raises:
            IcuflowError: If they are incomplete or damaged, have another format version, or name an unregistered
                family.
        """
        try:
            description, knots = json.loads(files[_DESCRIPTION_FILE]), json.loads(files[_CALIBRATOR_FILE])
            if description["format_version"] != FORMAT_VERSION:
                raise IcuflowError("This model was saved by another version of icuflow. Upgrade, or train it again.")
            if description["family"] not in list_families():
                raise IcuflowError(
                    f"The model's family '{description['family']}' is not registered. "
                    "Install the package that provides it, or upgrade icuflow."
                )
            return cls(
                description["family"],
                tuple(description["columns"]),
                Preprocessor.from_bytes(files[PREPROCESSING_FILE]),
                get_family(description["family"]).load_estimator(files),
                Calibrator(tuple(knots["before"]), tuple(knots["after"]), knots["slope"]),
                description["threshold"],
            )
        except (KeyError, ValueError, EOFError, BadZipFile) as error:
            raise IcuflowError("The model's files are incomplete or damaged. Download or train it again.") from error
