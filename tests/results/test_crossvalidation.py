from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gcstan
from gcstan.errors import DataError, FitError, GcstanWarning, ModelError
from gcstan.latent.rows import merge_rows
from gcstan.results.crossvalidation import make_folds
from gcstan.results.integrated import Integrator
from gcstan.results.rows import RowDraws
from tests.results.exact import RandomIntercepts
from tests.results.made import GRAPH, made_fit

LAPLACE = {"method": "laplace", "seed": 3, "progress": False}


def test_hold_out_equals_a_fit_with_those_counts_missing(data):
    formula, held = "y ~ z + mrf(region) + offset(log(exposure))", data["region"] == "03"
    options = {"graph": GRAPH, "family": "poisson", **LAPLACE}
    checked = gcstan.fit(formula, data, **options).cross_validate(hold_out=held)
    hidden = gcstan.fit(formula, data.assign(y=data["y"].mask(held)), **options)
    means = hidden.predict_draws(data[held])
    assert checked.rows.index.equals(data.index[held])
    np.testing.assert_allclose(checked.rows["mean"], means.mean(), rtol=0.02)
    log_density = np.log(stats.poisson.pmf(data["y"][held], means).mean(axis=0))
    np.testing.assert_allclose(checked.rows["log_density"], log_density, atol=0.05)
    summary, rows = checked.summary(), checked.rows
    assert summary["elpd"] == pytest.approx(rows["log_density"].sum())
    assert summary["coverage"] == data["y"][held].between(rows["q2.5"], rows["q97.5"]).mean()
    assert summary["interval_length"] == (rows["q97.5"] - rows["q2.5"]).mean()


def test_a_count_beyond_every_draw_has_the_density_that_quadrature_gives():
    rng = np.random.default_rng(0)
    seen, held = rng.poisson(np.exp(rng.normal(3, 0.4, 120))), [300, 0, 22, 150]
    data = pd.DataFrame({"y": [*seen, *held], "g": range(124)})
    priors = {"Intercept": "Normal(2, 3)", "sd": "PCScale(3, 0.05)"}
    fit = gcstan.fit("y ~ (1|g)", data, family="poisson", priors=priors, **LAPLACE)
    rows = fit.cross_validate(hold_out=data.index >= 120).rows
    exact = RandomIntercepts(seen[:, None])
    # The log density is about −z²/2, so its error from the finite draws of the sd grows in proportion.
    np.testing.assert_allclose(rows["log_density"], list(map(exact.new_group, held)), rtol=0.04)
    assert not rows["unreliable"].any()


def test_a_count_that_only_a_rare_dispersion_explains_is_flagged(data):
    outlier = np.arange(60) == 4
    fit = made_fit("y ~ z", data.assign(y=data["y"].mask(outlier, 400)))
    with pytest.warns(GcstanWarning, match="rest on a few draws"):
        checked = fit.cross_validate(hold_out=np.arange(60) < 6, method="laplace")
    assert checked.rows["unreliable"].tolist() == outlier[:6].tolist()


def test_each_held_out_region_is_predicted_from_its_neighbours():
    rates = {"c": 40, "a": 10, "d": 80, "b": 20}
    data = pd.DataFrame({"region": np.repeat(list(rates), 6)})
    data["y"] = np.random.default_rng(0).poisson(data["region"].map(rates))
    chain = [("a", "b"), ("b", "c"), ("c", "d")]
    fit = gcstan.fit("y ~ mrf(region)", data, graph=chain, family="poisson", **LAPLACE)
    predicted = fit.cross_validate(by="region").rows.groupby("fold")["q50"].mean()
    # A random walk interpolates its log rate, and stays level beyond its ends.
    a, b, c, d = data.groupby("region")["y"].mean()
    np.testing.assert_allclose(predicted[list("abcd")], [b, np.sqrt(a * c), np.sqrt(b * d), c], rtol=0.1)


def test_exposure_reaches_means_draws_criteria_and_folds():
    exposure = np.resize([1, 100], 40)
    data = pd.DataFrame({"E": exposure, "y": np.random.default_rng(0).poisson(3 * exposure)})
    fit = gcstan.fit("y ~ offset(log(E))", data, family="poisson", **LAPLACE)
    expected = exposure * data["y"].sum() / exposure.sum()
    for table in (fit.predict(), fit.predict(kind="count"), fit.cross_validate(2).rows):
        np.testing.assert_allclose(table["mean"], expected, rtol=0.05)
    plug_in = stats.poisson.logpmf(data["y"], expected).sum()
    assert fit.criteria()["elpd_loo"] == pytest.approx(plug_in - 1, abs=1)


def test_folds_approach_leave_one_out_and_repeat_in_other_processes(data):
    fit = gcstan.fit("y | weights(n) ~ z + offset(log(exposure))", data, **LAPLACE)
    checked = fit.cross_validate(4, draws=400)
    assert checked.summary()["observations"] == data["n"].sum()
    assert checked.summary()["elpd"] == pytest.approx(fit.criteria()["elpd_loo"], abs=5)
    pd.testing.assert_frame_equal(fit.cross_validate(4, draws=400, workers=2).rows, checked.rows)


def test_folds_hold_out_each_observation_once_and_keep_groups_whole(data):
    data = data.assign(y=data["y"].mask(data["clinic"] == "p"))
    spec = made_fit("y | weights(n) ~ (1|clinic)", data).specification
    for folds, by, count in ((None, None, 10), (None, "clinic", 4), (2, data["clinic"], 2)):
        held = np.zeros((count, 60))
        for row, fold in zip(held, make_folds(spec, folds=folds, by=by, hold_out=None, seed=0), strict=True):
            row[fold.positions] = fold.weights
        np.testing.assert_allclose(held.sum(axis=0), data["n"] * data["y"].notna())
        folds_of_a_group = (pd.DataFrame(held.T).groupby(data["clinic"].to_numpy()).sum() > 0).sum(axis=1)
        assert (folds_of_a_group.max() == 1) == (by is not None)


def test_censored_rows_count_in_the_score_only(data):
    data = data.assign(c=np.where(data["y"] > 6, "right", "none"), y=data["y"].clip(upper=6))
    checked = made_fit("y | cens(c) ~ z", data).cross_validate(2, method="laplace", draws=200)
    assert checked.rows["observed"].isna().equals(data["c"] == "right")
    assert np.isfinite(checked.summary()).all()


def test_refitting_replaces_only_the_flagged_rows(data):
    fit = gcstan.fit("y ~ z", data, **LAPLACE)
    good = fit.leave_one_out(pit=True)
    flagged = np.arange(60) == 4
    spoilt = replace(good, log_cpo=np.where(flagged, -99, good.log_cpo), unreliable=flagged)
    rows = gcstan.Fit(fit.specification, replace(fit.draws, pointwise=spoilt)).pointwise(refit=True)
    assert not rows["unreliable"].any()
    np.testing.assert_allclose(rows["elpd_loo"], good.log_cpo, atol=0.03)


def test_mistakes_are_named(fit, data):
    for error, words, options in [
        (ModelError, "from 2 to", {"folds": 1}),
        (ModelError, "number of groups, 5", {"folds": 6, "by": "clinic"}),
        (ModelError, "draws must be", {"draws": 0}),
        (ModelError, "seed must be", {"seed": -1}),
        (ModelError, "either", {"folds": 3, "hold_out": data["x"] > 1}),
        (DataError, "reads no column 'n'", {"by": "n"}),
        (DataError, "each of the 60", {"hold_out": [True]}),
        (DataError, "True or False", {"hold_out": data["n"]}),
        (DataError, "not all", {"hold_out": data["n"] > 0}),
        (DataError, "not indexed like", {"by": data["n"].sort_index()}),
        (ModelError, "Unknown method", {"method": "inla", "workers": 1}),
        (FitError, "refit without 1 failed", {"method": "gibbs", "workers": 1}),
    ]:
        with pytest.raises(error, match=words):
            fit.cross_validate(**options)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y | weights(n) ~ z + (1|clinic)", {"family": "negbinomial"}),
        ("y | cens(y > 5) ~ z + mrf(region)", {}),
        ("y ~ z + (1|clinic)", {"family": "zero_inflated_gammacount", "dispersion": "~ x"}),
        ("y ~ z + x", {"family": "jittered", "dispersion_near": 0.5, "priors": {"slopes": "Lasso()"}}),
        ("y | trunc(ub=40) ~ s(x, k=5)", {"family": "hurdle_poisson", "zero": "~ z"}),
    ],
)
def test_integration_agrees_with_the_mean_over_draws_where_that_works(data, formula, options):
    fit = made_fit(formula, data.assign(y=data["y"].mask(np.arange(60) == 1)), draws=1000, **options)
    rows, (positions, _) = RowDraws.fitted(fit.specification, fit.draws), merge_rows(fit.specification)
    ((_, likelihood, parameters),) = rows.chunks(positions[:8])
    plain = np.log(np.exp(likelihood.log_likelihood(parameters)).mean(axis=0))
    # The made draws are Gaussian, and so only close to the posterior along each line.
    np.testing.assert_allclose(Integrator(rows, positions).predict(np.arange(8))[0], plain, atol=0.15)
