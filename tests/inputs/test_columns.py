"""Numbers, dates and labels, as people write them in a column."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcstan.errors import DataError, GcstanWarning
from gcstan.inputs.table import TableFile, dates, labels, numbers, read_table, typed


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        ('y,x\n1,7\n2,"1,234"\n', 1234, 1.234),
        ("y;x\n1;7\n2;1.234\n", 1.234, 1234),
        ("y;x\n1;7\n2;1,234\n", 1234, 1.234),
    ],
)
def test_ambiguous_numbers_wait_until_they_are_used(read, tmp_path, content, point, comma):
    data = read(content)
    assert numbers(data, "y").tolist() == [1, 2]
    with pytest.raises(DataError, match=r"'1[.,]234' in line 3 of table\.csv.*--decimal"):
        typed(data, "x")
    assert numbers(read(content, decimal="."), "x")[1] == point
    assert numbers(read_table(TableFile(tmp_path / "table.csv", decimal=",")), "x")[1] == comma


def test_other_columns_settle_the_decimal_mark(read):
    assert read("x;z\n1,234;0,5\n")["x"][0] == 1.234
    assert read("x;z\n1.234;0,5\n")["x"][0] == 1234
    assert read("x;z\n1.234;0.5\n")["x"][0] == 1.234
    assert read('x,codes\n1.234,"1,2"\n')["x"][0] == 1.234


def test_ambiguous_dates(read):
    content = "y,day\n1,01/01/2024\n2,01/02/2024\n"
    with pytest.raises(DataError, match=r"'01/02/2024' in line 3 .*--dates"):
        typed(read(content), "day")
    assert dates(read(content, dates="dmy"), "day")[1] == pd.Timestamp("2024-02-01")
    assert dates(read(content, dates="mdy"), "day")[1] == pd.Timestamp("2024-01-02")
    with pytest.raises(DataError, match=r"'31/02/2024' in line 4 .* where a date belongs"):
        typed(read(content + "3,31/02/2024\n"), "day")


@pytest.mark.parametrize("day", ["24-01-31", "31/01/68"])
def test_short_years_are_not_guessed(day):
    with pytest.raises(DataError, match="Write dates like"):
        typed(pd.DataFrame({"day": [day]}), "day")


def test_months_are_dates_and_seasons_are_labels():
    frame = pd.DataFrame({"month": ["2010-11", "2010-12"], "season": ["2010-11", "2011-12"]})
    assert typed(frame, "month").tolist() == [pd.Timestamp("2010-11-01"), pd.Timestamp("2010-12-01")]
    assert typed(frame, "season").tolist() == ["2010-11", "2011-12"]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-04",
        "2024/04",
        "2024/4",
        "04/2024",
        "4-2024",
        "2024M04",
        "2024m4",
        "Apr 2024",
        "April-2024",
        "2024 Apr",
    ]
    + [f"2024{gap}Q2" for gap in ("", "-", " ")]
    + ["2024q2", "Q2 2024", "Q2/2024", pd.Period("2024-04"), pd.Period("2024Q2")],
)
def test_months_and_quarters_are_their_first_days(spelling):
    assert typed(pd.DataFrame({"t": [spelling]}), "t")[0] == pd.Timestamp("2024-04-01")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.datetimes(datetime.datetime(1969, 1, 1), datetime.datetime(2049, 12, 31)), max_size=4),
    st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y"]
    ),
    st.sampled_from([" %H:%M", "T%H:%M:%S", " %I:%M %p"]),
)
def test_any_time_survives_writing(times, day, clock):
    times = pd.DatetimeIndex([*times, "2024-01-31"]).floor("min")
    assert typed(pd.DataFrame({"t": times.strftime(day + clock)}), "t").tolist() == list(times)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Asia/Kolkata", "UTC"])
def test_written_offsets_keep_both_the_moment_and_the_clock(read, zone):
    times = pd.date_range("2024-03-01", periods=300, freq="23h", tz=zone)
    found = typed(read(pd.DataFrame({"t": times}).to_csv(index=False)), "t")
    assert found.tolist() == list(times)
    assert found.dt.hour.tolist() == list(times.hour)


@pytest.mark.parametrize("stray", ["about 3", "<5", "12%", "#DIV/0!", "1,5"])
def test_a_stray_word_never_makes_a_factor(read, stray):
    content = 'Title\n\nnote,x\n"two\nlines",1.5\n\na,2.5\n' + f'b,"{stray}"\nc,4.5\n'
    with pytest.raises(DataError, match=r"in line 8 of table\.csv.*C\(x\)"):
        typed(read(content), "x")
    with pytest.raises(DataError, match="in row 'c'"):
        typed(pd.DataFrame({"x": [1.5, 2.5, stray]}, index=list("abc")), "x")


@pytest.mark.parametrize("negative", ["({})", "{}-"])
def test_an_accountants_negatives_never_make_a_factor(negative):
    with pytest.raises(DataError, match="where a number belongs"):
        typed(pd.DataFrame({"x": ["0.5", negative.format(1.5), negative.format(2.5)]}), "x")


def test_na_stays_a_label(read):
    codes = read("region,y\nNA,1\nEU,2\nAS,NA\n")
    assert typed(codes, "region").tolist() == labels(codes, "region").tolist() == ["NA", "EU", "AS"]
    words = read("sex,y\nmale,1\nNA,2\nNone,3\n")
    with pytest.raises(DataError, match=r"'NA' in line 3 .* missing value.*C\(sex\)"):
        typed(words, "sex")
    assert typed(read("test,y\n+,1\n-,2\n"), "test").tolist() == ["+", "-"]
    with pytest.warns(GcstanWarning, match="kept as a label"):
        assert labels(words, "sex").tolist() == ["male", "NA", "None"]


def test_doubtful_readings_are_announced(read):
    data = read("y,month\n1,01\n-,02\n")
    with pytest.warns(GcstanWarning, match="If it means 0"):
        np.testing.assert_array_equal(numbers(data, "y"), [1, np.nan])
    with pytest.warns(GcstanWarning, match=r"C\(month\)"):
        assert typed(data, "month").tolist() == [1, 2]


def test_labels_do_not_depend_on_the_stored_type():
    for values in ([1, 100000], [1.0, 1e5], ["1", " 100000 "], ["1.0", "1e+05"], pd.Categorical([1, 100000])):
        assert labels(pd.DataFrame({"id": values}), "id").tolist() == ["1", "100000"]
    with pytest.raises(DataError, match="the same number"):
        labels(pd.DataFrame({"id": ["250", "250.0", "250.1"]}), "id")
    codes = ["250", "250.10", "250.1", "01", "1e5", "12345678901234567890"]
    assert labels(pd.DataFrame({"id": codes}), "id").tolist() == codes
    with pytest.raises(DataError, match=r"missing in row 1.*keep_default_na"):
        labels(pd.DataFrame({"id": ["a", None]}), "id")


def test_types_of_a_data_frame():
    order = pd.Categorical(["low", "high"], ["low", "high"])
    frame = pd.DataFrame({"n": pd.array([1, None]), "b": ["TRUE", "false"], "c": order, "s": ["a", None]})
    np.testing.assert_array_equal(typed(frame, "n"), [1, np.nan])
    assert typed(frame, "b").tolist() == [True, False]
    assert list(typed(frame, "c").cat.categories) == ["low", "high"]
    assert typed(frame, "s").isna().tolist() == [False, True]
