"""The rows that enter the likelihood, and its derivatives with respect to their predictors."""

from collections.abc import Callable, Sequence
from itertools import chain, combinations

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.specification import Specification

# Of central differences on the link scale: rounding and truncation errors are both near 1e-7.
STEP = 1e-3


def merge_rows(spec: Specification) -> tuple[Ints, Ints]:
    """The first of each set of equal observed rows, and the set that each observed row belongs to."""
    observed = np.flatnonzero(spec.likelihood.observed)
    features = [*spec.offsets.values(), *spec.likelihood.key.T]
    return distinct_rows(list(spec.designs.values()), features, observed)


def distinct_rows(designs: list[Sparse], features: Sequence[Floats | Ints], among: Ints) -> tuple[Ints, Ints]:
    """Among these rows, the first of each set with equal designs and features, and each row's set."""
    # Equal rows of a design have equal projections, and others do not, down to rounding error.
    rng = np.random.default_rng(0)
    projections = (design @ rng.normal(size=design.shape[1]) for design in designs for _ in range(2))
    sets = np.zeros(len(among), dtype=np.int64)
    for feature in chain(projections, features):
        codes, distinct = pd.factorize(feature[among], use_na_sentinel=False)
        sets, kinds = pd.factorize(sets * len(distinct) + codes) if sets.any() else (codes, distinct)
        if len(kinds) == len(among):
            return among, sets
    return among[np.unique(sets, return_index=True)[1]], sets


def stack_designs(designs: list[Sparse]) -> Sparse:
    """Each design and then the sum of each pair, so that one weight a row expresses any cross-curvature."""
    if len(designs) == 1:
        return designs[0]
    return sparse.vstack([*designs, *(a + b for a, b in combinations(designs, 2))], format="csr")


def differences(log_likelihood: Callable[[Floats], Floats], links: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's value, and its slopes and curvatures in the layout of `stack_designs`.

    ``links`` is predictors × rows. Curvatures are negative second derivatives with the signs of their
    eigenvalues dropped, so that a Newton step always goes uphill.
    """
    count = len(links)
    pairs = list(combinations(range(count), 2))
    axes = np.eye(count)
    moves = STEP * np.array([*axes, *(axes[j] + axes[k] for j, k in pairs)])[:, :, None]
    value = log_likelihood(links)
    ahead = np.array([log_likelihood(links + move) for move in moves])
    behind = np.array([log_likelihood(links - move) for move in moves])
    slopes = (ahead - behind) / (2 * STEP)
    slopes[count:] = 0.0
    along = (2 * value - ahead - behind) / STEP**2
    if not pairs or not np.isfinite(along).all():
        return value, slopes, np.abs(along)

    hessians = along[:count].T[:, :, None] * axes
    for place, (j, k) in enumerate(pairs, count):
        hessians[:, j, k] = hessians[:, k, j] = (along[place] - along[j] - along[k]) / 2
    eigenvalues, vectors = np.linalg.eigh(hessians)
    hessians = (vectors * np.abs(eigenvalues)[:, None, :]) @ vectors.mT
    own = 2 * np.einsum("ijj->ji", hessians) - hessians.sum(axis=2).T
    return value, slopes, np.vstack([own, *(hessians[:, j, k] for j, k in pairs)])
