import itertools

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from gcstan import priors
from gcstan.errors import ModelError
from gcstan.priors import PCDispersion
from tests.priors.cases import ALL, OWN

TAIL = 10.0 ** np.arange(-9, 0, 2)
PROBABILITIES = np.concatenate([TAIL, [0.5], 1 - TAIL[::-1]])


@pytest.mark.parametrize("prior", ALL, ids=repr)
def test_the_density_integrates_to_one_and_to_the_cdf(prior):
    edges = prior.ppf(PROBABILITIES)
    pieces = [integrate.quad(prior.pdf, a, b, epsabs=1e-11)[0] for a, b in itertools.pairwise(edges)]
    np.testing.assert_allclose(pieces, np.diff(PROBABILITIES), atol=1e-8)
    np.testing.assert_allclose(prior.cdf(edges), PROBABILITIES, rtol=1e-6)


@pytest.mark.parametrize("prior", OWN, ids=repr)
def test_the_ends_of_the_support(prior):
    low, high = prior.support
    assert prior.ppf([0, 1]).tolist() == [low, high]
    assert prior.cdf([low - 1, low, high, high + 1]).tolist() == [0, 0, 1, 1]
    assert prior.logpdf([low - 1, high + 1]).tolist() == [-np.inf, -np.inf]
    assert np.isnan([prior.logpdf(np.nan), prior.cdf(np.nan), prior.ppf(1.5)]).all()
    assert not np.isnan(prior.logpdf(10.0 ** np.arange(-150, 151, 10))).any()


@pytest.mark.parametrize("prior", OWN, ids=repr)
def test_draws_are_seeded_and_follow_the_cdf(prior):
    draws = prior.rvs((2, 400), seed=1)
    assert draws.shape == (2, 400)
    assert stats.kstest(draws.ravel(), prior.cdf).pvalue > 0.001
    np.testing.assert_array_equal(prior.rvs(3, seed=1), draws[0, :3])


@pytest.mark.parametrize(
    ("prior", "reference", "power"),
    [
        (priors.Gamma(2, 3), stats.gamma(2, scale=1 / 3), 1),
        (priors.HalfCauchy(0.5), stats.halfcauchy(scale=0.5), 1),
        (priors.HalfNormal(0.5), stats.halfnorm(scale=0.5), 1),
        (priors.Normal(1, 2), stats.norm(1, 2), 1),
        (priors.StudentT(4, 1, 2), stats.t(4, 1, 2), 1),
        (priors.PCScale(1, 0.01), stats.weibull_min(0.5, scale=1 / np.log(100) ** 2), 2),
        (priors.GammaPrecision(2, 3), stats.gamma(2, scale=1 / 3), -2),
        (priors.UniformPrecision(0.1, 1000), stats.uniform(0.1, 999.9), -2),
        (priors.PCExcess(2), stats.lomax(2), 1),
        (priors.PCShape(2), stats.expon(scale=0.5), -0.5),
    ],
    ids=lambda value: repr(value) if isinstance(value, priors.Prior) else "",
)
def test_a_power_of_the_value_has_the_named_distribution(prior, reference, power):
    value = np.array([0.1, 0.7, 2.5])
    expected = reference.logpdf(value**power) + np.log(abs(power) * value ** (power - 1))
    np.testing.assert_allclose(prior.logpdf(value), expected, rtol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(1e-3, 1e3), st.floats(1e-6, 0.99))
def test_pc_scale_honours_its_tail(u, a):
    assert 1 - priors.PCScale(u, a).cdf(u) == pytest.approx(a, rel=1e-9)


@pytest.mark.parametrize("ratio", [1, 0.2, 2, 1.001])
def test_pc_dispersion_against_high_precision(ratio):
    with mpmath.workdps(40):
        r = mpmath.mpf(ratio)

        def distance(a):
            inner = (a - 1) * mpmath.digamma(a) - mpmath.loggamma(a) + mpmath.log(r) - a * (1 - 1 / r)
            return mpmath.sqrt(2 * inner)

        centre = mpmath.findroot(
            lambda a: (a - 1) * mpmath.psi(1, a) - 1 + 1 / r, PCDispersion(1, ratio).centre
        )
        least = 0 if ratio == 1 else distance(centre)
        for alpha in (1e-3, 0.3, 0.9899, 0.9901, 1 - 1e-7, 1 + 1e-4, 1.0099, 1.0101, 7.0, 1e4):
            a = mpmath.mpf(alpha)
            expected = mpmath.log(1.5 * abs(mpmath.diff(distance, a))) - 3 * (distance(a) - least)
            assert PCDispersion(3, ratio).logpdf(alpha) == pytest.approx(float(expected), abs=1e-9)


def test_pc_dispersion_is_finite_at_poisson():
    assert PCDispersion(2).pdf(1.0) == pytest.approx(2 * np.pi / (2 * np.sqrt(6)), rel=1e-14)


@pytest.mark.parametrize(
    ("rate", "interval"), [(1, (0.1416, 6.815)), (3, (0.4670, 2.115)), (5, (0.6285, 1.583))]
)
def test_pc_dispersion_intervals(rate, interval):
    np.testing.assert_allclose(PCDispersion(rate).ppf([0.025, 0.975]), interval, rtol=1e-4)


@pytest.mark.parametrize(("low", "high", "probability", "ratio"), [(0.5, 2, 0.95, 1), (0.9, 30, 0.6, 2)])
def test_pc_dispersion_honours_a_stated_interval(low, high, probability, ratio):
    prior = PCDispersion.between(low, high, probability, ratio)
    mass = integrate.quad(prior.pdf, low, high, points=[prior.centre])[0]
    assert mass == pytest.approx(probability, abs=1e-9)


@pytest.mark.parametrize("ratio", [1, 0.2, 0.5, 2])
def test_the_smoothed_density_has_no_kink_and_no_zero(ratio):
    prior, step = PCDispersion(1, ratio), 0.002
    alpha = prior.centre * np.exp(step * np.arange(-500, 501))
    curvature = np.diff(prior.smoothed_logpdf(alpha), 2) / step**2
    assert curvature.min() > -30
    assert curvature.max() < 1


def test_smoothing_changes_little_away_from_the_kink():
    alpha = np.array([0.01, 0.3, 3, 80])
    np.testing.assert_allclose(
        PCDispersion(1).smoothed_logpdf(alpha), PCDispersion(1).logpdf(alpha), atol=0.002
    )


def test_student_t_has_a_gaussian_stand_in_even_without_a_variance():
    mean, sd = priors.StudentT(1, 2, 3).gaussian()
    assert stats.cauchy(2, 3).cdf(mean + sd) == pytest.approx(stats.norm.cdf(1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: priors.Normal(0, 0), "sd must be positive"),
        (lambda: priors.Normal(np.nan, 1), "mean must be a finite number"),
        (lambda: priors.Normal("0", 1), "mean must be a finite number"),
        (lambda: priors.HalfNormal(True), "scale must be a finite number"),
        (lambda: priors.Gamma(10**400, 1), "shape must be a finite number"),
        (lambda: priors.PCScale(0.01, 1), "a must be below 1"),
        (lambda: priors.UniformPrecision(5, 1), "low < high"),
        (lambda: PCDispersion(-1), "rate must be positive"),
        (lambda: PCDispersion(1, 1e-9), "ratio must lie between"),
        (lambda: PCDispersion.between(2, 3), "must hold 1"),
        (lambda: PCDispersion.between(0.5, 2, 95), "probability must be below 1"),
    ],
)
def test_bad_numbers_are_refused(make, message):
    with pytest.raises(ModelError, match=message):
        make()
