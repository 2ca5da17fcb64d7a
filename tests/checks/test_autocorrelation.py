"""Which rows are neighbours, Moran's I against direct arithmetic, and the verdict."""

import numpy as np
import pandas as pd
import pytest

from gcstan.errors import GcstanError
from gcstan.results import neighbours
from gcstan.results.neighbours import Coded, Neighbours
from tests.checks.cases import GRAPH, REGIONS, ar1, field
from tests.defaults.cases import laplace
from tests.results.made import made_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")


def moran(values):
    centred, adjacency = np.asarray(values - values.mean()), GRAPH.adjacency.toarray()
    return len(centred) / adjacency.sum() * (centred @ adjacency @ centred) / (centred @ centred)


@pytest.fixture(scope="module")
def regions():
    rng = np.random.default_rng(1)
    return pd.DataFrame({"region": REGIONS, "y": rng.poisson(100 * np.exp(field(0.2, rng)))})


def test_without_a_map_term_the_null_is_morans_own(regions):
    fit = laplace("y ~ 1", regions, family="negbinomial")
    found = fit.autocorrelation(region="region", graph=GRAPH, data=regions).loc["space", "region"]
    assert found["moran"] == pytest.approx(moran(fit.residuals()), abs=0.02)
    assert found["expected"] == pytest.approx(-1 / 63, abs=0.02)
    assert found["sd"] == pytest.approx(len(GRAPH.edges) ** -0.5, rel=0.15)
    assert found["p_value"] < 0.001


def test_beside_a_map_term_residuals_are_expected_to_differ_from_their_neighbours(regions):
    fit = laplace("y ~ mrf(region)", regions, family="poisson", graph=GRAPH)
    found = fit.autocorrelation().loc["space", "region"]
    assert found["moran"] == pytest.approx(moran(fit.residuals()), abs=0.03)
    assert found["expected"] < -2 * found["sd"]
    assert found["p_value"] > 0.01


@pytest.mark.parametrize(
    ("formula", "labels"),
    [
        ("y ~ x + z + offset(log(time))", []),
        ("y ~ s(step, k=5) + x", ["step"]),
        ("y ~ when + (1|clinic)", ["when", "when within clinic"]),
        ("y ~ rw1(n) + x", ["n"]),
        ("y ~ C(year) + mrf(region)", ["year within region", "region", "region within year"]),
    ],
)
def test_the_models_times_and_maps_are_found(formula, labels):
    data = table().assign(time=np.arange(1, 61), step=np.arange(60), when=pd.date_range("2020", periods=60))
    assert [check.label for check in neighbours.of_model(made_fit(formula, data).specification)] == labels


def test_text_times_are_in_their_numbers_order():
    data = table().assign(week=np.arange(60) % 12)
    (week,) = neighbours.model_times(made_fit("y ~ (1|week)", data).specification)
    assert list(week.codes) == list(data["week"])


@pytest.mark.parametrize(("times", "series"), [(200_000, 1), (2000, 100), (4, 50_000)])
def test_a_sample_keeps_its_neighbours(times, series):
    rng = np.random.default_rng(0)
    stratum, time = np.divmod(rng.permutation(times * series), times)
    check = Neighbours(Coded("t", time, times), Coded("g", stratum, series))
    positions = check.sample(np.ones(len(time)), 1000, rng)
    cells, pairs = check.cells(positions)
    first, second = positions[np.argsort(cells)][pairs]
    assert len(positions) <= 1100
    assert np.all(stratum[first] == stratum[second])
    assert np.sum(time[second] - time[first] == 1) > 700


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y | weights(n) ~ rw1(t)", {"family": "zero_inflated_negbinomial", "zero": "~ s(x, k=5)"}),
        ("y | trunc(ub=30) ~ ar1(t)", {"family": "hurdle_gammacount", "dispersion": "~ z"}),
        ("y ~ t + x + z", {"family": "jittered", "priors": {"slopes": "Horseshoe()"}}),
        ("y ~ rw2(t)", {"family": "compoisson"}),
        ("y ~ seasonal(t, period=4) + (1 + x|clinic)", {"link": "rate"}),
    ],
)
def test_any_likelihood_is_checked(formula, options):
    found = made_fit(formula, table().assign(t=np.arange(60)), **options).autocorrelation()
    assert found["p_value"].between(1e-4, 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no time and no map"),
        ({"time": "kind"}, "A time is numbers or dates"),
        ({"time": np.arange(60) % 3}, "needs 8 pairs"),
        ({"time": np.append(np.arange(59), np.nan)}, "missing in 1 of the rows"),
        ({"region": "kind"}, "no map of 'kind'"),
        ({"graph": GRAPH}, "region="),
        ({"graph": GRAPH, "region": "kind"}, "not on the map"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(GcstanError, match=message):
        made_fit("y ~ kind").autocorrelation(**options)


def test_the_verdict_names_a_term_that_mends_it():
    rng = np.random.default_rng(0)
    data = {"day": pd.date_range("2020", periods=300), "x": rng.normal(size=300)}
    data = pd.DataFrame(data).assign(y=rng.poisson(np.exp(3 + ar1(300, 0.7, 0.3, rng))))
    assert "Try a term such as ar1(day)." in laplace("y ~ x + s(day)", data).verdicts.fit
    assert "autocorrelated in time along day" in laplace("y ~ x", data.set_index("day")).verdicts.fit
    assert laplace("y ~ x + ar1(day)", data).verdicts.fit == ""


def test_the_verdict_finds_a_missing_interaction():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(3 + np.cumsum([field(0.25, rng) for _ in range(6)], axis=0)))
    data = {"region": np.tile(REGIONS, 6), "year": np.repeat(np.arange(6), 64), "y": y.ravel()}
    verdict = laplace("y ~ year + mrf(region)", data, graph=GRAPH).verdicts.fit
    assert "spatially autocorrelated over region within year" in verdict
    assert "spacetime(region, year)" in verdict
    assert laplace("y ~ year + mrf(region) + spacetime(region, year)", data, graph=GRAPH).verdicts.fit == ""
