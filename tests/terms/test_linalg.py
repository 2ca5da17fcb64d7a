import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gcstan.linalg import Cholesky


def random_precision(size, entries_a_row, seed):
    root = sparse.random_array((size, size), density=min(1, entries_a_row / size), rng=seed)
    return (root.T @ root + sparse.eye_array(size)).tocsr()


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 400), st.floats(0, 3), st.integers(0, 100))
def test_factor_agrees_with_dense_algebra(size, entries_a_row, seed):
    matrix = random_precision(size, entries_a_row, seed)
    factor, inverse = Cholesky(matrix), np.linalg.inv(matrix.toarray())
    right = np.random.default_rng(seed).normal(size=(size, 3))
    assert factor.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1], abs=1e-9)
    np.testing.assert_allclose(factor.solve(right), inverse @ right, atol=1e-12)
    np.testing.assert_allclose(factor.selected_inverse(), inverse[factor.rows, factor.columns], atol=1e-12)
    np.testing.assert_allclose(factor.inverse_diagonal(), inverse.diagonal(), atol=1e-12)


def test_pattern_survives_values_that_are_zero():
    matrix = random_precision(300, 2, seed=1)
    values = Cholesky(matrix).values
    identity = matrix.copy()
    identity.data[:] = 0
    identity.setdiag(1)
    factor = Cholesky(identity)
    np.testing.assert_allclose(factor.inverse_diagonal(), 1)
    factor.refactor(values)
    expected = np.linalg.inv(matrix.toarray())[factor.rows, factor.columns]
    np.testing.assert_allclose(factor.selected_inverse(), expected, atol=1e-12)


@pytest.mark.parametrize("off_diagonal", [1.0, 2.0, np.nan])
def test_matrix_that_is_not_positive_definite_is_refused(off_diagonal):
    with pytest.raises(np.linalg.LinAlgError):
        Cholesky(sparse.csr_array([[1, off_diagonal], [off_diagonal, 1]]))
    factor = Cholesky(sparse.csr_array([[1, 0.5], [0.5, 1]]))
    with pytest.raises(np.linalg.LinAlgError):
        factor.refactor(np.array([1, off_diagonal, 1]))
