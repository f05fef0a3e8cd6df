"""The models of nested lookaheads, whose risks are projected so that they never decrease with the lookahead."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from icuflow.models.risk_model import RiskModel


def project_risks(risks: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the least-squares non-decreasing fit to each sample's `risks`, which are by lookahead, shortest first.

    A sample without an inversion is unchanged. Nested labels are non-decreasing too, so the projection cannot increase
    a sample's squared error summed over the lookaheads.
    """
    values = np.array(list(risks.values()), np.float64)
    indices = np.flatnonzero((values[1:] < values[:-1]).any(axis=0))
    inverted = values[:, indices]
    # The fit at k is the maximum over start <= k of the minimum over stop >= k of the mean from start to stop.
    # Unlike pooling adjacent violators, this formula is vectorized, and rounding cannot break its order.
    fitted = np.zeros_like(inverted)
    for start in range(len(values)):
        means = np.cumsum(inverted[start:], axis=0) / np.arange(1, len(values) - start + 1)[:, None]
        np.maximum(fitted[start:], np.minimum.accumulate(means[::-1])[::-1], out=fitted[start:])
    values[:, indices] = fitted
    return dict(zip(risks, values, strict=True))


@dataclass(frozen=True)
class LookaheadGroup:
    """Predicts the risk at `lookahead` from the `models` of all lookaheads that are projected together."""

    lookahead: str
    models: Mapping[str, RiskModel]
    """By lookahead, shortest first. They read the same columns. A single model's risk is not changed."""

    @property
    def model(self) -> RiskModel:
        """The model of `lookahead`."""
        return self.models[self.lookahead]

    def predict_raw(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        """Return each model's uncalibrated output for the rows of `matrix`, by lookahead."""
        return {lookahead: model.predict_raw(matrix) for lookahead, model in self.models.items()}

    def calibrate_outputs(self, raw: Mapping[str, np.ndarray]) -> np.ndarray:
        """Convert the `raw` outputs of `predict_raw` to the projected risks at `lookahead`."""
        risks = {lookahead: model.calibrate_output(raw[lookahead]) for lookahead, model in self.models.items()}
        return project_risks(risks)[self.lookahead]

    def predict_risk(self, matrix: np.ndarray) -> np.ndarray:
        """Return the calibrated and projected risk for each row of `matrix`."""
        return self.calibrate_outputs(self.predict_raw(np.ascontiguousarray(matrix, np.float32)))
