"""A likelihood as part of a Stan program.

Exact counts are *points*, which go through the family's pmf. All else is a weighted sum of the log
probabilities of *ranges*, and each range lies between two *tails* P(Y ≥ k). So a wrapper needs no code for
any one family.
"""

from typing import Any

import numpy as np

from gcstan.arrays import Floats, Ints, Mask
from gcstan.errors import ModelError
from gcstan.families.likelihood import Likelihood
from gcstan.families.registry import Family
from gcstan.stancode import StanPart

# Positions in the program's vector of log odds.
_CERTAIN, _IMPOSSIBLE, _FIRST_TAIL = 1, 2, 3
_LARGEST_INT = 2**31 - 1


def stan_likelihood(likelihood: Likelihood, dispersion_pattern: Ints | None) -> tuple[Ints, StanPart]:
    """The order in which the program wants the rows, all of them observed, and its part of the program.

    The part reads ``eta``, ``dispersion`` and ``zero_eta``. If ``dispersion_pattern`` is given,
    ``dispersion`` is a vector, and the pattern holds each row's position in it, from 0. Poisson's log y! is
    dropped.
    """
    family = likelihood.family
    pattern = np.zeros(len(likelihood.counts), int) if dispersion_pattern is None else dispersion_pattern
    is_point = ~likelihood.censored & ~(family.has_zero & (likelihood.low == 0))
    order = np.lexsort((likelihood.low, pattern, ~is_point))
    likelihood, pattern, is_point = likelihood.take(order), pattern[order], is_point[order]
    runs = _runs(likelihood.low[is_point], pattern[is_point])
    data = {"weight": likelihood.weights[is_point], "n_runs": len(runs), "runs": runs}
    if not likelihood.plain:
        data |= _ranges(likelihood, pattern, is_point)
    shape = {"kind": family.kind, "zeros": family.zeros, "ranges": not likelihood.plain}
    return order, StanPart("sampler/likelihood", shape, data)


def link_parts(family: Family) -> list[StanPart]:
    """The table that the family's Stan functions take, if they take one."""
    if family.kind.link_table is None:
        return []
    table = family.kind.link_table() if family.solves_for_rate else np.empty((0, 0))
    return [StanPart("link", data={"link_sizes": np.array(table.shape), "link": table})]


def whole_numbers(counts: Floats) -> Ints:
    """As Stan's integers, with −1 for no limit."""
    if np.any(counts[counts < np.inf] >= _LARGEST_INT):
        raise ModelError(f'Stan takes counts and bounds below {_LARGEST_INT:,}. Use method="laplace".')
    return np.where(counts < np.inf, counts, -1).astype(int)


def _ranges(likelihood: Likelihood, pattern: Ints, is_point: Mask) -> dict[str, Any]:
    seen, truncated = np.flatnonzero(~is_point), np.flatnonzero(likelihood.truncated)
    low = np.concatenate([likelihood.low[seen], likelihood.lb[truncated]])
    zero_first = np.argsort(low > 0, kind="stable")
    low, row = low[zero_first], np.concatenate([seen, truncated])[zero_first]
    beyond = np.concatenate([likelihood.high[seen], likelihood.ub[truncated]])[zero_first] + 1
    weight = np.concatenate([likelihood.weights[seen], -likelihood.weights[truncated]])[zero_first]
    zero_row = row[low == 0]

    asked = [(row, low), (row, beyond)]
    if likelihood.family.zeros == "hurdle":
        # The count part has no zeros. A row that is simply zero needs none of it, and cancels any P(Y ≥ 1).
        empty = beyond == 1
        first = np.where((likelihood.high == 0) & ~likelihood.truncated, 0.0, 1.0)
        asked = [
            (row, np.where(empty, np.inf, np.maximum(low, 1))),
            (row, np.where(empty, np.inf, beyond)),
            (np.arange(len(first)), first),
        ]
    tails, positions = _tails(asked, pattern)
    data = tails | dict(zip(("range_low", "range_beyond", "first_tail"), positions, strict=False))
    data |= {"n_points": int(is_point.sum()), "n_ranges": len(row), "range_weight": weight}
    if likelihood.family.has_zero:
        untruncated = np.where(likelihood.truncated, 0, likelihood.weights)
        data |= {"n_zero_ranges": len(zero_row), "zero_row": zero_row + 1, "untruncated_weight": untruncated}
    return data


def _tails(asked: list[tuple[Ints, Floats]], pattern: Ints) -> tuple[dict[str, Any], list[Ints]]:
    """Each distinct tail among lists of (rows, k), and where each list finds its tails among the log odds."""
    row, k = np.concatenate([row for row, _ in asked]), np.concatenate([k for _, k in asked])
    inner = (k > 0) & (k < np.inf)
    distinct, inverse = np.unique(np.column_stack([pattern[row], k, row])[inner], axis=0, return_inverse=True)
    position = np.where(k == 0, _CERTAIN, _IMPOSSIBLE)
    position[inner] = _FIRST_TAIL + inverse
    runs = _runs(distinct[:, 1], distinct[:, 0].astype(int))
    tail_row = distinct[:, 2].astype(int) + 1
    data = {"n_tails": len(distinct), "n_tail_runs": len(runs), "tail_runs": runs, "tail_row": tail_row}
    return data, np.split(position, np.cumsum([len(k) for _, k in asked])[:-1])


def _runs(counts: Floats, pattern: Ints) -> Ints:
    """(count, position of the dispersion from 1, length) for each stretch of equal counts and dispersions."""
    starts = np.flatnonzero((np.diff(counts, prepend=-1) != 0) | (np.diff(pattern, prepend=-1) != 0))
    return np.column_stack(
        [whole_numbers(counts[starts]), pattern[starts] + 1, np.diff(starts, append=len(counts))]
    )
