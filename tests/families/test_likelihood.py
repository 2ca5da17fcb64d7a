"""Every family and wrapper in Python: against plain definitions, and each method against the others."""

import numpy as np
import pytest
from scipy import special, stats

from gcstan import gammacount
from gcstan.errors import DataError, ModelError
from gcstan.families.base import Parameters
from gcstan.families.registry import get_family
from gcstan.families.response import make_likelihood
from tests.families import precise
from tests.families.cases import COUNTS, FAMILIES, KINDS, OPTIONS, error, example

SUPPORT = np.arange(3000.0)[:, None]
every_model = pytest.mark.parametrize(
    ("name", "link", "option"), [(*f, o) for f in FAMILIES for o in OPTIONS]
)


def plain_pmf(likelihood, parameters, support=SUPPORT):
    """The whole pmf, from the definitions."""
    rate, dispersion = np.exp(parameters.eta), parameters.dispersion
    if likelihood.family.solves_for_rate:
        rate = gammacount.rate(dispersion, rate)
    pmf = {
        "gammacount": lambda: gammacount.pmf(support, dispersion, rate),
        "poisson": lambda: stats.poisson.pmf(support, rate),
        "negbinomial": lambda: stats.nbinom.pmf(support, dispersion, dispersion / (dispersion + rate)),
        "negbinomial1": lambda: stats.nbinom.pmf(support, rate / dispersion, 1 / (1 + dispersion)),
        "compoisson": lambda: special.softmax(
            support * np.vectorize(precise.com_poisson_log_rate)(parameters.eta, dispersion)
            - dispersion * special.gammaln(support + 1),
            axis=0,
        ),
        "jittered": lambda: (
            -np.diff(stats.lognorm.sf([support, support + 1], dispersion, 0, rate), axis=0)[0]
        ),
    }[likelihood.family.base]()
    if likelihood.family.zeros == "hurdle":
        pmf[0] = 0
        pmf /= pmf.sum(axis=0)
    if likelihood.family.has_zero:
        pmf *= special.expit(-parameters.zero)
        pmf[0] += special.expit(parameters.zero)
    pmf *= (likelihood.lb <= support) & (support <= likelihood.ub)
    return pmf / pmf.sum(axis=0)


@every_model
def test_likelihood_cdf_and_mean_follow_from_the_definitions(name, link, option):
    likelihood, parameters = example(name, option, link)
    pmf = plain_pmf(likelihood, parameters)
    assert error(likelihood.pmf(SUPPORT[:60], parameters), pmf[:60]) < 1e-10
    # The mean link reports exp η, which its table meets to four digits.
    tolerance = 1e-4 if likelihood.family.solves_for_rate else 1e-8
    assert error(likelihood.mean(parameters), np.sum(SUPPORT * pmf, axis=0)) < tolerance

    kinds = np.array(KINDS if "censoring" in OPTIONS[option] else "none")
    above = SUPPORT > COUNTS
    events = {
        "none": SUPPORT == COUNTS,
        "left": ~above,
        "right": above,
        "interval": above & (SUPPORT <= COUNTS + 4),
    }
    event = np.any([(kinds == kind) & holds for kind, holds in events.items()], axis=0)
    probability, below = np.sum(pmf * event, axis=0), np.sum(pmf * (event.argmax(axis=0) > SUPPORT), axis=0)
    assert error(likelihood.log_likelihood(parameters), np.log(probability)) < 1e-9
    assert error(likelihood.cdf_bounds(parameters), [below, below + probability]) < 1e-9


@every_model
def test_derivatives_match_differences(name, link, option):
    likelihood, parameters = example(name, option, link)
    value, slope, curvature = likelihood.derivatives(parameters)
    up, down = (likelihood.derivatives(parameters._replace(eta=parameters.eta + h)) for h in (1e-5, -1e-5))
    assert error(value, likelihood.log_likelihood(parameters)) == 0
    assert error([slope, curvature], (np.array(up) - down)[:2] / 2e-5) < 1e-6


@pytest.mark.parametrize("option", ["plain", "truncated"])
@pytest.mark.parametrize(("name", "link"), FAMILIES)
def test_draws_follow_the_pmf(name, link, option):
    likelihood, parameters = example(name, option, link)
    draws = likelihood.rvs(
        parameters._replace(eta=np.tile(parameters.eta, (4000, 1))), np.random.default_rng(1)
    )
    found = np.mean(draws <= SUPPORT[:40, None], axis=1)
    # By the Dvoretzky–Kiefer–Wolfowitz inequality, a row exceeds this with probability below 2e-5.
    assert error(found, plain_pmf(likelihood, parameters).cumsum(axis=0)[:40]) < 0.038
    assert np.all((draws >= likelihood.lb) & (draws <= likelihood.ub))


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize(
    "name", ["gammacount", "hurdle_poisson", "zero_inflated_negbinomial", "jittered", "hurdle_compoisson"]
)
def test_many_draws_at_once_match_a_few_at_a_time(name, varying):
    likelihood, (eta, dispersion, zero) = example(name, "both")
    rng = np.random.default_rng(3)
    eta = eta + rng.normal(0, 0.5, (2500, len(eta)))
    if dispersion is not None:
        dispersion = dispersion[0] * np.exp(rng.normal(0, 0.2, eta.shape if varying else (len(eta), 1)))
    many, few = (
        Parameters(eta, dispersion, zero),
        Parameters(eta[:30], None if dispersion is None else dispersion[:30], zero),
    )
    assert np.abs(likelihood.log_likelihood_many(many) - likelihood.log_likelihood(many)).max() < 1e-6
    assert error(np.array(likelihood.cdf_bounds(many))[:, :30], likelihood.cdf_bounds(few)) < 1e-6
    np.testing.assert_allclose(likelihood.mean(many)[:30], likelihood.mean(few), rtol=1e-9)


def test_tables_give_way_where_the_likelihood_is_too_rough_for_them():
    rng = np.random.default_rng(4)
    likelihood = make_likelihood(get_family("gammacount"), [0, 3, 5000, np.nan])
    parameters = Parameters(rng.normal(2, 5, (20_000, 4)), np.exp(rng.normal(4, 0.3, (20_000, 1))))
    assert error(likelihood.log_likelihood_many(parameters), likelihood.log_likelihood(parameters)) < 1e-6


@pytest.mark.parametrize("alpha", [0.01, 0.5, 1.4, 4, 30, 500])
def test_the_contour_rule_for_one_alpha_matches_the_incomplete_gamma_function(alpha):
    rng = np.random.default_rng(5)
    y = np.floor(np.exp(rng.uniform(0, 3.5, 2000) ** 2)) - 1
    eta = np.log(y + 0.5) + rng.choice([1, 4, 20], len(y)) * rng.normal(size=len(y)) / np.sqrt(1 + alpha * y)
    likelihood = make_likelihood(get_family("gammacount", "rate"), y)
    one, each = (likelihood.derivatives(Parameters(eta, np.full(n, alpha))) for n in (1, len(y)))
    assert error(one[0], each[0]) < 1e-10
    assert error(one[1], each[1]) < 1e-6
    assert error(one[2], each[2]) < 1e-4


@pytest.mark.parametrize("base", ["gammacount", "negbinomial", "jittered", "negbinomial1"])
def test_both_tails_match_mpmath(base):
    points = precise.grid((1, 7, 200), (0.05, 2.5, 60.5))
    k, eta, dispersion = points.T
    odds = precise.table(precise.log_odds, base, points)[0]
    for kind, sign in [("right", 1), ("left", -1)]:
        likelihood = make_likelihood(get_family(base, "rate"), k - 1, censoring=kind)
        assert (
            error(likelihood.log_likelihood(Parameters(eta, dispersion)), special.log_expit(sign * odds))
            < 1e-9
        )


def test_derivatives_hold_for_gross_outliers():
    y, eta = np.array([1e6, 1e9, 3, 0]), np.array([2.0, 2, 25, 45])
    _, slope, curvature = make_likelihood(get_family("gammacount", "rate"), y).derivatives(
        Parameters(eta, np.ones(4))
    )
    np.testing.assert_allclose([slope, curvature], [y - np.exp(eta), -np.exp(eta)], rtol=1e-3)


def test_truncated_poisson_has_its_textbook_mean():
    likelihood = make_likelihood(get_family("poisson"), [3], lb=2, ub=6)
    assert likelihood.mean(Parameters(np.log([3.0]))) == pytest.approx(3.387, abs=5e-4)


@pytest.mark.parametrize(
    ("name", "lb", "ub", "rate", "dispersion"),
    [
        ("gammacount", 40, np.inf, 2, 1.5),
        ("gammacount", 2, 5, 90, 1.5),
        ("gammacount", 3, 9000, 8900, 0.1),
        ("negbinomial", 2, np.inf, 100, 0.3),
        ("negbinomial", 0, 2000, 3000, 2),
        ("negbinomial1", 2, np.inf, 100, 300),
        ("negbinomial1", 0, 2000, 3000, 80),
        ("compoisson", 40, np.inf, 2, 1.5),
        ("compoisson", 3, 9000, 8900, 0.1),
        ("compoisson", 2, np.inf, 300, 0.001),
        ("jittered", 0, np.inf, 500, 0.001),
        ("jittered", 0, np.inf, 70, 0.1),
    ],
)
def test_means_and_draws_hold_for_unlikely_or_wide_ranges(name, lb, ub, rate, dispersion):
    likelihood = make_likelihood(get_family(name), [np.nan], lb=lb, ub=ub)
    parameters, support = Parameters(np.log([rate]), np.array([dispersion])), np.arange(15_000.0)[:, None]
    pmf = plain_pmf(likelihood, parameters, support)
    mean = np.sum(support * pmf)
    assert likelihood.mean(parameters) == pytest.approx(mean, rel=1e-9)
    draws = likelihood.rvs(
        parameters._replace(eta=np.full((2000, 1), np.log(rate))), np.random.default_rng(6)
    )
    assert abs(draws.mean() - mean) < 4 * np.sqrt(np.sum((support - mean) ** 2 * pmf) / len(draws))


@pytest.mark.parametrize("name", ["hurdle_gammacount", "hurdle_compoisson"])
def test_a_hurdle_gives_ones_as_the_rate_vanishes(name):
    likelihood = make_likelihood(get_family(name), [1, 1])
    parameters = Parameters(np.array([-30.0, -800]), np.array([40.0]), np.zeros(2))
    assert error(likelihood.log_likelihood(parameters), np.log(0.5)) < 1e-9
    assert error(likelihood.mean(parameters), 0.5) < 1e-9
    assert set(
        likelihood.rvs(parameters._replace(zero=np.zeros((50, 2))), np.random.default_rng(7)).flat
    ) == {0, 1}


def test_rows_can_be_hidden_chosen_and_told_apart():
    likelihood, parameters = example("gammacount", "censored")
    hidden = likelihood.without(np.arange(len(COUNTS)) < 2)
    expected = likelihood.log_likelihood(parameters)
    assert error(hidden.log_likelihood(parameters), [0, 0, *expected[2:]]) < 1e-12
    assert np.isfinite(hidden.typical).all()
    assert not hidden.plain
    assert likelihood.take(~likelihood.censored).plain
    threes = likelihood.take(COUNTS == 3)
    assert len(np.unique(threes.key, axis=0)) == 3


def test_censoring_may_be_spelt_as_words_or_codes():
    family = get_family("poisson")
    for kinds in (["Left ", "none", "right", "interval"], [-1, 0, 1, 2], [-1.0, 0.0, 1.0, 2.0]):
        likelihood = make_likelihood(family, [4, 4, 4, 0], censoring=kinds, upper=[np.nan, np.nan, np.nan, 4])
        assert (likelihood.low.tolist(), likelihood.high.tolist()) == ([0, 4, 5, 1], [4, 4, np.inf, 4])


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([1, -2], {}, "not be negative: found -2 in row 1"),
        ([1.5, 2], {}, "whole numbers: found 1.5 in row 0"),
        ([1, np.inf], {}, "at most"),
        ([0, 0, np.nan], {}, "zero in every row"),
        ([0, 3], {"weights": [2, 0]}, "zero in every row"),
        ([1, 2], {"weights": [1, -1]}, "Weights must be"),
        ([1, 2], {"weights": [1, np.nan]}, "Weights must be"),
        ([1, 2], {"weights": 0}, "Every weight is zero"),
        ([0, 2], {"lb": 1}, "within the bounds"),
        ([1, 2], {"lb": 0.5}, "lb of trunc"),
        ([1, 2], {"lb": 3, "ub": 2}, "above lb"),
        ([1, 2], {"ub": 2, "censoring": "right"}, "within the bounds"),
        ([1, 2], {"censoring": ["none", "top"]}, "found top in row 1"),
        ([1, 2], {"censoring": "interval"}, "needs the upper ends"),
        ([1, 2], {"censoring": "interval", "upper": [4, 2]}, "y < Y ≤ upper"),
        ([np.nan, 2], {"censoring": "left"}, "needs its bound"),
    ],
)
def test_bad_responses_are_named(counts, options, message):
    with pytest.raises(DataError, match=message):
        make_likelihood(get_family("gammacount"), counts, **options)


def test_bad_families_are_named():
    with pytest.raises(ModelError, match="no family 'poison'"):
        get_family("poison")
    with pytest.raises(ModelError, match="rules out zeros"):
        make_likelihood(get_family("hurdle_poisson"), [1, 2], lb=1)
