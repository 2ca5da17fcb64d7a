"""Simulated tables, and fits whose draws are made without an engine."""

import numpy as np
import pandas as pd

from gcstan import Fit, Graph
from gcstan.engines.draws import Draws
from gcstan.formula.build import build_specification
from gcstan.latent.model import LatentModel

REGIONS = tuple(f"0{i}" for i in range(9))
# A chain. The last region has no rows.
GRAPH = Graph(REGIONS, np.column_stack([np.arange(8), np.arange(1, 9)]), None)
FULL = "y ~ z + kind + s(x, k=6) + mrf(region) + rw1(year) + (1|clinic) + offset(log(exposure))"


def table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.uniform(0, 3, rows),
            "z": rng.normal(100, 20, rows),
            "kind": np.resize(["a", "b", "c"], rows),
            "region": np.resize(REGIONS[:8], rows),
            "year": np.resize(np.arange(2001, 2008), rows),
            "clinic": np.resize(["p", "q", "r", "s", "t"], rows),
            "exposure": rng.uniform(0.5, 2, rows),
            "n": rng.integers(1, 4, rows),
        },
        index=pd.Index(rng.permutation(rows) + 100, name="id"),
    )
    return data.assign(
        y=rng.poisson(data["exposure"] * np.exp(0.01 * data["z"] + 0.3 * np.sin(2 * data["x"])))
    )


def draws_of(coefficients, hyperparameters, chains=2, **fields):
    shape = (chains, len(coefficients) // chains)
    given = {
        "method": "nuts",
        "seed": 7,
        "markov": True,
        "sample_stats": {},
        "extras": {},
        "facts": {},
    } | fields
    return Draws(
        coefficients=coefficients.reshape(*shape, coefficients.shape[1]),
        hyperparameters=hyperparameters.reshape(*shape, hyperparameters.shape[1]),
        **given,
    )


def made_fit(formula=FULL, data=None, *, draws=200, dispersion_near=1.5, fields=None, **options):
    """Independent draws that resemble a posterior: Gaussian at one value of the hyperparameters."""
    graph = {"graph": GRAPH} if "region" in formula else {}
    spec = build_specification(formula, table() if data is None else data, **graph | options)
    rng = np.random.default_rng(1)
    centre = np.array([dispersion_near if h is spec.dispersion else 0.3 for h in spec.hyperparameters])
    latent = LatentModel(spec)
    found = latent.conditional_at(centre)
    precision = latent.system.factorise(latent.prior.weights(centre), found.weights)
    coefficients = found.mode + precision.deviations(rng.normal(size=(spec.size, draws))).T
    hyperparameters = centre * np.exp(rng.normal(0, 0.1, (draws, len(centre))))
    return Fit(spec, draws_of(np.ascontiguousarray(coefficients), hyperparameters, **fields or {}))
