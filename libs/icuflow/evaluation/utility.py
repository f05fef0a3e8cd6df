"""The metric `utility`: the normalized score of the PhysioNet Challenge 2019."""

from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.inputs import BoolArray, FloatArray
from icuflow.evaluation.sum_metrics import SumMetrics


def build_utility_metric(is_flagged: BoolArray, alert_gains: FloatArray, samples: LabelledSamples) -> SumMetrics:
    """Return the statistic of the gain of the alerts `is_flagged`, as a share of the best possible gain.

    No alerts score 0, and the best alerts 1. `alert_gains` come from `compute_alert_gains`. Sample weights are ignored.
    """
    terms = [alert_gains * is_flagged, alert_gains.clip(min=0)]
    return SumMetrics(samples, terms, lambda gain, best_gain: {"utility": gain / best_gain})
