import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gcstan.errors import DataError
from tests.terms.cases import effect_covariance, row_covariance, some_values, table, term, terms
from tests.terms.test_time import assert_normal, predicted


def reported_covariance(groups, values):
    reported = groups.reported({label: np.array([value]) for label, value in values.items()})
    sds = np.array([reported[f"sd({name}|g)"][0] for name in groups.names])
    correlation = np.eye(len(sds))
    for a, b in zip(*np.triu_indices(len(sds), 1), strict=True):
        correlation[a, b] = correlation[b, a] = reported.get(
            f"rho({groups.names[a]} + {groups.names[b]}|g)", [0]
        )[0]
    return correlation * np.outer(sds, sds)


@pytest.mark.parametrize("right", ["(1|g)", "(0 + x|g)", "(1 + x|g)", "(1 + x + z|g)", "(1 + x + z||g)"])
def test_reported_values_are_the_covariance_in_the_units_of_the_data(right):
    data, groups = table(), term(right)
    values = some_values(groups)
    expected = reported_covariance(groups, values)
    np.testing.assert_allclose(effect_covariance(groups, values), np.kron(np.eye(8), expected), atol=1e-10)
    raw = data.assign(**{"1": 1.0})[list(groups.names)].to_numpy()
    same = np.equal.outer(data.g.to_numpy(), data.g.to_numpy())
    np.testing.assert_allclose(
        row_covariance(groups, data, values), same * (raw @ expected @ raw.T), atol=1e-9
    )


@pytest.mark.parametrize("right", ["(1 + x|g)", "(1 + x||g)"])
def test_new_groups_come_from_the_population(right):
    groups = term(right)
    values, new = some_values(groups), pd.DataFrame({"g": ["P", "Q", "P", "A"], "x": [1.0, 2.0, 9.0, 3.0]})
    coefficients = np.arange(16.0)
    draws = predicted(groups, new, coefficients, values)
    assert_normal(draws[:, :3], 0, row_covariance(groups, new[:3].assign(g=["A", "B", "A"]), values))
    np.testing.assert_allclose(draws[:, 3], (groups.design(new) @ coefficients)[3])


def test_partial_correlations_give_the_lkj_distribution():
    groups = term("(1 + x + z + t|g)")
    rng = np.random.default_rng(3)
    values = np.column_stack(
        [h.prior.rvs(20_000, rng) if h.role == "rho" else np.ones(20_000) for h in groups.hyperparameters]
    )
    factor = groups.blocks[0].covariance.factor(values)
    # Under LKJ(2) in four dimensions, every correlation is Beta(3, 3) on (−1, 1).
    for correlations in (factor @ factor.mT)[:, *np.triu_indices(4, 1)].T:
        assert stats.kstest(correlations, stats.beta(3, 3, -1, 2).cdf).pvalue > 1e-3


def test_nested_groups_are_told_apart_by_both_labels():
    data = pd.DataFrame({"a": ["p:q", "p", "p", "r"], "b": ["r", "q:r", "s", "s"], "y": [1, 2, 3, 4]})
    outer, inner = terms("(1|a/b)", data)
    assert (outer.label, outer.size, inner.label, inner.size) == ("1|a", 3, "1|a:b", 4)


def test_numbered_groups_are_reported_in_order():
    assert list(term("(1|t)").effect()[0]) == [str(t) for t in sorted(set(table().t))]


def test_one_group_is_refused():
    with pytest.raises(DataError, match="at least 2 groups"):
        term("(1|g)", table().assign(g="A"))
