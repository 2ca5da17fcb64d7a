"""Predictions for fitted and new rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints
from gcstan.errors import ModelError
from gcstan.families.base import Parameters
from gcstan.results.rows import RowDraws
from gcstan.results.tables import COLUMNS, describe

KINDS = ("mean", "rate", "link", "count")


def summarise(rows: RowDraws, kind: str) -> pd.DataFrame:
    positions, sets = rows.distinct
    described = np.empty((len(positions), len(COLUMNS)))
    for where, values in predicted(rows, positions, kind, np.zeros(len(positions), int)):
        # Without exposure η is −∞ in every draw, from which no spread can be computed.
        with np.errstate(invalid="ignore"):
            described[where] = describe(values, discrete=kind == "count")
    if kind == "link":
        described[rows.empty[positions]] = [0 if column == "sd" else -np.inf for column in COLUMNS]
    return pd.DataFrame(described[sets], index=rows.data.index, columns=COLUMNS)


def all_draws(rows: RowDraws, kind: str, positions: Ints) -> Floats:
    """Draws × positions. Equal rows share their parameters, but their counts are independent."""
    fingerprints = pd.Series(rows.fingerprints[positions])
    repeats = fingerprints.groupby(fingerprints).cumcount().to_numpy()
    result = np.empty((len(rows.coefficients), len(positions)), order="F")
    for where, values in predicted(rows, positions, kind, repeats):
        result[:, where] = values
    return result


def predicted(rows: RowDraws, positions: Ints, kind: str, repeats: Ints) -> Iterator[tuple[slice, Floats]]:
    """Draws × rows for each stretch of ``positions``. ``repeats`` numbers the copies of equal rows."""
    if kind not in KINDS:
        raise ModelError(f"Unknown kind of prediction {kind!r}. The kinds are {', '.join(KINDS)}.")
    for where, likelihood, parameters in rows.chunks(positions):
        if kind == "link":
            yield where, parameters.eta
        elif kind == "rate":
            yield where, np.exp(parameters.eta)
        elif kind == "mean":
            yield where, likelihood.mean(parameters)
        else:
            yield where, simulated_counts(rows, positions[where], parameters, repeats[where])


def simulated_counts(rows: RowDraws, positions: Ints, parameters: Parameters, repeats: Ints) -> Floats:
    """Each row has a stream seeded by its content, so its counts do not depend on the other rows."""
    shape = parameters.eta.shape
    whole = [None if part is None else np.broadcast_to(part, shape) for part in parameters]
    likelihood, counts = rows.likelihood.take(positions), np.empty(shape, order="F")
    # Rows differ in their distribution only through bounds.
    bounded = likelihood.truncated.any()
    for i, fingerprint in enumerate(rows.fingerprints[positions].tolist()):
        rng = np.random.default_rng([rows.draws.seed, fingerprint, int(repeats[i])])
        own = Parameters._make(None if part is None else part[:, i : i + 1] for part in whole)
        counts[:, i : i + 1] = (likelihood.take(np.array([i])) if bounded else likelihood).rvs(own, rng)
    return counts
