"""What the engines and results rely on, for every kind of term."""

import numpy as np
import pytest

from gcstan.errors import DataError, FormulaError
from tests.terms.cases import GRAPH, TERMS, constrained_precision, row_covariance, some_values, table, terms


def total_covariance(right, data, **options):
    return sum(row_covariance(t, data, some_values(t)) for t in terms(right, data, **options))


@pytest.mark.parametrize("right", TERMS)
def test_blocks_are_proper_and_know_their_determinants(right):
    for term in terms(right):
        draws = [some_values(term, seed) for seed in range(3)]
        for block in term.blocks:
            values = np.array([[draw[label] for label in block.hyperparameters] for draw in draws])
            bases, precisions = zip(*(constrained_precision(block, draw) for draw in draws), strict=True)
            eigenvalues = np.linalg.eigvalsh(precisions)
            assert bases[0].shape[1] == block.size - block.constraints.shape[0]
            assert eigenvalues.min() > 1e-6
            expected = np.log(eigenvalues).sum(axis=1)
            np.testing.assert_allclose(block.covariance.log_determinant(values), expected, atol=1e-8)
            assert block.covariance.weights(values).shape == (3, len(block.roots))


@pytest.mark.parametrize("right", TERMS)
def test_fitted_rows_have_the_same_design_in_any_subset(right):
    data = table()
    for term in terms(right):
        rows = data.iloc[[7, 3, 3, 200]][list(term.columns)]
        assert (term.design(rows) != term.design(data)[[7, 3, 3, 200]]).nnz == 0
        values = {label: np.array([value]) for label, value in some_values(term).items()}
        assert term.unseen(data, np.zeros((1, term.size)), values, np.random.default_rng(0)) is None
        index, design = term.effect()
        assert index.is_unique
        assert design.shape == (len(index), term.size)
        assert list(term.reported(values)) == list(values)
        assert "\n" not in term.describe()


@pytest.mark.parametrize("right", TERMS)
def test_row_order_units_and_names_do_not_change_the_prior(right):
    data, order = table(), np.random.default_rng(2).permutation(240)
    names = dict(zip("abcdefgh", ["10", "2", "1", "007", "z", "y", "3", "0"], strict=True))
    changed = data.assign(x=1e4 * data.x, z=data.z / 300, t=data.t + 1990, g=data.g.str.lower()).iloc[order]
    changed["region"] = changed.region.map(names)
    graph = {names[node]: [names[other] for other in GRAPH[node]] for node in reversed(GRAPH)}
    expected = total_covariance(right, data)[np.ix_(order, order)]
    np.testing.assert_allclose(total_covariance(right, changed, graph=graph), expected, atol=1e-8)


@pytest.mark.parametrize("right", ["s(x, by=z)", "s(x, by=f)", "te(x, z)", "rw2(t)", "(1 + x|g)"])
def test_frequency_weights_give_the_prior_of_repeated_rows(right):
    data = table().assign(n=lambda rows: np.where(rows.x > 5, 4, 1))
    weighted, repeated = (
        terms(right, data, left="y | weights(n)"),
        terms(right, data.loc[data.index.repeat(data.n)]),
    )
    for first, second in zip(weighted, repeated, strict=True):
        np.testing.assert_allclose(
            *(row_covariance(t, data, some_values(t)) for t in (first, second)), atol=1e-8
        )


@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("s(x, k=5, by=z)", ["s(x)"]),
        ("s(x) + s(x, by=z)", ["s(x)", "s(x):z"]),
        ("s(x, by=f)", ["s(x):f[u]", "s(x):f[v]"]),
        ("mrf(region, by=x) + mrf(region, by=z)", ["mrf(region):x", "mrf(region):z"]),
        ("rw1(t) + rw1(t, cyclic=True, period=4)", ["rw1(t)", "rw1(t, cyclic=True, period=4)"]),
    ],
)
def test_labels_are_distinct(right, labels):
    assert [term.label for term in terms(right)] == labels


@pytest.mark.parametrize(
    ("right", "error", "message"),
    [
        ("s(x, df=5)", FormulaError, "no option 'df'.*k, bs, period"),
        ("s(x, z)", FormulaError, r"use te\(x, z\)"),
        ("s(x, k=3)", FormulaError, "k must be a whole number from 4"),
        ("s(x, k=z)", FormulaError, "not z"),
        ('s(x, bs="tp")', FormulaError, "one of 'ps', 'cc'"),
        ('s(x, bs="re")', FormulaError, r"write \(1\|x\) instead"),
        ("s(x, period=3)", FormulaError, 'need bs="cc"'),
        ('s(x, bs="cc", knots=(3, 1))', FormulaError, "two ends"),
        ('s(x, bs="cc", knots=(1, 3), period=2)', FormulaError, "either"),
        ("s(x, by=3)", FormulaError, "by must be a column"),
        ("s(x, by=z * 0)", DataError, "same in every row"),
        ("s(x > 4)", DataError, "3 distinct values"),
        ("te(x, 2 * x)", DataError, "one line"),
        ("te(x, z, k=(4, 5, 6))", FormulaError, "pair"),
        ("rw1(t, period=4)", FormulaError, "cyclic=True"),
        ("rw1(t, cyclic=1)", FormulaError, "True or False"),
        ("rw1(t, cyclic=True, period=2.5)", FormulaError, "whole number of steps"),
        ("rw1(t * 0)", DataError, "2 distinct values"),
        ("rw2(t > 9)", DataError, "3 distinct values"),
        ("ar1(x)", DataError, "even steps"),
        ("seasonal(t)", FormulaError, "give its period"),
        ("seasonal(t, period=24)", DataError, "more than one period"),
        ("seasonal(x, period=2)", DataError, "even steps"),
        ('mrf(region, model="car")', FormulaError, "one of 'icar', 'bym2'"),
        ('mrf(region, model="bym2", scale=False)', FormulaError, "always scaled"),
        ("mrf(log(x))", FormulaError, "column of ids"),
        ("spacetime(region, year, type=5)", FormulaError, "one of 1, 2, 3, 4"),
    ],
)
def test_mistakes_are_named(right, error, message):
    with pytest.raises(error, match=message):
        terms(right)
