"""The columns that every table of draws shares."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import ModelError

PROB = 0.95


def number(name: str, value: object, *, positive: bool = False) -> float:
    """An option's value, which must be a finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ModelError(f"{name} must be a number, not {value!r}.")
    if positive and value <= 0:
        raise ModelError(f"{name} must be positive, not {value!r}.")
    return float(value)


def levels(prob: float) -> Floats:
    """Of the median and the ends of the central interval that holds this probability."""
    if not 1e-6 <= number("prob", prob) <= 1 - 1e-6:
        raise ModelError(f"prob must lie between 0 and 1, such as 0.9 for a 90% interval; got {prob!r}.")
    # Rounded, or 2.5% of 4,000 draws would be a little more than 100.
    return np.round([(1 - prob) / 2, 0.5, (1 + prob) / 2], 12)


def columns(prob: float) -> list[str]:
    return ["mean", "sd", *(f"q{100 * level:.10g}" for level in levels(prob))]


def pooled(draws: Floats) -> Floats:
    """Put the chains end to end."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def describe(draws: Floats, prob: float = PROB, *, discrete: bool = False) -> Floats:
    """Draws × quantities to quantities × `columns`. Discrete quantiles are values that were drawn."""
    # Sorting contiguous rows is vectorised, and several times faster than np.quantile's partitions.
    ordered = np.array(draws.T, dtype=float, order="C")
    ordered.sort(axis=1)
    count = ordered.shape[1]
    if discrete:
        quantiles = ordered[:, np.ceil(levels(prob) * count).astype(int) - 1]
    else:
        position = levels(prob) * (count - 1)
        below, above = ordered[:, np.floor(position).astype(int)], ordered[:, np.ceil(position).astype(int)]
        quantiles = below + position % 1 * (above - below)
    mean = ordered.mean(axis=1)
    ordered -= mean[:, None]
    sd = np.sqrt(np.vecdot(ordered, ordered) / max(count - 1, 1))
    return np.column_stack([mean, sd, quantiles])


def stacked(parameters: Mapping[str, Floats]) -> Floats:
    """Chain × draw arrays by label, as one chain × draw × parameter array."""
    return np.stack(list(parameters.values()), axis=-1)


def estimates(parameters: Mapping[str, Floats], prob: float = PROB) -> pd.DataFrame:
    index = pd.Index(list(parameters), name="parameter")
    return pd.DataFrame(describe(pooled(stacked(parameters)), prob), index, columns(prob))
