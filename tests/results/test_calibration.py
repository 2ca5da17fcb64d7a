"""Criteria and predictions against R-INLA, against refits, and on data simulated from the model."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gcstan
from gcstan import engines, gammacount
from gcstan.engines.draws import Settings
from tests.laplace.simulated import PAPERS_MODEL

# DIC, WAIC and log score of this model in R-INLA 26.06.08, with pc.gammacount(1) and pc.prec(1, 0.01).
INLA = {
    "gammacount": (2699.2, 2701.3, 1370.9),
    "poisson": (2740.1, 2734.8, 1375.5),
    "negbinomial": (2744.9, 2738.8, 1375.6),
}


def larynx(shared, terms, **options):
    folder = shared / "data" / "larynx"
    formula, graph = f"deaths ~ smoking + {terms}", folder / "germany.graph"
    return gcstan.fit(formula, folder / "larynx.csv", graph=graph, seed=1, progress=False, **options)


@pytest.mark.parametrize("method", ["laplace", pytest.param("nuts", marks=pytest.mark.long)])
@pytest.mark.parametrize("family", INLA)
def test_larynx_criteria_agree_with_inla(shared, family, method):
    options = {"family": family, "method": method} | (PAPERS_MODEL if family == "gammacount" else {})
    criteria = larynx(shared, "mrf(region) + offset(log(expected))", **options).criteria()
    gaps = criteria[["dic", "waic", "log_score"]] - np.array(INLA[family])
    print(family, method, gaps.round(1).to_dict())
    assert np.all(gaps.abs() < [5, 5, 3])


def refitted_log_cpo(fit, row, conditional):
    """Refit without the row. Its own effect then has its conditional prior, which is integrated on a grid."""
    spec = fit.specification
    hidden = spec.without(np.arange(len(spec.data)) == row)
    refit = gcstan.Fit(hidden, engines.run(hidden, "nuts", Settings(seed=row, chains=1, draws=600)))
    centre, sd = conditional(refit, row)
    count = spec.likelihood.counts[row]
    eta = (
        np.log(count + 0.5) + np.linspace(-8 / np.sqrt(count + 0.5), 4.5 / np.sqrt(count + 0.5), 101)[:, None]
    )
    pmf = gammacount.pmf(count, refit.parameter_draws().get("alpha", 1.0), np.exp(eta))
    return np.log(np.trapezoid(pmf * stats.norm.pdf(eta, centre, sd), eta, axis=0).mean())


def assert_cpo_agrees_with_refits(fit, conditional):
    rows = fit.pointwise().reset_index(drop=True).assign(count=fit.specification.likelihood.counts)
    extreme = [
        rows.nsmallest(8, "cpo"),
        rows.nlargest(5, "p_waic"),
        rows.nlargest(3, "count"),
        rows.nsmallest(3, "p_waic"),
    ]
    chosen = pd.concat([*extreme, rows.sample(20, random_state=0)]).index.unique()[:20]
    rows = rows.loc[chosen].assign(refit=[refitted_log_cpo(fit, row, conditional) for row in chosen])
    errors = rows["elpd_loo"] - rows["refit"]
    print(rows[["count", "elpd_loo", "refit", "unreliable"]].assign(error=errors).round(3))
    assert not rows["unreliable"].any()
    assert errors.abs().max() < 0.3
    assert abs(errors.mean()) < 0.05


@pytest.mark.long
def test_cpo_of_a_map_with_one_row_a_region(shared):
    def from_neighbours(refit, row):
        effects, spec = refit.effect_draws("mrf(region)"), refit.specification
        graph, region = spec.graphs["mrf(region)"], spec.data["region"].iloc[row]
        neighbours = graph.adjacency[[graph.ids.index(region)]].indices
        rest = refit.predict_draws(kind="link").iloc[:, row] - effects[region]
        sd = refit.parameter_draws()["sd(mrf(region))"] / np.sqrt(len(neighbours))
        return rest + effects.iloc[:, neighbours].mean(axis=1), sd

    assert_cpo_agrees_with_refits(larynx(shared, "mrf(region, scale=False)"), from_neighbours)


@pytest.mark.long
def test_cpo_with_an_effect_for_each_observation(shared):
    def from_population(refit, row):
        own = refit.effect_draws("1|obs")[refit.specification.data["obs"].iloc[row]]
        return refit.predict_draws(kind="link").iloc[:, row] - own, refit.parameter_draws()["sd(1|obs)"]

    formula = "count ~ zAge + zBase * Trt + (1|patient) + (1|obs)"
    fit = gcstan.fit(formula, shared / "data/epilepsy/epilepsy.csv", family="poisson", seed=1, progress=False)
    assert_cpo_agrees_with_refits(fit, from_population)


def simulated(rows, alpha, rate, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(0, 3, rows), "g": np.arange(rows) % 50})
    eta = np.log(rate) + 0.4 * np.sin(2 * data["x"]) + rng.normal(0, 0.3, 50)[data["g"]]
    return data.assign(y=gammacount.rvs(alpha, np.exp(eta), random_state=rng))


@pytest.mark.parametrize(
    ("alpha", "rate", "rows"),
    [
        (3, 0.6, 400),
        *(
            pytest.param(*case, 4000, marks=pytest.mark.long)
            for case in [(3, 0.6), (0.5, 0.2), (1, 0.5), (2, 12)]
        ),
    ],
)
def test_pit_is_uniform_and_intervals_cover(alpha, rate, rows):
    data = simulated(2 * rows, alpha, rate, seed=5)
    fitted, new = data.head(rows), data.tail(rows)
    fit = gcstan.fit("y ~ s(x) + (1|g)", fitted, method="laplace", draws=500, seed=1, progress=False)
    from_draws = gcstan.Fit(fit.specification, replace(fit.draws, pointwise=None))
    uniformity = [stats.kstest(each.pit(), "uniform").pvalue for each in (fit, from_draws)]
    predicted = fit.predict(new, "count")
    coverage = new["y"].between(predicted["q2.5"], predicted["q97.5"]).mean()
    print(f"α {alpha}, mean {data['y'].mean():.2f}: KS p {np.round(uniformity, 2)}, coverage {coverage:.3f}")
    assert min(uniformity) > 0.01
    assert coverage >= 0.95


def test_pit_shows_the_wrong_dispersion():
    fit = gcstan.fit("y ~ x", simulated(600, 0.2, 5, seed=5), family="poisson", method="laplace", seed=1)
    assert stats.kstest(fit.pit(), "uniform").pvalue < 1e-4


LARGE = """
import resource, sys, time
from dataclasses import replace
import gcstan
from tests.results.test_calibration import simulated

data = simulated(100_000, 2, 5, seed=1)
fit = gcstan.fit("y ~ s(x) + (1|g)", data, method="laplace", draws=2000, seed=1, progress=False)
fit = gcstan.Fit(fit.specification, replace(fit.draws, pointwise=None))
jobs = {"criteria": fit.criteria, "mean": fit.predict, "count": lambda: fit.predict(data, "count")}
for name, job in jobs.items():
    start = time.process_time()
    assert job().notna().to_numpy().all()
    print(f"{name}: {time.process_time() - start:.1f} CPU s", file=sys.stderr)
fit.save(sys.argv[1])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


@pytest.mark.long
def test_a_hundred_thousand_rows_need_no_array_of_draws_by_rows(tmp_path):
    """One such array would take 1.6 GB."""
    command = [sys.executable, "-c", LARGE, tmp_path / "fit.nc"]
    peak = int(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    size = (tmp_path / "fit.nc").stat().st_size
    print(f"peak {peak / 1e6:.0f} MB, file {size / 1e6:.0f} MB")
    assert peak < 1.5e9
    assert size < 2e7
