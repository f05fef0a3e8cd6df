"""Column selection, imputation and scaling, which are fitted on the training rows and stored with the model."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from icuflow.models.data import FitData
from icuflow.models.imputation import Donors, compute_typical_values, fit_donors, get_normal_values
from icuflow.models.serialization import pack_arrays, unpack_arrays
from icuflow.study.families import ModelFamily
from icuflow.study.models import Preprocessing

PREPROCESSING_FILE = "preprocessing.npz"


@dataclass(frozen=True)
class Preprocessor:
    """The fitted preprocessing steps, in the order in which they apply. A step that is None is skipped."""

    kept_indices: np.ndarray
    """The indices of the columns that the model uses. The other arrays have one entry for each of those."""
    donors: Donors | None = None
    fill_values: np.ndarray | None = None
    scaling: np.ndarray | None = None
    """Two rows: the means and the standard deviations."""

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        """Return the estimator's float32 input. `matrix` is never modified, but may be returned as it is."""
        if len(self.kept_indices) < matrix.shape[1]:
            matrix = matrix.take(self.kept_indices, axis=1)
        if self.donors is not None:
            matrix = self.donors.impute_missing(matrix)
        if self.fill_values is not None:
            matrix = np.where(np.isnan(matrix), self.fill_values, matrix)
        if self.scaling is not None:
            matrix = (matrix - self.scaling[0]) / self.scaling[1]
        return matrix

    def to_bytes(self) -> bytes:
        """Serialize the steps as the content of an .npz file."""
        arrays: dict[str, Any] = {"kept": self.kept_indices, "fill": self.fill_values, "scaling": self.scaling}
        if donors := self.donors:
            arrays |= {"donors": donors.values, "spread": donors.scales, "neighbours": donors.neighbor_count}
        return pack_arrays(**{name: array for name, array in arrays.items() if array is not None})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Deserialize the `content` that `to_bytes` returned."""
        arrays = unpack_arrays(content)
        donors = Donors(arrays["donors"], arrays["spread"], int(arrays["neighbours"])) if "donors" in arrays else None
        return cls(arrays["kept"], donors, arrays.get("fill"), arrays.get("scaling"))


def fit_preprocessor(
    settings: Preprocessing, family: ModelFamily, data: FitData, dropped: Collection[str], seed: int
) -> tuple[Preprocessor, FitData]:
    """Fit the preprocessing steps, and return them with the transformed data.

    Args:
        settings: Selects the imputation method.
        family: Determines whether scaling and imputation are required.
        data: The training rows. Their labels are not used.
        dropped: The names of the columns to remove.
        seed: Seeds the sampling of KNN donors.
    """
    kept_indices = np.flatnonzero([column.name not in dropped for column in data.columns])
    columns = tuple(data.columns[index] for index in kept_indices)
    data = replace(data, matrix=Preprocessor(kept_indices).transform(data.matrix), columns=columns)
    preprocessor = Preprocessor(np.arange(len(kept_indices)))
    if settings.impute == "knn":
        preprocessor = replace(preprocessor, donors=fit_donors(data, settings.neighbours, seed))
    if settings.impute == "normal":
        preprocessor = replace(preprocessor, fill_values=get_normal_values(data))
    elif settings.impute != "auto" or family.needs_scaling or not family.supports_missing_values:
        preprocessor = replace(preprocessor, fill_values=compute_typical_values(data.matrix))
    matrix = preprocessor.transform(data.matrix)
    if family.needs_scaling:
        preprocessor = replace(preprocessor, scaling=compute_scaling(matrix))
        matrix = Preprocessor(preprocessor.kept_indices, scaling=preprocessor.scaling).transform(matrix)
    return replace(preprocessor, kept_indices=kept_indices), replace(data, matrix=matrix)


def compute_scaling(matrix: np.ndarray) -> np.ndarray:
    """Return the means and the standard deviations of the columns of `matrix`, as two rows."""
    mean, deviation = matrix.mean(axis=0, dtype=np.float64), matrix.std(axis=0, dtype=np.float64)
    # Scaling a constant column must not amplify its float32 rounding noise.
    return np.array([mean, np.where(deviation > 1e-6 * np.maximum(np.abs(mean), 1e-6), deviation, 1)], np.float32)
