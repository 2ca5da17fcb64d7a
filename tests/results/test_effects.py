import numpy as np
import pandas as pd
import pytest

from gcstan.errors import ModelError
from tests.results.made import REGIONS, made_fit


def test_effects_add_up_to_the_link(data):
    fit = made_fit("y ~ mrf(region, model='bym2') + (1|clinic)")
    regions, clinics = fit.effect("mrf(region)"), fit.effect("(1 | clinic)")
    assert list(regions) == ["mean", "sd", "q2.5", "q50", "q97.5", "p_positive"]
    assert tuple(regions.index) == REGIONS
    parts = data["region"].map(regions["mean"]) + data["clinic"].map(clinics["mean"])
    np.testing.assert_allclose(
        fit.predict(kind="link")["mean"], parts + fit.summary().loc["Intercept", "mean"]
    )
    np.testing.assert_allclose(regions["p_positive"], (fit.effect_draws("mrf(region)") > 0).mean())


def test_total_risk_is_the_fitted_over_the_expected_count(data):
    fit = made_fit("y | weights(n) ~ x + mrf(region, model='bym2') + offset(log(exposure))")
    counts = (fit.predict_draws() * data["n"]).T.groupby(data["region"]).sum()
    exposure = (data["exposure"] * data["n"]).groupby(data["region"]).sum()
    risks = counts.div(exposure, axis=0)
    absolute = fit.relative_risk(baseline=1, threshold=3, adjust=[])
    np.testing.assert_allclose(absolute["mean"].head(8), risks.mean(axis=1))
    np.testing.assert_allclose(absolute["p_exceed"].head(8), (risks > 3).mean(axis=1))
    assert absolute.loc["08"].isna().all()
    assert np.average(fit.relative_risk()["mean"].head(8), weights=exposure) == pytest.approx(1)


def test_residual_risk_and_rate_ratios_are_exponentials(fit):
    risks = fit.relative_risk(kind="residual")
    np.testing.assert_allclose(risks["mean"], np.exp(fit.effect_draws("mrf(region)")).mean())
    np.testing.assert_allclose(risks["p_exceed"], fit.effect("mrf(region)")["p_positive"])
    slopes = fit.parameter_draws()[["z", "kind[T.b]", "kind[T.c]"]]
    pd.testing.assert_series_equal(fit.rate_ratios()["mean"], np.exp(slopes).mean(), check_names=False)


def test_poisson_marginal_effects_have_their_closed_form(data):
    data = data.assign(skewed=np.exp(3 * data["x"]))
    fit = made_fit("y | weights(n) ~ z + log(skewed) + kind + offset(log(exposure))", data, family="poisson")
    draws, mean, share = fit.parameter_draws(), fit.predict_draws(), data["n"] / data["n"].sum()
    effects = fit.marginal_effects()["mean"]
    assert list(effects.index.get_level_values("contrast")) == ["per unit", "per unit", "b - a", "c - a"]
    assert effects["z", "per unit"] == pytest.approx((draws["z"] * (mean @ share)).mean(), rel=1e-4)
    by_skewed = draws["log(skewed)"] * (mean @ (share / data["skewed"]))
    assert effects["skewed", "per unit"] == pytest.approx(by_skewed.mean(), rel=1e-3)
    as_a = fit.predict_draws(data.assign(kind="a")) @ share
    assert effects["kind", "c - a"] == pytest.approx((as_a * np.expm1(draws["kind[T.c]"])).mean())


def test_marginal_effects_go_through_every_predictor(data):
    fit = made_fit("y ~ s(x, k=5)", family="hurdle_gammacount", zero="~ x", dispersion="~ x")
    lower = (data["x"] - 1e-3).clip(lower=data["x"].min())
    up, down = (fit.predict(data.assign(x=x))["mean"].mean() for x in (lower + 1e-3, lower))
    assert fit.marginal_effects("x")["mean"].item() == pytest.approx((up - down) / 1e-3, abs=3e-3)


def test_numbers_that_enter_in_steps_have_no_slope():
    fit = made_fit("y ~ z + I(x > 1) + year + rw1(year) + C(n)")
    assert list(fit.marginal_effects().index) == [("z", "per unit"), ("n", "2 - 1"), ("n", "3 - 1")]
    with pytest.raises(ModelError, match="no marginal effect of 'x'"):
        fit.marginal_effects("x")


def test_mistakes_are_named(fit):
    with pytest.raises(ModelError, match=r"no term 'mrf'.*'mrf\(region\)'"):
        fit.effect("mrf")
    with pytest.raises(ModelError, match="does not divide"):
        fit.relative_risk("s(x)")
    with pytest.raises(ModelError, match="no spatial terms"):
        made_fit("y ~ x").relative_risk()
    with pytest.raises(ModelError, match="no linear slopes"):
        made_fit("y ~ 1").rate_ratios()


def test_risks_by_region_and_year_carry_their_counts(data):
    fit = made_fit("y | weights(n) ~ x + mrf(region) + rw1(year) + offset(log(exposure))")
    keys = [data["region"], data["year"]]
    counts = (fit.predict_draws() * data["n"]).T.groupby(keys).sum()
    exposure = (data["exposure"] * data["n"]).groupby(keys).sum()
    baseline = counts.sum().mean() / exposure.sum()
    options = {"by": ["region", "year"], "adjust": []}
    table = fit.relative_risk(**options)
    assert list(table.index) == list(counts.index)
    np.testing.assert_allclose(fit.relative_risk(**options, draws=True), counts.T / exposure / baseline)
    np.testing.assert_allclose(table["observed"], (data["y"] * data["n"]).groupby(keys).sum())
    np.testing.assert_allclose(table["expected"], exposure * baseline)
    pd.testing.assert_frame_equal(fit.relative_risk(by="region"), fit.relative_risk().head(8))


def test_expected_counts_suit_the_kind_of_risk(fit, data):
    without = fit.predict(exclude="mrf(region)", by="region")["mean"]
    np.testing.assert_allclose(fit.relative_risk(kind="residual")["expected"].head(8), without)
    # Standardised for a column that interacts with no other, a region's cases are expected at common rates.
    plain = made_fit("y ~ kind + mrf(region) + offset(log(exposure))")
    shares = plain.predict_draws(exclude="mrf(region)", by="region")
    ratios = plain.relative_risk()["expected"].head(8) / shares.div(shares.sum(axis=1), axis=0).mean()
    np.testing.assert_allclose(ratios, data["y"].sum(), rtol=0.05)
    hidden = made_fit("y | cens(c) ~ mrf(region)", data.assign(c=1 * (data["region"] == "02")))
    assert list(hidden.relative_risk().query("observed.isna()").index) == ["02", "08"]


def test_a_risk_by_year_is_not_standardised_for_what_belongs_to_a_region(data):
    data = data.assign(poverty=data["region"].astype(int) ** 2)
    fit = made_fit("y ~ poverty + mrf(region) + year", data)
    assert fit.relative_risk(by="year").columns.name is None
    assert fit.relative_risk(by=data["kind"]).shape == (3, 8)


def test_an_effect_at_chosen_points_is_a_difference_of_links(data):
    fit, row = made_fit("y ~ s(log(x), k=5) + te(z, exposure, k=4) + rw1(year) + (1|clinic)"), data.head(1)

    def link(**values):
        return fit.predict_draws(row.assign(**values), "link").iloc[:, 0]

    ratios = fit.effect("s(log(x))", [1, 2.5], 0.5, scale="ratio")
    assert ratios.loc[2.5, "mean"] == pytest.approx(np.exp(link(x=2.5) - link(x=0.5)).mean())
    surface = fit.effect_draws(
        "te(z, exposure)", {"z": [90, 110], "exposure": 1}, {"z": 100, "exposure": 1.5}
    )
    np.testing.assert_allclose(surface[110, 1], link(z=110, exposure=1) - link(z=100, exposure=1.5))
    points = pd.DataFrame({"z": [90, 110], "exposure": [1.5, 1]})
    assert list(fit.effect("te(z, exposure)", points).index) == [(90, 1.5), (110, 1)]
    years = fit.effect_draws("rw1(year)", reference="2001")
    np.testing.assert_allclose(years[2005], link(year=2005) - link(year=2001))
    pd.testing.assert_frame_equal(fit.effect("1|clinic", ["r", "p"]), fit.effect("1|clinic").loc[["r", "p"]])
    for words, options in [("no effect at 2020", {"at": 2020}), ("one point", {"reference": [2001, 2002]})]:
        with pytest.raises(ModelError, match=words):
            fit.effect("rw1(year)", **options)
    with pytest.raises(ModelError, match="'z', 'exposure'"):
        fit.effect("te(z, exposure)", at=100)


def test_a_varying_slope_at_a_point_is_for_one_unit():
    fit = made_fit("y ~ s(x, k=5, by=z)")
    whole = fit.effect(fit.terms[0])
    np.testing.assert_allclose(fit.effect(fit.terms[0], at=whole.index[1:4]), whole.iloc[1:4])


def test_ratios_for_a_step_and_odds_ratios_for_the_zeros():
    fit = made_fit("y ~ x + z", family="hurdle_poisson", zero="~ z")
    slopes = fit.parameter_draws()[["x", "z", "zero:z"]]
    np.testing.assert_allclose(fit.rate_ratios({"z": 10}, draws=True), np.exp(slopes * [1, 10, 10]))
    np.testing.assert_allclose(
        fit.rate_ratios({"zero:z": 2, "z": 10}, draws=True), np.exp(slopes * [1, 10, 2])
    )
    assert "odds ratios of a zero; z per 10" in fit.rate_ratios({"z": 10}).columns.name
    with pytest.raises(ModelError, match="no slope 'w'"):
        fit.rate_ratios({"w": 10})


def test_a_fit_with_many_slopes_prints_the_clearest():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 100))).add_prefix("x")
    fit = made_fit("y ~ .", data.assign(y=rng.poisson(np.exp(1 + data["x77"] / 2))))
    for text in (repr(fit), fit._repr_html_()):
        assert all(words in text for words in ("Intercept", "x77", "alpha", "15 of 100 slopes"))
    assert len(repr(fit).splitlines()) < 30
    assert len(fit.summary()) == 102
