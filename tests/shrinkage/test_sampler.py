from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from gcstan.engines.gibbs.regression import Regression
from gcstan.engines.gibbs.sampler import Problem, Sampler
from gcstan.engines.gibbs.variances import SWEEPS_PER_EM_STEP, Variances
from gcstan.priors import HalfNormal
from gcstan.priors.shrinkage import NCG, AdaptiveLasso, ElasticNet, Horseshoe, Lasso


def joint_test(prior, rows, shrunk, *, replicates=2000, sweeps=15):
    """Geweke's test: alternating a sweep with fresh data must leave the prior as it is.

    Every replicate starts from the prior and is independent of the others, so the p-values are exact.
    """
    rng = np.random.default_rng(11)
    design = np.column_stack([rng.normal(size=(rows, shrunk)) + rng.normal(size=(rows, 1)), np.ones(rows)])
    sigma_prior, df, scale, shape = HalfNormal(0.7), 5.0, 0.8, (1, replicates, shrunk)
    blank = np.zeros((1, 1, rows))
    one = np.ones((1, 1, 1))
    problem = Problem(design[None], blank, blank, blank, 0.3 * one, scale * one, df * one, prior, sigma_prior)

    def from_prior():
        sampler = Sampler(problem, replicates, rng)
        variances = sampler.variances
        variances.sweeps_before_jumps = 0
        variances.log_factors = variances.layers.log_rvs(shape, rng)
        if prior.global_scale:
            variances.log_global = 2 * np.log(
                prior.global_scale * np.abs(rng.standard_cauchy((*shape[:2], 1)))
            )
        sampler.sigma = sigma_prior.rvs((*shape[:2], 1), rng)
        sampler.log_unshrunk_variances = np.log(df * scale**2 / rng.chisquare(df, sampler.sigma.shape))
        sampler.coefficients = np.exp(log_variances(sampler) / 2) * rng.normal(
            size=(1, replicates, shrunk + 1)
        )
        return sampler

    def log_variances(sampler):
        own = sampler.variances.log_variances + 2 * np.log(sampler.sigma)
        return np.concatenate([own, sampler.log_unshrunk_variances], axis=-1)

    def statistics(sampler):
        slopes, variances = sampler.coefficients[0], sampler.variances
        standardised = slopes * np.exp(-log_variances(sampler)[0] / 2)
        return [
            *slopes.T,
            *standardised.T,
            slopes[:, 0] * slopes[:, 1],
            sampler.sigma.ravel(),
            variances.log_global.ravel(),
            variances.log_variances[0, :, 0],
            sampler.log_unshrunk_variances.ravel(),
            *variances.log_factors[:, 0, :, 0],
        ]

    sampler = from_prior()
    first = sampler.coefficients[0, :, 0].copy()
    for _ in range(sweeps):
        latent = sampler.coefficients @ design.T + sampler.sigma * rng.normal(size=(1, replicates, rows))
        # Counts of 1000 or more are censored, so that heavy tails cannot overflow.
        counts = np.minimum(np.floor(np.exp(np.minimum(latent, 7))), 1000)
        with np.errstate(divide="ignore"):
            high = np.where(counts < 1000, np.log(counts + 1), np.inf)
            sampler.problem = replace(problem, low=np.log(counts), high=high)
        sampler.sweep()
    # A sampler that never moved would pass the comparison.
    assert stats.spearmanr(first, sampler.coefficients[0, :, 0]).statistic < 0.8
    pairs = zip(statistics(sampler), statistics(from_prior()), strict=True)
    return np.array([stats.ks_2samp(found, expected, method="asymp").pvalue for found, expected in pairs])


JOINT_CASES = [
    (NCG(2, (0.5, 1.5), 0.3), 5, 2),
    (NCG(3, (0.2, 2.0, 1.0), 4.0), 5, 2),
    (NCG(4, (0.8, 1.5, 0.5, 3.0), 0.5), 3, 4),
    (NCG(3, (0.03, 2.0, 1.0), 1.0), 5, 2),
    (NCG(5, 1.5, 8.0), 3, 4),
    (NCG(10, (0.5, 2.0) * 5, 2.0), 5, 2),
    (Horseshoe(0.2), 5, 2),
    (Lasso(0.2), 3, 4),
    (AdaptiveLasso(0.2, 1.0), 5, 2),
    (ElasticNet(0.3, 0.6), 5, 2),
]


@pytest.mark.parametrize(("prior", "rows", "shrunk"), JOINT_CASES, ids=repr)
def test_sweeps_keep_the_joint_distribution(prior, rows, shrunk):
    assert joint_test(prior, rows, shrunk).min() > 1e-4


@pytest.mark.long
@pytest.mark.parametrize(("prior", "rows", "shrunk"), JOINT_CASES, ids=repr)
def test_sweeps_keep_the_joint_distribution_closely(prior, rows, shrunk):
    assert joint_test(prior, rows, shrunk, replicates=30000, sweeps=40).min() > 1e-4


def test_the_joint_test_notices_a_wrong_conditional(monkeypatch):
    update = Variances.update
    monkeypatch.setattr(Variances, "update", lambda self, log_squares: update(self, log_squares + np.log(2)))
    assert joint_test(*JOINT_CASES[1]).min() < 1e-8


def em_step(prior, log_factors):
    """One EM step from scales that are known."""
    variances = Variances(prior, (1, 1, log_factors.shape[-1] - 1), np.random.default_rng(0))
    variances.log_factors = log_factors.copy()
    for _ in range(SWEEPS_PER_EM_STEP):
        variances.learn()
    np.testing.assert_allclose(variances.log_factors.sum(axis=0), log_factors.sum(axis=0), atol=1e-8)
    return variances.learnt(0)


@pytest.mark.parametrize("c", [(0.001, 0.7, 30.0), (0.05, 2.0, 0.5, 6.0)])
@pytest.mark.parametrize("phi", [0.02, None])
def test_em_recovers_c_and_phi_from_simulated_scales(c, phi):
    truth = NCG(len(c), c, 0.02).layers
    layers = em_step(NCG(len(c), phi=phi), truth.expanded(3).log_rvs((1, 1, 20000), np.random.default_rng(3)))
    np.testing.assert_allclose(layers.shapes, c, rtol=0.04)
    # A shape of 0.001 leaves about 20 of the draws to tell the rate.
    np.testing.assert_allclose(layers.log_rates, truth.log_rates, atol=0.5 if c[0] < 0.01 else 0.1)


def test_em_solves_the_digamma_equation():
    log_factors = np.random.default_rng(1).normal(0, 3, (3, 1, 1, 6))
    expected = log_factors.mean(axis=(1, 2, 3)) * [1, -1, 1] + [0, 0, np.log(5)]
    np.testing.assert_allclose(special.digamma(em_step(NCG(3, phi=5), log_factors).shapes), expected)


@pytest.mark.long
def test_em_recovers_c_from_the_slopes_alone():
    rng = np.random.default_rng(7)
    log_squares = np.log(NCG(2, (0.2, 1.0), 1).rvs((1, 1, 2000), rng) ** 2)
    variances = Variances(NCG(2, phi=1), log_squares.shape, rng)
    for _ in range(10 * SWEEPS_PER_EM_STEP):
        variances.update(log_squares)
        variances.learn()
    np.testing.assert_allclose(variances.learnt(0).shapes, [0.2, 1.0], rtol=0.15)


@pytest.mark.parametrize("rows", [3, 9])
def test_coefficient_draws_have_the_exact_moments(rows):
    rng = np.random.default_rng(2)
    design, response, variances = rng.normal(size=(rows, 5)), rng.normal(size=rows), rng.gamma(1, size=5)
    tiled = [np.tile(values, (1, 40000, 1)) for values in (response, np.log(variances))]
    draws = Regression(design[None], 5, rng).draw(*tiled)[0]
    precision = design.T @ design + np.diag(1 / variances)
    white = (draws - np.linalg.solve(precision, design.T @ response)) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=0.02)
    np.testing.assert_allclose(np.cov(white.T), np.eye(5), atol=0.03)
