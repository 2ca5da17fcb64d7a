"""The public gamma-count distribution."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gcstan import gammacount
from gcstan.errors import ModelError
from tests.families import precise
from tests.families.cases import error

quick = settings(derandomize=True, deadline=None, max_examples=40)
alphas, rates = (st.floats(*limits).map(np.exp) for limits in [(-3, 5), (-6, 6)])


def test_matches_the_reference_table(shared):
    table = pd.read_csv(shared / "reference" / "gamma_count.csv")
    arguments = table["y"], table["alpha"], np.exp(table["eta"])
    assert error(gammacount.logpmf(*arguments), table["logpmf"]) < 1e-9
    assert error(gammacount.logcdf(*arguments), table["logcdf"]) < 1e-9


def test_matches_mpmath_far_into_both_tails():
    points = precise.grid((0, 1, 9, 300), (0.003, 0.7, 12.5, 83.3))
    y, eta, alpha = points.T
    expected = precise.table(precise.log_pmf, "gammacount", points)[0]
    assert error(gammacount.logpmf(y, alpha, np.exp(eta)), expected) < 1e-9


def test_is_poisson_when_alpha_is_one():
    y, rate = np.array([[-1], [0], [2.5], [3], [40]]), np.array([0, 0.2, 7])
    for method in ("pmf", "cdf", "sf"):
        expected = getattr(stats.poisson, method)(y, rate)
        np.testing.assert_allclose(getattr(gammacount, method)(y, 1, rate), expected, rtol=1e-11)
    levels = [0, 0.01, 0.5, 0.999, 1, 2]
    np.testing.assert_array_equal(gammacount.ppf(levels, 1, 7), stats.poisson.ppf(levels, 7))


def test_scalars_give_scalars_and_invalid_parameters_give_nan():
    assert isinstance(gammacount.logpmf(5, 2, 40), float)
    assert isinstance(gammacount.rvs(2, 40, random_state=1), np.integer)
    assert np.isnan(gammacount.pmf([1, 1, 1, np.nan], [0, 1, np.nan, 1], [1, -1, 1, 1])).all()
    assert gammacount.mean(2, 0) == gammacount.var(2, 0) == gammacount.rvs(2, 0) == 0
    assert gammacount.mean(2, []).shape == (0,)
    with pytest.raises(ModelError, match="alpha must be positive"):
        gammacount.rvs(-1, 1)


@quick
@given(alphas, rates)
def test_moments_are_those_of_the_pmf(alpha, rate):
    y = np.arange(rate + 12 * np.sqrt(rate / alpha) + 50 / alpha + 3)
    pmf = gammacount.pmf(y, alpha, rate)
    mean = pmf @ y
    assert error(pmf.sum(), 1) < 1e-10
    assert gammacount.mean(alpha, rate) == pytest.approx(mean, rel=1e-9)
    assert error(gammacount.var(alpha, rate), pmf @ (y - mean) ** 2) < 1e-8


@quick
@given(alphas, rates, st.floats(1e-6, 1 - 1e-6))
def test_ppf_inverts_the_cdf(alpha, rate, level):
    y = gammacount.ppf(level, alpha, rate)
    reached = gammacount.cdf(y, alpha, rate)
    assert gammacount.cdf(y - 1, alpha, rate) < level <= reached + 1e-10
    assert reached > 1 - 1e-9 or gammacount.ppf(reached, alpha, rate) == y


def test_the_mean_of_a_large_array_is_that_of_its_pieces():
    rng = np.random.default_rng(1)
    alpha, rate = np.exp(rng.uniform([[-1], [-2]], [[3], [5]], (2, 60_000)))
    np.testing.assert_allclose(
        gammacount.mean(alpha, rate)[:500], gammacount.mean(alpha[:500], rate[:500]), rtol=1e-9
    )


@pytest.mark.parametrize(
    ("alpha", "rate"), [(0.01, 0.5), (0.3, 30), (2, 1), (80, 7.02), (1.5, 1e7), (0.5, 1e11)]
)
def test_draws_follow_the_cdf(alpha, rate):
    rng = np.random.default_rng(2)
    draws = gammacount.rvs(alpha, rate, size=20_000, random_state=rng)
    pit = gammacount.cdf(draws, alpha, rate) - rng.random(len(draws)) * gammacount.pmf(draws, alpha, rate)
    assert stats.kstest(pit, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("rate", [1e-3, 5])
def test_moments_hold_for_tiny_alpha(rate):
    y = np.arange(50_000)
    pmf = gammacount.pmf(y, 1e-4, rate)
    assert gammacount.mean(1e-4, rate) == pytest.approx(pmf @ y, rel=1e-9)
    assert gammacount.var(1e-4, rate) == pytest.approx(pmf @ (y - pmf @ y) ** 2, rel=1e-8)
    draws = gammacount.rvs(1e-12, rate, size=2000, random_state=4)
    assert abs(draws.mean() - gammacount.mean(1e-12, rate)) < 4 * np.sqrt(gammacount.var(1e-12, rate) / 2000)


def test_draws_do_not_overflow():
    rate = np.exp([44.0, 60, 77, 300])
    np.testing.assert_allclose(gammacount.rvs(2, rate, (50, 4), random_state=3) / rate, 1, rtol=1e-8)
