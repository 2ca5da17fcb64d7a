import tempfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import logsumexp, ndtri
from scipy.stats import chi2, rankdata

import gcstan
from gcstan import gammacount
from gcstan.engines.nuts import program, runs, sampler, warmup
from gcstan.errors import FitError, ModelError
from gcstan.latent.model import LatentModel
from tests.defaults.cases import gamma_counts
from tests.laplace.simulated import grouped


def check_converged(fit):
    """By batch means, which share nothing with the R-hat and ESS on which the sampler stops."""
    assert fit.trustworthy
    assert not fit.draws.sample_stats["diverging"].any()
    draws = np.concatenate([fit.draws.coefficients, fit.draws.hyperparameters], axis=2)
    scores = ndtri(rankdata(np.concatenate(draws), axis=0) / (draws[..., 0].size + 1))
    batches = np.array([batch.mean(axis=0) for batch in np.array_split(scores, 5 * len(draws))])
    # With 400 effective draws, this is χ² on one degree of freedom fewer than there are batches.
    spread = 400 * batches.var(axis=0)
    assert spread.max() < chi2.isf(0.001, len(batches) - 1)


def test_the_check_of_convergence_sees_slow_mixing_that_the_fit_does_not_admit():
    chains = lfilter([1], [1, -0.95], np.random.default_rng(0).normal(size=(4, 500, 2)), axis=1)
    stats = {"diverging": np.zeros(1)}
    draws = SimpleNamespace(coefficients=chains[..., :1], hyperparameters=chains[..., 1:], sample_stats=stats)
    with pytest.raises(AssertionError):
        check_converged(SimpleNamespace(trustworthy=True, draws=draws))


def on_a_grid(model, fit):
    """Posterior means and sds of y ~ x by brute force, on a grid laid out over six of the fit's sds."""
    spec = model.specification
    draws = np.column_stack(
        [np.log(fit.draws.hyperparameters.ravel()), np.concatenate(fit.draws.coefficients)]
    )
    axis = np.linspace(-6, 6, 17)
    cube = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    grid = draws.mean(axis=0) + cube @ np.linalg.cholesky(np.cov(draws.T)).T
    alpha, linear = np.exp(grid[:, 0]), spec.predictors[0].linear
    rate = np.exp(grid[:, 1:] @ linear.design(spec.data).T)
    if spec.likelihood.family.solves_for_rate:
        rate = gammacount.rate(alpha[:, None], rate)
    density = gammacount.logpmf(spec.likelihood.counts, alpha[:, None], rate).sum(axis=1)
    density += spec.dispersion.prior.logpdf(alpha) + grid[:, 0]
    density += sum(prior.logpdf(grid[:, 1 + j]) for j, prior in enumerate(linear.priors))
    weights = np.exp(density - logsumexp(density))
    values = pd.DataFrame(np.column_stack([grid[:, 1:] @ linear.to_reported.T, alpha]))
    values.columns = ["Intercept", "x", "alpha"]
    mean = weights @ values
    return mean, np.sqrt(weights @ (values - mean) ** 2)


def check_against_grid(model, fit):
    check_converged(fit)
    mean, sd = on_a_grid(model, fit)
    summary = fit.summary().loc[mean.index]
    assert np.all(np.abs(summary["mean"] - mean) < 4 * sd / np.sqrt(summary.ess_bulk))
    np.testing.assert_allclose(summary["sd"], sd, rtol=0.1)


def regression(level, alpha, rows=100):
    rng = np.random.default_rng(5)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": gamma_counts(level * np.exp(0.3 * x), alpha, rng)})


@pytest.mark.parametrize(
    ("level", "alpha", "rows"), [(500, 2, 100), (5000, 2, 100), (50, 20, 100), (0.7, 0.4, 600)]
)
def test_large_counts_and_extreme_dispersion(level, alpha, rows):
    model = gcstan.Model("y ~ x", regression(level, alpha, rows))
    fit = model.fit(seed=1, progress=False)
    check_against_grid(model, fit)
    summary = fit.summary()
    for label, truth in {"Intercept": np.log(level), "x": 0.3, "alpha": alpha}.items():
        assert abs(summary.at[label, "mean"] - truth) < 3.5 * summary.at[label, "sd"]


def test_a_gross_outlier_is_not_ignored():
    data = regression(5, 1, rows=500)
    data.loc[0, "y"] = 200
    model = gcstan.Model("y ~ x", data)
    fit = model.fit(seed=1, progress=False)
    check_against_grid(model, fit)
    assert fit.summary().at["alpha", "q97.5"] < 0.5


@pytest.mark.parametrize("lost", ["the hyperparameters' mode", "every mode"])
def test_without_a_mode_the_posterior_is_the_same(lost, monkeypatch):
    def fail(*_):
        raise FitError("no mode")

    monkeypatch.setattr(program, "find_mode", fail)
    if lost == "every mode":
        monkeypatch.setattr(LatentModel, "conditional_at", fail)
    model = gcstan.Model("y ~ x", regression(20, 3))
    check_against_grid(model, model.fit(seed=1, progress=False))


def test_divergences_bring_a_restart_with_smaller_steps(monkeypatch):
    careful = warmup._common_step_size
    monkeypatch.setattr(warmup, "_common_step_size", lambda *given: 6 * careful(*given))
    fit = gcstan.fit("y ~ (1|g)", grouped(8, 5, 2, 6, 0.3), seed=1, progress=False)
    assert fit.draws.facts["restarts"] > 0
    check_converged(fit)


def test_a_costly_model_is_sampled_as_a_standard_normal():
    model = gcstan.Model("y ~ x", regression(5, 2, rows=1000))
    fit = model.fit(seed=1, progress=False)
    check_against_grid(model, fit)
    assert fit.draws.sample_stats["n_steps"].max() == 3


@pytest.mark.parametrize(("trajectory", "restarts"), [((3.0, 2), 0), ((0.05, 1), 1)])
def test_stan_adapts_where_a_standard_normals_trajectories_do_not_suit(trajectory, restarts, monkeypatch):
    monkeypatch.setattr(sampler, "_COSTLY", 0)
    monkeypatch.setattr(warmup, "normal_trajectory", lambda _: trajectory)
    fit = gcstan.fit("y ~ x", regression(5, 2), seed=1, progress=False)
    assert fit.draws.facts["restarts"] == restarts
    check_converged(fit)


def test_a_run_that_would_outgrow_its_memory_is_thinned_and_goes_on(monkeypatch):
    for name, value in {"_NEVER_THINNED": 1000, "_MOST_NUMBERS": 0, "_PIECE_NUMBERS": 300}.items():
        monkeypatch.setattr(runs, name, value)
    monkeypatch.setattr(sampler, "_FIRST_DRAWS", 1000)
    monkeypatch.setattr(sampler, "_COSTLY_FIRST_DRAWS", 1000)
    monkeypatch.setattr(sampler, "_COSTLY", 0)
    # Short trajectories mix slowly.
    monkeypatch.setattr(warmup, "normal_trajectory", lambda _: (0.35, 2))
    model = gcstan.Model("y ~ x", regression(5, 2))
    fit = model.fit(seed=1, progress=False)
    assert fit.draws.facts["thinning"] > 1 and fit.draws.hyperparameters.size <= 1020
    check_against_grid(model, fit)


@pytest.mark.parametrize(("ess", "is_sound"), [(300, False), (450, True)])
def test_a_slow_run_is_kept_once_it_has_enough_effective_draws(ess, is_sound):
    run = runs.Run({"divergent__": np.zeros(1)}, [], SimpleNamespace(bulk_ess=ess), 8000, 1)
    assert run.is_sound(0.1) == is_sound


def test_thinning_hides_no_divergence():
    diverged = np.array([[0, 0, 0, 0, 1, 0, 0]], dtype=float)[..., None]
    kept = runs._thinned({"divergent__": diverged, "lp__": np.arange(7.0).reshape(1, 7, 1)}, 3)
    assert kept["divergent__"].ravel().tolist() == [0, 1, 0] and kept["lp__"].ravel().tolist() == [0, 3, 6]


def test_the_seed_alone_decides_the_draws():
    model = gcstan.Model("y ~ (1|g)", grouped(8, 5, 2, 6, 0.3))
    first, second, other = (
        model.fit(seed=seed, chains=3, draws=40, cores=cores, progress=False).draws.coefficients
        for seed, cores in ((1, 1), (1, 3), (2, 3))
    )
    assert first.shape[:2] == (3, 40)
    np.testing.assert_array_equal(first, second)
    assert not np.allclose(first, other) and not np.allclose(first[0], first[1])


@pytest.mark.parametrize("name", ["My Files (old), a=b", "My Files [é] a=b"])
def test_any_temporary_folder_will_do(tmp_path, monkeypatch, name):
    model = gcstan.Model("y ~ x", regression(5, 2))
    usual = model.fit(seed=1, draws=20, progress=False)
    folder = tmp_path / name
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert model.fit(seed=1, draws=20, progress=False).summary().equals(usual.summary())


def test_a_short_run_says_that_it_is_not_to_be_trusted():
    assert not gcstan.fit("y ~ x", regression(5, 2), seed=1, draws=20, progress=False).trustworthy


@pytest.mark.parametrize("option", [{"chains": 0}, {"draws": 1.5}, {"seed": -1}, {"method": "hmc"}])
def test_bad_options_are_named(option):
    with pytest.raises(ModelError, match=next(iter(option))):
        gcstan.fit("y ~ x", regression(5, 2), **option)


def test_cmdstanpy_runs_the_program_and_data_as_they_are():
    from tests.programs import load_model

    model = gcstan.Model("y ~ x", regression(5, 2))
    theirs = load_model(model.sampler_code).sample(model.sampler_data, chains=1, seed=1, show_progress=False)
    ours = model.fit(seed=1, progress=False).summary().loc["alpha"]
    assert abs(theirs.stan_variable("hyper").mean() - ours["mean"]) < 0.2 * ours["sd"]
