from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from gcstan import Fit, GcstanWarning, compare
from gcstan.errors import DataError, ModelError
from gcstan.formula.build import build_specification
from gcstan.results.pareto import good_k, smoothed_weights
from tests.results.exact import RandomIntercepts
from tests.results.made import draws_of, made_fit


def test_pareto_k_and_the_smoothed_estimates_are_those_of_arviz_loo():
    fit = made_fit("y ~ z + offset(log(exposure))", family="poisson", draws=1000)
    # Each draw twice, so that r_eff matters.
    twice = {
        name: np.repeat(getattr(fit.draws, name), 2, axis=1) for name in ("coefficients", "hyperparameters")
    }
    twice["coefficients"] += np.random.default_rng(0).normal(0, 1e-3, twice["coefficients"].shape)
    fit = Fit(fit.specification, replace(fit.draws, **twice))
    ours, theirs = fit.pointwise(), az.loo(fit.idata)
    plain = (theirs.pareto_k.to_numpy() <= 0.5) & (ours["p_waic"] <= 0.4)
    assert plain.sum() > 50
    np.testing.assert_allclose(ours["pareto_k"][plain], theirs.pareto_k[plain.to_numpy()], atol=1e-9)
    assert good_k(2000) == theirs.good_k
    log_likelihood = np.concatenate(fit.idata.log_likelihood["y"].to_numpy())
    weights, shapes = smoothed_weights(-log_likelihood, r_eff=0.5)
    smoothed, expected = shapes != 0, az.loo(fit.idata, reff=0.5).elpd_i.to_numpy()
    assert smoothed.any()
    log_cpo = special.logsumexp(log_likelihood, axis=0, b=weights)
    np.testing.assert_allclose(log_cpo[smoothed], expected[smoothed], atol=1e-12)


def test_pareto_k_is_the_shape_of_a_pareto_tail():
    shapes = np.array([0.3, 0.6, 1.0])
    log_ratios = shapes * np.random.default_rng(0).exponential(size=(100_000, 1))
    np.testing.assert_allclose(smoothed_weights(log_ratios)[1], shapes, atol=0.1)


@pytest.mark.parametrize("log_ratios", [[0] * 9 + [9], [0] * 900 + [9] * 100, [-np.inf] * 99 + [0]])
def test_a_tail_that_cannot_be_fitted_keeps_its_weights_and_is_flagged(log_ratios):
    weights, shapes = smoothed_weights(np.array(log_ratios, dtype=float)[:, None])
    np.testing.assert_allclose(weights[:, 0], special.softmax(log_ratios))
    assert shapes[0] == np.inf


def test_criteria_follow_their_definitions(data):
    fit = made_fit("y ~ z + offset(log(exposure))", family="poisson", draws=1000)
    link = fit.predict_draws(kind="link").to_numpy()
    log_likelihood = stats.poisson.logpmf(data["y"], np.exp(link))
    deviance = -2 * log_likelihood.sum(axis=1).mean()
    p_dic = deviance + 2 * stats.poisson.logpmf(data["y"], np.exp(link.mean(axis=0))).sum()
    p_waic = log_likelihood.var(axis=0, ddof=1).sum()
    waic = -2 * (special.logsumexp(log_likelihood, axis=0, b=1e-3).sum() - p_waic)
    log_score = special.logsumexp(-log_likelihood, axis=0, b=1e-3).sum()
    criteria = fit.criteria()
    assert list(criteria.index) == ["dic", "p_dic", "waic", "p_waic", "elpd_loo", "log_score"]
    np.testing.assert_allclose(criteria[:4], [deviance + p_dic, p_dic, waic, p_waic], atol=1e-3)
    np.testing.assert_allclose(criteria[4:], [-log_score, log_score], atol=0.02)


@pytest.mark.parametrize(("members", "level"), [(1, 3), (1, 1.7), (3, 3)])
def test_cpo_is_right_where_importance_sampling_fails(members, level):
    rng = np.random.default_rng(members)
    counts = rng.poisson(np.exp(rng.normal(level, 0.7, (40, 1))), (40, members))
    counts[:2, 0] = (
        (round(7.5 * np.exp(level)), 1) if members == 1 else (2 * counts[0, 0] + 15, counts[1, 0] // 4)
    )
    exact = RandomIntercepts(counts)
    data = pd.DataFrame({"y": counts.ravel(), "g": np.repeat(np.arange(40), members)})
    priors = {"Intercept": "Normal(2, 3)", "sd": "PCScale(3, 0.05)"}
    spec = build_specification("y ~ (1|g)", data, family="poisson", priors=priors)
    intercept, sd, effects = exact.draw(2000, rng)
    fit = Fit(spec, draws_of(np.column_stack([intercept, effects]), sd[:, None]))

    log_cpo, below = exact.leave_one_out()
    rows = fit.pointwise()
    assert not rows["unreliable"].any()
    np.testing.assert_allclose(rows["elpd_loo"], log_cpo, atol=0.15)
    np.testing.assert_allclose(rows["pit_low"], below, atol=0.03)
    assert rows["elpd_loo"].sum() == pytest.approx(log_cpo.sum(), abs=0.5)
    log_likelihood = stats.poisson.logpmf(data["y"], fit.predict_draws(kind="rate"))
    harmonic_mean = -special.logsumexp(-log_likelihood, axis=0, b=1 / 2000)
    assert np.abs(harmonic_mean - log_cpo).max() > 0.5


def test_a_row_that_decides_the_dispersion_is_flagged(data):
    data = data.assign(y=data["y"].mask(data.index == 105, 80))
    with pytest.warns(GcstanWarning, match=r"unreliable for 1 of the rows \(105\), whose Pareto k reaches"):
        made_fit("y ~ z", data, draws=1000).criteria()


@pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")
@pytest.mark.parametrize("family", ["gammacount", "zero_inflated_negbinomial"])
def test_weights_equal_repeated_rows(data, family):
    data = data.assign(obs=np.arange(60))
    weighted = made_fit("y | weights(n) ~ (1|obs)", data, family=family)
    spec = build_specification("y ~ (1|obs)", data.loc[data.index.repeat(data["n"])], family=family)
    repeated = Fit(spec, weighted.draws)
    pd.testing.assert_series_equal(weighted.criteria(), repeated.criteria())
    pd.testing.assert_series_equal(weighted.pit(), repeated.pit())
    assert weighted.to_idata().log_likelihood["y"].shape[-1] == data["n"].sum()


def test_censored_and_missing_rows(data):
    data = data.assign(c=np.where(data["y"] < 2, "left", "none"), y=data["y"].clip(lower=1).astype(float))
    data.loc[data.index[data["c"] == "none"][0], "y"] = np.nan
    fit = made_fit("y | cens(c) ~ 1", data, family="poisson")
    rows, rate = fit.pointwise(), np.exp(fit.parameter_draws()["Intercept"])
    np.testing.assert_allclose(
        rows["cpo"][data["c"] == "left"], stats.hmean(stats.poisson.cdf(1, rate)), rtol=1e-5
    )
    assert rows["cpo"].isna().equals(data["y"].isna())
    assert len(fit.pit()) == 59
    assert fit.criteria()["log_score"] == pytest.approx(-np.log(rows["cpo"]).sum())


def test_an_engines_own_figures_are_used():
    fit = made_fit("y ~ z")
    pointwise = replace(fit.leave_one_out(pit=True), log_cpo=np.full(60, -2.0))
    assert Fit(fit.specification, replace(fit.draws, pointwise=pointwise)).criteria()["log_score"] == 120


def test_compare_ranks_by_paired_differences():
    fits = {"flat": made_fit("y ~ 1", family="poisson"), "true": made_fit("y ~ z + offset(log(exposure))")}
    table = compare(fits)
    gaps = fits["flat"].pointwise()["elpd_loo"] - fits["true"].pointwise()["elpd_loo"]
    assert list(table.index) == ["true", "flat"]
    np.testing.assert_allclose(table["elpd_diff"], [0, gaps.sum()])
    np.testing.assert_allclose(table["elpd_diff_se"], [0, gaps.std() * np.sqrt(60)])
    pd.testing.assert_series_equal(
        table.loc["flat", fits["flat"].criteria().index].astype(float),
        fits["flat"].criteria(),
        check_names=False,
    )


def test_compare_refuses_different_data(data):
    base = made_fit("y ~ z")
    others = {
        "numbers of rows": made_fit("y ~ z", data.head(50)),
        "counts": made_fit("y ~ z", data.iloc[::-1]),
        "weights": made_fit("y | weights(n) ~ z"),
        "censoring": made_fit("y | cens(c) ~ z", data.assign(c=np.resize([0, 1], 60))),
    }
    for words, other in others.items():
        with pytest.raises(DataError, match=f"{words} differ"):
            compare({"a": base, "b": other})
    with pytest.raises(ModelError, match="dict of fits"):
        compare([base])
