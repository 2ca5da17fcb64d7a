"""A time means the same however it is written, and whichever other rows are there."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gcstan
from gcstan.errors import DataError, FormulaError, GcstanWarning
from gcstan.formula.build import build_specification, new_rows

pytestmark = pytest.mark.filterwarnings("error::gcstan.errors.GcstanWarning")
MONTHS = pd.date_range("2021-01-01", periods=30, freq="MS")
# The clocks go back in these days.
HOURS = pd.date_range("2023-11-03", periods=120, freq="h", tz="America/New_York")


def build(right, times):
    y = np.random.default_rng(0).poisson(8, len(times))
    return build_specification(f"y ~ {right}", {"t": times, "y": y}, family="poisson")


def design(spec, times=None):
    return (spec.designs if times is None else spec.designs_for(new_rows(spec, {"t": times})))[
        "mean"
    ].toarray()


@pytest.fixture(
    scope="module", params=["t", "s(t, bs='cc', period=1, k=6)", "rw1(t)", "I(t >= '2023-11-05')"]
)
def hourly(request):
    return build(request.param, HOURS)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    rows=st.lists(st.integers(0, 119), min_size=1, max_size=4) | st.just([0, 24]),
    zone=st.sampled_from(["America/New_York", "UTC", "Asia/Kolkata"]),
    as_text=st.booleans(),
)
def test_a_zoned_time_has_one_meaning(hourly, rows, zone, as_text):
    new = HOURS[rows].tz_convert(zone)
    np.testing.assert_allclose(
        design(hourly, new.astype(str) if as_text else new), design(hourly)[rows], atol=1e-9
    )


def test_new_times_without_a_zone_are_local(hourly):
    np.testing.assert_allclose(
        design(hourly, HOURS[[3, 99]].tz_localize(None)), design(hourly)[[3, 99]], atol=1e-9
    )


def test_new_times_with_a_zone_that_the_fit_lacked():
    daily = build("rw1(t)", MONTHS)
    np.testing.assert_array_equal(design(daily, MONTHS.tz_localize("Asia/Tokyo")), design(daily))
    timed = build("rw1(t)", HOURS.tz_convert(None))
    with pytest.warns(GcstanWarning, match="taken in UTC"):
        np.testing.assert_array_equal(design(timed, HOURS[[0, 24]]), design(timed)[[0, 24]])


@pytest.mark.parametrize("day", ["2023-11-06", "2023-11-06T05:00Z", "6 Nov 2023"])
@pytest.mark.parametrize("times", [HOURS, HOURS.astype(str)], ids=["zoned", "written"])
def test_a_date_in_a_condition_is_local(day, times):
    np.testing.assert_array_equal(design(build(f"I(t >= '{day}')", times))[:, 1] > 0, HOURS.day >= 6)


def test_a_condition_takes_a_quarter_but_no_open_date():
    np.testing.assert_array_equal(design(build("I(t >= '2022Q2')", MONTHS))[:, 1] > 0, MONTHS >= "2022-04")
    with pytest.raises(FormulaError, match="not a date"):
        build("I(t >= '01/02/2022')", MONTHS)


def test_a_zoned_fit_is_saved_and_reported(tmp_path):
    data = pd.DataFrame({"t": HOURS, "y": np.random.default_rng(0).poisson(8, 120)})
    fit = gcstan.fit("y ~ rw1(t)", data, family="poisson", method="laplace", seed=1, progress=False)
    fit.save(tmp_path / "fit.nc")
    loaded = gcstan.load(tmp_path / "fit.nc")
    assert list(loaded.effect("rw1(t)").index) == list(HOURS)
    pd.testing.assert_frame_equal(loaded.predict(data.assign(t=HOURS.tz_convert("UTC"))), fit.predict(data))
    loaded.report(tmp_path / "fit.html")
    assert "rw1(t)" in (tmp_path / "fit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("right", ["t", "s(t, k=5)", "ar1(t)"])
@pytest.mark.parametrize(("spelling", "kind"), [("%Y%m", "months"), ("%Y%m%d", "dates")])
def test_dates_written_as_numbers(right, spelling, kind):
    numbers = MONTHS.strftime(spelling).astype(int)
    with pytest.warns(GcstanWarning, match=f"read as {kind}"):
        spec = build(right, numbers)
    np.testing.assert_array_equal(design(spec), design(build(right, MONTHS)))
    np.testing.assert_allclose(design(spec, numbers[11:13]), design(spec)[11:13], atol=1e-12)


@pytest.mark.parametrize(
    ("right", "times", "cause"),
    [
        ("rw1(t) + I(t % 100)", MONTHS.strftime("%Y%m").astype(int), "months such as 202101"),
        ("rw1(t)", MONTHS.strftime("%Y.%m").astype(float), "months such as 2021.01"),
        ("rw1(t)", [20231, 20232, 20233, 20234, 20241, 20242], "quarters such as 20231"),
        ("rw1(t)", [202350, 202351, 202352, 202401, 202402], "weeks such as 202350"),
        ("rw1(t)", (MONTHS - pd.Timestamp("1899-12-30")).days, "serial dates, whole months apart"),
    ],
)
def test_numbers_that_would_step_unevenly_are_refused(right, times, cause):
    with pytest.raises(DataError, match=rf"{cause}.*I\(t\)"):
        build(right, times)
    assert build("s(I(t), k=4)", times).data["t"].tolist() == list(times)


def test_serial_days_are_announced_only_as_a_time():
    serials = 45000 + np.arange(20)
    with pytest.warns(GcstanWarning, match="serial dates"):
        assert build("rw1(t)", serials).terms[0].size == 20
    assert build("s(t, k=5)", serials).data["t"].tolist() == list(serials)


@pytest.mark.parametrize("years", [2000 + np.arange(20), 2000 + np.arange(20) / 4, 2000 + np.arange(20) / 10])
def test_years_stay_numbers(years):
    assert build("rw1(t)", years).terms[0].size == 20
