"""Zero parts, formulas for the dispersion and heavy-tailed priors, against plain ways to the posterior."""

import zlib
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import gcstan
from gcstan import engines
from gcstan.engines.draws import Settings
from gcstan.engines.laplace import small
from gcstan.latent.model import LatentModel
from gcstan.latent.stacking import Stacking
from gcstan.results.pointwise import from_draws
from gcstan.results.rows import RowDraws
from tests.calibration.cases import PARTS
from tests.calibration.ranks import simulate, with_counts
from tests.defaults.cases import negative_binomial
from tests.laplace.importance import errors, exact, log_joint
from tests.laplace.simulated import lattice, panel

pytestmark = pytest.mark.filterwarnings("ignore:The leave-one-out")


def laplace(formula, data, seed=1, **options):
    return gcstan.fit(formula, data, method="laplace", seed=seed, progress=False, **options)


def counted(data):
    return data.value_counts().rename("n").reset_index()


def table(rows=500, mean=6.0, zeros=0.3, shape=4.0, seed=0):
    """On few distinct rows, which keeps the exact posterior cheap."""
    rng = np.random.default_rng(seed)
    x, z = rng.integers(3, size=rows) - 1.0, rng.integers(2, size=rows) - 0.5
    means = mean * np.exp(0.3 * x)
    counts = negative_binomial(means, shape * np.exp(0.8 * z), rng) if shape else rng.poisson(means)
    return counted(pd.DataFrame({"x": x, "z": z, "y": counts * (rng.uniform(size=rows) > zeros)}))


CASES = {
    "hurdle": (0.3, {"family": "hurdle_negbinomial", "zero": "~ z"}),
    "inflated": (0.3, {"family": "zero_inflated_gammacount", "zero": "~ z"}),
    "dispersion": (0, {"dispersion": "~ z"}),
    "all three": (0.3, {"family": "zero_inflated_negbinomial", "dispersion": "~ z"}),
    "a heavy-tailed prior": (0, {"family": "negbinomial", "priors": {"x": "StudentT(3, 0, 0.05)"}}),
    "one on the zeros": (
        0.3,
        {"family": "hurdle_poisson", "zero": "~ z", "priors": {"zero:slopes": "StudentT(1, 0, 0.5)"}},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_moments_evidence_and_cpo_are_the_exact_posteriors(name):
    zeros, options = CASES[name]
    fit = laplace("y | weights(n) ~ x", table(zeros=zeros), **options)
    moments, evidence, log_cpo, mean_log_likelihood = exact(fit)
    assert fit.trustworthy
    assert np.less(errors(fit, moments), 0.08).all()
    assert fit.draws.facts["log_marginal_likelihood"] == pytest.approx(evidence, abs=0.08)
    assert fit.draws.pointwise.log_cpo == pytest.approx(log_cpo, abs=0.05)
    assert fit.draws.pointwise.mean_log_likelihood == pytest.approx(mean_log_likelihood, abs=0.03)


def test_terms_in_every_predictor_give_the_cpo_and_pit_of_their_own_draws():
    data = panel(4, 400, alpha=0.4, level=6).assign(y=lambda data: data["y"] * (data.index % 4 > 0))
    options = {"family": "hurdle_negbinomial", "zero": "~ s(z, k=6)", "dispersion": "~ (1|g)"}
    fit = laplace("y ~ x + mrf(region)", data, graph=lattice(4), **options)
    own = fit.draws.pointwise
    drawn = from_draws(RowDraws.fitted(fit.specification, fit.draws.take(np.arange(1000))), pit=True)
    assert own.log_cpo == pytest.approx(drawn.log_cpo, rel=0.03)
    assert np.abs(own.pit_low - drawn.pit_low).max() < 0.015


def test_many_small_groups_in_the_zero_part_leave_their_scale_unbiased():
    rng = np.random.default_rng(3)
    group = np.repeat(np.arange(400), 4)
    zero = rng.uniform(size=1600) < special.expit(-0.5 + rng.normal(0, 1.2, 400)[group])
    data = pd.DataFrame({"g": group, "y": (1 + rng.poisson(4, 1600)) * ~zero})
    fit = laplace("y ~ 1", data, family="hurdle_poisson", zero="~ (1|g)")
    spec = fit.specification

    level, sd = np.meshgrid(np.linspace(-1.1, 0.1, 61), np.linspace(0.5, 2, 76))
    z, weights = special.roots_hermitenorm(40)
    chance = special.expit(level[..., None] + sd[..., None] * z)
    tally = np.bincount(np.bincount(group, zero).astype(int))
    log_density = sum(n * np.log(stats.binom.pmf(k, 4, chance) @ weights) for k, n in enumerate(tally))
    log_density += spec.hyperparameters[0].prior.logpdf(sd) + spec.predictors[1].linear.priors[0].logpdf(
        level
    )
    shares = special.softmax(log_density)
    for label, values in (("zero:Intercept", level), (spec.hyperparameters[0].label, sd)):
        mean = np.sum(shares * values)
        spread = np.sqrt(np.sum(shares * (values - mean) ** 2))
        assert fit.summary().loc[label, "mean"] == pytest.approx(mean, abs=0.12 * spread)
        assert fit.summary().loc[label, "sd"] == pytest.approx(spread, rel=0.1)


@pytest.mark.parametrize(("base", "shape"), [("poisson", None), ("negbinomial", 2), ("gammacount", None)])
@pytest.mark.parametrize("rows", [150, 5000])
def test_an_inflation_that_is_not_there_is_flagged(base, shape, rows):
    data = table(rows, mean=2, zeros=0, shape=shape)
    fit = laplace("y | weights(n) ~ x", data, family=f"zero_inflated_{base}")
    assert not fit.trustworthy
    assert "hardly tell inflated zeros" in fit.verdicts.convergence


@pytest.mark.long
def test_an_inflation_is_accurate_or_flagged():
    found = []
    grid = product([None, 3], [150, 1000, 4000], [1.5, 5], [0.04, 0.15, 0.35], ["~ 1", "~ z"])
    for seed, (shape, rows, mean, zeros, zero) in enumerate(grid):
        family = "zero_inflated_" + ("negbinomial" if shape else "poisson")
        fit = laplace("y | weights(n) ~ x", table(rows, mean, zeros, shape, seed), family=family, zero=zero)
        found.append(errors(fit, exact(fit, 20_000)[0]) if fit.trustworthy else (np.nan, np.nan))
    passed = pd.DataFrame(found).dropna()
    print(f"\n{len(passed)} of {len(found)} pass; their worst errors are {passed.max().round(2).tolist()}")
    assert len(passed) > len(found) / 3
    assert (passed < 0.15).all(axis=None)


@pytest.mark.long
def test_a_smooth_in_the_dispersion_covers_its_curve():
    covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x = rng.uniform(size=500)
        log_alpha = 0.3 + 0.7 * np.sin(2 * np.pi * x)
        waits = rng.gamma(np.exp(log_alpha)[:, None], 1 / (8 * np.exp(log_alpha))[:, None], (500, 60))
        data = pd.DataFrame({"x": x, "y": (waits.cumsum(axis=1) < 1).sum(axis=1)})
        found = laplace("y ~ 1", data, seed, link="rate", dispersion="~ s(x)", draws=1000).predict(
            kind="dispersion"
        )
        covered.append(np.mean((found["q2.5"] < np.exp(log_alpha)) & (np.exp(log_alpha) < found["q97.5"])))
    print(f"\nCoverage {np.mean(covered):.3f}, with an sd of {np.std(covered):.3f} between data sets")
    assert 0.92 < np.mean(covered) < 0.99


def test_the_curvature_among_three_predictors_is_that_of_the_log_posterior():
    options = {"family": "zero_inflated_gammacount", "zero": "~ z", "dispersion": "~ z"}
    spec = gcstan.Model("y | weights(n) ~ x", table(), priors={"x": "StudentT(3, 0, 0.1)"}, **options)
    latent = LatentModel(spec := spec.specification, heavy_tails=True)
    found = latent.conditional(np.array([-1.0]))
    design, moves = latent.stacked_design.toarray(), 1e-3 * np.eye(spec.size + 1)[:-1]
    signs = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    corners = np.array([[signs @ [first, second] for first in moves] for second in moves])
    heights = log_joint(spec, np.append(found.mode, -1) + corners.reshape(-1, spec.size + 1))[0]
    expected = -heights.reshape(corners.shape[:3]) @ signs.prod(axis=1) / 4e-6
    precision = design.T * found.weights @ design + latent.prior.linear_precision
    np.testing.assert_allclose(precision, expected, atol=1e-3 * expected.max())


def test_a_mode_that_is_nearly_flat_in_the_dispersion_is_integrated():
    seed = zlib.crc32(b"laplace dispersion")
    spec = PARTS["dispersion"].specification()
    spec = with_counts(spec, simulate(spec, 100, seed)[2][11])
    draws = engines.run(spec, "laplace", Settings(seed=1, draws=200))
    assert draws.facts["unsettled_share"] < 0.05


def test_sensitivity_and_cross_validation_follow():
    data = panel(4, 200, level=5).assign(y=lambda data: data["y"] * (data.index % 3 > 0))
    options = {"family": "hurdle_gammacount", "zero": "~ z", "dispersion": "~ x"}
    fit = laplace("y ~ z + (1|g)", data, **options)
    row = fit.sensitivity({"alpha": ["PCDispersion(1)", "Gamma(40, 40)"]}).iloc[1]
    refit = laplace("y ~ z + (1|g)", data, 2, priors={"alpha": "Gamma(40, 40)"}, **options).summary()
    assert row["source"] == "laplace"
    assert ((row[refit.index].astype(float) - refit["mean"]).abs() < 0.12 * refit["sd"]).all()
    assert row[refit.index + ".sd"].to_numpy(float) == pytest.approx(refit["sd"].to_numpy(), rel=0.12)
    held_out = fit.cross_validate(5, workers=1).summary()
    assert held_out["elpd"] == pytest.approx(fit.criteria()["elpd_loo"], abs=8)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(1, 3), st.integers(0, 1000))
def test_small_matrices_and_their_stacking_match_numpy(size, seed):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(5, size, size + 2))
    matrices, other = roots @ roots.mT, rng.normal(size=(5, size, size))
    lower = small.cholesky(matrices.T, 0)
    np.testing.assert_allclose(lower.T.mT, np.linalg.cholesky(matrices), atol=1e-9)
    np.testing.assert_allclose(small.inverse(lower).T.mT, np.linalg.inv(lower.T.mT), atol=1e-8)
    np.testing.assert_allclose(
        small.carried(matrices.T, other.mT.T).T, other.mT @ matrices @ other, atol=1e-9
    )
    stacking = Stacking(size)
    np.testing.assert_allclose(stacking.curvatures(stacking.weights(matrices.T)), matrices.T, atol=1e-9)
