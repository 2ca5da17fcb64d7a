"""What can be predicted of a row, draw by draw."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit

from gcstan.arrays import Floats, Ints
from gcstan.families.likelihood import Likelihood
from gcstan.results.rows import VARIANCES, Links, RowDraws, stretches

KINDS = ("mean", "rate", "link", "count", "zero", "dispersion")
# Of the Gauss–Hermite rule that averages over groups: about six digits up to an sd of 2.
_NODES = 21


def is_log_linear(rows: RowDraws, kind: str) -> bool:
    """Whether the quantity is the exponential of a sum over the model's parts."""
    return kind in ("rate", "dispersion") or (kind == "mean" and rows.likelihood.has_plain_mean)


def is_straight(rows: RowDraws, kind: str) -> bool:
    """Whether the quantity or its log is linear in the draws, and so needs no family."""
    return kind == "link" or is_log_linear(rows, kind)


def predicted(
    rows: RowDraws, kind: str, positions: Ints, repeats: Ints | None = None
) -> Iterator[tuple[slice, Floats]]:
    """Draws × rows for each stretch of ``positions``. ``repeats`` numbers the copies of equal rows."""
    repeats = np.zeros(len(positions), int) if repeats is None else repeats
    for where in stretches(len(positions), len(rows.coefficients)):
        own = positions[where]
        if kind == "count":
            yield where, _simulated(rows, own, repeats[where])
        else:
            yield where, quantity(rows, kind, rows.likelihood.take(own), rows.links(own), rows.values)


def copy_numbers(rows: RowDraws, positions: Ints) -> Ints:
    """Equal rows share their parameters, but by these numbers their counts are independent."""
    fingerprints = pd.Series(rows.fingerprints[positions])
    return np.asarray(fingerprints.groupby(fingerprints).cumcount())


def all_draws(rows: RowDraws, kind: str, positions: Ints) -> Floats:
    """Draws × positions."""
    result = np.empty((len(rows.coefficients), len(positions)), order="F")
    repeats = copy_numbers(rows, positions) if kind == "count" else None
    for where, values in predicted(rows, kind, positions, repeats):
        result[:, where] = values
    return result


def quantity(rows: RowDraws, kind: str, likelihood: Likelihood, links: Links, values: Floats) -> Floats:
    """Any kind but ``count``, from the predictors and the hyperparameters, averaged over groups if asked."""
    variances = {name: links[other] for name, other in VARIANCES.items() if other in links}
    if kind == "link":
        return links["mean"]
    if not variances or is_log_linear(rows, kind):
        lognormal = {name: links[name] + variance / 2 for name, variance in variances.items()}
        return _given_groups(rows, kind, likelihood, links | lognormal, values)
    nodes, weights = hermegauss(_NODES)
    sds, total = {name: np.sqrt(variance) for name, variance in variances.items()}, np.zeros(())
    for chosen in product(range(_NODES), repeat=len(sds)):
        if (weight := np.prod(weights[list(chosen)] / weights.sum())) > 1e-14:
            moved = {name: links[name] + nodes[j] * sds[name] for name, j in zip(sds, chosen, strict=True)}
            total = total + weight * _given_groups(rows, kind, likelihood, links | moved, values)
    return total


def _given_groups(rows: RowDraws, kind: str, likelihood: Likelihood, links: Links, values: Floats) -> Floats:
    if kind == "zero":
        return np.asarray(expit(links["zero"]))
    if kind != "dispersion" and is_log_linear(rows, kind):
        return np.exp(links["mean"])
    parameters = rows.specification.parameters(links, values)
    if kind == "dispersion":
        return np.broadcast_to(np.asarray(parameters.dispersion), parameters.shape)
    return likelihood.mean(parameters)


def _simulated(rows: RowDraws, positions: Ints, repeats: Ints) -> Floats:
    """Each row has a stream seeded by its content, so its counts do not depend on the other rows."""
    links, likelihood = rows.links(positions), rows.likelihood.take(positions)
    counts = np.empty(links["mean"].shape, order="F")
    # Rows differ in their distribution only through bounds.
    bounded = likelihood.truncated.any()
    for i, fingerprint in enumerate(rows.fingerprints[positions].tolist()):
        rng = np.random.default_rng([rows.draws.seed, fingerprint, int(repeats[i])])
        own = {name: link[:, i : i + 1] for name, link in links.items()}
        for name, other in VARIANCES.items():
            if other in own:
                own[name] = rng.normal(own[name], np.sqrt(own[other]))
        parameters = rows.specification.parameters(own, rows.values)
        counts[:, i : i + 1] = (likelihood.take(np.array([i])) if bounded else likelihood).rvs(
            parameters, rng
        )
    return counts
