"""Maps paint the right value on the right polygon."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcstan.errors import DataError, ModelError
from gcstan.inputs.graph import read_outlines
from gcstan.plots import maps
from gcstan.plots.canvas import assemble
from tests.plots.looking import colours_at, features, square, strip, texts
from tests.results.made import REGIONS, made_fit

CENTRES = [(x + 0.5, 0.5) for x in range(len(REGIONS))]


@pytest.fixture(scope="module")
def fit():
    return made_fit("y ~ z + mrf(region) + (1|clinic) + offset(log(exposure))")


def drawn(values, shapes):
    values = pd.Series(values, dtype=float)
    scale = maps.effect_scale(values.to_numpy(), "")
    return assemble([maps.map_panel(values, read_outlines(shapes, id="region"), scale, "")])


@pytest.mark.parametrize("what", ["mrf(region)", "risk", "exceedance"])
def test_each_polygon_has_the_colour_of_its_own_region(fit, what):
    risks = fit.relative_risk()
    values = {"risk": risks["mean"], "exceedance": risks["p_exceed"]}.get(
        what, fit.effect("mrf(region)")["mean"]
    )
    figure = fit.plot(what, shapes=strip(REGIONS))
    wanted = figure.axes[0].collections[0].to_rgba(np.ma.masked_invalid(values[list(REGIONS)]), bytes=True)
    np.testing.assert_allclose(colours_at(figure, CENTRES), wanted[:, :3], atol=1)


def test_red_is_high_white_is_none_and_grey_is_unknown():
    low, none, high, unknown = colours_at(drawn({"a": -1, "b": 0, "c": 3}, strip("abcd")), CENTRES[:4])
    assert low[2] > low[0] + 30
    assert none.min() > 240
    assert high[0] > high[2] + 60
    assert np.ptp(unknown) == 0
    assert unknown[0] < 200


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(-5, 5), min_size=1, max_size=8), st.floats(0, 1))
def test_scales_are_symmetric_about_no_effect(logs, step):
    logs = np.array([*logs, 0.01])
    effect, ratio = maps.effect_scale(logs, "").norm, maps.ratio_scale(np.exp(logs), "").norm
    assert effect(step) + effect(-step) == pytest.approx(1)
    assert ratio(np.exp(step)) + ratio(np.exp(-step)) == pytest.approx(1)


def test_an_enclave_shows_through_its_hole():
    hole = square(1, 1001)
    shapes = features({"inner": [hole], "outer": [square(0, 1000, 3), hole]})
    inner, outer = colours_at(drawn({"inner": -1, "outer": 1}, shapes), [(1.5, 1.5), (0.5, 0.5)])
    assert inner[2] > inner[0]
    assert outer[0] > outer[2]


@pytest.mark.parametrize("longitudes", [(10, 11), (179, -180)])
def test_two_degrees_at_sixty_north_are_as_wide_as_one_is_high(longitudes):
    shapes = features({name: [square(x, 59.5)] for name, x in zip("ab", longitudes, strict=True)})
    (axes,) = drawn({"a": 1, "b": 2}, shapes).axes
    assert axes.get_aspect() == 1
    assert axes.dataLim.width == pytest.approx(axes.dataLim.height)


def test_without_polygons_regions_are_ranked(fit):
    names = [label.get_text() for label in fit.plot("risk").axes[0].get_yticklabels()]
    assert names == list(fit.relative_risk()["mean"].dropna().sort_values(ascending=False).index)
    dots = fit.plot("exceedance", threshold=1.1).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(dots[:8, 1], fit.relative_risk(threshold=1.1)["p_exceed"][:8])


def test_a_group_term_can_be_mapped(fit):
    figure = fit.plot("1|clinic", shapes={"clinic": strip("pqrst", "clinic")})
    np.testing.assert_allclose(
        figure.axes[0].collections[0].get_array(), fit.effect("1|clinic")["mean"][::-1]
    )


def test_space_time_has_a_map_for_each_time_on_one_scale():
    fit = made_fit("y ~ spacetime(region, year, type=2)")
    (label,) = fit.terms
    figure = fit.plot(label, shapes=strip(REGIONS))
    means, layers = fit.effect(label)["mean"].unstack(), figure.axes[0].collections
    np.testing.assert_allclose([layer.get_array()[::-1] for layer in layers], means.T)
    assert len({id(layer.norm) for layer in layers}) == 1
    assert {str(year) for year in range(2001, 2008)} <= set(texts(figure))


def test_shapes_that_do_not_fit_are_refused(fit):
    with pytest.raises(DataError, match=r"do not cover mrf\(region\).*leading zeros"):
        fit.plot(shapes=strip([str(int(name)) for name in REGIONS]))
    with pytest.raises(ModelError, match="shapes for 'town'"):
        fit.plot(shapes={"town": strip(REGIONS)})
    with pytest.raises(ModelError, match="no regions"):
        made_fit("y ~ z").plot(shapes=strip(REGIONS))
