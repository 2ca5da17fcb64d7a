"""Curves on the scale of the counts are `means`, over the data."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection

from gcstan.errors import GcstanError
from tests.plots.looking import texts
from tests.results.made import made_fit, table
from tests.terms import cases

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")

DATA = table()


def dots(axes):
    return [np.asarray(own.get_offsets()) for own in axes.collections if isinstance(own, PathCollection)]


def ordered(points):
    return np.array(sorted(map(tuple, np.asarray(points))))


def test_each_level_has_its_means_and_band_over_its_own_rows():
    fit = made_fit("y ~ z + s(x, k=5, by=kind)", family="hurdle_gammacount")
    (axes,) = fit.plot("x", by="kind", prob=0.9).axes
    for line, band, (kind, rows) in zip(axes.lines, axes.collections, DATA.groupby("kind"), strict=False):
        grid, drawn = line.get_data()
        means = fit.means("x", "kind", {"x": grid}, prob=0.9).loc[kind]
        np.testing.assert_allclose(drawn, means["mean"])
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(means["q95"].max())
        np.testing.assert_allclose(grid[[0, -1]], rows["x"].agg(["min", "max"]), atol=0.06)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["a", "b", "c"]
    np.testing.assert_allclose(ordered(dots(axes)[0]), ordered(DATA[["x", "y"]]))


def test_a_factor_has_a_mean_at_each_level_in_the_models_order():
    fit = made_fit("y ~ C(kind, base='b') + z")
    (axes,) = fit.plot("kind", points=False).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["b", "a", "c"]
    np.testing.assert_allclose(*dots(axes), np.column_stack([range(3), fit.means("kind")["mean"]]))


@pytest.mark.parametrize(
    ("options", "exposure"),
    [
        ({}, DATA["exposure"].mean()),
        ({"by": "kind"}, DATA.groupby("kind")["exposure"].transform("mean")),
        ({"per": 3}, 3),
        ({"at": {"exposure": 2}}, 2),
    ],
)
def test_counts_are_scaled_to_the_exposure_of_their_curve(options, exposure):
    (axes,) = made_fit("y ~ x + kind + offset(log(exposure))").plot("x", **options).axes
    wanted = np.column_stack([DATA["x"], DATA["y"] / DATA["exposure"] * exposure])
    np.testing.assert_allclose(ordered(dots(axes)[0]), ordered(wanted))


def test_an_outlier_is_marked_on_the_edge():
    data = table(1000)
    data.iloc[0, -1] = 500
    (axes,) = made_fit("y ~ x", data, family="negbinomial").plot("x").axes
    assert axes.get_ylim()[1] < 30
    np.testing.assert_allclose(dots(axes)[-1], [[data["x"].iloc[0], axes.get_ylim()[1]]])


@pytest.mark.parametrize("term", cases.TERMS)
def test_every_column_of_every_term_is_drawn(term):
    graph = {"graph": cases.GRAPH} if "region" in term else {}
    fit = made_fit(f"y ~ {term}", cases.table(), draws=20, family="poisson", **graph)
    for column in fit.specification.terms[0].columns:
        (axes,) = fit.plot(column).axes
        assert axes.get_title("left").startswith("Expected count")
        assert np.isfinite(axes.get_ylim()).all()


def test_dates_logicals_gaps_and_names_of_plots_are_drawn():
    day = pd.date_range("2021", periods=60, freq="3D", tz="Europe/Oslo")
    data = DATA.assign(day=day, flag=DATA["x"] > 1, risk=DATA["z"], y=DATA["y"].mask(DATA["n"] == 1))
    fit = made_fit("y ~ s(day, k=5) + flag + risk", data)
    assert {"Mar", "True"} <= set(texts(fit.plot("day", by="flag")))
    assert len(fit.plot("flag", by="risk").axes[0].get_legend().get_texts()) == 5
    assert len(dots(fit.plot("means", column="risk").axes[0])[0]) == data["y"].count()


@pytest.mark.parametrize(
    ("what", "options", "message"),
    [
        ("w", {}, "no plot 'w'.*the columns .*'kind'"),
        ("means", {}, "Name the column"),
        ("x", {"by": ["kind", "clinic"]}, "differ in one column"),
        ("x", {"by": "z", "at": {"z": range(40)}}, "holds 30 curves"),
        ("x", {"at": 3}, "must be a dict"),
        ("s(x)", {"by": "kind"}, "no option 'by'"),
    ],
)
def test_mistakes_are_named(what, options, message):
    with pytest.raises(GcstanError, match=message):
        made_fit(draws=20).plot(what, **options)
