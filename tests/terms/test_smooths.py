import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline

import gcstan
from gcstan.errors import DataError, GcstanWarning
from tests.terms.cases import covariance, row_covariance, table, term, terms, typical, unit


def prior_draw(smooth):
    rng = np.random.default_rng(0)
    return rng.multivariate_normal(np.zeros(smooth.size), covariance(smooth, unit(smooth)), method="svd")


def test_basis_is_scipys_and_continues_along_its_tangent():
    data, smooth = table(), term("s(x, k=9)")
    low, high = data.x.min(), data.x.max()
    reference = BSpline(low + (high - low) / 6 * np.arange(-3, 10), np.eye(9), 3)
    np.testing.assert_allclose(smooth.basis(data).toarray(), reference(data.x), atol=1e-13)
    with pytest.warns(GcstanWarning, match="x goes outside its fitted range"):
        outside = smooth.basis(pd.DataFrame({"x": [low - 4, high + 9]})).toarray()
    tangents = [reference(low) - 4 * reference(low, 1), reference(high) + 9 * reference(high, 1)]
    np.testing.assert_allclose(outside, tangents, atol=1e-12)


@pytest.mark.parametrize("right", ["s(x)", "s(x, k=40)", "te(x, z)"])
def test_penalised_part_has_no_mean_no_trend_and_unit_typical_variance(right):
    data, smooth = table(), term(right)
    penalised = row_covariance(smooth, data, unit(smooth), trends=False)
    assert typical(penalised) == pytest.approx(1, rel=1e-6)
    np.testing.assert_allclose(penalised @ data.x, 0, atol=1e-6)
    np.testing.assert_allclose(row_covariance(smooth, data, unit(smooth)).sum(axis=1), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("right", "trends"),
    [
        ("s(x)", [1]),
        ("x + s(x)", [0]),
        ("scale(x) + rw2(x, bins=10)", [0]),
        ("z + s(x)", [1]),
        ("s(x) + s(z) + te(x, z)", [1, 1, 1]),
        ("x * z + te(x, z)", [0]),
        ("s(x, by=z)", [2]),
        ("z + s(x, by=z)", [1]),
        ("f + s(x) + s(x, by=f)", [1, 1, 0]),
        ("f * x + s(x, by=f)", [0, 0]),
        ("z + mrf(region, by=z)", [0]),
        ("mrf(region, by=z) + ar1(t, by=z)", [1, 0]),
        ("C(t % 4) + seasonal(t, period=4)", [0]),
    ],
)
def test_a_trend_is_held_once(right, trends):
    assert [built.trend_size for built in terms(right)] == trends


@pytest.mark.parametrize("cycle", ["period=12", "knots=(0.5, 12.5)"])
def test_cyclic_smooth_repeats_smoothly(cycle):
    smooth = term(f's(t, bs="cc", k=8, {cycle})')
    times = np.linspace(-12, 24, 3601)
    curve = smooth.design(pd.DataFrame({"t": times})) @ prior_draw(smooth)
    np.testing.assert_allclose(curve[:1200], curve[1200:2400], atol=1e-12)
    assert np.abs(np.diff(curve, 3)).max() < 1e-5 < np.ptp(curve)


def test_varying_slope_is_reported_in_the_units_of_the_data():
    smooth = term("s(x, by=z)")
    index, design = smooth.effect()
    rows = smooth.design(pd.DataFrame({"x": np.clip(index, table().x.min(), table().x.max()), "z": 3.0}))
    np.testing.assert_allclose(rows.toarray(), 3 * design.toarray(), atol=1e-10)


def test_each_level_has_its_own_centred_curve():
    data = table()
    for level, smooth in zip("uv", terms("f + s(x, by=f)"), strict=True):
        curve = smooth.design(data) @ prior_draw(smooth)
        assert np.array_equal(curve != 0, data.f == level)
        assert curve.sum() == pytest.approx(0, abs=1e-4)
        with pytest.raises(DataError, match="f has the unknown level 'w' in rows 0, 1"):
            smooth.design(data.assign(f="w"))


def test_each_margin_has_its_own_smoothness():
    surface = term("te(x, z)")
    values = {"sd(te(x, z)[x])": 1e-4, "sd(te(x, z)[z])": 1.0}
    design = surface.effect()[1].toarray().reshape(31, 31, -1)
    prior = covariance(surface, values)
    bends = [np.diff(design, 2, axis=axis).reshape(-1, surface.size) for axis in (0, 1)]
    along_x, along_z = (np.sum(bend @ prior * bend) for bend in bends)
    assert along_x < 1e-6 * along_z


def test_smooth_of_dates_is_reported_by_date():
    data = table().assign(day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.t, unit="D"))
    smooth = term("s(day)", data)
    assert list(smooth.effect()[0][[0, -1]]) == [data.day.min(), data.day.max()]
    np.testing.assert_allclose(smooth.design(data).toarray(), term("s(t)").design(data).toarray(), atol=1e-9)


@pytest.mark.parametrize("right", ["s(x)", "s(exp(x))", "s(x, bs='cc', period=3)", "te(x, z)"])
def test_many_rows_are_represented_by_cells_with_no_loss_that_matters(right):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 2)), columns=["x", "z"]).assign(y=1)
    (smooth,) = gcstan.Model(f"y ~ {right}", data).specification.terms
    size = smooth.blocks[0].size
    prior = covariance(smooth, unit(smooth))[:size, :size]
    basis = smooth.basis(data)
    variances = np.asarray((basis * (basis @ prior)).sum(axis=1))
    assert np.exp(np.log(variances).mean()) == pytest.approx(1, rel=0.01)
    assert np.sqrt(basis.mean(axis=0) @ prior @ basis.mean(axis=0)) < 0.5 / np.sqrt(len(data))
