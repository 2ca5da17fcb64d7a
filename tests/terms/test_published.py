"""Default NUTS fits of real data: published posteriors, convergence, and indifference to order and units."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import gcstan

pytestmark = pytest.mark.long

BYM2 = 'mrf(region, model="bym2")'
SD, MIX = "sd(mrf(region))", "mix(mrf(region))"
SPACE_TIME = "mrf(region) + rw1(year) + spacetime(region, year)"
SIDS = "sids74 ~ I(nonwhite_births74 / births74) + offset(log(births74))"
# Each model's formula, table and graph.
MODELS = {
    "scotland": (
        f"cases ~ I(aff / 10) + {BYM2} + offset(log(expected))",
        "scotland",
        "scotland_connected.graph",
    ),
    "islands": (
        f"cases ~ scale(aff) + {BYM2} + offset(log(expected))",
        "scotland",
        "scotland_polygons.graph",
    ),
    "new_york": (f"injuries ~ {BYM2} + offset(log(exposure))", "nyc_pedestrians", "nyc_tracts.graph"),
    "epilepsy": ("count ~ zAge + zBase * Trt + (1|patient)", "epilepsy", None),
    "glasgow": (
        f"observed ~ jsa + price + pm10 + {SPACE_TIME} + offset(log(expected))",
        "glasgow",
        "glasgow.graph",
    ),
    "ohio": (
        f"deaths ~ C(gender) + C(race) + {SPACE_TIME} + offset(log(population))",
        "ohio",
        "ohio.graph",
    ),
    "polygons": (f'{SIDS} + mrf(fips, model="bym2")', "nc_sids", "nc_counties.geojson"),
    "gal": (f'{SIDS} + mrf(fips, model="bym2")', "nc_sids", "ncCR85.gal"),
}


def read(shared, name):
    data = pd.read_csv(shared / "data" / name / f"{name}.csv")
    return data.assign(exposure=data.population.clip(lower=10)) if name == "nyc_pedestrians" else data


@cache
def fitted(shared, model, family, priors=()):
    formula, name, graph = MODELS[model]
    graph = graph and shared / "data" / name / graph
    return gcstan.fit(
        formula, read(shared, name), graph=graph, family=family, priors=dict(priors), seed=1, progress=False
    )


def assert_agrees(summary, published, *, within):
    """Means agree to ``within`` posterior sds, and sds to that fraction."""
    mean, sd = np.transpose(list(published.values()))
    ours = summary.loc[list(published)]
    np.testing.assert_allclose((ours["mean"] - mean) / sd, 0, atol=within)
    np.testing.assert_allclose(ours["sd"] / sd, 1, atol=within)


# Three standard errors of the difference between two runs with an ESS of 400 to 700 each.
MONTE_CARLO = 0.2


def test_scotland_agrees_with_the_stan_case_study(shared):
    # Morris, "Spatial models in Stan: intrinsic auto-regressive models for areal data".
    priors = (
        ("Intercept", "Normal(0, 5)"),
        ("slopes", "Normal(0, 5)"),
        (SD, "HalfNormal(5)"),
        (MIX, "Beta(0.5, 0.5)"),
    )
    fit = fitted(shared, "scotland", "poisson", priors)
    published = {
        "Intercept": (-0.217, 0.129),
        "I(aff / 10)": (0.365, 0.134),
        SD: (0.514, 0.0885),
        MIX: (0.878, 0.144),
    }
    assert_agrees(fit.summary(), published, within=MONTE_CARLO)
    assert_agrees(fit.predict(), {4: (13.8, 3.13)}, within=MONTE_CARLO)


def test_scotland_with_islands_agrees_with_r_inla(shared):
    stored = pd.read_csv(shared / "data/scotland/reference_inla_bym2.csv", index_col="parameter")[
        ["mean", "sd"]
    ]
    fit = fitted(shared, "islands", "poisson")
    published = {"Intercept": stored.loc["(Intercept)"], "scale(aff)": stored.loc["x"]}
    # R-INLA's prior for the mix has the same statement as ours, but favours smaller values.
    assert_agrees(fit.summary(), {MIX: stored.loc["Phi for region"]}, within=MONTE_CARLO + 0.2)
    assert_agrees(fit.summary(), published, within=MONTE_CARLO)
    regions = {str(region): stored.loc[f"total[{region}]"] for region in range(1, 57)}
    assert_agrees(fit.effect("mrf(region)"), regions, within=MONTE_CARLO)


def test_new_york_agrees_with_the_stan_case_study(shared):
    priors = ("Intercept", "Normal(0, 1)"), (SD, "HalfNormal(1)"), (MIX, "Beta(0.5, 0.5)")
    fit = fitted(shared, "new_york", "poisson", priors)
    # The intercept was printed to two decimals, which is 0.2 of its sd.
    assert_agrees(fit.summary(), {"Intercept": (-6.61, 0.0232)}, within=MONTE_CARLO + 0.2)
    assert_agrees(fit.summary(), {MIX: (0.540, 0.0400), SD: (1.18, 0.0335)}, within=MONTE_CARLO + 0.15)
    counts = fit.predict().iloc[[0, 1, 2, 499, 999, 1499, 1899]]
    np.testing.assert_allclose(
        (counts["mean"] - [1.43, 1.62, 0.903, 21.5, 1.71, 2.22, 1.00]) / counts["sd"], 0, atol=MONTE_CARLO
    )


def test_epilepsy_agrees_with_the_brms_readme(shared):
    # brms's default prior for the sd is a half-t of scale 2.5, and both are nearly flat here.
    fit = fitted(shared, "epilepsy", "poisson", (("sd", "PCScale(10, 0.01)"),))
    published = {
        "Intercept": (1.78, 0.12),
        "zAge": (0.09, 0.09),
        "zBase": (0.71, 0.12),
        "Trt": (-0.27, 0.16),
        "zBase:Trt": (0.05, 0.17),
        "sd(1|patient)": (0.59, 0.07),
    }
    assert_agrees(fit.summary(), published, within=MONTE_CARLO)


def test_polygons_and_gal_file_give_the_same_map(shared):
    # The two graphs differ in a few of their 245 edges.
    first, second = (fitted(shared, model, "poisson").effect("mrf(fips)") for model in ("polygons", "gal"))
    assert_agrees(first, dict(zip(second.index, second[["mean", "sd"]].to_numpy(), strict=True)), within=0.3)


@pytest.mark.parametrize("family", ["poisson", "gammacount"])
@pytest.mark.parametrize("model", MODELS)
def test_default_settings_converge(shared, model, family):
    fit = fitted(shared, model, family)
    summary = fit.summary()
    assert summary["r_hat"].max() <= 1.01
    assert summary["ess_bulk"].min() >= 400
    assert not fit.idata["sample_stats"]["diverging"].any()


def test_row_order_node_names_and_units_change_nothing(shared):
    data, rng = read(shared, "scotland"), np.random.default_rng(1)
    graph = gcstan.read_graph(shared / "data/scotland/scotland_3_components.graph")
    names = dict(zip(graph.ids, (f"area {n}" for n in rng.permutation(56)), strict=True))
    neighbours = graph.adjacency.tolil().rows
    renamed = {names[graph.ids[i]]: [names[graph.ids[j]] for j in neighbours[i]] for i in rng.permutation(56)}
    changed = data.assign(region=data.region.astype(str).map(names), aff=1000 * data.aff).sample(
        frac=1, random_state=1
    )
    formula = f"cases ~ aff + {BYM2} + offset(log(expected))"
    first = gcstan.fit(formula, data, graph=graph, seed=1, progress=False)
    second = gcstan.fit(formula, changed, graph=renamed, seed=2, progress=False)
    in_old_units = second.summary()
    in_old_units.loc["aff", "mean"] *= 1000
    pairs = [
        (first.summary(), in_old_units),
        (first.effect("mrf(region)").rename(names), second.effect("mrf(region)")),
        (first.predict(kind="link"), second.predict(kind="link")),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose((ours["mean"] - theirs["mean"]) / ours["sd"], 0, atol=MONTE_CARLO)
