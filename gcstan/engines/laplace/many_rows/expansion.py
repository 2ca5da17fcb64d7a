"""The log-likelihood as a quadratic in the coefficients, whose terms are quadratics in the dispersion."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.engines.laplace.many_rows.tiles import Tiles
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.threads import in_threads, row_ranges

# From values at −1, 0 and 1 to the coefficients of 1, t and t².
_TO_POWERS = np.array([[0, 1, 0], [-0.5, 0, 0.5], [0.5, -1, 0.5]])


class Scale(NamedTuple):
    """Box and Cox's, of the dispersion plus ``shift``."""

    power: float = 0.0
    shift: float = 0.0

    def of(self, dispersions: Floats) -> Floats:
        return np.asarray(special.boxcox(dispersions + self.shift, self.power))


class Window(NamedTuple):
    """Where the dispersion is evaluated: ``centre`` ± ``width`` on its scale."""

    scale: Scale
    centre: float
    width: float

    def dispersions(self, steps: Floats) -> Floats:
        shifted = special.inv_boxcox(self.centre + self.width * steps, self.scale.power)
        return np.asarray(shifted - self.scale.shift)

    def steps(self, dispersions: Floats) -> Floats:
        return (self.scale.of(dispersions) - self.centre) / self.width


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

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles(self.design)

    def by_ranges(self, function: Callable[[Likelihood, slice], Floats]) -> Floats:
        """Its results for each range of rows, joined on the last axis."""
        parts = in_threads(lambda pair: function(*pair), self._ranges, rows=len(self.offset))
        return np.concatenate(parts, axis=-1)

    def terms(self, eta: Floats, window: Window | None) -> RowTerms:
        def within(likelihood: Likelihood, rows: slice) -> Floats:
            if window is None:
                return _derivatives(likelihood, eta[rows], None)[:, None]
            dispersions = window.dispersions(np.arange(-1.0, 2)[:, None])
            found = [_derivatives(likelihood, eta[rows], dispersion) for dispersion in dispersions]
            return np.asarray(_TO_POWERS @ np.stack(found, axis=1))

        return RowTerms(*self.by_ranges(within))

    def curvatures(self, eta: Floats, dispersion: Floats | None) -> Floats:
        return self.by_ranges(lambda likelihood, rows: _derivatives(likelihood, eta[rows], dispersion)[2])

    @cached_property
    def _ranges(self) -> list[tuple[Likelihood, slice]]:
        return [(self.likelihood.take(rows), rows) for rows in row_ranges(len(self.offset))]


def _derivatives(likelihood: Likelihood, eta: Floats, dispersion: Floats | None) -> Floats:
    value, slope, curvature = likelihood.derivatives(Parameters(eta, dispersion))
    return np.array([value, slope, -curvature])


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
        curvature = observations.tiles.gram(rows.weight[0] * replicates)
    totals = rows.weight @ replicates
    return Expansion(
        centre, window, eta, rows, rows.value @ replicates, gradient, curvature, totals / totals[0]
    )
