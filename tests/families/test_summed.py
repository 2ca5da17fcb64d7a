"""The families whose tails are sums, compoisson and negbinomial1, in Python and in Stan."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from gcstan.families.base import Parameters
from gcstan.families.patches import Patches
from gcstan.families.registry import get_family
from gcstan.families.sums import summing_rules
from tests.families import precise
from tests.families.cases import error
from tests.families.harness import stan_rows

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MEANS = (0.01, 0.2, 0.97, 2.5, 7.02, 31.4, 150, 1900, 10_000)
DISPERSIONS = {
    "compoisson": (0.01, 0.3, 1, 1.7, 6, 40, 300),
    "negbinomial1": (1e-10, 1e-4, 0.05, 0.7, 30, 1e4),
}
# Of the log dispersion, in random tests.
RANGES = {"compoisson": (-9, 5.5), "negbinomial1": (-12, 8)}
both = pytest.mark.parametrize("base", DISPERSIONS)


def distribution(base):
    return get_family(base).distribution()


def spread(base, mean, dispersion):
    """Near enough to the standard deviation."""
    return np.sqrt(mean / (dispersion + 1 / (1 + mean)) if base == "compoisson" else mean * (1 + dispersion))


def random_points(base, seed, n=1500):
    rng = np.random.default_rng(seed)
    eta, dispersion = rng.uniform(-7, 10, n), np.exp(rng.uniform(*RANGES[base], n))
    away = rng.choice([1, 4, 20], n) * rng.normal(size=n) * (1 + spread(base, np.exp(eta), dispersion))
    return np.round(np.abs(np.exp(eta) + away)), eta, dispersion


@cache
def reference(base):
    points = np.array(
        [
            (y, np.log(mean), dispersion)
            for mean in MEANS
            for dispersion in DISPERSIONS[base]
            for y in {
                0,
                1,
                round(mean),
                round(mean + 3 * spread(base, mean, dispersion)),
                round(3 * mean + 9),
            }
        ]
    )
    return points.T, precise.table(precise.log_pmf, base, points)


@both
def test_python_matches_mpmath(base):
    (y, eta, dispersion), expected = reference(base)
    found = distribution(base).log_pmf(y, Parameters(eta, dispersion), derivatives=True)
    moved = [distribution(base).log_pmf(y, Parameters(eta, dispersion * np.exp(h))) for h in (1e-4, -1e-4)]
    errors = list(map(error, (found.value, found.slope, (moved[0].value - moved[1].value) / 2e-4), expected))
    print(errors)
    assert np.all(np.less(errors, [1e-9, 1e-7, 1e-5]))


@both
def test_stan_matches_mpmath(base):
    (y, eta, dispersion), expected = reference(base)
    value, by_eta, by_dispersion = stan_rows(f"{base} mass", y, eta, dispersion)
    errors = list(map(error, (value, by_eta, by_dispersion * dispersion), expected))
    print(errors)
    assert np.all(np.less(errors, [1e-7, 1e-5, 1e-5]))


@both
def test_stan_matches_python_across_the_switches_between_their_rules(base):
    y, eta, dispersion = random_points(base, 1)
    family = distribution(base)

    def mass(parameters):
        return family.log_pmf(y, parameters, True)

    def odds(parameters):
        above, below = (family.log_between(*ends, parameters, True) for ends in ((y + 1, np.inf), (0.0, y)))
        return above.given(below)

    for name, counts, function in ((f"{base} mass", y, mass), (base, y + 1, odds)):
        value, by_eta, by_dispersion = stan_rows(name, counts, eta, dispersion)
        expected, up, down = (function(Parameters(eta, dispersion * np.exp(h))) for h in (0, 2e-4, -2e-4))
        assert error(value, expected.value) < 1e-7
        assert error(by_eta, expected.slope) < 1e-5
        assert error(by_dispersion * dispersion, (up.value - down.value) / 4e-4) < 1e-5


@both
def test_the_total_is_one_and_the_mean_is_exp_eta(base):
    _, eta, dispersion = random_points(base, 2, 400)
    family, parameters, cut = distribution(base), Parameters(eta, dispersion), np.round(np.exp(eta)) + 17
    halves = [family.log_between(*ends, parameters).value for ends in ((0.0, cut), (cut + 1, np.inf))]
    assert error(np.exp(halves).sum(axis=0), 1) < 1e-9
    np.testing.assert_allclose(family.mean(parameters, 0.0, 1e12), np.exp(eta), rtol=1e-9)


@both
@pytest.mark.parametrize("rows", [1, 300])
def test_any_range_is_the_plain_sum_of_its_terms(base, rows):
    rng, family = np.random.default_rng(7), distribution(base)
    parameters = Parameters(rng.uniform(-5, 3, rows), np.exp(rng.uniform(-4, 3, rows)))
    low = rng.choice([0.0, 1, 2, 5, 30], rows)
    high, counts = low + rng.choice([-1, 0, 3, 25, 200, np.inf], rows), np.arange(1200.0)[:, None]
    terms = family.log_pmf(counts, parameters, True)
    inside = np.where((low <= counts) & (counts <= high), terms.value, -np.inf)
    shares, possible = special.softmax(inside, axis=0), low <= high
    slope = np.sum(shares * terms.slope, axis=0)
    curvature = np.sum(shares * (terms.curvature + (terms.slope - slope) ** 2), axis=0)
    found = np.array(family.log_between(low, high, parameters, True))
    assert np.all(found[0, ~possible] == -np.inf)
    expected = (special.logsumexp(inside, axis=0), slope, curvature)
    for one, other, tolerance in zip(found, expected, (1e-9, 1e-7, 1e-5), strict=True):
        np.testing.assert_allclose(one[possible], other[possible], rtol=tolerance, atol=tolerance)


@both
def test_the_curvature_is_the_slopes_derivative(base):
    y, eta, dispersion = random_points(base, 3)
    here, up, down = (
        distribution(base).log_pmf(y, Parameters(eta + h, dispersion), True) for h in (0, 1e-6, -1e-6)
    )
    assert error(here.curvature, (up.slope - down.slope) / 2e-6) < 1e-4


@both
@pytest.mark.parametrize("mean", [0.01, 0.6, 4.4, 55, 2000, 10_000])
def test_the_log_pmf_is_smooth_enough_for_second_differences(base, mean):
    """Eighth differences leave only noise, and 35 times any jump between two patches or rules."""
    steps = np.arange(-1500, 1500) * 1e-3
    for dispersion in (0.02, 0.5, 2.5):
        y = np.round(mean + spread(base, mean, dispersion))
        along = Parameters(np.log(mean) + steps, np.array([dispersion]))
        across = Parameters(np.log([mean]), dispersion * np.exp(steps))
        for parameters in (along, across):
            values = distribution(base).log_pmf(y, parameters).value
            assert np.max(np.abs(np.diff(values, 8)) / np.maximum(1, np.abs(values[4:-4]))) / 35 < 1e-9


def test_the_limits_are_poisson_and_geometric():
    y, mean = np.arange(40.0)[:, None], np.array([0.01, 0.7, 12, 3000])
    poisson, geometric = stats.poisson.logpmf(y, mean), stats.geom.logpmf(y + 1, 1 / (1 + mean))
    limits = [("compoisson", 1, poisson), ("compoisson", 0, geometric), ("negbinomial1", 0, poisson)]
    for base, dispersion, expected in limits:
        found = distribution(base).log_pmf(y, Parameters(np.log(mean), np.array([dispersion], float)))
        assert error(found.value, expected) < 1e-9


@both
@pytest.mark.parametrize("mean", [0.05, 1, 2.5, 40, 1e5, 1e11])
@pytest.mark.parametrize("dispersion", [1e-6, 0.03, 1.2, 70])
def test_draws_follow_the_cdf(base, mean, dispersion):
    rng, family = np.random.default_rng(4), distribution(base)
    parameters = Parameters(np.log([mean]), np.array([dispersion]))
    draws = family.rvs(parameters._replace(eta=np.full(2000, np.log(mean))), rng)
    distinct, position = np.unique(draws, return_inverse=True)
    below = np.exp(family.log_between(0.0, distinct - 1, parameters).value)[position]
    uniform = below + rng.random(len(draws)) * np.exp(family.log_pmf(draws, parameters).value)
    # There are 48 cases.
    assert stats.kstest(uniform, "uniform").pvalue > 2e-4


@both
def test_nothing_hangs_or_is_lost_wherever_a_search_may_wander(base):
    y, eta, dispersion = precise.grid((0, 2, 50), np.logspace(-14, 8, 12), (-700, -90, -9, 0, 9, 90, 600)).T
    family, parameters = distribution(base), Parameters(eta, dispersion)
    assert np.isfinite(family.log_pmf(y, parameters, True)).all()
    assert np.all(family.log_between(0.0, y + 3, parameters).value <= 0)
    assert np.all(family.rvs(parameters, np.random.default_rng(5)) >= 0)
    unknown = Parameters(np.array([np.nan, 1]), np.array([1, np.nan]))
    assert np.isnan(family.log_between(3.0, np.inf, unknown).value).all()


@pytest.mark.parametrize(("first", "last"), [(0, 0), (3, 17), (0, 127), (0, 128), (5, 900), (0, 300_000)])
def test_a_rule_gives_the_plain_sum(first, last):
    def term(k):
        return np.exp(-30 * k / (last + 1) + special.gammaln(k + 0.3) - special.gammaln(k + 1))

    ((_, counts, weights),) = summing_rules(np.array([first], float), np.array([last], float))
    assert np.sum(weights * term(counts)) == pytest.approx(term(np.arange(first, last + 1)).sum(), rel=1e-10)


def test_patches_refine_where_they_must_and_do_not_depend_on_their_history():
    def exact(x, y):
        return np.array([np.sin(9 * x) * np.cos(5 * y), np.maximum(x - 1.7, 0)])

    x, y = np.random.default_rng(6).uniform(-2.2, 2.2, (2, 3000))
    one, other = (Patches(exact, lambda *_: np.full(2, 1e-9), ((-2, -1), (2, 2))) for _ in range(2))
    found = one(x, y, True)
    # Outside the box, and in the cells with the kink.
    off = (x < -2) | (x > 1.5) | (y < -1) | (y > 2)
    assert np.array_equal(np.isnan(found[0]), off)
    expected = np.array([*exact(x, y), 9 * np.cos(9 * x) * np.cos(5 * y), -81 * exact(x, y)[0]])
    assert np.all(np.abs(found - expected)[:, ~off].max(axis=1) < [1e-9, 1e-9, 1e-6, 1e-4])
    for i in range(20):
        np.testing.assert_array_equal(other(x[i : i + 1], y[i : i + 1], True)[:, 0], found[:, i])
