import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, special, stats

from gcstan import load
from gcstan.errors import DataError, GcstanWarning, ModelError
from gcstan.results import rows
from gcstan.results.quantities import KINDS
from tests.results.made import made_fit, table

OWN_KINDS = [kind for kind in KINDS if kind != "zero"]


@settings(derandomize=True, deadline=None, max_examples=12)
@given(chosen=st.lists(st.integers(0, 59), min_size=1, max_size=12), kind=st.sampled_from(OWN_KINDS))
def test_fitted_rows_predict_the_same_in_any_order_or_subset(fit, data, chosen, kind):
    new = (
        data.iloc[chosen].drop(columns="y").reset_index(drop=True).astype({"year": float, "kind": "category"})
    )
    expected = fit.predict(kind=kind).iloc[chosen].reset_index(drop=True)
    pd.testing.assert_frame_equal(fit.predict(new, kind), expected, rtol=1e-9)


@pytest.mark.parametrize("kind", ["link", "count"])
def test_new_groups_and_times_do_not_depend_on_other_rows_or_chunks(fit, data, kind, monkeypatch):
    new = data.head(4).assign(clinic=["new", "p", "other", "new"], year=[2012, 2009, 2003, 1999])
    whole = fit.predict(new, kind)
    pd.testing.assert_frame_equal(fit.predict(new.iloc[[3, 1]], kind), whole.iloc[[3, 1]], rtol=1e-9)
    monkeypatch.setattr(rows, "CHUNK_VALUES", 1)
    pd.testing.assert_frame_equal(fit.predict(new, kind), whole, rtol=1e-9)


def test_a_new_group_is_drawn_from_the_population():
    fit = made_fit("y ~ (1|clinic)", draws=4000)
    link, draws = fit.predict_draws(pd.DataFrame({"clinic": ["u", "u", "v"]}), "link"), fit.parameter_draws()
    standardised = link.sub(draws["Intercept"], axis=0).div(draws["sd(1|clinic)"], axis=0)
    assert stats.kstest(standardised[0], "norm").pvalue > 0.01
    assert standardised[0].equals(standardised[1])
    assert abs(standardised[0].corr(standardised[2])) < 0.06


def test_the_mean_is_exact_and_not_the_rate():
    fit = made_fit("y ~ x + offset(log(exposure))", dispersion_near=0.4, link="rate")
    new = pd.DataFrame({"x": [1.0, 1.0], "exposure": [0.01, 3]})
    rate, alpha = fit.predict_draws(new, "rate").to_numpy(), fit.parameter_draws()[["alpha"]].to_numpy()
    exact = sum(special.gammainc(k * alpha, alpha * rate) for k in range(1, 400))
    np.testing.assert_allclose(fit.predict_draws(new), exact, rtol=1e-6)
    np.testing.assert_allclose(rate[:, 1], 300 * rate[:, 0])
    assert np.all(exact[:, 0] > 2 * rate[:, 0])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"family": "hurdle_gammacount", "zero": "~ z", "dispersion": "~ kind"}),
        ("y ~ x", {"family": "zero_inflated_negbinomial", "zero": "~ (1|clinic)"}),
        ("y | trunc(ub=y_max) ~ x", {}),
        ("y ~ x", {"family": "jittered", "dispersion_near": 0.5}),
    ],
)
def test_counts_agree_with_the_mean_in_every_kind_of_model(data, formula, options):
    data = data.assign(y_max=data["y"] + 1)
    fit, new = made_fit(formula, data, draws=2000, **options), data.head(6).drop(columns="y")
    counts, mean = fit.predict(new, "count"), fit.predict(new)
    assert np.all(np.abs(counts["mean"] - mean["mean"]) < 4 * counts["sd"] / np.sqrt(2000))
    assert np.all(counts[["q2.5", "q50", "q97.5"]] % 1 == 0)
    pd.testing.assert_frame_equal(mean, fit.predict().head(6), rtol=1e-9)


def test_truncation_bounds_come_from_the_new_rows(data):
    fit = made_fit("y | trunc(ub=limit) ~ x", data.assign(limit=50))
    assert fit.predict_draws(data.head(2).assign(limit=[1, 2]), "count").max().tolist() == [1, 2]


def test_equal_rows_get_independent_counts():
    counts = made_fit("y ~ 1", draws=2000).predict_draws(kind="count")
    assert abs(np.corrcoef(counts.T)[np.triu_indices(60, 1)].mean()) < 0.03


def test_rows_and_regions_without_counts_are_predicted():
    data = table()
    data.loc[data.index[:5], "y"] = np.nan
    fit = made_fit(data=data)
    assert fit.predict().index.equals(data.index)
    assert np.isfinite(fit.predict()).all(axis=None)
    assert np.isfinite(fit.predict(data.head(1).assign(region="08"), "count")).all(axis=None)


def test_mistakes_are_named(fit, data):
    with pytest.raises(ModelError, match="mean, rate, link, count"):
        fit.predict(kind="response")
    with pytest.raises(ModelError, match="kind='count'"):
        fit.predict("count")
    with pytest.raises(DataError, match="'d'"):
        fit.predict(data.assign(kind="d"))
    with pytest.raises(DataError, match="exposure"):
        fit.predict(data.drop(columns="exposure"))


def test_a_loaded_smooth_is_never_rebuilt_and_goes_on_as_a_line(tmp_path, monkeypatch):
    fit, new = made_fit("y ~ s(x)"), pd.DataFrame({"x": [1, 5, 7, 9]})
    fit.save(tmp_path / "fit.nc")
    with pytest.warns(GcstanWarning, match="straight line"):
        before = fit.predict_draws(new, "link")
    # Another LAPACK may give these factors other signs.
    for library in (np.linalg, linalg):
        for name in ("eig", "eigh", "svd", "qr"):
            monkeypatch.setattr(library, name, None)
    with pytest.warns(GcstanWarning, match="straight line"):
        after = load(tmp_path / "fit.nc").predict_draws(new, "link")
    pd.testing.assert_frame_equal(after, before)
    np.testing.assert_allclose(after[3] - after[2], after[2] - after[1], atol=1e-9)
    assert (after[3] - after[2]).std() > 0.1
