"""The sparse, bordered algebra and both mode finders, against plain dense versions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, stats

from gcstan import gammacount
from gcstan.families.registry import get_family
from gcstan.formula.build import build_specification
from gcstan.latent import pattern
from gcstan.latent.mode import find_mode
from gcstan.latent.model import LatentModel
from tests.laplace.simulated import lattice, panel

FORMULAS = [
    "y ~ x + z",
    "y ~ s(x) + (1 + z|g)",
    "y ~ z + mrf(region)",
    "y ~ 0 + mrf(region)",
    "y ~ s(x) + mrf(region, model='bym2') + rw2(t)",
    "y ~ te(x, z) + mrf(region) + ar1(t)",
    "y ~ mrf(region) + rw1(t) + spacetime(region, t, type=4)",
]


def build(formula, data=None, **options):
    graph = lattice(10) if "mrf" in formula else None
    return build_specification(formula, panel(10, 250) if data is None else data, graph=graph, **options)


def basis_of(latent):
    return (
        linalg.null_space(latent.constraints.toarray())
        if latent.constraints.shape[0]
        else np.eye(latent.size)
    )


def log_likelihood(spec, coefficients, values):
    """Of all the rows, unmerged."""
    links = {name: design @ coefficients + spec.offsets[name] for name, design in spec.designs.items()}
    return spec.likelihood.log_likelihood(spec.parameters(links, values)) @ spec.likelihood.weights


def slope_along(spec, coefficients, values, direction):
    ahead, behind = (log_likelihood(spec, coefficients + step * direction, values) for step in (1e-5, -1e-5))
    return (ahead - behind) / 2e-5


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_conditional_is_the_dense_laplace_approximation(formula):
    spec = build(formula)
    latent = LatentModel(spec)
    rng = np.random.default_rng(1)
    free = rng.uniform(-1.5, 0.5, len(spec.hyperparameters))
    found = latent.conditional(free)
    basis, prior = basis_of(latent), latent.prior_precision(free).toarray()
    centred = found.mode - latent.prior.mean
    precision = basis.T @ (prior + found.curvature.toarray()) @ basis

    np.testing.assert_allclose(latent.constraints @ found.mode, 0, atol=1e-10)
    direction = basis @ rng.normal(size=basis.shape[1])
    slope = slope_along(spec, found.mode, latent.values(free), direction)
    assert slope == pytest.approx(direction @ prior @ centred, abs=1e-3)
    assert slope == pytest.approx(direction @ (latent.stacked_design.T @ found.slopes), abs=0.05)
    ratio = np.linalg.slogdet(basis.T @ prior @ basis)[1] - np.linalg.slogdet(precision)[1]
    expected = log_likelihood(spec, found.mode, latent.values(free)) + (ratio - centred @ prior @ centred) / 2
    assert found.log_marginal == pytest.approx(expected, abs=1e-6)

    covariance = basis @ np.linalg.inv(precision) @ basis.T
    design, penalty = latent.designs["mean"].toarray(), latent.prior.weights(latent.values(free))
    factorised = latent.system.factorise(penalty, found.weights)
    # A later factorisation leaves it as it was.
    latent.system.factorise(2 * penalty, 3 * found.weights)
    np.testing.assert_allclose(factorised.solve(direction), covariance @ direction, atol=1e-6)
    variances = latent.pattern.row_variances(factorised.covariance())
    np.testing.assert_allclose(variances, np.vecdot(design @ covariance, design), rtol=1e-7)
    root = factorised.deviations(np.eye(latent.size))
    np.testing.assert_allclose(root @ root.T, covariance, atol=1e-8)


def test_products_that_are_not_kept_give_the_same(monkeypatch):
    spec = build("y ~ s(x) + mrf(region)")
    kept = LatentModel(spec).conditional(np.zeros(3))
    monkeypatch.setattr(pattern, "CHUNK_PAIRS", 500)
    monkeypatch.setattr(pattern, "KEPT_PAIRS", 1000)
    assert LatentModel(spec).conditional(np.zeros(3)).log_marginal == pytest.approx(
        kept.log_marginal, abs=1e-8
    )


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.floats(-7, 3), min_size=3, max_size=3), st.floats(-3, 5))
def test_the_mode_does_not_depend_on_the_start(bym2, others, log_alpha):
    # Under the mean link the likelihood stops being concave near α = 5, and a mode need not be unique.
    if log_alpha > 1.5:
        likelihood = replace(bym2.spec.likelihood, family=get_family("gammacount", "rate"))
        bym2 = LatentModel(replace(bym2.spec, likelihood=likelihood))
    free = np.array([log_alpha, *others])
    cold = bym2.conditional(free)
    warm = bym2.conditional(free, bym2.conditional(np.zeros(4)).mode)
    assert warm.log_marginal == pytest.approx(cold.log_marginal, abs=0.01)


@pytest.fixture(scope="module")
def bym2():
    return LatentModel(build("y ~ s(x) + mrf(region, model='bym2')"))


def test_equal_rows_are_merged_and_missing_ones_dropped():
    data = panel(10, 600).astype({"y": float})
    data.loc[:9, "y"] = np.nan
    spec = build("y ~ rw1(t)", data)
    latent = LatentModel(spec)
    assert len(latent.likelihood.counts) == len(data.dropna().drop_duplicates(["y", "t"]))
    assert latent.likelihood.weights.sum() == 590
    np.testing.assert_array_equal(latent.likelihood.counts[latent.merged_into], data["y"][10:])


@pytest.mark.parametrize(
    "formula", ["y ~ x", "y ~ s(x) + (1|g)", "y ~ s(x) + mrf(region, model='bym2') + (1|g)"]
)
def test_the_hyperparameters_mode_is_a_general_optimisers(formula):
    spec = build(formula)
    latent = LatentModel(spec)
    mode = find_mode(latent)

    def loss(free):
        pairs = zip(spec.hyperparameters, free, strict=True)
        prior = sum(h.prior.smoothed_logpdf(h.constrain(at)) + h.log_jacobian(at) for h, at in pairs)
        return -prior - latent.conditional(free, mode.conditional.mode).log_marginal

    best = optimize.minimize(loss, mode.free, options={"eps": 1e-2, "gtol": 0.05})
    assert loss(mode.free) - best.fun < 0.02
    for axis in np.linalg.cholesky(mode.covariance).T * 0.3:
        bend = loss(mode.free + axis) + loss(mode.free - axis) - 2 * loss(mode.free)
        assert bend / 0.09 == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("alpha", "level"), [(1, 500), (2, 5000), (20, 50), (83, 12), (0.05, 3), (0.3, 1e6)])
def test_extreme_counts_and_dispersions(alpha, level):
    rng = np.random.default_rng(2)
    x = rng.normal(size=300)
    data = pd.DataFrame({"x": x, "y": gammacount.rvs(alpha, level * np.exp(0.3 * x), random_state=rng)})
    latent = LatentModel(build("y ~ x", data))
    mode = find_mode(latent)
    assert abs(mode.free[0] - np.log(alpha)) < 3.5 * np.sqrt(mode.covariance[0, 0])
    assert np.sqrt(mode.covariance[0, 0]) < 0.3


def test_no_hyperparameters_and_more_columns_than_rows():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(30, 60))).add_prefix("x")
    formula = "y ~ " + " + ".join(data)
    data["y"] = stats.poisson.rvs(np.exp(1 + data["x0"]), random_state=rng)
    spec = build(formula, data, family="poisson", priors={"slopes": "Horseshoe()"})
    latent = LatentModel(spec, shrunk_variances=np.full(60, 0.25))
    mode = find_mode(latent)
    assert mode.covariance.shape == (0, 0)
    gradient = latent.stacked_design.T @ mode.conditional.slopes
    np.testing.assert_allclose(gradient[1:], 4 * mode.conditional.mode[1:], atol=5e-3)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x)", {"dispersion": "~ z + (1|g)"}),
        ("y ~ x + (1|g)", {"family": "hurdle_gammacount", "zero": "~ z"}),
        ("y ~ x", {"family": "zero_inflated_negbinomial", "zero": "~ s(z)", "dispersion": "~ x"}),
        ("y | trunc(ub=40) ~ s(x)", {}),
    ],
)
def test_further_predictors_and_wrappers(formula, options):
    data = panel(10, 250, level=2.0)
    spec = build(formula, data, **options)
    latent = LatentModel(spec)
    mode = find_mode(latent)
    found, prior = mode.conditional, latent.prior_precision(mode.free)
    direction = basis_of(latent) @ np.random.default_rng(4).normal(size=basis_of(latent).shape[1])
    slope = slope_along(spec, found.mode, latent.values(mode.free), direction)
    assert slope == pytest.approx(direction @ prior @ (found.mode - latent.prior.mean), abs=0.05)
    assert np.linalg.eigvalsh(found.curvature.toarray()).min() > -1e-8
    assert np.linalg.eigvalsh(mode.covariance).min() > 0
