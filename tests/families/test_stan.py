"""The Stan functions against high-precision references, and the generated likelihood against Python's."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from gcstan import gammacount
from gcstan.errors import ModelError
from gcstan.families.base import Parameters
from gcstan.families.registry import get_family
from gcstan.families.response import make_likelihood
from gcstan.families.stan import stan_likelihood
from tests.families import precise
from tests.families.cases import FAMILIES, OPTIONS, PATTERN, error, example
from tests.families.harness import ROW_FUNCTIONS, stan_log_likelihood, stan_rows


def test_gamma_count_matches_the_reference_table(shared):
    table = pd.read_csv(shared / "reference" / "gamma_count.csv")
    y, eta, alpha = table[["y", "eta", "alpha"]].to_numpy().T
    value, by_eta, by_alpha = stan_rows("gammacount mass", y, eta, alpha)
    assert error(value, table["logpmf"]) < 1e-7
    assert error(by_eta, table["dlogpmf_deta"]) < 1e-5
    assert error(by_alpha, table["dlogpmf_dalpha"]) < 1e-5
    odds, _, _ = stan_rows("gammacount", y + 1, eta, alpha)
    assert error(special.log_expit(-odds), table["logcdf"]) < 1e-7
    assert error(special.log_expit(odds), gammacount.logsf(y, alpha, np.exp(eta))) < 1e-7


@pytest.mark.parametrize(
    ("function", "reference", "counts", "dispersions"),
    [
        ("gammacount mass", precise.log_pmf, (0, 1, 4), (0.003, 0.7, 3.9, 4.1, 12.5, 83.3, 700.1)),
        ("gammacount", precise.log_odds, (1, 2, 30), (0.003, 0.7, 4.1, 83.3)),
        # Whole shapes end the continued fraction early, but not its derivative.
        ("negbinomial", precise.log_odds, (1, 2, 40), (0.02, 1, 3, 55.5)),
        ("negbinomial1", precise.log_odds, (1, 2, 40), (0.02, 1.5, 55.5)),
        ("compoisson", precise.log_odds, (1, 2, 9), (0.1, 0.7, 4.1, 83.3)),
        ("jittered", precise.log_odds, (1, 40), (0.1, 2)),
    ],
)
def test_row_functions_match_mpmath(function, reference, counts, dispersions):
    points = precise.grid(counts, dispersions)
    value, by_eta, by_dispersion = stan_rows(function, *points.T)
    expected = precise.table(reference, function.split()[0], points)
    assert error(value, expected[0]) < 1e-7
    assert error(by_eta, expected[1]) < 1e-5
    assert error(by_dispersion * points[:, 2], expected[2]) < 1e-5


def random_points(seed, n=4000):
    rng = np.random.default_rng(seed)
    y, dispersion = np.floor(np.exp(rng.uniform(-1, 3.3, n) ** 2)) - 1, np.exp(rng.uniform(-5, 6.5, n))
    spread = rng.choice([1, 4, 20], n) / np.sqrt(1 + dispersion * (y + 0.5))
    return y, np.log(y + 0.5) + spread * rng.normal(size=n), dispersion


def test_gamma_count_matches_python_across_the_switches_between_its_rules():
    y, eta, alpha = random_points(1)
    value, by_eta, _ = stan_rows("gammacount mass", y, eta, alpha)
    expected = make_likelihood(get_family("gammacount", "rate"), y).derivatives(Parameters(eta, alpha))
    assert error(value, expected[0]) < 1e-7
    moderate = value > -1e4
    assert error(by_eta[moderate], expected[1][moderate]) < 1e-5


@pytest.mark.parametrize("base", ["gammacount", "negbinomial", "jittered"])
def test_tails_match_python(base):
    y, eta, dispersion = random_points(2)
    with np.errstate(all="ignore"):
        below, above = get_family(base, "rate").distribution().log_tails(y + 1, Parameters(eta, dispersion))
    assert error(stan_rows(base, y + 1, eta, dispersion)[0], above - below) < 1e-7


@pytest.mark.parametrize("function", ROW_FUNCTIONS)
def test_values_and_gradients_are_finite_wherever_a_sampler_may_wander(function):
    least = 0 if function.endswith("mass") else 1
    points = precise.grid((least, 2, 50, 10**6), np.logspace(-8, 8, 17), (-700, -90, -9, 0, 2, 9, 90, 600))
    assert np.isfinite(stan_rows(function, *points.T)).all()


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize(("name", "link"), FAMILIES)
def test_generated_likelihood_matches_python(name, link, option):
    likelihood, parameters = example(name, option, link)
    ones = np.ones(len(PATTERN))
    zero = ones if parameters.zero is None else parameters.zero
    dispersion = ones if parameters.dispersion is None else parameters.dispersion
    found = stan_log_likelihood(likelihood, PATTERN, parameters.eta, zero, dispersion[:2])

    value, slope, _ = likelihood.weights * np.array(likelihood.derivatives(parameters))
    if likelihood.family.base == "poisson":
        value += likelihood.weights * ~likelihood.censored * special.gammaln(likelihood.low + 1)
    assert error(found.value, value.sum()) < 1e-7
    assert error(found.eta, slope) < 1e-5

    def difference(field, at):
        up, down = (likelihood.log_likelihood(parameters._replace(**{field: at + h})) for h in (1e-5, -1e-5))
        return likelihood.weights * (up - down) / 2e-5

    assert error(found.zero, difference("zero", zero)) < 1e-5
    assert error(found.dispersion, np.bincount(PATTERN, difference("dispersion", dispersion))) < 1e-5


@pytest.mark.parametrize("name", ["gammacount", "poisson", "negbinomial", "negbinomial1", "compoisson"])
def test_a_response_may_be_censored_in_every_row(name):
    likelihood = make_likelihood(get_family(name), [2, 4], censoring=["left", "right"])
    eta, dispersion = np.array([0.3, 1.1]), np.array([1.7])
    found = stan_log_likelihood(likelihood, np.zeros(2, int), eta, eta, dispersion)
    assert error(found.value, likelihood.log_likelihood(Parameters(eta, dispersion)).sum()) < 1e-7


@pytest.mark.parametrize("link", ["mean", "rate"])
@pytest.mark.parametrize("alpha", [0.02, 0.7, 3.9, 12])
def test_long_runs_of_one_count_match_python(alpha, link):
    rng = np.random.default_rng(3)
    y = np.repeat([0, 1, 6, 300, 2], [2000, 2000, 2000, 2000, 3])
    eta, dispersion = np.log(y + 0.5) + rng.uniform(-2, 2, len(y)) / np.sqrt(y + 1), np.array([alpha])
    likelihood = make_likelihood(get_family("gammacount", link), y)
    found = stan_log_likelihood(likelihood, np.zeros(len(y), int), eta, eta, dispersion)
    value, slope, _ = likelihood.derivatives(Parameters(eta, dispersion))
    up, down = (likelihood.log_likelihood(Parameters(eta, dispersion * np.exp(h))) for h in (1e-5, -1e-5))
    assert error(found.value, value.sum()) < 1e-7
    assert error(found.eta, slope) < 1e-5
    assert error(found.dispersion * alpha, np.sum(up - down) / 2e-5) < 1e-5


def test_counts_beyond_stans_integers_are_refused():
    with pytest.raises(ModelError, match="laplace"):
        stan_likelihood(make_likelihood(get_family("gammacount"), [1, 3e9]), None)
