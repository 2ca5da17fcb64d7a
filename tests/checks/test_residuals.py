"""Residuals are standard normal under the model, and line up with the columns that they are set against."""

import numpy as np
import pytest
from scipy import stats

from gcstan.errors import DataError
from gcstan.results.residuals import row_values
from tests.checks.cases import GRAPH, REGIONS, field, fitted
from tests.defaults.cases import gamma_counts, laplace, negative_binomial
from tests.results.made import made_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")


def small_counts(rng):
    x = rng.normal(size=100)
    return fitted("y ~ x", {"x": x, "y": gamma_counts(np.exp(0.4 * x), 2, rng)}, rng)


def one_row_a_region(rng):
    y = rng.poisson(10 * np.exp(field(0.4, rng)))
    return fitted("y ~ mrf(region)", {"region": REGIONS, "y": y}, rng, graph=GRAPH, family="poisson")


def censored(rng):
    x = rng.normal(size=100)
    y = negative_binomial(np.exp(1.5 + 0.4 * x), 4, rng)
    data = {"x": x, "y": np.minimum(y, 8), "c": np.where(y > 8, "right", "none")}
    return fitted("y | cens(c) ~ x", data, rng, family="negbinomial")


@pytest.mark.parametrize("simulations", [10, pytest.param(500, marks=pytest.mark.long)])
@pytest.mark.parametrize("case", [small_counts, one_row_a_region, censored])
def test_residuals_are_standard_normal(case, simulations):
    values = np.array([case(np.random.default_rng([i, 1])).residuals() for i in range(simulations)])
    beyond = np.mean(np.abs(values) > 1.96)
    print(f"\n| {case.__name__} | {values.mean():.3f} | {values.std():.3f} | {beyond:.1%} |")
    error = values.size**-0.5
    assert abs(values.mean()) < 3 * error
    assert abs(values.std() - 1) < 0.02 + 2 * error
    assert abs(beyond - 0.05) < 0.005 + 0.6 * error
    assert stats.kstest(values.ravel(), "norm").statistic < 0.005 + 1.6 * error


def test_residuals_are_the_pit_on_the_normal_scale():
    data = table().astype({"y": float})
    data.iloc[3, -1] = np.nan
    fit = made_fit("y | weights(n) ~ z", data, family="hurdle_gammacount")
    found = fit.residuals()
    assert list(found.index) == list(data.dropna().index.repeat(data.dropna()["n"]))
    np.testing.assert_allclose(stats.norm.cdf(found), fit.pit())


def test_counts_beyond_the_reach_of_the_pit_are_finite_and_in_order():
    y = np.append(np.random.default_rng(0).poisson(50, 2000), [0, 5, 120, 200])
    found = laplace("y ~ 1", {"y": y}, family="poisson").residuals().to_numpy()[-4:]
    exact = [
        *stats.norm.ppf(stats.poisson.cdf([0, 5], 50)),
        *stats.norm.isf(stats.poisson.sf([119, 199], 50)),
    ]
    np.testing.assert_allclose(found, exact, rtol=0.03)


def test_a_column_comes_from_the_model_a_table_or_values(tmp_path):
    spec, data = made_fit("y ~ z").specification, table()
    data.to_csv(tmp_path / "table.csv")
    for column, source in (("x", data), ("x", tmp_path / "table.csv"), (data["x"].sort_values(), None)):
        np.testing.assert_allclose(row_values(spec, column, source, name="time"), data["x"])
    assert list(row_values(spec, "z", None, name="time")) == list(data["z"])
    assert list(row_values(spec, "region", tmp_path / "table.csv", name="by", ids=True)) == list(
        data["region"]
    )


@pytest.mark.parametrize(
    ("column", "source", "message"),
    [
        ("x", None, "'x' is not among them.*data="),
        ("x", table().head(9), "has 9 rows, and the fit 60"),
        ("x", table().sort_values("x"), "'y' of data= differs"),
        ("w", table(), "no column 'w'"),
        ([1, 2], None, "time= takes a column's name, or a value for each of the 60"),
    ],
)
def test_another_table_is_refused(column, source, message):
    with pytest.raises(DataError, match=message):
        row_values(made_fit("y ~ z").specification, column, source, name="time")
