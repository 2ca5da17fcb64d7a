import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gcstan.engines.gibbs.variates import log_gig, truncated_normal


@pytest.mark.parametrize("power", [-0.499999, -0.01, 0.0, 0.5, 3.0, 5000.0])
@pytest.mark.parametrize("log_chi", [-3000.0, -40.0, -2.0, 1.0, 12.0])
@pytest.mark.parametrize("batch", [50, 4000])
def test_gig_follows_its_density(power, log_chi, batch):
    rng = np.random.default_rng(1)
    log_psi = 0.7
    draws = np.concatenate(
        [log_gig(power, np.full(batch, log_chi), log_psi, rng) for _ in range(4000 // batch)]
    )
    margin = np.ptp(draws) / 2
    x = np.linspace(draws.min() - margin, draws.max() + margin, 20001)
    with np.errstate(over="ignore"):
        log_density = power * x - (np.exp(log_chi - x) + np.exp(log_psi + x)) / 2
    cdf = np.cumsum(np.exp(log_density - log_density.max()))
    assert stats.kstest(np.interp(draws, x, cdf / cdf[-1]), "uniform").pvalue > 1e-4


def test_gig_matches_scipy():
    draws = np.exp(log_gig(-0.2, np.full(20000, np.log(0.3)), np.log(2.0), np.random.default_rng(2)))
    reference = stats.geninvgauss(-0.2, np.sqrt(0.6), scale=np.sqrt(0.15))
    assert stats.ks_2samp(draws, reference.rvs(20000, random_state=3)).pvalue > 1e-3


@settings(derandomize=True, deadline=None)
@given(st.floats(-0.5, 1e4), st.floats(-1e8, 25), st.floats(-300, 5))
def test_gig_is_finite(power, log_chi, log_psi):
    assert np.isfinite(log_gig(power, np.full(8, log_chi), log_psi, np.random.default_rng(0))).all()


@pytest.mark.parametrize(
    ("low", "high"), [(-np.inf, -50), (-np.inf, 1), (-1, 2), (40, 40.01), (3, np.inf), (-np.inf, np.inf)]
)
def test_truncated_normal_matches_scipy(low, high):
    draws = truncated_normal(np.full(5000, low), np.full(5000, high), np.random.default_rng(4))
    assert stats.kstest(draws, stats.truncnorm(low, high).cdf).pvalue > 1e-3


def test_truncated_normal_survives_an_interval_lost_to_rounding():
    assert truncated_normal(np.array([9.0]), np.array([9.0]), np.random.default_rng(0)) == 9.0
