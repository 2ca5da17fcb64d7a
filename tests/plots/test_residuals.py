"""Plots of residuals show each observation's own, where it belongs."""

import numpy as np
import pytest
from scipy import stats

from tests.defaults.cases import laplace
from tests.plots.looking import strip
from tests.plots.test_figures import titles
from tests.results.made import REGIONS, made_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")

DATA = table().assign(y=lambda rows: rows["y"].mask(rows["x"] < 0.2))


@pytest.fixture(scope="module")
def fit():
    return made_fit("y | weights(n) ~ z + rw1(year) + mrf(region)", DATA)


def test_the_default_has_the_fit_the_normal_the_time_and_the_map(fit):
    against = [f"Residuals against {name}" for name in ("the fit", "the normal", "year")]
    assert titles(fit.plot("residuals")) == [*against, "Residuals by region"]


def test_any_column_can_lie_across(fit):
    residuals = fit.residuals()
    wanted = np.column_stack([DATA["x"][residuals.index], residuals])
    for options in ({"against": "x", "data": DATA}, {"against": DATA["x"]}):
        np.testing.assert_allclose(
            fit.plot("residuals", **options).axes[0].collections[0].get_offsets(), wanted
        )


def test_a_factor_has_the_mean_of_each_level(fit):
    residuals = fit.residuals()
    means = fit.plot("residuals", against=DATA["kind"]).axes[0].collections[-1].get_offsets()[:, 1]
    np.testing.assert_allclose(means, residuals.groupby(DATA["kind"]).mean())


@pytest.mark.parametrize("formula", ["y ~ mrf(region)", "y ~ z"])
def test_a_map_needs_no_term(formula):
    fit = made_fit(formula, DATA)
    figure = fit.plot("residuals", against="region", data=DATA, shapes=strip(REGIONS))
    by_region = fit.residuals().groupby(DATA["region"])
    wanted = (by_region.sum() / by_region.size() ** 0.5).reindex(REGIONS[::-1])
    np.testing.assert_allclose(figure.axes[0].collections[0].get_array().filled(np.nan), wanted)


def test_the_quantiles_are_those_of_the_residuals(fit):
    points = fit.plot("qq").axes[0].collections[1].get_offsets()
    np.testing.assert_allclose(points.T, stats.probplot(fit.residuals(), fit=False), atol=0.05)


def test_an_effect_for_each_row_makes_no_trend():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    y = rng.poisson(np.exp(2.5 + 0.2 * x + rng.normal(0, 0.5, 500)))
    fit = laplace("y ~ x + (1|row)", {"x": x, "row": np.arange(500), "y": y}, family="poisson", draws=400)
    expected, residuals = fit.plot("residuals", against="fit").axes[0].collections[0].get_offsets().T
    assert np.corrcoef(fit.predict()["mean"], residuals)[0, 1] > 0.7
    assert abs(np.corrcoef(expected, residuals)[0, 1]) < 0.15
