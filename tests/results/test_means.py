"""Means, contrasts and attributable cases, against arithmetic on the rows' own draws and against R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan.errors import DataError, GcstanWarning, ModelError
from tests.results.made import made_fit

FROM_R = pd.read_csv(Path(__file__).parents[1] / "references" / "means.csv", index_col=[0, 1]).sort_index()
LAPLACE = {"method": "laplace", "seed": 1, "progress": False}
OFFSET = "offset(log(exposure))"
MODELS = [
    (f"y | weights(n) ~ kind + s(x, k=5) + z + (1|clinic) + {OFFSET}", {}),
    (f"y ~ kind + s(x, k=5, by=kind) + (1 + x|clinic) + {OFFSET}", {"family": "negbinomial"}),
    (f"y ~ kind + x * z + (1|clinic) + {OFFSET}", {"link": "rate"}),
    (
        f"y ~ kind + x + (1|clinic) + {OFFSET}",
        {"family": "hurdle_gammacount", "zero": "~ x", "dispersion": "~ kind"},
    ),
    (f"y | trunc(ub=30) ~ kind + x + (1|clinic) + {OFFSET}", {"family": "zero_inflated_poisson"}),
    (f"y ~ kind + x + (1|clinic) + {OFFSET}", {"family": "jittered", "dispersion_near": 0.5}),
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda case: f"{case[0][:30]} {case[1]}")
def any_fit(request):
    formula, options = request.param
    return made_fit(formula, draws=60, **options)


def averaged(fit, data, rows=slice(None), **values):
    weights = pd.Series(fit.specification.likelihood.weights, data.index)[rows]
    return fit.predict_draws(data[rows].assign(**values)) @ weights / weights.sum()


def test_means_average_the_rows_predictions(any_fit, data):
    draws = any_fit.means(["kind", "x"], by="clinic", at={"x": [0.5, 2]}, draws=True)
    assert draws.columns.names == ["clinic", "kind", "x"]
    assert draws.shape == (60, 30)
    for clinic, kind, x in draws.columns[::7]:
        direct = averaged(any_fit, data, data["clinic"] == clinic, kind=kind, x=x)
        np.testing.assert_allclose(draws[clinic, kind, x], direct, rtol=1e-8)
    table = any_fit.means("kind", at={"x": 1}, prob=0.8)
    assert list(table) == ["mean", "sd", "q10", "q50", "q90"]
    direct = averaged(any_fit, data, kind="b", x=1)
    np.testing.assert_allclose(
        table.loc["b"], [direct.mean(), direct.std(), *direct.quantile([0.1, 0.5, 0.9])]
    )


def test_contrasts_compare_the_means_draw_by_draw(any_fit, data):
    a, b, c = (averaged(any_fit, data, kind=kind, x=2) for kind in "abc")
    ratios = any_fit.contrasts("kind", at={"x": 2})
    assert list(ratios.index) == ["b / a", "c / a"]
    np.testing.assert_allclose(ratios.loc["c / a", ["mean", "p_exceed"]], [(c / a).mean(), (c > a).mean()])
    gaps = any_fit.contrasts("kind", at={"x": [1, 2]}, kind="pairwise", scale="difference", draws=True)
    assert list(gaps[2]) == ["b - a", "c - a", "c - b"]
    np.testing.assert_allclose(gaps[2, "c - b"], c - b, atol=1e-7)


def test_attributable_cases_are_those_that_the_cap_removes(any_fit, data):
    weights, means = any_fit.specification.likelihood.weights, any_fit.predict_draws()
    lost = (means - any_fit.predict_draws(data.assign(x=data["x"].clip(upper=1), kind="a"))) * weights
    caps = {"x": 1, "kind": "a"}
    by_year = any_fit.attributable(caps, by=data["year"], draws=True)
    np.testing.assert_allclose(by_year, lost.T.groupby(data["year"]).sum().T, atol=1e-6)
    share = any_fit.attributable(caps, kind="fraction").loc["all", "mean"]
    assert share == pytest.approx((lost.sum(axis=1) / (means @ weights)).mean())
    assert (any_fit.attributable({"x": 3}).loc["all"] == 0).all()


def test_rates_groups_and_new_rows(fit, data):
    scope = {"groups": "average", "exclude": "mrf(region)"}
    direct = fit.predict_draws(data.assign(kind="c"), **scope).sum(axis=1) / data["exposure"].sum()
    np.testing.assert_allclose(fit.means("kind", per=100, draws=True, **scope)["c"], 100 * direct)
    np.testing.assert_allclose(fit.means(at={"exposure": 2})["mean"], averaged(fit, data, exposure=2).mean())
    np.testing.assert_allclose(
        fit.means("year", at={"year": 2010}, draws=True)[2010], averaged(fit, data, year=2010)
    )
    pd.testing.assert_frame_equal(
        fit.attributable({"z": 90}, by="n", new=data), fit.attributable({"z": 90}, by=data["n"])
    )


def test_default_values_are_levels_in_the_models_order_or_quantiles(data):
    data = data.assign(day=pd.date_range("2020-01-01", periods=60), flag=data["x"] > 1)
    fit = made_fit("y ~ C(kind, base='b') + z + n + day + flag", data)
    assert list(fit.means("kind").index) == ["b", "a", "c"]
    assert list(fit.contrasts("n").index) == ["2 / 1", "3 / 1"]
    assert list(fit.contrasts("flag", at={"flag": ["true", "false"]}).index) == ["False / True"]
    assert list(fit.means("z").index) == list(np.sort(data["z"])[[5, 14, 29, 44, 53]])
    assert list(fit.contrasts("day", at={"day": ["2020-01-05", "2020-02-01"]}).index) == [
        "2020-02-01 / 2020-01-05"
    ]
    # A continuous column makes no subgroups, so it is set.
    pd.testing.assert_frame_equal(fit.means("kind", by="z"), fit.means(["z", "kind"]))


def test_an_empty_cell_has_no_mean_and_spoils_no_other(data):
    data = data[(data["kind"] != "c") | (data["clinic"] != "p")]
    fit = made_fit("y ~ kind * clinic", data)
    with pytest.warns(GcstanWarning, match=r"no estimate for \('p', 'c'\)"):
        table = fit.means("kind", by="clinic")
    assert list(table.index[table["mean"].isna()]) == [("p", "c")]
    assert table.loc[("p", "a"), "mean"] == pytest.approx(averaged(fit, data, kind="a", clinic="p").mean())


def test_a_loaded_fit_gives_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for ask in (
        lambda f: f.contrasts("kind", by="year", groups="average"),
        lambda f: f.attributable({"x": 1}),
    ):
        pd.testing.assert_frame_equal(ask(gcstan.load(tmp_path / "fit.nc")), ask(fit))


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ModelError, "Did you mean 'kind'", lambda fit: fit.means("kinds")),
        (ModelError, "read no column 'y'", lambda fit: fit.means("kind", at={"y": 1})),
        (ModelError, "must be a dict", lambda fit: fit.means("x", at=[1, 2])),
        (ModelError, "named twice", lambda fit: fit.means("kind", by="kind")),
        (ModelError, "between 0 and 1", lambda fit: fit.means("kind", prob=95)),
        (ModelError, "cannot be set as well", lambda fit: fit.means("exposure", per=1)),
        (ModelError, "Too many", lambda fit: fit.means(["x", "z"], at={"x": range(2000), "z": range(2000)})),
        (DataError, "level 'd' in the values given", lambda fit: fit.means("kind", at={"kind": ["a", "d"]})),
        (DataError, "'high'", lambda fit: fit.means("x", at={"x": "high"})),
        (DataError, "none missing", lambda fit: fit.means("x", at={"x": [1, np.nan]})),
        (DataError, "leave no exposure", lambda fit: fit.means("kind", at={"exposure": 0})),
        (DataError, r"by=data\['n'\]", lambda fit: fit.means("kind", by="n")),
        (ModelError, "at least two", lambda fit: fit.contrasts("x", at={"x": 1})),
        (ModelError, "reference, pairwise", lambda fit: fit.contrasts("kind", kind="all")),
        (ModelError, "ratio, difference", lambda fit: fit.contrasts("kind", scale="log")),
        (ModelError, "one cap for each", lambda fit: fit.attributable({"x": [1, 2]})),
        (ModelError, "one cap for each", lambda fit: fit.attributable("x")),
    ],
)
def test_mistakes_are_named(fit, error, words, call):
    with pytest.raises(error, match=words):
        call(fit)


def assert_like_r(table, case, within, widths=(0.9, 1.1)):
    """Posterior medians lie ``within`` standard errors of R's estimates, and the sds are about those."""
    theirs = FROM_R.loc[case]
    labels = [
        f"{key[0]}: {key[1]:g}" if isinstance(key, tuple) and not isinstance(key[1], str) else key
        for key in table.index
    ]
    ours = table.set_axis([": ".join(key) if isinstance(key, tuple) else key for key in labels]).loc[
        theirs.index
    ]
    gaps, ratios = (ours["q50"] - theirs["estimate"]) / theirs["se"], ours["sd"] / theirs["se"]
    assert gaps.abs().max() < within
    assert ratios.between(*widths).all()


def test_cotton_agrees_with_emmeans(shared):
    formula = "bolls ~ stage * (defol + I(defol**2))"
    fit = gcstan.fit(formula, shared / "data/cotton/cotton.csv", family="poisson", **LAPLACE)
    assert_like_r(fit.means("defol", by="stage"), "cotton curves", 0.15)
    assert_like_r(fit.means("stage"), "cotton stages", 0.15)
    assert_like_r(fit.contrasts("stage", kind="pairwise"), "cotton ratios", 0.15)
    assert_like_r(fit.contrasts("stage", kind="pairwise", scale="difference"), "cotton differences", 0.15)
    assert_like_r(fit.contrasts("defol", by="stage"), "cotton doses", 0.15)


def test_salamanders_agree_with_glmmtmb(shared):
    """Maximum likelihood puts the sd of 23 sites lower than its posterior does, which raises the average."""
    file = shared / "data/salamanders/salamanders.csv"
    fit = gcstan.fit("count ~ C(spp, base='GP') + mined + (1|site)", file, family="negbinomial", **LAPLACE)
    assert_like_r(fit.contrasts("spp", groups="average"), "salamanders species", 0.15)
    assert_like_r(fit.means("mined", groups="zero"), "salamanders zero", 0.3, (1, 1.3))
    assert_like_r(fit.means("mined", groups="average"), "salamanders average", 0.5, (1, 1.8))
