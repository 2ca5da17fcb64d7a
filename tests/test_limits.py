"""Memory follows the rows, and whatever is too large is refused before it is allocated."""

import inspect
import tracemalloc
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gcstan
from gcstan import engines
from gcstan.engines.catalogue import ENGINES
from gcstan.engines.draws import Settings
from gcstan.errors import ModelError
from gcstan.plots.catalogue import PLOTS
from gcstan.results.crossvalidation import make_folds
from tests.results.made import GRAPH, REGIONS, made_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")


@contextmanager
def within(megabytes):
    """NumPy reports its arrays to tracemalloc, whether or not their pages are ever touched."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def frequency_table(total):
    data = pd.DataFrame([(y, x, r) for y in range(16) for x in (0, 1) for r in REGIONS[:3]])
    data.columns = ["y", "x", "region"]
    shares = stats.poisson.pmf(data["y"], (2 + data["x"]) * (1 + 0.1 * data["region"].astype(int)))
    return data.assign(n=np.ceil(total * shares / shares.sum()))


@pytest.fixture(scope="module", params=["laplace", "chains"])
def heavy(request):
    formula, data = "y | weights(n) ~ x + mrf(region)", frequency_table(1e9)
    fit = gcstan.fit(formula, data, graph=GRAPH, method="laplace", seed=1, draws=400, chains=2)
    if request.param == "chains":
        return gcstan.Fit(fit.specification, replace(fit.draws, markov=True, pointwise=None))
    return fit


def test_a_billion_observations_go_through_every_method(heavy, tmp_path):
    grid = {"alpha": ["Gamma(1, 1)"]}
    arguments = {
        "effect": ["mrf(region)"],
        "effect_draws": ["mrf(region)"],
        "predict": [None, "count", "region"],
        "means": ["x"],
        "contrasts": ["x", "region"],
        "attributable": [{"x": 0}],
        "score": [frequency_table(1e9)],
        "test": ["mrf(region)"],
        "sensitivity": [grid],
        "cross_validate": [2],
        "report": [tmp_path / "report.html"],
        "save": [tmp_path / "fit.nc"],
    }
    options = {"leave_one_out": {"pit": True}, "criteria": {"refit": True}}
    options["autocorrelation"] = {"time": np.arange(len(heavy.specification.data))}
    plots = {"sensitivity": {"priors": grid}, "means": {"column": "x"}, "trends": {"time": "x"}}
    with within(300):
        for name in (name for name in dir(gcstan.Fit) if not name.startswith("_")):
            if inspect.ismethod(member := getattr(heavy, name)):
                member(*arguments.get(name, []), **options.get(name, {}))
        for name in PLOTS.keys() - (set() if heavy.draws.markov else {"convergence"}):
            heavy.plot(name, **plots.get(name, {}))
        assert len(gcstan.compare({"saved": gcstan.load(tmp_path / "fit.nc"), "fit": heavy})) == 2
        assert "log_likelihood" not in heavy.idata.load()


def test_the_pit_of_many_observations_is_a_fair_sample(heavy):
    pit, weights = heavy.pit(), heavy.specification.likelihood.weights
    assert (len(pit), pit.attrs["observations"]) == (100_000, weights.sum())
    assert stats.kstest(pit, "uniform").pvalue > 0.001
    common = weights > 1e6
    seen = np.bincount(pit.index, minlength=len(weights))[common]
    assert stats.chisquare(seen, weights[common] * seen.sum() / weights[common].sum()).pvalue > 0.001


def test_folds_share_out_every_one_of_many_observations(heavy):
    weights = heavy.specification.likelihood.weights
    folds = make_folds(heavy.specification, folds=10, by=None, hold_out=None, seed=1)
    held = np.array([np.bincount(fold.positions, fold.weights, len(weights)) for fold in folds])
    np.testing.assert_allclose(held.sum(axis=0), weights, rtol=1e-14)
    # Five standard deviations of a binomial count.
    assert np.all(np.abs(held - weights / 10) <= 5 * np.sqrt(weights * 0.09) + 1)


def test_idata_repeats_rows_only_while_that_is_cheap_or_on_request():
    fit = made_fit("y | weights(n) ~ x", frequency_table(5e5))
    assert "log_likelihood" not in fit.idata
    assert fit.to_idata(log_likelihood=True).log_likelihood["y"].shape[-1] == frequency_table(5e5)["n"].sum()


def wide(rows, **levels):
    rng = np.random.default_rng(0)
    columns = {
        name: np.char.add("l", (np.arange(rows) % count).astype(str)) for name, count in levels.items()
    }
    return pd.DataFrame(
        {"y": rng.poisson(3, rows), "x": rng.normal(size=rows), "t": np.arange(rows), **columns}
    )


def chain(regions):
    edges = np.column_stack([np.arange(regions - 1), np.arange(1, regions)])
    return gcstan.Graph(tuple(f"l{i}" for i in range(regions)), edges, None)


@pytest.mark.parametrize(
    ("formula", "rows", "levels", "words"),
    [
        ("y ~ spacetime(r, t)", 5000, {"r": 5000}, "5,000 regions × 5,000 times"),
        ("y ~ s(x, by=g)", 20_000, {"g": 4000}, "levels of by="),
        ("y ~ mrf(r, by=g)", 10_000, {"r": 10_000, "g": 150}, "coefficients with"),
        ("y ~ mrf(r, model='bym2', by=g)", 10_000, {"r": 10_000, "g": 61}, "1,220,000"),
        ("y ~ rw1(t, by=g)", 10_000, {"g": 150}, "coefficients with"),
        ("y ~ ar1(gappy)", 40_000, {}, "time points"),
        ("y ~ rw1(gappy)", 40_000, {}, "time points"),
        ("y ~ seasonal(gappy, period=1000)", 20_000, {}, "seasons"),
        ("y ~ (f|g)", 2000, {"f": 99, "g": 1000}, "correlated effects"),
        ("y ~ (0 + f||g)", 2000, {"f": 301, "g": 1000}, "effects for each group"),
        ("y ~ (f|g)", 50_000, {"f": 29, "g": 50_000}, "coefficients with"),
    ],
)
def test_an_oversized_model_is_refused(formula, rows, levels, words):
    data = wide(rows, **levels).assign(gappy=np.append(1, 9 * np.arange(rows - 1)))
    graph = chain(levels["r"]) if "r" in levels else None
    with within(150), pytest.raises(ModelError, match=f"{words}.*the limit is"):
        gcstan.Model(formula, data, graph=graph)


@pytest.mark.parametrize("method", ENGINES)
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"draws": 10**9}, "draws"),
        ({"draws": 10**400}, "draws"),
        ({"draws": 10**5, "chains": 100}, "draws"),
        ({"draws": 200_000}, "values"),
        ({"chains": 10**6}, "chains"),
        ({"warmup": 10**10}, "warm-up"),
    ],
)
def test_an_oversized_run_is_refused(method, options, words):
    model = gcstan.Model("y ~ (1|g)", wide(4000, g=4000))
    with within(10), pytest.raises(ModelError, match=f"Too many {words}"):
        model.fit(method, **options)


def test_other_oversized_requests_are_refused(heavy):
    scenarios = {"a": gcstan.Scenario("y ~ x", simulate=lambda _: table(), truth={})}
    many = made_fit("y ~ x", wide(20_000), draws=40_000)
    requests = [
        lambda: heavy.cross_validate(10**8),
        lambda: heavy.cross_validate(draws=10**9),
        lambda: heavy.to_idata(posterior_predictive=True),
        lambda: many.cross_validate(by=np.arange(20_000)),
        many.predict_draws,
        lambda: many.idata.log_likelihood["y"].to_numpy(),
        lambda: gcstan.Model("y ~ x", wide(20_000)).prior_predictive(10**5),
        lambda: gcstan.fit("y | weights(n) ~ x", frequency_table(1e30), method="laplace"),
        lambda: gcstan.Study(scenarios, replications=10**9),
        lambda: gcstan.Study(scenarios, replications=1, method="laplace", draws=10**9).run(),
    ]
    for request in requests:
        with within(100), pytest.raises(ModelError, match="Too many"):
            request()


def test_the_limits_admit_a_countrys_towns_over_fifteen_years():
    data = wide(7907 * 15, r=7907).assign(t=lambda table: table["t"] // 7907)
    model = gcstan.Model("y ~ mrf(r) + rw1(t) + spacetime(r, t)", data, graph=chain(7907))
    assert model.specification.size > 7907 * 15
    for method in ENGINES:
        engines.check(model.specification, method, Settings(seed=1, chains=4, draws=1000))
