"""Summaries of each row of a large table, from all the draws but without sorting them.

A row's draws are its expansion's, in single precision. Each quantile starts where a normal distribution has
it, and moves by the number of draws that in fact lie below that. If that is far, the row is sorted after
all. A row whose expansion is poor is left out, as NaN.
"""

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from gcstan.arrays import Floats, Ints, Mask, Sparse
from gcstan.results.expansion import Expansion
from gcstan.results.quantities import is_straight
from gcstan.results.rows import RowDraws, combine
from gcstan.results.tables import describe, levels
from gcstan.threads import in_threads, row_ranges

# In posterior sds: the most that an expansion may err by, and that a quantile may move.
_BENT, _FARTHEST_MOVE = 0.01, 0.25
_BLOCK_VALUES, _SORTED_PARTS = 2**19, 3


def figures(rows: RowDraws, kind: str, prob: float, thresholds: Floats) -> Floats:
    """As `estimate.figures`, for rows with exposure and with no new group or time."""
    expansion, size = Expansion(rows, kind), len(rows.data)
    level, usable = expansion.level, np.isfinite(expansion.level)
    if not is_straight(rows, kind):
        true, linear = expansion.pilot()
        usable &= np.linalg.norm(true - linear, axis=0) <= _BENT * np.linalg.norm(linear, axis=0)
        level = level + (true - linear).mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        limits = (np.log(np.maximum(thresholds, 0)) if expansion.logged else thresholds) - level
    design = expansion.gradients(sparse.eye_array(size, format="csr"))
    order = _alike_together(rows, design, usable)
    deviations, found = np.asfortranarray(expansion.deviations, np.float32), np.full((size, 6), np.nan)
    step, normal = max(1, _BLOCK_VALUES // len(deviations)), ndtri(levels(prob))

    def fill(part: slice) -> None:
        own = order[part]
        narrow = design[own].astype(np.float32)
        for block in (slice(start, start + step) for start in range(0, len(own), step)):
            values = combine(narrow[block], deviations).T
            found[own[block]] = _described(values, prob, normal, limits[own[block]], expansion.logged)

    in_threads(fill, row_ranges(len(order)), rows=len(order))
    if expansion.logged:
        found[:, :5] *= np.exp(level)[:, None]
    else:
        found[:, [0, 2, 3, 4]] += level[:, None]
    return found


def _alike_together(rows: RowDraws, design: Sparse, usable: Mask) -> Ints:
    """An order in which neighbouring rows use the same few coefficients."""
    pattern = sparse.csr_array((np.ones(design.nnz), design.indices, design.indptr), design.shape)
    largest = sorted(rows.specification.slices.values(), key=lambda where: where.stop - where.start)
    places = np.arange(design.shape[1])
    keys = [pattern @ (places * (places >= at.start) * (places < at.stop)) for at in largest[-_SORTED_PARTS:]]
    order = np.lexsort(keys)
    return np.asarray(order[usable[order]])


@np.errstate(all="ignore")
def _described(values: Floats, prob: float, normal: Floats, limits: Floats, logged: bool) -> Floats:
    """From rows × draws with mean zero: the figures of those, or of their exponentials.

    ``normal`` has the standard normal quantiles for ``prob``.
    """
    count = values.shape[1]
    variance = np.vecdot(values, values).astype(float) / count
    sd = np.sqrt(variance)
    below = np.array([_count(values < (z * sd).astype(np.float32)[:, None]) for z in normal])
    # The place of a value among the ordered draws, as `describe` interpolates them.
    moves = normal[:, None] - ndtri((below - 0.5) / (count - 1))
    quantiles = (sd * (normal[:, None] + moves)).T
    if (far := ~(np.abs(moves) < _FARTHEST_MOVE).all(axis=0)).any():
        quantiles[far] = describe(values[far].T, prob)[:, 2:]
    above = np.zeros(len(values))
    if not np.all(limits == np.inf):
        above = _count(values > limits.astype(np.float32)[:, None]) / count
    mean = np.zeros(len(values))
    if logged:
        np.exp(values, out=values)
        values -= 1
        mean, quantiles = (values @ np.ones(count, np.float32)).astype(float) / count, np.exp(quantiles)
        variance = np.vecdot(values, values) / count - mean**2
        mean += 1
    return np.column_stack([mean, np.sqrt(variance * count / (count - 1)), quantiles, above])


def _count(marks: Mask) -> Ints:
    """In each row. It is several times faster than a sum."""
    return np.asarray(np.bitwise_count(np.packbits(marks, axis=1)).sum(axis=1, dtype=np.int32))
