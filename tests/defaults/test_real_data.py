"""On real data, a default fit's ratios are those of the usual count regressions."""

import numpy as np
import pandas as pd
import pytest

import gcstan
from tests.defaults.cases import laplace

EXPECTED = "offset(log(expected))"
MODELS = {
    "biochemists": ("biochemists", "art ~ ."),
    "bromelia": ("bromelia", "nleaves ~ C(block) + treat + log(time)"),
    "chicago": ("chicago", "death ~ dow + temp + o3"),
    "cotton": ("cotton", "bolls ~ stage * defol"),
    "epilepsy": ("epilepsy", "count ~ zAge + zBase * Trt"),
    "fertility": ("fertility", "children ~ ."),
    "glasgow": ("glasgow", f"observed ~ jsa + price + pm10 + {EXPECTED}"),
    "handball": ("handball/matches_with_odds", "home_goals ~ log(home_odds) + league"),
    "larynx": ("larynx", f"deaths ~ smoking + {EXPECTED}"),
    "nc_sids": ("nc_sids", "sids74 ~ I(nonwhite_births74 / births74) + offset(log(births74))"),
    "nyc_pedestrians": (
        "nyc_pedestrians",
        "injuries ~ C(county_fips) + offset(log(maximum(population, 10)))",
    ),
    "ohio": ("ohio", "deaths ~ C(gender) + C(race) + year + offset(log(population))"),
    "pennsylvania": ("pennsylvania", f"cases ~ smoking + {EXPECTED}"),
    "pennsylvania strata": (
        "pennsylvania/pennsylvania_strata",
        "cases ~ C(age) + gender + race + smoking + offset(log(maximum(population, 1)))",
    ),
    "rongelap": ("rongelap", "count ~ I(x / 1000) + I(y / 1000) + offset(log(time))"),
    "salamanders": ("salamanders", "count ~ spp + mined"),
    "salamanders by site": ("salamanders", "count ~ spp + mined + (1|site)"),
    "scotland": ("scotland", f"cases ~ aff + {EXPECTED}"),
    "sitophilus": ("sitophilus", "ninsect ~ extract"),
    "soybean": ("soybean", "pods ~ C(block) + C(water) + potassium"),
    "takeover_bids": ("takeover_bids", "numbids ~ . - docno - weeks"),
}


def path(shared, name):
    return shared / "data" / (f"{name}.csv" if "/" in name else f"{name}/{name}.csv")


@pytest.mark.parametrize("name", MODELS)
def test_ratios_lie_between_poissons_and_the_negative_binomials(shared, name):
    file, formula = MODELS[name]
    ours, *others = (
        laplace(formula, path(shared, file), family=family, draws=1000).rate_ratios()
        for family in ("gammacount", "poisson", "negbinomial")
    )
    usual = pd.concat([table["q50"] for table in others], axis=1)
    nearest = ours["q50"].clip(usual.min(axis=1), usual.max(axis=1))
    share, sds = (ours["q50"] / nearest - 1).abs(), (ours["q50"] - nearest).abs() / ours["sd"]
    worst = np.minimum(share / 0.06, sds / 0.5).idxmax()
    print(f"\n| {name} | {worst} | {share[worst]:.1%} | {sds[worst]:.2f} |")
    assert ((share < 0.06) | (sds < 0.5)).all()


def test_larynx_is_found_under_dispersed(shared):
    folder = shared / "data" / "larynx"
    fit = laplace(
        f"deaths ~ s(smoking) + mrf(region) + {EXPECTED}",
        folder / "larynx.csv",
        graph=folder / "germany.graph",
    )
    print(fit)
    assert "under-dispersed" in fit.verdicts.dispersion
    assert fit.verdicts.fit == fit.verdicts.priors == ""


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "formula", "graph"),
    [
        ("larynx", f"deaths ~ s(smoking) + mrf(region) + {EXPECTED}", "germany.graph"),
        (
            "nyc_pedestrians",
            'injuries ~ mrf(region, model="bym2") + offset(log(maximum(population, 10)))',
            "nyc_tracts.graph",
        ),
        ("cotton", "bolls ~ stage * (defol + I(defol^2))", None),
        ("bromelia", "nleaves ~ C(block) + treat * log(time) + I(log(time)^2)", None),
        ("biochemists", "art ~ .", None),
        ("salamanders", "count ~ spp + mined + (1|site)", None),
    ],
)
def test_nuts_converges(shared, name, formula, graph):
    graph = graph and shared / "data" / name / graph
    fit = gcstan.fit(formula, path(shared, name), graph=graph, seed=1, progress=False)
    print(f"\n| {name} | {fit.verdicts.convergence} | {fit.draws.facts['restarts']} restarts |")
    assert fit.trustworthy
