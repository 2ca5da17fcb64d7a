import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, sparse

from gcstan.linalg import Cholesky, constrained_solve, widen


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
    other = factor.with_values(values)
    np.testing.assert_allclose(factor.inverse_diagonal(), 1)
    expected = np.linalg.inv(matrix.toarray())[factor.rows, factor.columns]
    np.testing.assert_allclose(other.selected_inverse(), expected, atol=1e-12)
    for _ in range(2):
        np.testing.assert_allclose(factor.solve(np.ones(300)), 1)
        np.testing.assert_allclose(matrix @ other.solve(np.ones(300)), 1)


@pytest.mark.parametrize("off_diagonal", [1.0, 2.0, np.nan])
def test_matrix_that_is_not_positive_definite_is_refused(off_diagonal):
    with pytest.raises(np.linalg.LinAlgError):
        Cholesky(sparse.csr_array([[1, off_diagonal], [off_diagonal, 1]]))
    factor = Cholesky(sparse.csr_array([[1, 0.5], [0.5, 1]]))
    with pytest.raises(np.linalg.LinAlgError):
        factor.with_values(np.array([1, off_diagonal, 1]))
    np.testing.assert_allclose(factor.solve(np.array([1.5, 1.5])), 1)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_constrained_solve_is_the_solve_on_the_null_space(order):
    root, rng = np.diff(np.eye(40), order, axis=0), np.random.default_rng(order)
    precision, constraints, right = root.T @ root, rng.normal(size=(order, 40)), rng.normal(size=(40, 3))
    space = linalg.null_space(constraints) if order else np.eye(40)
    expected = space @ np.linalg.solve(space.T @ precision @ space, space.T @ right)
    found = constrained_solve(sparse.csr_array(precision), sparse.csr_array(constraints), right)
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("columns", [slice(2, 5), np.array([6, 0, 3])])
def test_widening_places_the_columns(columns):
    matrix = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(widen(matrix, columns, 7).toarray(), matrix @ np.eye(7)[columns])
