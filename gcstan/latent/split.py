"""The coefficients split in two, so that a precision that is singular off the constraints can be factorised.

The *border* is the linear coefficients and one anchor for each constraint. The *interior* is the rest, and
its block is positive definite. A small system is all border.
"""

from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

from gcstan.arrays import Ints
from gcstan.errors import FitError
from gcstan.latent.pattern import Pattern
from gcstan.latent.prior import LatentPrior
from gcstan.linalg import Cholesky

# Up to this many coefficients, dense algebra costs less than the sparse factor's overheads.
LARGEST_DENSE = 100
# Several dense arrays of this many numbers are held at once.
MOST_LINKS = 200_000_000


class Split:
    """The unknowns are numbered in this order: the interior, the border, the constraints' multipliers."""

    def __init__(self, pattern: Pattern, prior: LatentPrior) -> None:
        self.pattern, dense = pattern, pattern.dense
        self.constraints = sparse.coo_array(prior.constraints)
        self.is_interior = interior = np.full(pattern.size, pattern.size > LARGEST_DENSE)
        interior[dense] = False
        if interior.any():
            interior[_anchors(prior)] = False
        self.interior = np.flatnonzero(interior)
        self.border = np.concatenate([dense, np.setdiff1d(np.flatnonzero(~interior), dense)])
        # Each coefficient's number.
        self.place = np.argsort(np.concatenate([self.interior, self.border]))
        # Of the border and the multipliers together.
        self.width = len(self.border) + self.constraints.shape[0]
        if pattern.size * self.width > MOST_LINKS:
            raise FitError(
                f"{self.constraints.shape[0]:,} constraints and {len(dense):,} linear columns are too many "
                f"to find the mode of {pattern.size:,} coefficients. "
                "Use fewer regions, times or factor levels."
            )
        # The pattern's entries within the interior.
        self.inner = np.flatnonzero(interior[pattern.rows] & interior[pattern.columns])

    def identity(self) -> Cholesky | None:
        """A factor of the identity on the interior's pattern, which holds the order of elimination."""
        if not len(self.interior):
            return None
        rows, columns = (self.place[at[self.inner]] for at in (self.pattern.rows, self.pattern.columns))
        return Cholesky(sparse.csc_array((1.0 * (rows == columns), (rows, columns))))


def _anchors(prior: LatentPrior) -> Ints:
    """One coefficient for each constraint, such that holding them fixed leaves the prior proper.

    Smoothing a block's constraints by its penalty gives directions that span the penalty's null space, and
    pivoting picks the coefficients that tell those directions apart best.
    """
    anchors = [np.empty(0, dtype=np.int64)]
    for block, where, _ in prior.blocks:
        constraints = sparse.csr_array(block.constraints)
        if len(np.unique(constraints.indices)) == constraints.nnz:
            # Sums over disjoint sets, which remove each set's level.
            for start, stop in pairwise(constraints.indptr):
                strongest = start + np.argmax(np.abs(constraints.data[start:stop]), keepdims=True)
                anchors.append(where.start + constraints.indices[strongest])
            continue
        penalty = sum((root.T @ root) / root.power(2).max() for root in block.roots)
        ridge = 1e-10 * sparse.eye_array(block.size)
        smoothed = Cholesky(penalty + ridge).solve(constraints.T.toarray())
        directions = linalg.qr(smoothed, mode="economic")[0]
        anchors.append(
            where.start + linalg.qr(directions.T, mode="r", pivoting=True)[1][: constraints.shape[0]]
        )
    return np.concatenate(anchors)
