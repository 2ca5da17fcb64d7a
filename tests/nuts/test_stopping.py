"""The rule that ends a run passes sound chains, and catches one bad coefficient among thousands."""

import numpy as np
import pytest
from scipy.signal import lfilter

from gcstan.engines.convergence import r_hat, r_hat_limit, worst

CHAINS, DRAWS, MANY = 4, 500, 2000


def sound(count, rng):
    """Antithetic, as NUTS is on a standard normal: means mix better than independent draws, spreads worse."""
    return lfilter([np.sqrt(1 - 0.6**2)], [1, 0.6], rng.normal(size=(CHAINS, DRAWS, count)), axis=1)


def stuck(draws):
    return np.vstack([np.full(DRAWS, draws[0, 0]), draws[1:]])


def two_modes(draws):
    return draws + np.array([[0.4], [0.4], [-0.4], [-0.4]])


def drifting_scale(draws):
    return draws * np.geomspace(1, 4, DRAWS)


@pytest.fixture(scope="module")
def chains():
    rng = np.random.default_rng(0)
    return rng.normal(size=(CHAINS, DRAWS, 3)), sound(MANY, rng)


def test_sound_chains_stop_though_some_r_hats_pass_the_limit_for_one(chains):
    found = worst(*chains)
    assert 1.01 < found.r_hat < found.r_hat_limit
    assert found.shortfall < 1


@pytest.mark.parametrize("spoil", [stuck, two_modes, drifting_scale])
def test_one_bad_coefficient_among_thousands_is_caught(chains, spoil):
    summary, others = chains
    # Each of twenty would pass the limit for thousands, or lack effective draws.
    for column in range(20):
        bad = spoil(others[..., column])[..., None]
        assert worst(summary, bad)._replace(r_hat_limit=r_hat_limit(*others.shape)).shortfall > 1


def test_the_summary_keeps_the_limit_for_one(chains):
    summary, others = chains
    shifted = summary + np.array([0.15, 0.15, -0.15, -0.15])[:, None, None]
    assert 1.01 < r_hat(shifted).max() < r_hat_limit(*others.shape)
    assert worst(shifted, others[..., :1])._replace(r_hat_limit=r_hat_limit(*others.shape)).shortfall > 1
