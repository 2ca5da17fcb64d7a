"""Simulated data on which a check must keep its size, or find the fault. Each case returns its p-values."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import gcstan
from tests.defaults.cases import gamma_counts, laplace, negative_binomial
from tests.laplace.simulated import lattice

SIDE = 8
GRAPH = gcstan.read_graph({name: near for name, near in lattice(SIDE).items() if name[0].isdigit()})
REGIONS = np.array(GRAPH.ids)


def fitted(formula, data, rng, **options):
    return laplace(formula, data, draws=400, seed=int(rng.integers(2**31)), **options)


def term_tests(fit, *terms):
    return {term: fit.test(term)["p_value"] for term in terms}


def correlations(fit, **options):
    return dict(fit.autocorrelation(**options)["p_value"].droplevel("kind"))


def ar1(size, rho, sd, rng):
    shocks = rng.normal(size=size) * np.append(1, np.full(size - 1, np.sqrt(1 - rho**2)))
    return sd * lfilter([1], [1, -rho], shocks)


def field(sd, rng):
    """An ICAR field whose typical standard deviation is ``sd``."""
    adjacency = GRAPH.adjacency.toarray()
    values, vectors = np.linalg.eigh(np.diag(adjacency.sum(axis=1)) - adjacency)
    root = vectors[:, 1:] / np.sqrt(values[1:])
    return sd * root @ rng.normal(size=len(values) - 1) / np.exp(np.log(np.sum(root**2, axis=1)).mean() / 2)


def experiment(rng, effect=0.0):
    """Under-dispersed counts in which only x matters."""
    data = pd.DataFrame({"a": np.resize(list("pqrs"), 120), "b": np.repeat(list("uvw"), 40)})
    data["x"] = rng.normal(size=120)
    eta = 2 + 0.3 * data["x"] + effect * ((data["a"] == "p") * data["x"] + (data["b"] == "u"))
    fit = fitted("y ~ a * x + b", data.assign(y=gamma_counts(np.exp(eta), 2, rng)), rng)
    return term_tests(fit, "b", "a:x")


def smooth(rng, effect=0.0):
    x, z = rng.uniform(size=(2, 150))
    y = gamma_counts(np.exp(1.5 + 0.5 * z + effect * np.sin(9 * x)), 1.5, rng)
    return term_tests(fitted("y ~ z + s(x, k=10)", {"x": x, "z": z, "y": y}, rng), "s(x)")


def smooths(rng, effect=0.0):
    """Poisson counts with a real curve in z and a straight line in x."""
    x, z = rng.uniform(size=(2, 200))
    y = rng.poisson(np.exp(1 + 0.5 * np.sin(5 * z) + 0.5 * x + effect * np.cos(6 * x)))
    fit = fitted("y ~ x + s(x) + s(z, k=8)", {"x": x, "z": z, "y": y}, rng, family="poisson")
    return term_tests(fit, "s(x)")


def surface(rng, effect=0.0):
    x, z = rng.uniform(size=(2, 200))
    y = rng.poisson(np.exp(1.5 + effect * np.sin(6 * x) * 2 * z))
    return term_tests(
        fitted("y ~ te(x, z, k=5)", {"x": x, "z": z, "y": y}, rng, family="poisson"), "te(x, z)"
    )


def groups(rng, effect=0.0):
    g = np.repeat(np.arange(20), 5)
    y = gamma_counts(np.exp(2 + effect * rng.normal(size=20)[g]), 1.5, rng)
    return term_tests(fitted("y ~ (1|g)", {"g": g, "y": y}, rng), "(1|g)")


def plain(rng, in_time=0.0, in_space=0.0):
    """The model has neither the time nor the map, and the counts are small."""
    data = pd.DataFrame(
        {"region": np.tile(REGIONS, 2), "week": rng.permutation(128), "x": rng.normal(size=128)}
    )
    eta = 0.5 + 0.3 * data["x"] + np.tile(field(in_space, rng), 2) + ar1(128, 0.9, in_time, rng)[data["week"]]
    fit = fitted("y ~ x", data.assign(y=negative_binomial(np.exp(eta), 8, rng)), rng, family="negbinomial")
    found = correlations(fit, time="week", region="region", graph=GRAPH, data=data)
    return {name: found[name] for name in ("week", "region")}


def no_time(rng, effect):
    return {"week": plain(rng, in_time=effect)["week"]}


def no_map(rng, effect):
    return {"region": plain(rng, in_space=effect)["region"]}


def trend(rng, effect=0.0):
    t = np.arange(120)
    y = rng.poisson(np.exp(2.5 + 0.5 * np.sin(t / 15) + ar1(120, 0.6, effect, rng)))
    return correlations(fitted("y ~ s(t, k=10)", {"t": t, "y": y}, rng, family="poisson"))


def walk(rng):
    y = rng.poisson(np.exp(2.5 + np.cumsum(rng.normal(0, 0.12, 80))))
    return correlations(fitted("y ~ rw1(t)", {"t": np.arange(80), "y": y}, rng, family="poisson"))


def disease_map(rng):
    expected = rng.gamma(3, 4, len(REGIONS))
    data = {"region": REGIONS, "E": expected, "y": rng.poisson(expected * np.exp(field(0.4, rng)))}
    return correlations(fitted("y ~ mrf(region) + offset(log(E))", data, rng, graph=GRAPH))


def exchangeable(rng, effect=0.0):
    """Independent effects for the regions, which absorb any pattern on the map."""
    risks = np.exp(rng.normal(0, 0.2, len(REGIONS)) + field(effect, rng))
    data = {"region": np.repeat(REGIONS, 3), "y": rng.poisson(np.repeat(10 * risks, 3))}
    return correlations(fitted("y ~ (1|region)", data, rng, family="poisson"), graph=GRAPH)


def panel(rng, effect=0.0):
    """Five years of a map. The effect is an interaction that the model lacks."""
    changes = np.cumsum([field(effect, rng) for _ in range(5)], axis=0)
    y = rng.poisson(np.exp(2 + field(0.4, rng) + 0.05 * np.arange(5)[:, None] + changes))
    data = {"region": np.tile(REGIONS, 5), "year": np.repeat(np.arange(5), len(REGIONS)), "y": y.ravel()}
    found = correlations(fitted("y ~ year + mrf(region)", data, rng, graph=GRAPH, family="poisson"))
    return {name: found[name] for name in ("year within region", "region within year")}


def frequency_table(rng):
    rows = pd.DataFrame({"t": np.repeat(np.arange(40), 25), "y": rng.poisson(1.2, 1000)})
    data = rows.value_counts().rename("n").reset_index()
    return correlations(fitted("y | weights(n) ~ t", data, rng, family="poisson"))


NULL = [
    *(experiment, smooth, smooths, surface, groups),
    *(plain, trend, walk, disease_map, exchangeable, panel, frequency_table),
]
# The size of a fault that each should find.
EFFECTS = {
    experiment: 0.25,
    smooth: 0.2,
    smooths: 0.25,
    surface: 0.25,
    groups: 0.25,
    no_time: 0.7,
    no_map: 1.0,
    trend: 0.35,
    exchangeable: 0.4,
    panel: 0.25,
}


def p_values(case, simulations, *arguments):
    return pd.DataFrame([case(np.random.default_rng([i, 1]), *arguments) for i in range(simulations)])
