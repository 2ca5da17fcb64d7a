import pickle
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from gcstan import Fit
from gcstan.errors import ModelError
from gcstan.results import inference_data, verdicts
from gcstan.results.tables import describe
from tests.results.made import made_fit, table


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    arrays(
        float, array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=45), elements=st.floats(-1e3, 1e3)
    )
)
def test_describe_equals_numpy(draws):
    for discrete, method in ((False, "linear"), (True, "inverted_cdf")):
        quantiles = np.quantile(draws, [0.025, 0.5, 0.975], axis=0, method=method)
        expected = np.column_stack([draws.mean(axis=0), draws.std(axis=0, ddof=1), *quantiles])
        np.testing.assert_allclose(describe(draws, discrete=discrete), expected, atol=1e-9)


def test_summary_has_the_documented_labels(fit):
    summary = fit.summary()
    assert list(summary) == ["mean", "sd", "q2.5", "q50", "q97.5", "ess_bulk", "ess_tail", "r_hat"]
    scales = ["sd(s(x))", "sd(mrf(region))", "sd(rw1(year))", "sd(1|clinic)"]
    assert list(summary.index) == ["Intercept", "z", "kind[T.b]", "kind[T.c]", "alpha", *scales]


def test_coefficients_are_in_the_datas_units(data):
    fit = made_fit("y ~ z + x + offset(log(exposure))", dispersion="~ z")
    draws = fit.parameter_draws()
    link = draws[["Intercept", "z", "x"]].to_numpy() @ [np.ones(60), data["z"], data["x"]]
    np.testing.assert_allclose(fit.predict_draws(kind="link"), link + np.log(data["exposure"].to_numpy()))
    log_alpha = draws[["dispersion:Intercept", "dispersion:z"]].to_numpy() @ [np.ones(60), data["z"]]
    np.testing.assert_allclose(np.log(fit._rows.parameters(np.arange(60)).dispersion), log_alpha, atol=1e-12)


def test_arviz_agrees_with_the_summary(fit):
    ours, theirs = fit.summary(), az.summary(fit.idata, round_to="none")
    for column in ("mean", "sd", "ess_bulk", "r_hat"):
        np.testing.assert_allclose(theirs.loc[ours.index, column], ours[column], rtol=1e-6)
    region = fit.idata.posterior["mrf(region)"].sel(region="03")
    assert float(region.mean()) == pytest.approx(fit.effect("mrf(region)").loc["03", "mean"])


def test_arviz_plots_and_checks_work():
    stats = {"diverging": np.zeros((2, 100))}
    fit = made_fit("y ~ z + (1|clinic)", fields={"sample_stats": stats})
    assert az.plot_trace(fit.idata, var_names=["z", "1|clinic"], backend="none").viz["trace"]
    assert fit.idata.sample_stats["diverging"].dtype == bool
    assert az.plot_ppc_rootogram(fit.idata, backend="none").viz["predictive_markers"] is not None
    assert "log_likelihood" not in fit.to_idata(log_likelihood=False)


def test_draws_by_rows_are_computed_when_first_read(monkeypatch):
    fit = made_fit("y ~ z")
    with monkeypatch.context() as patch:
        patch.setattr(inference_data.RowDraws, "chunks", None)
        az.summary(fit.idata)
        assert "posterior_predictive" in repr(fit.idata)
        assert "log_likelihood" in fit.idata._repr_html_()
    counts = pickle.loads(pickle.dumps(fit)).idata.posterior_predictive["y"]
    expected = fit.predict_draws(kind="count")
    np.testing.assert_array_equal(counts.sel(row=[103, 101], chain=1), expected[[103, 101]].iloc[100:])
    np.testing.assert_array_equal(counts.to_numpy().reshape(200, 60), expected)


def test_huge_weights_are_not_expanded_for_arviz(data):
    fit = made_fit("y | weights(n) ~ z", data.assign(n=10**9))
    assert set(fit.idata.children) == {"posterior", "prior", "log_prior", "observed_data"}
    with pytest.raises(ModelError, match="observations, as the weights count them"):
        fit.to_idata(log_likelihood=True)


def test_arviz_loo_agrees_where_plain_importance_sampling_works():
    fit = made_fit("y ~ z + offset(log(exposure))", family="poisson", draws=2000)
    assert az.loo(fit.idata).elpd == pytest.approx(fit.criteria()["elpd_loo"], abs=0.05)


def test_awkward_names_reach_arviz_and_html_as_text():
    data = table().rename(columns={"x": "draw", "z": "<b>&"})
    fit = made_fit("y ~ draw + I(1 / draw) + `<b>&` + s(draw, k=5)", data)
    assert {"draw_", "I(1 ÷ draw)", "<b>&"} <= set(fit.idata.posterior.data_vars)
    assert "<b>" not in fit._repr_html_()
    assert "&lt;b&gt;&amp;" in fit._repr_html_()
    assert "<b>&" in repr(fit)


def with_draws(fit, **changes):
    return Fit(fit.specification, replace(fit.draws, **changes))


def test_convergence_verdicts():
    good = made_fit("y ~ z", draws=2000, fields={"sample_stats": {"diverging": np.zeros((2, 1000))}})
    assert good.trustworthy
    assert good.verdicts.convergence.startswith("Converged")
    apart = good.draws.coefficients + np.array([0, 1])[:, None, None]
    faults = {
        "R-hat reaches": {"coefficients": apart},
        "refit with draws=": {"coefficients": np.ones_like(apart)},
        "ESS falls to 399 ": {"facts": {"min_ess_bulk": 399.9}},
        "R-hat reaches 1.020": {"facts": {"max_r_hat": 1.02}},
        "R-hat reaches 1.050": {"facts": {"max_r_hat": 1.05, "r_hat_limit": 1.04}},
        "tail ESS falls to 399 ": {"facts": {"min_ess_tail": 399.9}},
        "2 of 2,000 transitions diverged": {"sample_stats": {"diverging": np.eye(2, 1000)}},
        "Use nuts.": {"markov": False, "problems": ("Use nuts.",)},
    }
    for words, changes in faults.items():
        bad = with_draws(good, **changes)
        assert not bad.trustworthy
        assert words in bad.verdicts.convergence


def test_draws_without_chains_have_no_chain_diagnostics(fit):
    approximate = with_draws(fit, markov=False, method="laplace")
    assert approximate.summary()[["ess_bulk", "ess_tail", "r_hat"]].isna().all(axis=None)
    assert approximate.trustworthy
    assert approximate.stan_code is None
    assert "r_hat" not in repr(approximate)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dispersion_near": 3}, "under-dispersed, P(α > 1) > 0.999"),
        ({"dispersion_near": 0.4}, "over-dispersed, P(α < 1) > 0.999"),
        ({"dispersion_near": 1}, "no clear departure"),
        ({"dispersion_near": 9, "dispersion": "~ kind"}, "of the rows"),
        ({"family": "poisson"}, "fixed"),
        ({"family": "negbinomial"}, "cannot show under-dispersion"),
        ({"family": "negbinomial1"}, "0 is Poisson"),
        ({"family": "compoisson", "dispersion_near": 3}, "under-dispersed, P(nu > 1) > 0.999; nu = "),
        ({"family": "compoisson", "dispersion": "~ kind"}, "the typical nu is"),
        ({"family": "jittered"}, "log(y + u)"),
    ],
)
def test_dispersion_verdicts(options, words):
    assert words in made_fit("y ~ z", **options).verdicts.dispersion


def test_a_handful_of_independent_draws_is_not_trusted():
    fit = made_fit("y ~ z", draws=10, fields={"markov": False, "method": "laplace"})
    assert not fit.trustworthy
    assert "too few draws (10)" in fit.verdicts.convergence


def test_under_dispersion_names_a_term_with_an_effect_for_each_row(data):
    data = data.assign(row=range(60))
    assert "given 1|row" in made_fit("y ~ (1|row)", data, dispersion_near=3).verdicts.dispersion
    assert "given" not in made_fit("y ~ (1|clinic) + s(x, k=60)", data, dispersion_near=3).verdicts.dispersion


def test_a_shape_with_a_tail_towards_poisson_is_to_be_read_by_its_median():
    fit = made_fit("y ~ z", family="negbinomial", draws=2000)
    assert "report q50" not in fit.verdicts.dispersion
    shapes = np.random.default_rng(0).exponential(size=(2, 1000, 1)) ** -2
    assert "report q50" in with_draws(fit, hyperparameters=shapes).verdicts.dispersion


def test_the_parameter_of_a_new_family_is_not_read_as_alpha():
    fit = made_fit("y ~ z", dispersion_near=3)
    spec = replace(fit.specification, dispersion=replace(fit.specification.dispersion, label="nu", role="nu"))
    verdict = verdicts.dispersion(spec, fit.draws)
    assert verdict.startswith("The nu is ")
    assert "dispersed" not in verdict


def test_changing_a_result_leaves_the_fit_alone(fit):
    before, changed = fit.summary(), fit.summary()
    changed.iloc[:] = 0
    pd.testing.assert_frame_equal(fit.summary(), before)
