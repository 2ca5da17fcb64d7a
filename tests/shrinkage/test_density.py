import mpmath
import numpy as np
import pytest
from scipy import special, stats

from gcstan.engines.nuts.shrinkage_density import Stretch, log_density, tabulate
from gcstan.priors.shrinkage import NCG, AdaptiveLasso, ElasticNet, Horseshoe, Lasso


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (1e-10, 2.0), (0.001, 0.002), (3.0, 0.05), (1e4, 1e4)])
def test_order_two_is_the_beta_prime(a, b):
    x = np.concatenate([-np.geomspace(60 / a, 1e-3, 60), np.geomspace(1e-3, 60 / b, 60)])
    exact = a * special.log_expit(x) + b * special.log_expit(-x) - special.betaln(a, b)
    found = log_density(NCG(2, (a, b), 7.0).layers, x + np.log(7))
    np.testing.assert_allclose(found, exact, atol=1e-6)


@pytest.mark.parametrize("c", [(0.3, 1.7, 0.55), (0.11, 0.9, 0.52, 0.33, 2.4, 0.71, 0.27, 1.45, 0.63, 0.58)])
def test_higher_orders_are_meijer_g_functions(c):
    x = np.array([-200.0, -20, -3, 0.5, 6, 40 if len(c) % 2 == 0 else 7])
    odd, even = c[::2], c[1::2]
    with mpmath.workdps(30):
        values = [
            mpmath.meijerg([[1 - mpmath.mpf(b) for b in even], []], [list(odd), []], mpmath.exp(at))
            for at in x
        ]
        exact = np.array([float(mpmath.log(value.real)) for value in values]) - special.gammaln(c).sum()
    np.testing.assert_allclose(log_density(NCG(len(c), c, 1).layers, x), exact, atol=1e-6)


@pytest.mark.parametrize(
    "prior",
    [
        NCG(10, 0.5, 1e-4),
        NCG(5, 0.01, 3),
        NCG(3, (1e-6, 0.5, 40), 1),
        NCG(4, 1e4, 1),
        NCG(100),
        NCG(10, 1e-10, 1),
        Horseshoe(),
        Lasso(),
        AdaptiveLasso(),
        ElasticNet(),
        ElasticNet(ridge=0.999),
    ],
    ids=repr,
)
def test_the_table_is_the_distribution_of_the_layers(prior):
    layers, stretch = prior.layers, Stretch(-5.0)
    drawn = layers.expanded(1).log_rvs((20000,), np.random.default_rng(5)).sum(axis=0)
    if layers.ridge:
        drawn -= np.log1p(-layers.ridge * np.exp(drawn))
    knots, cubics = tabulate(layers, stretch, drawn[:10, None])
    u = np.linspace(knots[0] - 0.01, knots[-1] + 0.01, 200001)
    piece = np.searchsorted(knots, u, side="right")
    distance = u - knots[np.maximum(piece - 1, 0)]
    mass = np.cumsum(np.exp(np.polynomial.polynomial.polyval(distance, cubics[piece].T, tensor=False)))
    assert cubics[0, 1] > 0 > cubics[-1, 1]
    if not layers.ridge:
        assert mass[-1] * (u[1] - u[0]) == pytest.approx(1, abs=1e-5)
    assert stats.kstest(np.interp(stretch.inverse(drawn), u, mass / mass[-1]), "uniform").pvalue > 1e-3
