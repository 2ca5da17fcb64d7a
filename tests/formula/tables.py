"""A small simulated table with every kind of column, and short ways to look at a model of it."""

import numpy as np
import pandas as pd

from gcstan.formula.build import build_specification

CHAIN = {"01": ["02"], "02": ["01", "03"], "03": ["02", "04"], "04": ["03"]}


def simulated(rows=96, seed=0):
    rng, row = np.random.default_rng(seed), np.arange(rows)
    return pd.DataFrame(
        {
            "y": rng.poisson(4, rows),
            "x": rng.normal(3, 2, rows),
            "z": rng.uniform(1, 5, rows),
            "E": rng.uniform(0.5, 2, rows),
            "g": np.array(["b", "a", "c"])[row % 3],
            "h": np.array(["u", "v"])[row // 3 % 2],
            "k": np.array([10, 2])[row // 6 % 2],
            "region": rng.choice(list(CHAIN), rows),
        }
    )


DATA = simulated()


def linear(formula, data=DATA, **options):
    return build_specification(formula, data, **options).predictors[0].linear


def columns(formula, data=DATA, **options):
    """The linear part's columns in the data's units, by label."""
    spec = build_specification(formula, data, **options)
    own = spec.predictors[0].linear
    return pd.DataFrame(own.raw(spec.data), columns=own.labels)
