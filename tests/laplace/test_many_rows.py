"""The short route for many rows, against expectation propagation over every row, and against NUTS."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gcstan
from gcstan import engines
from gcstan.engines.draws import Settings
from gcstan.engines.laplace import many_rows
from gcstan.engines.laplace.many_rows.tiles import Tiles
from gcstan.fitted import Fit
from gcstan.latent.model import LatentModel
from tests.defaults.cases import gamma_counts, negative_binomial
from tests.laplace.simulated import lattice, panel
from tests.laplace.test_against_nuts import LIMITS, long_run, moments, worst_errors


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    data = panel(4, rows, seed=seed)
    mean = np.exp(1 + 0.5 * np.sin(6 * data["x"]) + 0.3 * data["z"]).to_numpy()
    return data.assign(
        plain=rng.poisson(mean),
        spread=negative_binomial(mean, 2, rng),
        wild=gamma_counts(mean, 0.2, rng),
        regular=gamma_counts(mean, 4, rng),
        n=rng.integers(1, 4, rows),
        kind=np.where(data["y"] > 9, "right", "none"),
        capped=np.minimum(data["y"], 9),
        gaps=data["y"].where(rng.uniform(size=rows) > 0.1),
    )


SQUARE = {region: others for region, others in lattice(4).items() if "-" in region}
STATED = {"alpha": "Gamma(400, 400)", "sd": "HalfCauchy(1)", "z": "Normal(1, 0.05)"}
CASES = {
    "no hyperparameter": ("plain ~ x + C(g)", {"family": "poisson"}),
    "a curve and a line": ("plain ~ s(x) + s(z)", {"family": "poisson"}),
    "a surface": ("plain ~ te(x, z, k=5)", {"family": "poisson"}),
    "negative binomial": ("spread ~ s(x) + z", {"family": "negbinomial"}),
    "a shape without bound": ("plain ~ s(x) + z", {"family": "negbinomial"}),
    "a variance in proportion": ("spread ~ s(x) + z", {"family": "negbinomial1"}),
    "no excess at all": ("plain ~ s(x) + z", {"family": "negbinomial1"}),
    "COM-Poisson": ("regular ~ s(x) + z", {"family": "compoisson"}),
    "over-dispersed": ("wild ~ s(x) + z", {}),
    "the rate link": ("regular ~ s(x) + z", {"link": "rate"}),
    "a map and groups": ("y ~ s(x) + z + (1|g) + mrf(region)", {"graph": SQUARE}),
    "correlated slopes": ("y ~ s(x) + z + (1 + z|g)", {}),
    "weights": ("y | weights(n) ~ s(x) + z + (1|g)", {}),
    "censoring": ("capped | cens(kind) ~ s(x) + z + (1|g)", {}),
    "missing counts": ("gaps ~ s(x) + z + C(g)", {}),
    "stated priors": ("y ~ s(x) + z", {"priors": STATED}),
}


def specification(name, rows=2500):
    formula, options = CASES[name]
    return gcstan.Model(formula, table(rows), **options).specification


def is_taken(spec):
    return many_rows.approximate(LatentModel(spec), 100, np.random.default_rng(0)) is not None


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_propagation(name):
    spec = specification(name)
    assert is_taken(spec)
    short = Fit(spec, engines.run(spec, "laplace", Settings(seed=1)))
    ((_, draws),) = engines.run_each([spec], "laplace", Settings(seed=1))
    full = Fit(spec, draws())
    assert short.trustworthy
    errors = worst_errors(moments(short), moments(full)).fillna(0)
    assert (errors < LIMITS).all(), errors
    evidence = [fit.draws.facts["log_marginal_likelihood"] for fit in (short, full)]
    assert evidence[0] == pytest.approx(evidence[1], abs=0.15)
    assert short.criteria().to_numpy() == pytest.approx(full.criteria().to_numpy(), abs=0.7)
    for column, tolerance in (("elpd_loo", 0.02), ("pit_low", 0.003), ("pit_high", 0.003)):
        assert (short.pointwise()[column] - full.pointwise()[column]).abs().max() < tolerance


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["a curve and a line", "over-dispersed", "the rate link", "a map and groups"]
)
def test_it_agrees_with_nuts(name):
    spec = specification(name, 1500)
    assert is_taken(spec)
    fit = Fit(spec, engines.run(spec, "laplace", Settings(seed=1)))
    errors = worst_errors(moments(fit), moments(long_run(spec)))
    print(f"\n| {name} | {errors.round(3).tolist()} |")
    assert (errors < LIMITS).all(), errors


def test_starting_on_a_sample_finds_a_level_that_the_sample_lacks():
    data = table(12_000).assign(rare=lambda data: data.index < 3)
    data.loc[data["rare"], "plain"] = [400, 420, 390]
    spec = gcstan.Model("plain ~ s(x) + rare", data, family="poisson").specification
    assert is_taken(spec)
    fit = Fit(spec, engines.run(spec, "laplace", Settings(seed=1)))
    assert fit.predict(data[:3])["mean"].sum() == pytest.approx(1210, rel=0.01)


def test_a_dozen_smooths_recover_the_two_that_matter():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.uniform(size=(4000, 12))).add_prefix("x")
    eta = 1.5 + 0.5 * np.sin(6 * data["x0"]) + (data["x1"] - 0.5) ** 2
    formula = "y ~ " + " + ".join(f"s({name}, k=8)" for name in data)
    fit = gcstan.fit(formula, data.assign(y=rng.poisson(np.exp(eta))), method="laplace", seed=1)
    assert is_taken(fit.specification)
    found = fit.predict(kind="link")
    assert ((found["q2.5"] < eta) & (eta < found["q97.5"])).mean() > 0.9
    assert fit.summary().loc["alpha", "mean"] == pytest.approx(1, abs=0.06)


def test_it_is_given_up_where_the_likelihood_is_not_quadratic():
    data = table(3000)
    zeros = data.assign(plain=data["plain"] * (data["g"] != "3"))
    assert not is_taken(gcstan.Model("plain ~ s(x) + C(g)", zeros, family="poisson").specification)
    rng = np.random.default_rng(0)
    group = rng.integers(150, size=3000)
    rare = data.assign(g=group, y=rng.poisson(0.3 * rng.lognormal(0, 0.7, 150)[group]))
    assert not is_taken(gcstan.Model("y ~ x + (1|g)", rare, family="poisson").specification)


@pytest.mark.parametrize("density", [0.01, 0.5])
def test_products_with_the_design_match_plain_algebra(density):
    rng = np.random.default_rng(2)
    design = sparse.random_array((40_000, 90), density=density, rng=rng, format="csr")
    rows, dense = Tiles(design), design.toarray()
    covariance = np.cov(rng.normal(size=(90, 200)))
    for weights in (rng.normal(size=40_000), rng.uniform(size=40_000)):
        np.testing.assert_allclose(rows.gram(weights), dense.T * weights @ dense, atol=1e-9)
    np.testing.assert_allclose(rows.variances(covariance), np.vecdot(dense @ covariance, dense), atol=1e-9)


def test_a_smooth_of_nothing_does_not_end_the_route_however_much_the_rows_say():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.uniform(size=(3000, 2)), columns=["x", "z"])
    data["y"] = rng.poisson(1000 * np.exp(0.5 * np.sin(6 * data["x"])))
    assert is_taken(gcstan.Model("y ~ s(x) + s(z)", data, family="poisson").specification)


def test_the_criteria_do_not_depend_on_the_number_of_draws():
    spec = specification("no hyperparameter")
    few, usual = (Fit(spec, engines.run(spec, "laplace", Settings(seed=1, draws=n))) for n in (2, None))
    assert few.criteria()["waic"] == pytest.approx(usual.criteria()["waic"], abs=0.01)


def test_the_number_of_threads_changes_nothing():
    spec = specification("negative binomial", 40_000)
    alone, shared = (engines.run(spec, "laplace", Settings(seed=1, cores=cores)) for cores in (1, 2))
    np.testing.assert_array_equal(alone.coefficients, shared.coefficients)
    np.testing.assert_array_equal(alone.pointwise.pit_low, shared.pointwise.pit_low)
