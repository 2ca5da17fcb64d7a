import numpy as np
import pytest
from scipy import stats

from gcstan.errors import ModelError
from gcstan.priors.shrinkage import NCG, AdaptiveLasso, ElasticNet, Horseshoe, Lasso
from gcstan.priors.spelling import parse_prior

COUNT = 20000


def local_slopes(prior):
    rng = np.random.default_rng(1)
    return np.exp(prior.layers.expanded(1).log_rvs((COUNT,), rng).sum(axis=0) / 2) * rng.normal(size=COUNT)


@pytest.mark.parametrize("c", [(0.4, 1.3, 2.0), (0.4, 1.3, 2.0, 0.8)])
def test_ncg_is_the_compound_gamma(c):
    # The paper's definition: each gamma variable is the rate of the one before.
    rng, variance = np.random.default_rng(2), 3.0
    for shape in reversed(c):
        variance = rng.gamma(shape, 1 / variance, COUNT)
    slopes = rng.normal(0, np.sqrt(variance))
    assert stats.ks_2samp(NCG(len(c), c, 3.0).rvs(COUNT, 3), slopes).pvalue > 1e-3


def test_horseshoe_has_half_cauchy_scales_and_shares_the_global_one():
    log_variances = Horseshoe(0.1).log_variance_rvs((COUNT, 2), 4)
    expected = 2 * np.log(0.1 * np.abs(np.random.default_rng(5).standard_cauchy((2, COUNT)).prod(axis=0)))
    assert stats.ks_2samp(log_variances[:, 0], expected).pvalue > 1e-3
    assert np.corrcoef(log_variances.T)[0, 1] == pytest.approx(0.5, abs=0.03)


def test_lasso_is_laplace():
    assert stats.kstest(local_slopes(Lasso()), "laplace").pvalue > 1e-3


def test_adaptive_lasso_is_laplace_with_a_gamma_squared_rate():
    rng = np.random.default_rng(6)
    expected = rng.laplace(0, rng.gamma(0.7, size=COUNT) ** -0.5)
    assert stats.ks_2samp(local_slopes(AdaptiveLasso(shape=0.7)), expected).pvalue > 1e-3


@pytest.mark.parametrize("ridge", [0.001, 0.5, 0.999])
def test_elastic_net_has_both_penalties(ridge):
    mean, sd = -(1 - ridge) / ridge, ridge**-0.5
    size = stats.truncnorm(-mean / sd, np.inf, mean, sd)
    assert stats.kstest(np.abs(local_slopes(ElasticNet(ridge=ridge))), size.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "prior", [NCG(), NCG(3, [1, 2, 0.5], 1e-5), Horseshoe(), ElasticNet(2, 0.1)], ids=repr
)
def test_a_prior_prints_as_its_spelling(prior):
    assert vars(parse_prior(repr(prior))) == vars(prior)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (NCG, {"order": 1}, "order must be a whole number"),
        (NCG, {"order": 2.5}, "order must be a whole number"),
        (NCG, {"c": 0}, "c must be a number"),
        (NCG, {"c": "1"}, "c must be a number"),
        (NCG, {"c": (1, 2)}, "one c or 10, not 2"),
        (NCG, {"phi": np.nan}, "phi must be a number"),
        (Lasso, {"scale": -1}, "scale must be a number"),
        (AdaptiveLasso, {"shape": True}, "shape must be a number"),
        (ElasticNet, {"ridge": 1}, "ridge must be a number"),
    ],
)
def test_bad_settings_are_named(kind, options, message):
    with pytest.raises(ModelError, match=message):
        kind(**options)
