"""Plots of raw risks, of risks through time and of surfaces show their tables."""

import numpy as np
import pandas as pd
import pytest

from gcstan.errors import ModelError
from tests.plots.looking import colours_at, strip
from tests.results.made import REGIONS, made_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")


@pytest.fixture(scope="module")
def fit():
    data = table().assign(y=lambda rows: rows["y"].mask(rows["region"] == "03", 0))
    return made_fit("y ~ mrf(region) + spacetime(region, year) + offset(log(exposure))", data)


def test_raw_and_smoothed_risks_share_a_scale(fit):
    risks = fit.relative_risk()
    raw = risks["observed"] / risks["expected"]
    before, after, both = fit.plot("smoothing", shapes=strip(REGIONS)).axes
    for axes, values in ((before, raw), (after, risks["mean"])):
        np.testing.assert_allclose(axes.collections[0].get_array().filled(np.nan), values[::-1], atol=1e-12)
    assert before.collections[0].norm is after.collections[0].norm
    _, some, none = both.collections
    np.testing.assert_allclose(some.get_offsets(), np.column_stack([raw, risks["mean"]])[raw > 0])
    assert list(none.get_offsets()[:, 1]) == [risks.at["03", "mean"]]


@pytest.mark.parametrize("by", [["region", "year"], ["year", "region"]])
def test_risks_by_year_have_a_map_for_each(fit, by):
    layers = fit.plot("risk", by=by, shapes=strip(REGIONS)).axes[0].collections
    wanted = fit.relative_risk(by=["year", "region"])["mean"].unstack().reindex(columns=REGIONS[::-1])
    np.testing.assert_allclose([layer.get_array().filled(np.nan) for layer in layers], wanted)


def test_trends_mark_the_steepest_regions_or_those_named(fit):
    risks = fit.relative_risk(by=["region", "year"])["mean"].unstack()
    slopes = pd.Series(np.polyfit(risks.columns, np.log(risks).T, 1)[0], risks.index).sort_values()
    names = [text.get_text() for text in fit.plot("trends").axes[0].get_legend().get_texts()]
    assert names[:4] == list(slopes.index[[-1, -2, 1, 0]])
    backdrop, marked, _ = fit.plot("trends", regions="05").axes[0].lines
    np.testing.assert_allclose(marked.get_ydata(), risks.loc["05"])
    assert set(pd.Series(backdrop.get_ydata()).dropna()) == set(risks.stack())
    with pytest.raises(ModelError, match="no region '5' with rows"):
        fit.plot("trends", regions=[5])
    with pytest.raises(ModelError, match="no time"):
        made_fit("y ~ mrf(region)").plot("trends")


def test_a_surface_is_blank_far_from_the_data():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 600))
    data = pd.DataFrame({"x": x, "z": z, "y": rng.poisson(np.exp(1 + 2 * x))})[x + z < 1]
    fit, places = made_fit("y ~ te(x, z, k=4)", data), [(0.85, 0.85), (0.7, 0.33)]
    far, near = colours_at(fit.plot("te(x, z)"), places)
    assert far.min() == 255 > near.min()
    assert colours_at(fit.plot("te(x, z)", too_far=2), places)[0].min() < 250
