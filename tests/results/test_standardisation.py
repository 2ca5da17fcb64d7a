import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gcstan
from gcstan.errors import DataError, ModelError

NAMES = {"cases": "cases", "population": "people", "strata": ["age", "sex"], "by": "town"}


@pytest.fixture
def strata():
    rng = np.random.default_rng(0)
    table = pd.MultiIndex.from_product([["010", "02", "3"], [0, 40, 70], ["f", "m"]]).to_frame(index=False)
    table = table.set_axis(["town", "age", "sex"], axis=1).assign(people=rng.integers(100, 900, 18))
    return table.assign(cases=rng.poisson(table["people"] * table["age"] / 5000) * (table["town"] != "3"))


def test_each_stratum_has_the_whole_tables_rate(strata):
    layers = strata.groupby(["age", "sex"])[["cases", "people"]].transform("sum")
    expected = (strata["people"] * layers["cases"] / layers["people"]).groupby(strata["town"]).sum()
    table = gcstan.expected_counts(strata, **NAMES)
    assert list(table) == ["observed", "expected", "sir", "q2.5", "q97.5"]
    assert list(table.index) == ["02", "3", "010"]
    np.testing.assert_allclose(table["expected"], expected[table.index])
    np.testing.assert_allclose(
        table["sir"], strata.groupby("town")["cases"].sum()[table.index] / table["expected"]
    )


def test_the_interval_ends_where_the_count_becomes_unlikely(strata):
    table = gcstan.expected_counts(strata, **NAMES, prob=0.9)
    np.testing.assert_allclose(stats.poisson.cdf(table["observed"], table["q95"] * table["expected"]), 0.05)
    some = table[table["observed"] > 0]
    np.testing.assert_allclose(stats.poisson.sf(some["observed"] - 1, some["q5"] * some["expected"]), 0.05)
    assert table.loc["3", "q5"] == 0


def test_a_file_keeps_its_ids(strata, tmp_path):
    strata.to_csv(tmp_path / "strata.csv", index=False)
    pd.testing.assert_frame_equal(
        gcstan.expected_counts(tmp_path / "strata.csv", **NAMES), gcstan.expected_counts(strata, **NAMES)
    )


def test_strata_and_regions_without_people(strata):
    empty = (strata["town"] == "3") | (strata["age"] == 0)
    table = gcstan.expected_counts(strata.assign(people=strata["people"] * ~empty), **NAMES)
    assert table["expected"].sum() == pytest.approx(strata["cases"].sum())
    assert table["sir"].isna().tolist() == [False, True, False]


def test_mistakes_are_named(strata):
    for changes, words in [
        ({"cases": np.nan}, "missing or negative"),
        ({"people": -1}, "missing or negative"),
        ({"cases": 0.5}, "not whole numbers"),
        ({"people": 0}, "cases but no 'people'"),
        ({"cases": "<5"}, "'<5'"),
        ({"sex": None}, "'sex' is missing"),
    ]:
        with pytest.raises(DataError, match=words):
            gcstan.expected_counts(strata.assign(**changes), **NAMES)
    with pytest.raises(DataError, match="Did you mean 'town'"):
        gcstan.expected_counts(strata, **NAMES | {"by": "towns"})
    with pytest.raises(ModelError, match="in both"):
        gcstan.expected_counts(strata, **NAMES | {"by": ["town", "sex"]})


def test_pennsylvania_has_its_published_expected_counts(shared):
    folder = shared / "data/pennsylvania"
    strata = ["race", "gender", "age"]
    ours = gcstan.expected_counts(folder / "pennsylvania_strata.csv", "cases", "population", strata, "region")
    theirs = pd.read_csv(folder / "pennsylvania.csv", index_col="region")
    pd.testing.assert_series_equal(ours["expected"], theirs["expected"], rtol=1e-10)
    pd.testing.assert_series_equal(ours["observed"], theirs["cases"], check_names=False)
