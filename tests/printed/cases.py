"""Models that between them hold every kind of term, family, wrapper and prior."""

from pathlib import Path

import numpy as np

import gcstan
from tests.terms.cases import GRAPH, table

EXAMPLE = Path(__file__).parents[2] / "examples" / "data"
EVERY_TERM = (
    'z + f + s(x, k=6) + s(t, bs="cc", k=5, by=z) + te(x, z, k=4) + rw1(t) + rw2(uneven) + ar1(year)'
    ' + seasonal(t, period=4) + (1 + x + z|g) + (1 + x||f) + mrf(region, model="bym2") + mrf(region, by=z)'
    " + " + " + ".join(f"spacetime(region, year, type={kind})" for kind in (1, 2, 3, 4)) + " + offset(log(x))"
)
EVERY_PRIOR = {
    "alpha": "PCDispersion(2, 0.5)",
    "z": "StudentT(3, 0, 1)",
    "f[T.v]": "Normal(0.2, 1)",
    "sd(s(x))": "HalfCauchy(1)",
    "sd(rw1(t))": "HalfNormal(1)",
    "sd(rw2(uneven))": "GammaPrecision(2, 0.5)",
    "sd(seasonal(t))": "UniformPrecision(1, 100)",
}
WRAPPED = "y | trunc(lb=low, ub=high) + cens(kind, upper) + weights(n)"
# By name: the formula and the options.
MODELS = {
    "terms and priors": (f"y ~ {EVERY_TERM}", {"priors": EVERY_PRIOR, "graph": GRAPH}),
    "hurdle": (
        f"{WRAPPED} ~ x + (1|g)",
        {"family": "hurdle_gammacount", "zero": "~ z + s(x, k=5)", "dispersion": "~ f + (1|g)"},
    ),
    "inflation": (
        f"{WRAPPED} ~ 0 + f + x",
        {
            "family": "zero_inflated_negbinomial",
            "zero": "~ z",
            "dispersion": "~ x",
            "priors": {"shape": "Gamma(2, 1)"},
        },
    ),
    "rate link": ("y ~ x + mrf(region)", {"link": "rate", "graph": GRAPH}),
    "poisson": (
        "y ~ x + z + f",
        {"family": "poisson", "priors": {"slopes": "Horseshoe()", "x": "Normal(0, 1)"}},
    ),
    "poisson hurdle": ("y | cens(kind, upper) ~ x", {"family": "hurdle_poisson"}),
    "negative binomial": ("y ~ x", {"family": "negbinomial"}),
    "com-poisson": (f"{WRAPPED} ~ x", {"family": "hurdle_compoisson", "dispersion": "~ z"}),
    "linear variance": (f"{WRAPPED} ~ x", {"family": "zero_inflated_negbinomial1", "dispersion": "~ z"}),
    "jittered": (f"{WRAPPED} ~ x + z", {"family": "jittered", "priors": {"slopes": "ElasticNet()"}}),
}


def data():
    rows = table(rows=120)
    y = np.where(rows.index % 7 == 0, 0, rows["y"])
    return rows.assign(
        y=np.where(rows.index == 5, np.nan, y),
        low=np.minimum(y, rows.index % 3),
        high=np.where(rows.index % 4 == 0, y + 9, np.inf),
        kind=np.resize(["none", "none", "none", "left", "right", "none", "none", "none", "interval"], 120),
        upper=y + 3,
        n=1 + rows.index % 2,
    )


def model(name):
    if name == "readme":
        formula = "cases ~ s(pollution) + mrf(region) + offset(log(expected))"
        return gcstan.Model(formula, EXAMPLE / "districts.csv", graph=EXAMPLE / "districts.graph")
    formula, options = MODELS[name]
    return gcstan.Model(formula, data(), **options)


def outside_functions(code):
    return code[code.index("\ndata {") + 1 :]
