"""The mean link against the exact mean, in Python and in Stan."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from gcstan import Model, gammacount
from gcstan.families import mean_link
from gcstan.families.base import Parameters
from gcstan.families.mean_link import log_rate
from gcstan.families.mean_table import make_table
from gcstan.families.registry import get_family
from gcstan.families.renewal import event_moments
from gcstan.families.response import make_likelihood
from tests.families.cases import error
from tests.families.harness import stan_rows

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def tolerance(alpha):
    return np.where(alpha <= 20, 1e-4, 1e-3)


def likelihood(counts):
    return make_likelihood(get_family("gammacount"), counts)


def stan_log_rate(eta, alpha):
    """Recovered from the tail that Stan gives the count nearest to the mean."""
    k = np.maximum(np.round(np.exp(eta)), 1)
    odds = stan_rows("gammacount", k, eta, alpha, link="mean")[0]
    low, high = np.full((2, len(eta)), [[-20.0], [5.0]])
    for _ in range(70):
        middle = (low + high) / 2
        below, above = (
            get_family("gammacount", "rate").distribution().log_tails(k, Parameters(np.sinh(middle), alpha))
        )
        low, high = np.where(above - below < odds, [middle, high], [low, middle])
    return np.sinh(low)


@pytest.mark.parametrize("language", ["Python", "Stan"])
def test_the_reference_means(shared, language):
    alpha, mean, exact = pd.read_csv(shared / "reference" / "gamma_count_mean.csv").to_numpy().T
    assert np.abs(event_moments(exact, alpha)[0] / mean - 1).max() < 1e-7
    found = log_rate(np.log(mean), alpha)[0] if language == "Python" else stan_log_rate(np.log(mean), alpha)
    errors = np.abs(event_moments(found, alpha)[0] / mean - 1)
    print(language, errors[alpha <= 20].max(), errors.max())
    assert np.all(errors < tolerance(alpha))


def test_the_mean_is_right_between_the_tables_knots():
    rng = np.random.default_rng(1)
    alpha = np.exp(np.append(rng.uniform(-12, 0, 500), rng.uniform(0, np.log(100), 5500)))
    mean = np.append(np.exp(rng.uniform(-12, 14, 3000)), rng.integers(1, 25, 3000) + rng.normal(0, 0.1, 3000))
    found = event_moments(log_rate(np.log(mean), alpha)[0], alpha)[0]
    assert np.all(np.abs(found / mean - 1) < tolerance(alpha))


def test_the_mean_is_a_plain_sum_of_tails():
    for alpha, mean in [(0.3, 0.2), (0.8, 4), (3, 0.05), (12, 2.5)]:
        tails = special.gammainc(alpha * np.arange(1, 500), alpha * gammacount.rate(alpha, mean))
        assert tails.sum() == pytest.approx(mean, rel=1e-4)


def test_the_link_is_finite_and_monotone_far_beyond_its_table():
    eta = np.sinh(np.linspace(-9, 9, 20_001))
    alphas = np.logspace(-9, 7, 50)
    value, slope, _ = log_rate(eta, alphas[:, None], derivatives=True)
    assert np.isfinite(value).all() and (slope > 0).all() and (np.diff(value) > 0).all()
    assert error(log_rate(eta, alphas[30:31])[0], value[30]) < 1e-12


@pytest.mark.parametrize("alpha", [1e-8, 1e-5])
@pytest.mark.parametrize("mean", [0.02, 3.0])
def test_a_tiny_alpha_gives_geometric_counts(alpha, mean):
    y, geometric = np.arange(200.0), stats.geom(1 / (1 + mean), loc=-1)
    parameters = Parameters(np.full(200, np.log(mean)), np.array([alpha]))
    assert error(likelihood(y).log_likelihood(parameters), geometric.logpmf(y)) < 1e-4
    many = Parameters(np.full((20_000, 1), np.log(mean)), np.array([alpha]))
    draws = likelihood([1]).rvs(many, np.random.default_rng(1))
    # By the Dvoretzky–Kiefer–Wolfowitz inequality, this is exceeded less than once in 1,000 times.
    assert np.abs(np.mean(draws <= y, axis=0) - geometric.cdf(y)).max() < 0.014


@pytest.mark.parametrize(("alpha", "mean"), [(0.003, 40), (0.01, 2), (0.02, 1), (0.05, 30)])
def test_draws_follow_the_cdf_where_waiting_times_underflow(alpha, mean):
    parameters = Parameters(np.full((20_000, 1), np.log(mean)), np.array([alpha]))
    draws, y = likelihood([1]).rvs(parameters, np.random.default_rng(2)), np.arange(200.0)
    cdf = likelihood(y).cdf_bounds(parameters._replace(eta=np.full(200, np.log(mean))))[1]
    assert np.abs(np.mean(draws <= y, axis=0) - cdf).max() < 0.014


@pytest.mark.parametrize("function", ["gammacount mass", "gammacount"])
def test_stan_agrees_with_python_and_with_its_own_differences(function):
    rng = np.random.default_rng(3)
    alpha, eta = np.exp(rng.uniform(-9, 4.6, 1500)), rng.uniform(-5, 7, 1500)
    y = likelihood(np.ones(1500)).rvs(Parameters(eta, alpha), rng) + (function == "gammacount")
    value, by_eta, by_alpha = stan_rows(function, y, eta, alpha, link="mean")
    if function == "gammacount":
        below, above = (
            make_likelihood(get_family("gammacount"), y - 1, censoring=kind).log_likelihood(
                Parameters(eta, alpha)
            )
            for kind in ("left", "right")
        )
        assert error(value, above - below) < 1e-6
    else:
        assert error(value, likelihood(y).log_likelihood(Parameters(eta, alpha))) < 1e-6
    step = 1e-5
    moves = [(step, 0), (-step, 0), (0, step), (0, -step)]
    up, down, more, less = (
        stan_rows(function, y, eta + h, alpha * np.exp(k), link="mean")[0] for h, k in moves
    )
    errors = error(by_eta, (up - down) / (2 * step)), error(by_alpha * alpha, (more - less) / (2 * step))
    print(function, errors)
    assert max(errors) < 1e-4


@pytest.mark.parametrize("function", ["gammacount mass", "gammacount"])
def test_stan_is_finite_wherever_a_sampler_may_wander(function):
    counts, alphas, etas = (
        (function == "gammacount", 2, 50, 10**6),
        np.logspace(-8, 8, 17),
        (-700, -9, 0, 9, 600),
    )
    y, alpha, eta = np.array(np.meshgrid(counts, alphas, etas)).reshape(3, -1)
    assert np.isfinite(stan_rows(function, y, eta, alpha, link="mean")).all()


@pytest.mark.parametrize(
    ("name", "formula", "label", "slope", "alpha", "log_likelihood"),
    [
        ("biochemists", "art ~ .", "kid5", -0.182, 0.346, -1566.50),
        ("takeover_bids", "numbids ~ . - docno - weeks", "whtknght", 0.487, 1.743, -180.19),
        ("fertility", "children ~ .", "age_marriage", -0.0306, 1.439, -2078.27),
        ("larynx", "deaths ~ smoking + offset(log(expected))", "smoking", 0.0049, 0.734, -1428.72),
    ],
)
def test_maximum_likelihood_fits_agree_with_an_exact_link(
    shared, name, formula, label, slope, alpha, log_likelihood
):
    """The reference figures come from a program that solves for each row's rate."""
    spec = Model(formula, shared / "data" / name / f"{name}.csv").specification
    design, linear = spec.designs["mean"].toarray(), spec.predictors[0].linear

    def deviance(at):
        return -spec.likelihood.log_likelihood(
            Parameters(design @ at[1:] + spec.offsets["mean"], np.exp(at[:1]))
        ).sum()

    best = optimize.minimize(deviance, np.zeros(spec.size + 1), jac="3-point")
    slopes = dict(zip(linear.labels, linear.to_reported @ best.x[1:], strict=True))
    print(name, slopes[label], np.exp(best.x[0]), -best.fun)
    assert slopes[label] == pytest.approx(slope, rel=0.01)
    assert np.exp(best.x[0]) == pytest.approx(alpha, abs=0.001)
    assert -best.fun == pytest.approx(log_likelihood, abs=0.01)


@pytest.mark.long
def test_the_stored_table_is_the_one_that_its_script_makes():
    assert error(make_table(), mean_link.table()) < 1e-6
