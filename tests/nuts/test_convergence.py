import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from gcstan.engines.convergence import diagnose


@pytest.mark.parametrize("length", [200, 501])
def test_diagnostics_equal_arviz(length):
    rng = np.random.default_rng(1)
    columns = [lfilter([1], [1, -rho], rng.normal(size=(4, length))) for rho in (-0.5, 0, 0.5, 0.95)]
    stuck = rng.normal(size=(4, length)) + np.arange(4)[:, None]
    unequal_spread = rng.normal(size=(4, length)) * np.arange(1, 5)[:, None]
    tied = rng.normal(size=(4, length)).round(1)
    draws = np.stack([*columns, stuck, unequal_spread, tied], axis=2)
    axes = {"chain_axis": 0, "draw_axis": 1}
    bulk, tail, r_hat = diagnose(draws)
    # The autocovariances are taken in single precision.
    np.testing.assert_allclose(bulk, array_stats.ess(draws, method="bulk", **axes), rtol=1e-4)
    np.testing.assert_allclose(
        tail, array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes), rtol=1e-4
    )
    np.testing.assert_allclose(r_hat, array_stats.rhat(draws, **axes), rtol=1e-9)


def test_constant_parameters_and_tiny_runs_have_no_diagnostics():
    assert np.isnan(diagnose(np.ones((2, 100, 1)))).all()
    assert np.isnan(diagnose(np.random.default_rng(1).normal(size=(2, 3, 1)))).all()
