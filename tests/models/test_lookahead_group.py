import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import isotonic_regression

from icuflow.models.calibration import MIN_RISK
from icuflow.models.lookahead_group import project_risks

RISKS = arrays(np.float64, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.floats(MIN_RISK, 1 - MIN_RISK))


def project_matrix(risks):
    """Project `risks`, which has a row for each lookahead."""
    return np.array(list(project_risks({f"{index + 1}h": row for index, row in enumerate(risks)}).values()))


@given(RISKS)
def test_projection_equals_scipys_isotonic_regression_and_has_no_inversion(risks):
    projected = project_matrix(risks)
    assert (np.diff(projected, axis=0) >= 0).all()
    np.testing.assert_allclose(projected.T, [isotonic_regression(sample).x for sample in risks.T], rtol=1e-9)


@given(RISKS)
def test_a_sample_depends_on_no_other_and_is_unchanged_without_an_inversion(risks):
    np.testing.assert_array_equal(project_matrix(risks[:, :1]), project_matrix(risks)[:, :1])
    np.testing.assert_array_equal(project_matrix(np.sort(risks, axis=0)), np.sort(risks, axis=0))


@given(RISKS, st.integers(0, 7))
def test_projection_never_increases_the_squared_error_of_nested_labels(risks, first_positive_index):
    labels = (np.arange(len(risks)) >= first_positive_index)[:, None]
    before, after = (((values - labels) ** 2).sum(axis=0) for values in (risks, project_matrix(risks)))
    assert (after <= before + 1e-12).all()


@pytest.mark.parametrize("lookahead_count", [1, 3])
def test_no_samples_can_be_projected(lookahead_count):
    assert project_matrix(np.empty((lookahead_count, 0))).shape == (lookahead_count, 0)
