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
