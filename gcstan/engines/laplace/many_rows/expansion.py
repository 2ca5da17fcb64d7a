"""The log-likelihood as a quadratic in the coefficients, whose terms are quadratics in the dispersion."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood

# Cells of the design in one dense block, which then stays in the processor's cache.
BLOCK = 120_000
# Dense products are quicker until the design is this many times as wide as a row has entries.
WIDEST_DENSE = 14
# From values at −1, 0 and 1 to the coefficients of 1, t and t².
_TO_POWERS = np.array([[0, 1, 0], [-0.5, 0, 0.5], [0.5, -1, 0.5]])


class Window(NamedTuple):
    """Where the dispersion is evaluated: ``centre`` ± ``width``, on Box and Cox's scale with this power."""

    power: float
    centre: float
    width: float

    def dispersions(self, steps: Floats) -> Floats:
        return np.asarray(special.inv_boxcox(self.centre + self.width * steps, self.power))

    def steps(self, dispersions: Floats) -> Floats:
        return np.asarray((special.boxcox(dispersions, self.power) - self.centre) / self.width)


class RowTerms(NamedTuple):
    """One replicate's log-likelihood, slope and negative curvature: powers of the window's step × rows."""

    value: Floats
    slope: Floats
    weight: Floats


@dataclass(frozen=True, eq=False)
class Observations:
    design: Sparse
    offset: Floats
    likelihood: Likelihood

    def standing_for_all(self, rows: Ints) -> "Observations":
        part = self.likelihood.take(rows)
        part = part.reweighted(part.weights * len(self.offset) / len(rows))
        return Observations(self.design[rows], self.offset[rows], part)

    def derivatives(self, eta: Floats, dispersion: Floats | None) -> Floats:
        value, slope, curvature = self.likelihood.derivatives(Parameters(eta, dispersion))
        return np.array([value, slope, -curvature])

    def terms(self, eta: Floats, window: Window | None) -> RowTerms:
        if window is None:
            return RowTerms(*self.derivatives(eta, None)[:, None])
        found = [self.derivatives(eta, value) for value in window.dispersions(np.arange(-1.0, 2)[:, None])]
        return RowTerms(*(_TO_POWERS @ np.stack(found, axis=1)))

    def gram(self, weights: Floats) -> Floats:
        """Z′ diag(weights) Z."""
        total = _square(self.design, np.sqrt(np.maximum(weights, 0)))
        if len(negative := np.flatnonzero(weights < 0)):
            total -= _square(self.design[negative], np.sqrt(-weights[negative]))
        return total

    def variances(self, covariance: Floats) -> Floats:
        """The diagonal of Z Σ Z′."""
        parts = []
        for _, block in _blocks(self.design):
            product = block @ covariance
            parts.append(
                (block * product).sum(axis=1) if sparse.issparse(block) else np.vecdot(block, product)
            )
        return np.concatenate(parts)


def _square(design: Sparse, scales: Floats) -> Floats:
    total = np.zeros((design.shape[1],) * 2)
    for rows, block in _blocks(design):
        scaled = block * scales[rows, None]
        total += scaled.T @ scaled
    return total


def _blocks(design: Sparse) -> Iterator[tuple[slice, Floats | Sparse]]:
    count, size = design.shape
    dense = count * size <= WIDEST_DENSE * design.nnz
    step = max(BLOCK // size, 1) * (1 if dense else WIDEST_DENSE)
    for start in range(0, count, step):
        # A view, where slicing would copy.
        ends = design.indptr[start : start + step + 1]
        entries = slice(ends[0], ends[-1])
        parts = design.data[entries], design.indices[entries], ends - ends[0]
        block = sparse.csr_array(parts, (len(ends) - 1, size))
        yield slice(start, start + step), block.toarray() if dense else block


@dataclass(frozen=True, eq=False)
class Expansion:
    """About ``centre``. The first axis of ``level``, ``gradient`` and ``stiffness`` is the step's power."""

    centre: Floats
    window: Window | None
    eta: Floats
    rows: RowTerms
    level: Floats
    gradient: Floats
    # The negative Hessian in the middle of the window, and what multiplies it elsewhere.
    curvature: Floats
    stiffness: Floats

    def powers(self, dispersions: Floats) -> Floats:
        """Draws × powers, from draws × the family's hyperparameters, of which there is one or none."""
        if self.window is None:
            return np.ones((len(dispersions), 1))
        return np.asarray(self.window.steps(dispersions) ** np.arange(3))


def expand(
    observations: Observations, centre: Floats, window: Window | None, curvature: Floats | None = None
) -> Expansion:
    """A rough ``curvature``, if one is known, spares the costliest part."""
    eta, replicates = observations.design @ centre + observations.offset, observations.likelihood.weights
    rows = observations.terms(eta, window)
    gradient = np.array([(slope * replicates) @ observations.design for slope in rows.slope])
    if curvature is None:
        curvature = observations.gram(rows.weight[0] * replicates)
    totals = rows.weight @ replicates
    return Expansion(
        centre, window, eta, rows, rows.value @ replicates, gradient, curvature, totals / totals[0]
    )
