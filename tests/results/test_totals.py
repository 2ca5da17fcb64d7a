"""Totals, rates and predictions for the population, against arithmetic on the rows' own draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gcstan
from gcstan.errors import DataError, GcstanWarning, ModelError
from tests.results.made import made_fit

OFFSET = "offset(log(exposure))"


def summed(draws, *keys):
    return draws.T.groupby(list(keys)).sum().T


@pytest.mark.parametrize("kind", ["mean", "rate", "count"])
@pytest.mark.parametrize("family", ["gammacount", "hurdle_negbinomial"])
def test_totals_and_rates_are_sums_of_the_rows(data, kind, family):
    fit = made_fit(f"y ~ x + kind + {OFFSET}", family=family)
    new = pd.concat([data, data], ignore_index=True)
    rows = fit.predict_draws(new, kind)
    direct = summed(rows, new["year"], new["clinic"])
    np.testing.assert_allclose(fit.predict_draws(new, kind, by=["year", "clinic"]), direct)
    rates = 1e3 * summed(rows, new["year"]) / new.groupby("year")["exposure"].sum()
    table = fit.predict(new, kind, by="year", per=1e3, threshold=3000, prob=0.5)
    assert table.index.equals(rates.columns)
    method = "inverted_cdf" if kind == "count" else "linear"
    np.testing.assert_allclose(table["q25"], np.quantile(rates, 0.25, axis=0, method=method))
    np.testing.assert_allclose(table[["mean", "p_exceed"]].T, [rates.mean(), (rates > 3000).mean()])
    np.testing.assert_allclose(fit.predict(new, kind, by=[]).loc["all", "sd"], rows.sum(axis=1).std())
    each = fit.predict_draws(data, kind) * 10 / data["exposure"]
    table = fit.predict(data, kind, per=10, threshold=30)
    np.testing.assert_allclose(table[["sd", "p_exceed"]].T, [each.std(), (each > 30).mean()])


def test_a_count_at_the_threshold_does_not_exceed_it(data):
    fit, new = made_fit("y ~ offset(log(E))", data.assign(E=1000)), {"E": [1000]}
    rates = fit.predict(new, "count", per=1000, threshold=3)
    assert rates["p_exceed"].item() == (fit.predict_draws(new, "count")[0] > 3).mean()


def test_a_weighted_row_adds_its_replicates(data):
    weighted = made_fit("y | weights(n) ~ x", draws=2000, family="poisson")
    repeated = data.loc[data.index.repeat(data["n"])]
    for kind in ("mean", "count"):
        pd.testing.assert_frame_equal(
            weighted.predict(kind=kind, by=data["kind"]), weighted.predict(repeated, kind, by="kind")
        )


def test_subgroups_come_in_natural_order_with_their_empty_ones(fit, data):
    new = data.head(4).assign(ward=["w10", "w2", "w2", "w1"], exposure=[1, 1, 1, 0])
    assert fit.predict(new, by="ward")["mean"].gt(0).to_dict() == {"w1": False, "w2": True, "w10": True}
    assert fit.predict(new, by="ward", per=1)["mean"].isna().tolist() == [True, False, False]
    assert fit.predict(new, per=1, threshold=1).isna().all(axis=1).tolist() == [False, False, False, True]
    ordered = new.assign(ward=pd.Categorical(new["ward"], ["w2", "w10", "w1", "unused"]))
    assert list(fit.predict(ordered, by="ward").index) == ["w2", "w10", "w1"]


@pytest.mark.filterwarnings("error")
def test_a_term_that_is_left_out_needs_no_column(fit, data):
    link, sd = fit.predict_draws(kind="link"), fit.parameter_draws()[["sd(1|clinic)"]].to_numpy()
    link -= fit.effect_draws("1|clinic")[data["clinic"]].to_numpy()
    for new in (None, data.drop(columns="clinic"), data.assign(clinic="unseen")):
        np.testing.assert_allclose(fit.predict_draws(new, "link", groups="zero"), link)
        np.testing.assert_allclose(fit.predict_draws(new, groups="average"), np.exp(link + sd**2 / 2))
    link -= fit.effect_draws("mrf(region)")[data["region"]].to_numpy()
    new = data.drop(columns=["clinic", "region"])
    np.testing.assert_allclose(fit.predict_draws(new, exclude=["(1|clinic)", "mrf(region)"]), np.exp(link))


@pytest.mark.filterwarnings("ignore::gcstan.errors.GcstanWarning")
def test_a_new_group_keeps_its_effect_when_other_terms_go(fit, data):
    new = data.head(3).assign(clinic="new")
    field = fit.effect_draws("mrf(region)")[new["region"]].to_numpy()
    np.testing.assert_allclose(
        fit.predict_draws(new, "link", exclude="mrf(region)") + field, fit.predict_draws(new, "link")
    )


def test_the_average_over_groups_is_an_integral_in_every_predictor():
    fit = made_fit("y ~ z + (1 + z|clinic)", family="hurdle_poisson", zero="~ (1|kind)", draws=4)
    p, z = fit.parameter_draws(), 130.0
    first, second, rho = (p[label] for label in p if "clinic" in label)
    sd = np.sqrt(first**2 + 2 * rho * first * second * z + (second * z) ** 2)
    grid = np.linspace(-9, 9, 2001)[:, None]
    weights = stats.norm.pdf(grid[:, 0]) * 0.009
    rate = np.exp((p["Intercept"] + p["z"] * z).to_numpy() + grid * sd.to_numpy())
    zero = weights @ special.expit(p["zero:Intercept"].to_numpy() + grid * p["sd(zero:1|kind)"].to_numpy())
    np.testing.assert_allclose(fit.predict_draws({"z": [z]}, "zero", groups="average")[0], zero, rtol=1e-7)
    mean = (1 - zero) * (weights @ (rate / -np.expm1(-rate)))
    np.testing.assert_allclose(fit.predict_draws({"z": [z]}, groups="average")[0], mean, rtol=1e-7)


def test_counts_of_the_average_group_have_its_mean_and_a_wider_spread():
    fit, new = made_fit("y ~ x + (1|clinic)", draws=8000), {"x": [1.0]}
    counts, mean = (fit.predict(new, kind, groups="average").loc[0] for kind in ("count", "mean"))
    assert counts["mean"] == pytest.approx(mean["mean"], abs=4 * counts["sd"] / np.sqrt(8000))
    assert counts["sd"] > 1.1 * fit.predict(new, "count", groups="zero").loc[0, "sd"]


def test_the_zero_part_and_the_dispersion_read_only_their_own_columns(data):
    fit = made_fit(f"y ~ x + {OFFSET}", family="zero_inflated_gammacount", zero="~ z", dispersion="~ n")
    p = fit.parameter_draws()
    zero = special.expit(p[["zero:Intercept"]].to_numpy() + np.outer(p["zero:z"], data["z"]))
    alpha = np.exp(p[["dispersion:Intercept"]].to_numpy() + np.outer(p["dispersion:n"], data["n"]))
    for kind, column, direct in (("zero", "z", zero), ("dispersion", "n", alpha)):
        np.testing.assert_allclose(fit.predict_draws(data[[column]], kind), direct)
        np.testing.assert_allclose(fit.predict(kind=kind)["mean"], direct.mean(axis=0))
        assert fit.predict(kind=kind, by=[])["mean"].item() == pytest.approx(direct.mean())
    rate = fit.predict_draws(data[["x", "exposure"]], "rate")
    np.testing.assert_allclose(fit.predict_draws(data.drop(columns="n")), (1 - zero) * rate)
    constant = made_fit("y ~ x")
    np.testing.assert_allclose(
        constant.predict_draws({"other": [1]}, "dispersion")[0], constant.parameter_draws()["alpha"]
    )


def test_a_score_is_the_cross_validations_summary_of_new_rows(data):
    fit = made_fit(f"y | weights(n) + cens(c) ~ x + {OFFSET}", data.assign(c="none"), family="poisson")
    new = data.head(20).assign(c=np.where(np.arange(20) == 3, "right", "none"))
    new = new.assign(y=new["y"].mask(np.arange(20) == 0))
    found, new = fit.score(new, prob=0.5), new.iloc[1:]
    means, exact = fit.predict_draws(new), new["c"] == "none"
    chances = np.where(exact, stats.poisson.pmf(new["y"], means), stats.poisson.sf(new["y"], means))
    assert found["observations"] == new["n"].sum()
    assert found["elpd"] == pytest.approx(np.log(chances.mean(axis=0)) @ new["n"])
    counts, weights = fit.predict(new, "count", prob=0.5), new["n"] * exact
    covered = new["y"].between(counts["q25"], counts["q75"])
    assert found["coverage"] == pytest.approx(np.average(covered, weights=weights))
    assert found["mae"] == pytest.approx(np.average((new["y"] - means.mean()).abs(), weights=weights))


def test_a_file_of_rows_to_score_may_have_no_censored_one(data, tmp_path):
    fit = made_fit("y | cens(c) ~ x", data.assign(c=np.where(data["y"] > 6, "right", "none")))
    data.assign(c="none").to_csv(tmp_path / "words.csv")
    data.assign(c=0).to_csv(tmp_path / "codes.csv")
    pd.testing.assert_series_equal(fit.score(tmp_path / "words.csv"), fit.score(tmp_path / "codes.csv"))


def test_a_test_set_may_be_all_zeros_or_suppressed():
    fit = made_fit("y ~ x", family="poisson")
    means = fit.predict_draws({"x": [1]})[0]
    assert fit.score({"x": [1], "y": [0]})["elpd"] == pytest.approx(np.log(np.exp(-means).mean()))
    hidden = fit.score({"x": [1], "y": ["<3"]}, suppressed={"<3": (0, 2)})
    assert hidden["elpd"] == pytest.approx(np.log(stats.poisson.cdf(2, means).mean()))
    with pytest.warns(GcstanWarning, match="rest on a few draws"):
        fit.score({"x": [1], "y": [500]})


def test_prob_sets_every_interval(data):
    fit = gcstan.fit("y ~ x + (1|clinic)", data, method="laplace", seed=1, draws=200)
    for table in (
        fit.summary(prob=0.9),
        fit.effect("1|clinic", prob=0.9),
        fit.rate_ratios(prob=0.9),
        fit.selection(prob=0.9),
        fit.marginal_effects(prob=0.9),
        fit.relative_risk("1|clinic", prob=0.9),
        fit.cross_validate(2, draws=200, prob=0.9).rows,
    ):
        assert [name for name in table if name.startswith("q")] == ["q5", "q50", "q95"]
    np.testing.assert_allclose(fit.summary(prob=0.9)["q95"], fit.parameter_draws().quantile(0.95))
    assert "x.q5" in fit.sensitivity({"alpha": ["Gamma(1, 1)"]}, prob=0.9)
    assert "90% interval" in fit.selection(prob=0.9).attrs["rule"]


def test_mistakes_are_named(fit, data):
    for error, words, options in [
        (ModelError, "hurdle_ or zero_inflated_", {"kind": "zero"}),
        (ModelError, "divides by the exposure", {"kind": "link", "per": 10}),
        (ModelError, "per must be positive", {"per": 0}),
        (ModelError, "threshold must be a number", {"threshold": "high"}),
        (ModelError, "'own', 'average' or 'zero'", {"groups": "none"}),
        (ModelError, "no term 'clinic'", {"exclude": "clinic"}),
        (ModelError, "twice", {"by": ["kind", "kind"]}),
        (DataError, "no column 'ward'", {"new": data, "by": "ward"}),
        (DataError, "ward is missing", {"new": data.assign(ward=None), "by": "ward"}),
        (DataError, "each of the 60", {"by": np.arange(3)}),
    ]:
        with pytest.raises(error, match=words):
            fit.predict(**options)
    with pytest.raises(ModelError, match="no dispersion"):
        made_fit("y ~ x", family="poisson").predict(kind="dispersion")
    with pytest.warns(GcstanWarning, match="changes nothing"):
        made_fit("y ~ x").predict(groups="zero")
    with pytest.raises(DataError, match="no column 'y'"):
        fit.score(data.drop(columns="y"))
    with pytest.raises(DataError, match="no counts to score"):
        made_fit("y | weights(n) ~ x").score(data.assign(n=0))
