import subprocess
import sys

import numpy as np
import pytest
from scipy.signal import lfilter

from gcstan.engines.convergence import diagnose


@pytest.mark.parametrize("chains", [1, 4])
def test_ess_is_that_of_an_autoregression_and_r_hat_sees_a_drift(chains):
    rng, rho = np.random.default_rng(1), np.array([-0.3, 0, 0.5])
    noise = rng.normal(size=(chains, 20_000 // chains))
    columns = [lfilter([1], [1, -own], noise) for own in rho]
    bulk, tail, r_hat = diagnose(np.stack([*columns, noise + np.linspace(0, 2, noise.shape[1])], axis=2))
    np.testing.assert_allclose(bulk[:3], 20_000 * (1 - rho) / (1 + rho), rtol=0.1)
    assert tail[1] == pytest.approx(20_000, rel=0.1)
    assert r_hat[:3].max() < 1.002 and r_hat[3] > 1.1


def test_a_laplace_fit_imports_neither_arviz_nor_cmdstanpy():
    script = (
        "import sys, gcstan, gcstan.cli, pandas; gcstan.cli.build_parser();"
        "data = pandas.DataFrame({'y': [3, 5, 4, 6, 2, 7] * 9});"
        "fit = gcstan.fit('y ~ 1', data, method='laplace', seed=1);"
        "repr(fit), fit.criteria(), fit.pointwise();"
        "assert not [name for name in sys.modules if name.startswith(('arviz', 'cmdstanpy'))]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_constant_parameters_and_tiny_runs_have_no_diagnostics():
    assert np.isnan(diagnose(np.ones((2, 100, 1)))).all()
    assert np.isnan(diagnose(np.random.default_rng(1).normal(size=(2, 3, 1)))).all()
