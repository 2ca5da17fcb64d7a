"""Weighted sums of the rows' quantities within subgroups, draw by draw.

Small tables are summed as they stand. In a large one the first-order part of each sum is exact, and costs one
pass over the rows. The remainder comes from a sample of the rows under all the draws, in which a row's chance
follows the size of its remainder (the difference estimator of survey sampling).
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gcstan import limits
from gcstan.arrays import Floats, Ints, Mask, Sparse
from gcstan.results.expansion import Expansion
from gcstan.results.quantities import is_straight, predicted
from gcstan.results.rows import RowDraws, combine
from gcstan.results.subgroups import Subgroups

# Up to so many draws × distinct rows, every value is computed. One that needs the family costs so much more.
EXACT_VALUES, _FAMILY_COST = 100_000_000, 10
# The sample's error in each draw, as a share of the sum's posterior sd. Little of it is common to the draws.
TOLERANCE = 0.01
_FEWEST_SAMPLED = 2


class Weighted(NamedTuple):
    rows: RowDraws
    weights: Floats


def most_exact_rows(rows: RowDraws, kind: str) -> float:
    return EXACT_VALUES / len(rows.coefficients) / (1 if is_straight(rows, kind) else _FAMILY_COST)


def totals(parts: Sequence[Weighted], groups: Subgroups, kind: str = "mean", *, calls: int = 1) -> Floats:
    """Draws × subgroups, summed over versions of the same rows, which have exposure.

    ``calls`` says how many such sums make up one answer, since they share the allowance for exact work.
    """
    first, size = parts[0].rows, len(groups.labels)
    count = len(first.coefficients)
    limits.require_draws(count, size, "subgroups", "Ask for fewer subgroups.")
    most_rows = most_exact_rows(first, kind) / (len(parts) * calls)
    if np.count_nonzero(parts[0].weights) <= most_rows or first.has_at_most(most_rows):
        return _exact(parts, groups, kind)
    expansions = [Expansion(part.rows, kind) for part in parts]
    chances = _chances(parts, expansions, groups)
    chosen = _systematic(chances, groups, np.random.default_rng([first.draws.seed, *b"totals"]))
    inflation = np.divide(1, chances, out=np.zeros(len(chances)), where=chosen)
    sample = [Weighted(rows.take(chosen), (weights * inflation)[chosen]) for rows, weights in parts]
    result = _exact(sample, groups.of_rows(chosen), kind)
    # Rows that are certain to be chosen need no expansion, and may have none.
    rest = np.flatnonzero(chances < 1)
    for (_, weights), expansion in zip(parts, expansions, strict=True):
        weights, level = (weights * (1 - inflation))[rest], expansion.level[rest]
        values, scale = (np.exp(level),) * 2 if expansion.logged else (level, 1)
        members = sparse.csr_array((weights * scale, (groups.codes[rest], rest)), (size, len(chances)))
        result += groups.of_rows(rest).sums(weights * values)
        result += combine(expansion.gradients(members), expansion.deviations)
    return result


def added_up(blocks: Iterable[tuple[slice, Floats]], members: Sparse, count: int) -> Floats:
    """Draws × subgroups, from stretches of draws × rows and the weights as rows × subgroups."""
    result = np.zeros((members.shape[1], count))
    for where, values in blocks:
        own = members[where]
        touched, columns = np.unique(own.indices, return_inverse=True)
        narrow = sparse.csc_array((own.data, columns, own.indptr), (len(touched), own.shape[0]))
        result[touched] += narrow @ values.T
    return result.T


def memberships(weights: Floats, positions: Ints, groups: Subgroups, size: int) -> Sparse:
    return sparse.csr_array((weights, (positions, groups.codes)), (size, len(groups.labels)))


def _exact(parts: Sequence[Weighted], groups: Subgroups, kind: str) -> Floats:
    result = np.zeros((len(groups.labels), len(parts[0].rows.coefficients))).T
    for rows, weights in parts:
        positions, sets = rows.distinct
        used = np.flatnonzero(np.bincount(sets, weights != 0, len(positions)))
        members = memberships(weights, sets, groups, len(positions))[used]
        result += added_up(predicted(rows, kind, positions[used]), members, len(result))
    return result


def _systematic(chances: Floats, groups: Subgroups, rng: np.random.Generator) -> Mask:
    """A sample with these chances, whose size in each subgroup is all but fixed."""
    order = rng.permutation(len(chances))
    order = order[np.argsort(groups.codes[order], kind="stable")]
    chosen = chances == 1
    chosen[order[np.diff(np.floor(np.cumsum(chances[order]) + rng.random()), prepend=0) > 0]] = True
    return np.asarray(chosen)


@np.errstate(all="ignore")
def _chances(parts: Sequence[Weighted], expansions: Sequence[Expansion], groups: Subgroups) -> Floats:
    """Each row's probability of being sampled, such that every subgroup's error is within the tolerance."""
    changes, remainders = np.zeros(()), np.zeros(())
    for (_, weights), expansion in zip(parts, expansions, strict=True):
        true, linear = expansion.pilot()
        if expansion.logged:
            true, weights = np.expm1(true, out=true), weights * np.exp(expansion.level)
        changes, remainders = changes + weights * true, remainders + weights * (true - linear)
    sizes = np.sqrt(np.einsum("ij,ij->j", remainders, remainders) / len(remainders))
    certain = ~np.isfinite(sizes) | np.any([part.rows.unseen for part in parts], axis=0)
    sizes[certain], changes[:, certain] = 0, 0
    members = memberships(np.ones(len(sizes)), np.arange(len(sizes)), groups, len(sizes))
    whole, allowed = groups.sums(sizes), TOLERANCE * np.std(members.T @ changes.T, axis=1)
    # A sample of n rows errs by the sum of their sizes over √n.
    wanted = np.fmax((whole / allowed) ** 2, _FEWEST_SAMPLED)
    chances = np.where(sizes > 0, np.minimum(sizes * (wanted / whole)[groups.codes], 1), 0)
    return np.asarray(np.where(certain, 1, chances))
