"""The Laplace engine against brute force on small models, and on cases that break other approximations."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import gcstan
from gcstan import engines, gammacount
from gcstan.engines.draws import Settings
from gcstan.engines.laplace import surrogate
from gcstan.errors import GcstanWarning, ModelError
from tests.laplace.quadrature import exact
from tests.laplace.simulated import PAPERS_MODEL, grouped, lattice, panel


def laplace(formula, data, seed=1, **options):
    return gcstan.fit(formula, data, method="laplace", seed=seed, progress=False, **options)


SPIKE = {"family": "poisson", "priors": {"sd": "GammaPrecision(1, 0.00005)"}}
SMALL = {
    "under-dispersed": ("y ~ 1", grouped(1, 30, 2, 3, 0), {}),
    "a funnel towards small alpha": ("y ~ 1", grouped(1, 30, 0.4, 1, 0), {}),
    "a prior with a zero": (
        "y ~ 1",
        grouped(1, 20, 0.7, 4, 0),
        {"priors": {"alpha": "PCDispersion(1, 0.5)"}},
    ),
    "no hyperparameters": ("y ~ 1", grouped(1, 12, 1, 2, 0), {"family": "poisson"}),
    "truncated": ("y | trunc(ub=6) ~ 1", grouped(1, 30, 2, 3, 0).query("y <= 6"), {}),
    "one effect a row": ("y ~ (1|g)", grouped(16, 1, 1, 1.5, 1), {"family": "poisson"}),
    "one effect a row, and sharp likelihoods": (
        "y ~ (1|g)",
        grouped(16, 1, 1, 12, 0.8),
        {"family": "poisson"},
    ),
    "a second mode of the prior's making": ("y ~ (1|g)", grouped(10, 4, 1, 4, 0.4, seed=2), SPIKE),
    "a bounded prior": (
        "y ~ (1|g)",
        grouped(8, 3, 1, 4, 0.2),
        {"family": "poisson", "priors": {"sd": "UniformPrecision(0.04, 4)"}},
    ),
    "alpha against a scale": ("y ~ (1|g)", grouped(8, 3, 3, 2, 0.5), {}),
}


@pytest.mark.parametrize("name", SMALL)
def test_the_posterior_is_that_of_brute_force(name):
    formula, data, options = SMALL[name]
    fit = laplace(formula, data, **options)
    truth = exact(fit.specification)
    found = pd.concat([fit.summary(), *map(fit.effect, fit.terms)]).loc[truth.moments.index]
    assert fit.trustworthy
    assert np.abs((found["mean"] - truth.moments["mean"]) / truth.moments["sd"]).max() < 0.1
    assert np.abs(found["sd"] / truth.moments["sd"] - 1).max() < 0.1
    assert fit.draws.facts["log_marginal_likelihood"] == pytest.approx(truth.log_evidence, abs=0.1)

    rows = fit.draws.pointwise
    # A cavity is Gaussian, which shows in the most surprising rows.
    np.testing.assert_allclose(rows.log_cpo, truth.log_cpo, rtol=0.05)
    np.testing.assert_allclose(rows.pit_low, truth.pit_low, atol=0.03)
    np.testing.assert_allclose(rows.mean_log_likelihood, truth.mean_log_likelihood, atol=0.05)
    assert fit.criteria()["waic"] == pytest.approx(truth.waic, abs=0.6)


@pytest.mark.parametrize(
    ("alpha", "level", "outlier"),
    [(1, 500, None), (2, 5000, None), (20, 50, None), (83, 10, None), (2, 5, 200)],
)
@pytest.mark.parametrize("link", ["mean", "rate"])
def test_large_counts_large_alpha_and_an_outlier(alpha, level, outlier, link):
    rng = np.random.default_rng(5)
    x = rng.normal(size=500)
    y = gammacount.rvs(alpha, level * np.exp(0.3 * x), random_state=rng)
    y[0] = outlier or y[0]
    fit = laplace("y ~ x", pd.DataFrame({"x": x, "y": y}), link=link)
    found = fit.summary().loc[["Intercept", "x", "alpha"]]

    # A plain grid over ±5 sd, under flat priors on the coefficients. It must hold the whole posterior.
    draws = fit.parameter_draws()[found.index].assign(alpha=lambda table: np.log(table["alpha"]))
    grid = np.array(list(product(np.linspace(-5, 5, 9), repeat=3)))
    at = draws.mean().to_numpy() + grid @ np.linalg.cholesky(draws.cov()).T
    log_alpha, at[:, 2] = at[:, 2].copy(), np.exp(at[:, 2])
    rate = np.exp(at[:, :1] + at[:, 1:2] * x)
    rate = gammacount.rate(at[:, 2:], rate) if link == "mean" else rate
    log_posterior = gammacount.logpmf(y, at[:, 2:], rate).sum(axis=1)
    weights = softmax(log_posterior + fit.specification.dispersion.prior.logpdf(at[:, 2]) + log_alpha)
    mean = weights @ at
    assert fit.trustworthy
    assert weights[np.abs(grid).max(axis=1) == 5].sum() < 1e-3
    assert np.abs((found["mean"] - mean) / found["sd"]).max() < 0.05
    np.testing.assert_allclose(found["sd"], np.sqrt(weights @ (at - mean) ** 2), rtol=0.05)


@pytest.mark.parametrize(("each", "level", "sd"), [(3, 0.2, 1.5), (5, 1, 1)])
def test_thousands_of_groups_with_few_events_do_not_bias_their_scale(each, level, sd):
    data = grouped(2000, each, 1, level, sd)
    fit = laplace("y ~ (1|g)", data, family="poisson", draws=500)
    spec, found = fit.specification, fit.summary()
    # A Poisson group enters only through its total.
    totals, copies = np.unique(data.groupby("g")["y"].sum(), return_counts=True)
    grid = np.array(list(product(np.linspace(-6, 6, 13), repeat=2)))
    at = found["mean"].to_numpy() + grid * found["sd"].to_numpy()
    z = np.linspace(-7, 7, 281)
    eta = (at[:, :1] + at[:, 1:] * z)[:, None]
    log_posterior = logsumexp(totals[:, None] * eta - each * np.exp(eta) - z**2 / 2, axis=2) @ copies
    log_posterior += spec.hyperparameters[0].prior.logpdf(at[:, 1])
    assert np.abs(softmax(log_posterior) @ grid).max() < 0.1


def test_two_effects_a_group_with_few_events_are_flagged():
    rng = np.random.default_rng(0)
    group, x = np.repeat(np.arange(3000), 4), rng.normal(size=12_000)
    level, slope = rng.normal(size=(2, 3000))[:, group]
    data = pd.DataFrame({"g": group, "x": x, "y": rng.poisson(0.3 * np.exp(level + 0.7 * slope * x))})
    fit = laplace("y ~ x + (1 + x||g)", data, family="poisson", draws=100)
    assert "few events" in " ".join(fit.draws.problems)


def test_a_district_with_many_deaths_is_fitted_and_the_papers_table_agrees(shared):
    folder = shared / "data/larynx"
    formula = "deaths ~ smoking + mrf(region, scale=False)"
    fit = laplace(formula, folder / "larynx.csv", graph=folder / "germany.graph", **PAPERS_MODEL)
    deaths = fit.specification.likelihood.counts
    assert fit.predict()["q2.5"].iloc[deaths.argmax()] < 215 < fit.predict()["q97.5"].iloc[deaths.argmax()]
    summary = fit.summary()
    assert summary.loc["alpha", "mean"] == pytest.approx(1.882, abs=0.06)
    assert summary.loc["Intercept", "mean"] == pytest.approx(1.777, abs=0.01)


@pytest.mark.parametrize("family", ["gammacount", "poisson"])
def test_a_level_with_only_zeros_is_flagged(family):
    data = grouped(4, 10, 1, 3, 0)
    data.loc[data["g"] == "g3", "y"] = 0
    fit = laplace("y ~ g", data, family=family)
    assert not fit.trustworthy
    assert "skewed" in fit.verdicts.convergence
    assert 'method="nuts"' in fit.verdicts.convergence


def test_an_exploration_that_cannot_finish_is_flagged(monkeypatch):
    monkeypatch.setattr(surrogate.Interpolant, "amplitudes", lambda _, known: np.full(len(known), 1e6))
    fit = laplace("y ~ (1|g)", grouped(8, 3, 3, 2, 0.5))
    assert "too irregular" in " ".join(fit.draws.problems)


def test_a_gross_outliers_cpo_is_marked():
    data = grouped(1, 200, 2, 5, 0)
    data.loc[7, "y"] = 200
    with pytest.warns(GcstanWarning, match=r"unreliable for 1 of the rows \(7\)"):
        laplace("y ~ 1", data).criteria()


def test_a_shrinkage_prior_is_refused():
    with pytest.raises(ModelError, match='method="nuts"'):
        laplace("y ~ x + z", panel(4, 80, level=2), priors={"slopes": "Horseshoe()"})


@pytest.fixture(scope="module")
def mapped():
    data = panel(10, 300).astype({"y": float})
    data.loc[:4, "y"] = np.nan
    return laplace("y ~ s(x) + mrf(region)", data, graph=lattice(10))


def test_draws_meet_the_constraints_and_claim_no_chain_diagnostics(mapped):
    for block, where, _ in mapped.specification.blocks:
        assert np.abs(block.constraints @ mapped.draws.coefficients[0, :, where].T).max(initial=0) < 1e-9
    assert mapped.summary()[["ess_bulk", "r_hat"]].isna().all(axis=None)
    assert np.isnan(mapped.draws.pointwise.log_cpo).tolist() == [True] * 5 + [False] * 295


def test_an_island_without_data_keeps_its_prior(mapped):
    scale = mapped.parameter_draws()["sd(mrf(region))"]
    island = mapped.effect("mrf(region)").loc["island"]
    assert island["mean"] == pytest.approx(0, abs=1e-9)
    assert island["sd"] == pytest.approx(np.sqrt((scale**2).mean()), rel=0.02)


def test_keeping_few_points_rows_changes_little(mapped, monkeypatch):
    monkeypatch.setattr(surrogate, "KEPT_ROWS", 14 * 295)
    lean = laplace("y ~ s(x) + mrf(region)", mapped.specification.data, graph=lattice(10))
    assert lean.draws.facts["points"] > 14
    pd.testing.assert_series_equal(lean.criteria(), mapped.criteria(), atol=0.7)


@pytest.mark.parametrize("formula", ["y ~ (1|g)", "y ~ ar1(t)", "y ~ mrf(region, model='bym2')"])
def test_a_hyperparameter_of_an_unknown_role_has_the_same_posterior(formula):
    graph = lattice(5) if "mrf" in formula else None
    known = laplace(formula, panel(5, 200), graph=graph)
    spec = known.specification
    mean, term = spec.predictors[0], spec.terms[0]
    term = replace(term, hyperparameters=tuple(replace(each, role="range") for each in term.hyperparameters))
    spec = replace(
        spec, predictors=(replace(mean, terms=(term,)),), dispersion=replace(spec.dispersion, role="range")
    )
    draws = engines.run(spec, "laplace", Settings(seed=1))
    found, expected = draws.hyperparameters[0], known.draws.hyperparameters[0]
    assert not draws.problems
    assert np.abs((found.mean(axis=0) - expected.mean(axis=0)) / expected.std(axis=0)).max() < 0.1
    np.testing.assert_allclose(found.std(axis=0), expected.std(axis=0), rtol=0.1)


def test_weights_are_replicates():
    data = grouped(6, 30, 2, 2, 0.4)
    counted = data.value_counts().rename("n").reset_index()
    each, weighted = laplace("y ~ (1|g)", data), laplace("y | weights(n) ~ (1|g)", counted)
    pd.testing.assert_frame_equal(weighted.summary(), each.summary(), atol=1e-4)
    pd.testing.assert_series_equal(weighted.criteria(), each.criteria(), atol=1e-2)


def test_a_seed_repeats_and_the_number_of_draws_is_honoured():
    data = grouped(6, 4, 2, 2, 0.4)
    first, again, other = (laplace("y ~ (1|g)", data, seed, chains=3, draws=7).draws for seed in (3, 3, 4))
    assert first.coefficients.shape[:2] == (3, 7)
    np.testing.assert_array_equal(first.coefficients, again.coefficients)
    assert not np.array_equal(first.coefficients, other.coefficients)


def test_a_rough_curve_is_found_far_above_the_mode_of_a_flat_one():
    for seed in range(4):
        rng = np.random.default_rng([seed, 3])
        x = rng.uniform(size=400)
        data = {"x": x, "y": rng.poisson(np.exp(2 + 0.5 * np.sin(24 * np.pi * x)))}
        priors = {"sd": "HalfCauchy(1)"}
        fit = gcstan.fit("y ~ s(x, k=60)", data, priors=priors, method="laplace", seed=1, progress=False)
        assert fit.summary().loc["alpha", "mean"] == pytest.approx(1, abs=0.25)
