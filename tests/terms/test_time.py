import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcstan.errors import DataError
from tests.terms.cases import covariance, effect_covariance, icar_covariance, table, term, typical, unit

DRAWS = 40_000


def series(times):
    return pd.DataFrame({"t": times, "y": 1 + np.arange(len(times)) % 3})


def predicted(built, new, coefficients, values, draws=DRAWS):
    """Draws × rows, from one value of the coefficients and hyperparameters."""
    values = {label: np.full(draws, value) for label, value in values.items()}
    design, extra = built.unseen(new, np.tile(coefficients, (draws, 1)), values, np.random.default_rng(5))
    return built.design(new) @ coefficients + (design @ extra.T).T


def assert_normal(draws, mean, covariance):
    sd = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=4.5 / np.sqrt(len(draws)))
    np.testing.assert_allclose(
        (np.cov(draws.T) - covariance) / np.outer(sd, sd), 0, atol=6.5 / np.sqrt(len(draws))
    )


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("cyclic", [False, True])
def test_walk_is_the_scaled_textbook_one(order, cyclic):
    walk = term(f"rw{order}(t, cyclic={cyclic})", series(np.arange(12)))
    step = np.eye(12) - np.roll(np.eye(12), 1, axis=1)
    root = np.linalg.matrix_power(step, order) if cyclic else np.diff(np.eye(12), order, axis=0)
    expected = np.linalg.pinv(root.T @ root, rtol=1e-12)
    actual = effect_covariance(walk, unit(walk), trends=False)
    np.testing.assert_allclose(actual, expected / typical(expected), atol=1e-9)


def test_long_second_order_walk_keeps_its_accuracy():
    size = 3650
    block = term("rw2(t, scale=False)", series(np.arange(size))).blocks[0]
    exact = np.log(size**2 * (size**2 - 1) / 12)
    assert block.covariance.log_determinant(np.ones(1)) == pytest.approx(exact, abs=1e-4)
    with pytest.raises(DataError, match="bins="):
        term("rw2(t)", series(np.arange(10_001)))


def test_uneven_first_order_walk_is_brownian_motion():
    walk = term("rw1(uneven)")
    times, prior = walk.effect()[0].to_numpy(), effect_covariance(walk, unit(walk))
    assert list(times) == sorted(set(table().uneven))
    changes = np.diff(np.diff(prior, axis=0), axis=1)
    np.testing.assert_allclose(changes / changes[0, 0], np.diag(np.diff(times)) / times[1], atol=1e-9)


def test_ar1_counts_the_steps_in_a_gap():
    process = term("ar1(t)")
    lags = np.abs(np.subtract.outer(np.arange(24), np.arange(24)))
    for rho in (-0.9, 0.0, 0.7):
        actual = effect_covariance(process, {"sd(ar1(t))": 1.5, "rho(ar1(t))": rho})
        np.testing.assert_allclose(actual, 1.5**2 * rho**lags, atol=1e-11)


def test_seasonal_sums_are_independent():
    seasonal = term("seasonal(t, period=4, scale=False)")
    sums = np.array([np.roll(np.arange(24) < 4, shift) for shift in range(21)], dtype=float)
    np.testing.assert_allclose(
        sums @ effect_covariance(seasonal, unit(seasonal)) @ sums.T, np.eye(21), atol=1e-9
    )


@pytest.mark.parametrize("frequency", ["h", "D", "W", "MS", "ME", "QS", "YS", "YE"])
def test_dates_with_gaps_fall_on_their_calendar(frequency):
    dates = pd.date_range("2019-11-30", periods=30, freq=frequency)
    kept = np.delete(np.arange(28), [2, 9, 10])
    process = term("ar1(t)", series(dates[kept]))
    assert list(process.effect()[0]) == list(dates[:28])
    np.testing.assert_array_equal(process.design(series(dates[kept])).toarray(), np.eye(28)[kept])
    values = {"sd(ar1(t))": 1e-9, "rho(ar1(t))": 0.5}
    np.testing.assert_allclose(
        predicted(process, series(dates[28:]), np.ones(28), values, 1), [[0.5, 0.25]], 1e-6
    )


@pytest.mark.parametrize("frequency", ["h", "6h", "24h", "D", "W", "MS"])
def test_a_change_of_the_clocks_is_no_gap(frequency):
    dates = pd.date_range("2021-10-30", periods=40, freq=frequency, tz="Europe/Berlin")
    process = term("ar1(t)", series(dates))
    assert list(process.effect()[0]) == list(dates)
    np.testing.assert_array_equal(process.design(series(dates)).toarray(), np.eye(40))


def test_rounded_decimal_years_are_months():
    times = np.round(2000 + np.delete(np.arange(60), [7, 8]) / 12, 3)
    seasonal = term("seasonal(t, period=1)", series(times))
    assert (seasonal.seasons, seasonal.timeline.size) == (12, 60)
    assert seasonal.basis(series(times)).nnz == 58


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(-1e3, 1e3).map(lambda t: round(t, 6)), min_size=4, max_size=30, unique=True))
def test_any_times_give_a_walk_that_reproduces_a_line(times):
    data = series(times)
    walk = term("rw1(t)", data)
    nodes = walk.effect()[0].to_numpy()
    np.testing.assert_allclose(walk.basis(data) @ nodes, times, atol=0.02 * np.diff(nodes).max())
    assert np.diff(nodes).min() > 0.99e-3 * np.ptp(nodes)
    assert (
        walk.unseen(data, np.zeros((1, walk.size)), {"sd(rw1(t))": np.ones(1)}, np.random.default_rng(0))
        is None
    )


@pytest.mark.parametrize("call", ["rw1(t{})", "rw2(t{})", "ar1(t)", "seasonal(t, period=4{})"])
def test_forecasts_are_the_longer_process_given_the_fitted_part(call):
    right = call.format(", scale=False")
    short, long = term(right, series(np.arange(3, 13))), term(right, series(np.arange(18)))
    values = {h.label: {"sd": 0.7, "rho": 0.6}[h.role] for h in short.hyperparameters}
    coefficients = covariance(short, values) @ np.random.default_rng(1).normal(size=short.size)
    block = long.blocks[0]
    weights = block.covariance.weights(np.array(list(values.values())))
    precision = sum(w * (root.T @ root).toarray() for w, root in zip(weights, block.roots, strict=True))
    new = np.r_[0:3, 13:18]
    expected = np.linalg.inv(precision[np.ix_(new, new)])
    mean = -expected @ precision[new, 3:13] @ (short.effect()[1] @ coefficients)
    assert_normal(predicted(short, series(new), coefficients, values), mean, expected)


def test_scaled_walk_forecasts_with_its_scaled_step():
    walk = term("rw1(t)", series(np.arange(10)))
    step = np.diff(np.diff(effect_covariance(walk, unit(walk)), axis=0), axis=1)[0, 0]
    draws = predicted(walk, series([10, 12]), np.zeros(10), unit(walk))
    assert_normal(draws, 0, step * np.array([[1, 1], [1, 3]]))


def test_mean_of_a_varying_slope_does_not_decay():
    process = term("ar1(t, by=z)")
    coefficients, values = np.eye(process.size)[-1], {"sd(ar1(t))": 1e-12, "rho(ar1(t))": 0.5}
    new = pd.DataFrame({"t": [3, 40], "z": 2.0})
    now, later = predicted(process, new, coefficients, values, 1)[0]
    assert later == pytest.approx(now) != 0


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_interaction_forecasts_keep_their_spatial_structure(kind):
    interaction = term(f"spacetime(region, year, type={kind}, scale=False)")
    coefficients = np.random.default_rng(0).normal(size=interaction.size)
    new = pd.MultiIndex.from_product(
        [list("abcdefgh"), [1999, 2006, 2008]], names=["region", "year"]
    ).to_frame()
    fitted = (interaction.effect()[1] @ coefficients).reshape(8, 5)
    space = icar_covariance(scale=False) if kind in (3, 4) else np.eye(8)
    time = np.array([[2, 0, 0], [0, 1, 1], [0, 1, 3]]) if kind in (2, 4) else np.eye(3)
    mean = fitted[:, [0, 4, 4]].ravel() * (kind in (2, 4))
    assert_normal(predicted(interaction, new, coefficients, unit(interaction)), mean, np.kron(space, time))


@pytest.mark.parametrize("right", ["rw2(t)", "ar1(t)", "spacetime(region, t)", "(1 + x|g)"])
def test_a_new_row_has_the_same_draws_in_any_company(right):
    built = term(right)
    new = pd.DataFrame({"t": [-3, 31, 26], "region": ["a", "e", "b"], "g": ["P", "Q", "R"], "x": 3.0})
    values = {h.label: 0.5 for h in built.hyperparameters}
    together, alone = (predicted(built, rows, np.ones(built.size), values, 4) for rows in (new, new[2:]))
    np.testing.assert_allclose(together[:, 2:], alone, rtol=1e-12)


def test_a_time_absurdly_far_ahead_is_refused():
    walk = term("rw1(t)")
    with pytest.raises(DataError, match="Forecasts reach"):
        predicted(walk, series([20240101]), np.zeros(walk.size), unit(walk))
