from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gcstan
from gcstan.errors import DataError, FitError, ModelError
from gcstan.results.crossvalidation import make_folds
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
        (ModelError, "either", {"folds": 3, "hold_out": data["x"] > 1}),
        (DataError, "reads no column 'n'", {"by": "n"}),
        (DataError, "each of the 60", {"hold_out": [True]}),
        (DataError, "True or False", {"hold_out": data["n"]}),
        (DataError, "not all", {"hold_out": data["n"] > 0}),
        (DataError, "not indexed like", {"by": data["n"].sort_index()}),
        (FitError, "Unknown method", {"method": "inla", "workers": 1}),
    ]:
        with pytest.raises(error, match=words):
            fit.cross_validate(**options)
