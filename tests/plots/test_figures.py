"""Each figure shows the numbers of the table that it stands for."""

from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import gcstan
from gcstan.errors import ModelError
from gcstan.plots.priors import selection_figure, sensitivity_figure
from tests.plots.looking import texts
from tests.results.made import made_fit, table
from tests.terms import cases

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")


@pytest.fixture(scope="module")
def fit():
    return made_fit()


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def test_the_default_has_every_term_and_the_slopes(fit):
    assert titles(fit.plot()) == [*fit.terms, "Coefficients"]
    assert titles(made_fit("y ~ 1").plot()) == ["Coefficients"]


@pytest.mark.parametrize("term", cases.TERMS)
def test_every_kind_of_term_is_drawn(term):
    graph = {"graph": cases.GRAPH} if "region" in term else {}
    fit = made_fit(f"y ~ {term}", cases.table(), draws=20, family="poisson", **graph)
    shown = titles(fit.plot())
    assert all(any(title.startswith(label) for title in shown) for label in fit.terms)


def test_a_curve_has_its_mean_band_and_rug(fit):
    (axes,), effect = fit.plot("s(x)").axes, fit.effect("s(x)")
    band, rug = axes.collections
    np.testing.assert_allclose(axes.lines[0].get_xydata(), effect["mean"].reset_index())
    assert set(band.get_paths()[0].vertices[:, 1]) == {*effect["q2.5"], *effect["q97.5"]}
    assert {segment[0, 0] for segment in rug.get_segments()} == set(table()["x"])


def test_levels_of_by_share_a_scale_and_keep_their_own_rugs():
    panels = made_fit("y ~ s(x, k=5, by=kind)").plot().axes
    assert len({axes.get_ylim() for axes in panels}) == 1
    for axes, (_, rows) in zip(panels, table().groupby("kind"), strict=True):
        assert {segment[0, 0] for segment in axes.collections[1].get_segments()} == set(rows["x"])


def test_dates_are_drawn_as_dates():
    data = table().assign(day=pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(60) * 3, unit="D"))
    shown = texts(made_fit("y ~ rw1(day) + te(x, day, k=4)", data, draws=20).plot())
    assert shown.count("Mar") == 3


def test_further_predictors_name_their_own_scale():
    fit = made_fit("y ~ z", family="hurdle_gammacount", dispersion="~ s(x, k=5)", zero="~ z")
    assert {"Effect on log α", "Effect of one unit on log odds of zero"} <= set(texts(fit.plot()))
    assert len(fit.plot("priors").axes) == 2


def test_a_prior_is_shown_on_the_scale_of_its_posterior():
    fit = made_fit("y ~ s(x, k=5, by=z)")
    axes, scale = fit.plot("priors").axes[1], fit.specification.hyperparameters[1]
    (grid, prior), (posterior, edges, _) = axes.lines[0].get_data(), axes.patches[0].get_data()
    np.testing.assert_allclose(prior, -np.log(0.01) * 0.01**grid)
    # The draws of this unit-free sd lie round 0.3; the reported one is a hundredth of that.
    assert posterior @ np.diff(edges**2) / 2 == pytest.approx(0.3, rel=0.05)
    assert axes.get_xlabel() == f"{scale.label}, standardised"


def test_traces_show_each_chain_and_the_divergences(fit):
    diverging = np.zeros((2, 100))
    diverging[1, 17] = 1
    marked = gcstan.Fit(fit.specification, replace(fit.draws, sample_stats={"diverging": diverging}))
    trace, _ = marked.plot("convergence", parameters="alpha").axes
    np.testing.assert_allclose([line.get_ydata() for line in trace.lines], fit.draws.hyperparameters[..., 0])
    assert [x for marks in trace.collections for x, _ in marks.get_offsets()] == [17]


def test_chains_that_never_moved_are_still_drawn():
    fit = made_fit("y ~ 1")
    stuck = replace(fit.draws, hyperparameters=np.ones_like(fit.draws.hyperparameters))
    assert "alpha" in titles(gcstan.Fit(fit.specification, stuck).plot("convergence"))
    assert len(gcstan.Fit(fit.specification, stuck).plot("priors").axes) == 1


def test_sensitivity_shows_each_combination_and_flags_doubtful_ones():
    fit = gcstan.fit("y ~ z + (1|clinic)", table(), method="laplace", seed=1, draws=200)
    found = fit.sensitivity(
        {"alpha": ["Gamma(1, 1)", "Gamma(9, 9)"], "sd": ["HalfNormal(1)", "HalfNormal(2)"]}
    )
    figure = sensitivity_figure(found.assign(problems=["", "", "", "Poor."]))
    assert titles(figure) == ["alpha", "sd(1|clinic)", "z", "Intercept", "WAIC"]
    dots = figure.axes[0].collections[1]
    np.testing.assert_allclose(dots.get_offsets()[:, 0], found["alpha"])
    assert np.round(dots.get_offsets()[:, 1]).tolist() == [0, 0, 1, 1]
    assert (dots.get_facecolors() == 1).all(axis=1).tolist() == [False, False, False, True]
    assert {*found.index[0], *found.index[-1], "Not to be trusted"} <= set(texts(figure))


def test_selection_keeps_every_selected_slope_of_a_wide_table():
    mean = np.linspace(1, 2, 200)
    columns = {"mean": mean, "sd": 1.0, "q2.5": mean - 2, "q97.5": mean + 2, "shrinkage": 1 / mean}
    slopes = pd.DataFrame(columns | {"selected": np.arange(200) == 3}, [f"x{i}" for i in range(200)])
    slopes.attrs["rule"] = "The rule."
    figure = selection_figure(slopes)
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert names == ["x3", *slopes.index[-39:]]
    np.testing.assert_allclose(
        [bar.get_width() for bar in figure.axes[1].patches], slopes["shrinkage"][names]
    )
    assert "The rule." in texts(figure)


def test_names_stay_text_whatever_the_user_has_configured():
    names = ["$\\frac$", "_hidden", "$5 to $10", "a\\$b", "<b>&amp;"]
    data = table().assign(clinic=np.resize(names, 60)).rename(columns={"x": "$x_$"})
    fit = made_fit("y ~ s(`$x_$`, k=5) + (1|clinic)", data)
    with matplotlib.rc_context({"text.parse_math": False}):
        assert {*names, "$x_$", fit.terms[0]} <= set(texts(fit.plot()))
    assert f"sd({fit.terms[0]})" in texts(fit.plot("priors"))


def test_figures_leave_no_trace_in_pyplot_and_show_in_a_notebook(fit):
    before = (pyplot.get_fignums(), matplotlib.rcParams["font.size"])
    figure = fit.plot("pit")
    assert (pyplot.get_fignums(), matplotlib.rcParams["font.size"]) == before
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("what", "options", "message"),
    [
        ("rootgram", {}, r"no plot 'rootgram'.*rootogram.*'s\(x\)'"),
        ("pit", {"shapes": "map.shp"}, "no option 'shapes'. It has 'refit', 'prob'"),
        ("risk", {"term": "s(x)"}, "no single effect for each region"),
        ("convergence", {"parameters": "beta"}, "no parameter 'beta'"),
    ],
)
def test_mistakes_are_named(fit, what, options, message):
    with pytest.raises(ModelError, match=message):
        fit.plot(what, **options)


def test_independent_draws_have_no_convergence_plot():
    with pytest.raises(ModelError, match="no chains"):
        made_fit("y ~ z", fields={"markov": False, "method": "laplace"}).plot("convergence")
