"""The columns that every table of draws shares."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gcstan.arrays import Floats

COLUMNS = ["mean", "sd", "q2.5", "q50", "q97.5"]
_PROBABILITIES = np.array([0.025, 0.5, 0.975])


def pooled(draws: Floats) -> Floats:
    """Put the chains end to end."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def describe(draws: Floats, *, discrete: bool = False) -> Floats:
    """Draws × quantities to quantities × ``COLUMNS``. Discrete quantiles are values that were drawn."""
    # Sorting contiguous rows is vectorised, and several times faster than np.quantile's partitions.
    ordered = np.array(draws.T, dtype=float, order="C")
    ordered.sort(axis=1)
    count = ordered.shape[1]
    if discrete:
        quantiles = ordered[:, np.ceil(_PROBABILITIES * count).astype(int) - 1]
    else:
        position = _PROBABILITIES * (count - 1)
        below, above = ordered[:, np.floor(position).astype(int)], ordered[:, np.ceil(position).astype(int)]
        quantiles = below + position % 1 * (above - below)
    mean = ordered.mean(axis=1)
    ordered -= mean[:, None]
    sd = np.sqrt(np.einsum("ij,ij->i", ordered, ordered) / max(count - 1, 1))
    return np.column_stack([mean, sd, quantiles])


def table(draws: Floats, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(describe(draws), index=index, columns=COLUMNS)


def stacked(parameters: Mapping[str, Floats]) -> Floats:
    """Chain × draw arrays by label, as one chain × draw × parameter array."""
    return np.stack(list(parameters.values()), axis=-1)


def estimates(parameters: Mapping[str, Floats]) -> pd.DataFrame:
    return table(pooled(stacked(parameters)), pd.Index(list(parameters), name="parameter"))


def noted(frame: pd.DataFrame, note: str) -> pd.DataFrame:
    """With what a reader must know of its numbers, if anything. pandas prints it in the table's corner."""
    return frame.rename_axis(columns=note or None)
