"""Small simulated data sets with a map, for the tests that need no shared files."""

import numpy as np
import pandas as pd

from gcstan import gammacount

# What the GCSA paper and R-INLA fit, where the defaults differ.
PAPERS_MODEL = {"link": "rate", "priors": {"alpha": "PCDispersion(1)"}}


def lattice(side: int) -> dict[str, list[str]]:
    """A square of regions, and beside it a pair and an island."""
    steps = ((0, 1), (1, 0), (0, -1), (-1, 0))
    square = {
        f"{i}-{j}": [f"{i + a}-{j + b}" for a, b in steps if 0 <= i + a < side and 0 <= j + b < side]
        for i in range(side)
        for j in range(side)
    }
    return square | {"left": ["right"], "right": ["left"], "island": []}


def panel(side: int, rows: int, *, alpha: float = 1.5, level: float = 5.0, seed: int = 0) -> pd.DataFrame:
    """Counts over the square of `lattice` alone, so that its other components have no data."""
    rng = np.random.default_rng(seed)
    i, j = rng.integers(side, size=(2, rows))
    x, z = rng.uniform(size=(2, rows))
    group = rng.integers(12, size=rows)
    eta = 0.4 * np.sin(3 * i / side) * np.cos(4 * j / side) + 0.4 * np.sin(5 * x) + 0.3 * z
    eta += rng.normal(0, 0.3, 12)[group]
    return pd.DataFrame(
        {
            "y": gammacount.rvs(alpha, level * np.exp(eta), random_state=rng),
            "region": [f"{a}-{b}" for a, b in zip(i, j, strict=True)],
            "x": x,
            "z": z,
            "g": group.astype(str),
            "t": rng.integers(5, size=rows),
        }
    )


def grouped(groups: int, each: int, alpha: float, level: float, sd: float, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), each)
    rate = level * np.exp(sd * rng.normal(size=groups))[group]
    return pd.DataFrame({"g": [f"g{i}" for i in group], "y": gammacount.rvs(alpha, rate, random_state=rng)})
