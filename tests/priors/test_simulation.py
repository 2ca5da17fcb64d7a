import numpy as np
import pytest
from scipy import linalg, stats

from gcstan.errors import ModelError
from gcstan.formula.build import build_specification
from gcstan.simulation import prior_draws, prior_predictive
from tests.formula.tables import DATA

# A chain, a pair and an island.
MAP = {"01": ["02"], "02": ["01", "03"], "03": ["02"], "04": ["05"], "05": ["04"], "06": []}
TIMED = DATA.assign(t=DATA.index % 6)


@pytest.mark.parametrize(
    "term",
    [
        "s(x, k=6)",
        "te(x, z, k=4)",
        "rw2(t)",
        "ar1(t)",
        "(1 + x|g)",
        "mrf(region, model='bym2')",
        "spacetime(region, t, type=4)",
    ],
)
def test_blocks_are_standard_normal_once_whitened(term):
    spec = build_specification(f"y ~ {term}", TIMED, graph=MAP if "region" in term else None)
    count = 300
    draws = prior_draws(spec, count, seed=1)
    for block, where, own in spec.blocks:
        effects, constraints = draws.coefficients[0, :, where], block.constraints.toarray()
        assert np.abs(effects @ constraints.T).max(initial=0) < 1e-9
        basis = linalg.null_space(constraints) if len(constraints) else np.eye(block.size)
        penalties = np.array([(root @ basis).T @ (root @ basis) for root in block.roots])
        precisions = np.tensordot(block.covariance.weights(draws.hyperparameters[0][:, own]), penalties, 1)
        white = np.einsum("dj,djk->dk", effects @ basis, np.linalg.cholesky(precisions))
        assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3
        # Five standard errors of a variance.
        np.testing.assert_allclose(
            white.T @ white / count, np.eye(white.shape[1]), atol=5 * np.sqrt(2 / count)
        )


def test_parameters_follow_their_stated_priors():
    stated = {"Intercept": "Normal(1, 2)", "x": "StudentT(3, 0, 0.1)", "alpha": "Gamma(2, 3)"}
    spec = build_specification("y ~ x", DATA, priors=stated)
    draws = prior_draws(spec, 2000, seed=2)
    reported = draws.coefficients[0] @ spec.predictors[0].linear.to_reported.T
    samples = [*reported.T, draws.hyperparameters[0, :, 0]]
    references = [stats.norm(1, 2), stats.t(3, 0, 0.1), stats.gamma(2, scale=1 / 3)]
    for sample, reference in zip(samples, references, strict=True):
        assert stats.kstest(sample, reference.cdf).pvalue > 1e-3


def test_jittered_shrunk_slopes_are_in_units_of_sigma():
    def slopes(scale):
        stated = {"slopes": "Horseshoe()", "sigma": f"HalfNormal({scale})"}
        spec = build_specification("y ~ x + z", DATA, family="jittered", priors=stated)
        return prior_draws(spec, 5, seed=3).coefficients[0, :, 1:]

    np.testing.assert_allclose(slopes(10), 10 * slopes(1))


def test_counts_honour_exposure_truncation_and_the_index():
    data = DATA[:2].assign(y=2, E=[1, 100]).set_axis(["small", "large"])
    spec = build_specification(
        "y | trunc(lb=1) ~ offset(log(E))", data, family="poisson", priors={"Intercept": "Normal(0, 1e-6)"}
    )
    counts = prior_predictive(spec, 4000, seed=4)
    assert counts.min().min() == 1
    assert counts.loc["small"].mean() == pytest.approx(1 / (1 - np.exp(-1)), abs=0.05)
    assert counts.loc["large"].mean() == pytest.approx(100, abs=0.6)
    assert counts.equals(prior_predictive(spec, 4000, seed=4))


@pytest.mark.parametrize("family", ["gammacount", "poisson", "negbinomial", "hurdle_gammacount"])
def test_huge_rates_do_not_overflow(family):
    spec = build_specification("y ~ 1", DATA[:5], family=family, priors={"Intercept": "Normal(25, 1)"})
    counts = prior_predictive(spec, 100, seed=5).to_numpy()
    assert np.isfinite(counts).all()
    assert 24 < np.log(np.median(counts[counts > 0])) < 26


def test_a_prior_too_vague_to_simulate_is_named():
    with pytest.raises(ModelError, match="'sigma', is too vague"):
        prior_predictive(build_specification("y ~ x", DATA, family="jittered"), 10, seed=1)
