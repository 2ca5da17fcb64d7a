"""Numbers that people quote, held against the raw data or a known truth."""

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan.errors import DataError, FormulaError, ModelError
from tests.defaults.cases import covers, gamma_counts, laplace, negative_binomial
from tests.results.made import made_fit, table

CHAIN = [(i, i + 1) for i in range(11)]


@pytest.fixture
def rng():
    return np.random.default_rng(4)


@pytest.mark.parametrize(
    "draw",
    [
        lambda mean, rng: negative_binomial(mean, 0.4, rng),
        lambda mean, rng: negative_binomial(30 * mean, 1, rng),
        lambda mean, rng: rng.binomial(3, mean / 3),
        lambda mean, rng: rng.binomial(1, mean / 3),
    ],
)
def test_a_ratio_is_that_of_the_raw_means(draw, rng):
    data = pd.DataFrame({"arm": np.resize(["a", "b"], 3000)})
    data["y"] = draw(np.resize([0.5, 1.4], 3000), rng)
    means = data.groupby("arm")["y"].mean()
    fit = laplace("y ~ arm", data)
    assert fit.rate_ratios()["q50"].item() == pytest.approx(means["b"] / means["a"], rel=0.03)
    np.testing.assert_allclose(fit.predict({"arm": ["a", "b"]})["mean"], means, rtol=0.03)


def test_an_offset_scales_the_expected_count(rng):
    days = rng.choice([2.0, 300.0], 3000)
    data = {"days": days, "brief": days < 5, "y": negative_binomial(days / 40, 2, rng)}
    fit = laplace("y ~ brief + offset(log(days))", data)
    assert covers(fit.rate_ratios(), 1).all()
    day, week = fit.predict({"days": [1, 7], "brief": [False, False]})["mean"]
    assert week == pytest.approx(7 * day)


def test_many_slopes_leave_alpha_alone(rng):
    data = pd.DataFrame(rng.normal(size=(150, 35))).add_prefix("x")
    summary = laplace("y ~ .", data.assign(y=rng.poisson(np.exp(0.7 * data["x0"])))).summary()
    assert covers(summary.loc["x0"], 0.7)
    assert 0.5 < summary.at["alpha", "q50"] < 2


def test_the_rate_link_says_that_its_ratios_are_not_of_counts(rng, tmp_path):
    data = {"x": rng.normal(size=50), "y": rng.poisson(3, 50), "region": np.arange(50) % 12}
    by_rate, by_mean = (
        laplace("y ~ x + mrf(region)", data, graph=CHAIN, link=link) for link in ("rate", "mean")
    )
    for fit, said in ((by_rate, True), (by_mean, False)):
        fit.report(tmp_path / "report.html")
        texts = fit.rate_ratios(), fit.relative_risk(kind="residual"), (tmp_path / "report.html").read_text()
        assert [("not of expected counts" in str(text)) for text in texts] == [said] * 3
    assert "rate link" in str(by_rate)
    assert "rate (exp η is the event rate" in str(gcstan.Model("y ~ x", data, link="rate"))
    with pytest.raises(ModelError, match="no link 'log'"):
        gcstan.Model("y ~ x", data, link="log")


@pytest.mark.parametrize("far", [50, 1e3, 1e5])
@pytest.mark.parametrize("formula", ["y ~ dose", "y ~ dose * g", "y | trunc(lb=1) ~ dose"])
def test_default_priors_agree_with_flat_ones_on_a_clear_decay(far, formula, rng):
    data = pd.DataFrame({"dose": np.repeat([0, 1, 2, 4, far], 12), "g": np.resize(["a", "b"], 60)})
    decays = (data["g"] == "a") | ("g" not in formula)
    data["y"] = np.maximum(rng.poisson(np.exp(4 - 0.6 * data["dose"] * decays)), "trunc" in formula)
    flat = {"slopes": "Normal(0, 100)", "Intercept": "Normal(0, 100)"}
    ours, theirs = (laplace(formula, data, family="poisson", priors=p).summary() for p in (None, flat))
    assert ((ours["mean"] - theirs["mean"]).abs() < 0.1 * theirs["sd"]).all()


def test_a_decay_with_no_event_beyond_its_start_predicts_none(rng):
    dose = np.repeat([0, 5, 500], 20)
    y = rng.poisson(10 * (dose == 0))
    fit = laplace("y ~ dose", {"dose": dose, "y": y}, family="poisson")
    start, later = fit.predict({"dose": [0, 5]})["q50"]
    assert start == pytest.approx(y[:20].mean(), rel=0.03)
    assert later < 0.1


def test_the_zero_part_has_narrow_slopes_that_yield_to_data(rng):
    data = pd.DataFrame({"flag": rng.random(400) < 0.5, "far": rng.lognormal(0, 3, 400)})
    data["y"] = rng.poisson(6, 400) * (rng.logistic(size=400) > 2 * (data["far"] - 1))

    def sds(**options):
        model = gcstan.Model("y ~ 1", data, family="hurdle_poisson", zero="~ flag + far", **options)
        linear = model.specification.predictors[1].linear
        return (np.array([prior.sd for prior in linear.priors]) / np.where(linear.stated, 1, linear.scales))[
            1:
        ]

    assert sds()[0] == pytest.approx(2.5, rel=0.02)
    assert sds()[1] > 2
    assert sds(priors={"zero:slopes": "Normal(0, 0.7)", "zero:far": "Normal(0, 3)"}).tolist() == [0.7, 3]


@pytest.mark.parametrize("times", [np.arange(7), np.arange(15, 360, 30), np.arange(0, 24, 0.5)])
def test_a_cycle_ends_a_step_after_its_last_value(times, rng):
    period = len(times) * (times[1] - times[0])
    t = np.tile(times, 100)
    eta = 4 + np.sin(2 * np.pi * (t - times[0]) / period)
    fit = laplace('y ~ s(t, bs="cc", k=7)', {"t": t, "y": rng.poisson(np.exp(eta))}, family="poisson")
    assert np.abs(fit.predict(kind="link")["mean"] - eta).max() < 0.06


def test_uneven_knots_hold_a_straight_line_and_continue_it(rng):
    spline = (
        gcstan.Model("y ~ s(x)", {"x": rng.lognormal(0, 2, 200), "y": np.ones(200)})
        .specification.terms[0]
        .spline
    )
    x = np.linspace(-50, 2 * spline.high, 999)
    assert np.diff(spline.knots).max() > 100 * np.diff(spline.knots).min()
    np.testing.assert_allclose(spline.at(x) @ spline.line, x, atol=1e-7)
    np.testing.assert_allclose(spline.at(x).sum(axis=1), 1)


def strata(rng):
    """Twelve regions that are ever older, and whose true risk is the same at each age."""
    data = pd.MultiIndex.from_product(
        [range(12), [2001, 2002], [30, 50, 70]], names=["region", "year", "age"]
    )
    data = data.to_frame(index=False)
    data["people"] = np.round(50_000 * np.exp((data["age"] - 50) * (data["region"] - 6) / 100))
    data["smog"] = rng.normal(size=24).repeat(3)
    data["y"] = rng.poisson(data["people"] * np.exp(0.05 * data["age"] - 7))
    return data.assign(band=data["age"].astype(str) + "s")


@pytest.mark.parametrize("age", ["age", "band", "rw1(age)", "(1|band)", "age * year"])
def test_risks_are_standardised_for_strata(age, rng):
    formula = f"y ~ {age} + smog + C(year) + mrf(region) + offset(log(people))".replace(
        "* year", ":smog + age"
    )
    fit = laplace(formula, strata(rng), graph=CHAIN, family="poisson")
    risks, crude = fit.relative_risk(), fit.relative_risk(adjust=[])
    assert risks.columns.name == f"standardised for {'band' if 'band' in age else 'age'}"
    assert np.abs(risks["mean"] - 1).max() < 0.03
    assert crude["mean"].iloc[-1] > 2 * crude["mean"].iloc[0]
    assert crude.columns.name is None
    with pytest.raises(ModelError, match="cannot be standardised for 'sex'"):
        fit.relative_risk(adjust="sex")


def test_standardised_risks_are_predictions_for_one_population(rng):
    data = strata(rng)
    fit = laplace("y ~ band * smog + year + mrf(region) + offset(log(people))", data, graph=CHAIN, draws=200)
    shares = data.groupby("band")["people"].sum() / data["people"].sum()
    totals = sum(share * fit.predict_draws(data.assign(band=band)) for band, share in shares.items())
    totals = totals.T.groupby(data["region"]).sum().T
    totals = totals.mul(fit.predict_draws().sum(axis=1) / totals.sum(axis=1), axis=0)
    expected = totals.mean() / data.groupby("region")["people"].sum()
    np.testing.assert_allclose(fit.relative_risk(baseline=1)["mean"], expected)


def test_a_covariate_of_each_person_is_standardised_for(rng):
    region = rng.integers(12, size=3000)
    age = rng.normal(region / 6, 1)
    fit = laplace(
        "y ~ age + mrf(region)",
        {"region": region, "age": age, "y": rng.poisson(np.exp(age))},
        graph=CHAIN,
        draws=200,
    )
    assert np.abs(fit.relative_risk()["mean"] - 1).max() < 0.1


def test_rows_without_a_count_change_no_risk(rng):
    data = strata(rng)
    future = data.assign(year=2020, y=np.nan).head(20)
    formula = "y ~ age + year + mrf(region) + offset(log(people))"
    past, both = (
        laplace(formula, rows, graph=CHAIN, family="poisson") for rows in (data, pd.concat([data, future]))
    )
    for adjust in (None, []):
        np.testing.assert_allclose(
            both.relative_risk(adjust=adjust), past.relative_risk(adjust=adjust), atol=1e-6
        )


@pytest.mark.parametrize("exposure", [(0.02, 1), (1, 12), (3, 80), (1000, 9000)])
def test_an_exposure_without_its_log_is_refused(exposure, rng):
    data = pd.DataFrame({"time": rng.uniform(*exposure, 300)})
    data["y"] = rng.poisson(8 * data["time"] / data["time"].mean())
    with pytest.raises(DataError, match=r"offset\(log\(time\)\)"):
        gcstan.Model("y ~ offset(time)", data)
    with pytest.raises(FormulaError, match="natural"):
        gcstan.Model("y ~ offset(log10(time))", data)
    assert gcstan.Model("y ~ offset(o)", data.assign(o=np.log(1000 * data["time"])))


def test_a_log_exposure_that_age_masks_is_accepted(rng):
    age = np.resize([0, 1, 2, 3], 200)
    size = 11 - age + rng.normal(0, 0.3, 200)
    assert gcstan.Model(
        "y ~ age + offset(o)", {"age": age, "o": size, "y": rng.poisson(np.exp(size + 1.5 * age - 9))}
    )


def test_survey_weights_count_for_their_effective_sample_size(rng):
    data = pd.DataFrame({"y": rng.poisson(5, 200), "w": rng.uniform(10, 900, 200)})
    with pytest.raises(DataError, match='kind="survey"'):
        gcstan.Model("y | weights(w) ~ 1", data)
    fit = laplace('y | weights(w, kind="survey") ~ 1', data, family="poisson")
    mean, size = np.average(data["y"], weights=data["w"]), data["w"].sum() ** 2 / (data["w"] ** 2).sum()
    found = fit.summary().loc["Intercept"]
    assert found["mean"] == pytest.approx(np.log(mean), abs=0.002)
    assert found["sd"] == pytest.approx((mean * size) ** -0.5, rel=0.02)
    assert fit.verdicts.fit == ""
    powered = gcstan.Model('y | weights(w, kind="power") ~ 1', data).specification.likelihood
    assert powered.weights.tolist() == data["w"].tolist()
    with pytest.raises(FormulaError, match="survey"):
        gcstan.Model('y | weights(w, kind="sampling") ~ 1', data)


@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("flag", ["Intercept", "flag"]),
        ("x * flag", ["Intercept", "x", "flag", "x:flag"]),
        ("x:flag", ["Intercept", "x:flag[False]", "x:flag[True]"]),
        ("0 + flag", ["flag[False]", "flag[True]"]),
        ("x:I(z > 100)", ["Intercept", "x:I(z > 100)[False]", "x:I(z > 100)[True]"]),
    ],
)
def test_a_logical_is_a_factor(right, labels):
    data = table().assign(flag=np.resize([True, False], 60))
    fit = made_fit(f"y ~ {right}", data, family="poisson")
    assert list(fit.summary().index) == labels
    pd.testing.assert_frame_equal(fit.predict(data.astype({"flag": int})), fit.predict())


@pytest.mark.parametrize(
    ("count", "zero", "meant"),
    [
        (
            "x * kind + s(z, k=5) + (1 + x|clinic) + offset(log(exposure))",
            "~ .",
            "x * kind + s(z, k=5) + (1 + x|clinic)",
        ),
        ("0 + kind + log(z)", "~ . - kind + year", "log(z) + year"),
        (". - clinic - region - year - n + offset(log(exposure))", ".", "x + z + kind"),
        ("1", "~ .", "1"),
    ],
)
def test_a_dot_in_the_zero_part_repeats_the_counts_terms(count, zero, meant):
    found, expected = (
        gcstan.Model(f"y ~ {count}", table(), family="hurdle_poisson", zero=text).specification.predictors[1]
        for text in (zero, meant)
    )
    assert found.linear.labels == expected.linear.labels
    assert [term.label for term in found.terms] == [term.label for term in expected.terms]
    assert not found.linear.offsets


def test_marginal_contrasts_follow_the_factors_levels():
    fit = made_fit("y ~ C(kind, levels=['c', 'a', 'b'])", family="poisson")
    assert list(fit.marginal_effects().index.get_level_values("contrast")) == ["a - c", "b - c"]


@pytest.mark.parametrize(("term", "shift"), [("log(v)", 0), ("log1p(v)", 1), ("log(v + 0.001)", 0.001)])
def test_the_marginal_effect_of_a_logged_skewed_covariate_is_exact(term, shift, rng):
    v = rng.lognormal(0, 6, 100) * (np.arange(100) >= bool(shift))
    fit = made_fit(f"y ~ {term}", {"v": v, "y": gamma_counts(5 * (v + shift) ** 0.05, 2, rng)})
    exact = fit.parameter_draws()[term] * (fit.predict_draws() / (v + shift)).mean(axis=1)
    assert fit.marginal_effects()["mean"].item() == pytest.approx(exact.mean(), rel=1e-4)
