"""Leave-one-out figures for rows on which plain importance sampling fails.

Such a row all but decides its own predictor η, so the draws never visit where η would be without it. Through
each draw x runs the line x + t·d, where d = Σz is the direction in which the coefficients follow that η in
the posterior. Along the line the row is integrated out by quadrature. Across it the posterior hardly depends
on the row, and importance sampling works. Any d that keeps the constraints is valid; this one is efficient.

On the line the terms' priors are exactly quadratic. Rows that move far with η are evaluated exactly, and the
rest to second order, with a bound on what that neglects.

The same lines give the density of a held-out count, which may lie where no draw of a refit does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from gcstan.arrays import Floats, Ints
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.latent.model import LatentModel
from gcstan.results.pareto import log_mean_exp, log_sum_exp, smoothed_weights
from gcstan.results.rows import RowDraws, stretches

# The remaining importance ratios are mild, so few draws are needed, and thinning leaves them independent.
DRAWS = 500
# Bounds on the third-order terms left out of the log density: the one aimed at, and the one that flags a row.
_TOLERANCE, _INTOLERABLE = 0.05, 0.5
_MOST_EXACT_ROWS = 32
_MOST_NODES = 128
# A rate beyond exp(±this) times the fitted one adds nothing but overflow.
_FARTHEST = 40


class _Line(NamedTuple):
    """The log posterior along a direction, scaled so that the row's η moves by 1."""

    # How far each distinct row's η moves.
    shifts: Floats
    # For each draw: the slope of the whole log posterior, and the prior's precision.
    slope: Floats
    prior_precision: Floats


class Integrator:
    """``positions`` has one row of the table for each set of equal observed rows, in `merge_rows`' order."""

    def __init__(self, rows: RowDraws, positions: Ints) -> None:
        spec = rows.specification
        self._rows, self._positions = rows.thinned(DRAWS), positions
        # Coefficients under a shrinkage prior are held still, since that prior is not quadratic.
        self._linear = spec.predictors[0].linear
        self._latent = LatentModel(spec, np.full(len(self._linear.shrunk), 1e-12))
        self._design, self._copies = self._latent.designs["mean"], self._latent.likelihood.weights
        self._gradient = np.zeros((len(self._rows.coefficients), spec.size))
        self._expand_likelihood()
        self._expand_prior()
        # With no cross-curvature between predictors, the directions move the mean's coefficients only.
        weights = np.zeros((self._latent.stacked_design.shape[0] // len(positions), len(positions)))
        weights[: len(spec.predictors)] = self._copies
        weights[0] *= np.abs(self._curvature)
        penalty = self._latent.prior.weights(np.median(self._rows.values, axis=0))
        self._precision = self._latent.system.factorise(penalty, weights.ravel())

    def _expand_likelihood(self) -> None:
        """Its gradient at each draw, and its curvature as a row's mean times a factor for each draw."""
        self._curvature, total = np.empty(len(self._positions)), np.zeros(len(self._gradient))
        for where, likelihood, parameters in self._rows.chunks(self._positions):
            _, slopes, second = likelihood.derivatives(parameters)
            used = np.unique(self._design[where].indices)
            self._gradient[:, used] += (slopes * self._copies[where]) @ self._design[where][:, used]
            self._curvature[where] = -second.mean(axis=0)
            total += np.abs(second) @ self._copies[where]
        self._curvature_factor = total / total.mean()

    def _expand_prior(self) -> None:
        spec, coefficients = self._rows.specification, self._rows.coefficients
        self._penalty_weights = np.array([self._latent.prior.weights(values) for values in self._rows.values])
        for weights, penalty in zip(self._penalty_weights.T, self._latent.prior.penalties, strict=True):
            self._gradient -= weights[:, None] * (coefficients @ penalty)
        where, matrix = spec.slices["mean"], self._linear.prior_matrix
        contrasts = coefficients[:, where] @ matrix.T
        slopes, self._linear_precision = np.zeros((2, *contrasts.shape))
        for j, prior in enumerate(self._linear.priors):
            if prior is not None:
                step = 1e-2 * prior.gaussian()[1]  # type: ignore[attr-defined]
                behind, here, ahead = prior.logpdf(contrasts[:, j] + step * np.array([[-1], [0], [1]]))
                slopes[:, j] = (ahead - behind) / (2 * step)
                self._linear_precision[:, j] = np.abs(2 * here - ahead - behind) / step**2
        self._gradient[:, where] += slopes @ matrix

    def leave_out(self, sets: Ints, *, pit: bool) -> Floats:
        """Log CPO, P(Y < y) and Pareto k for each of these distinct rows; NaN where this fails too."""
        results = np.empty((3, len(sets)))
        for where, (log_ratios, log_densities, below) in self._by_draw(sets, pit=pit, held_out=False):
            with np.errstate(all="ignore"):
                weights, shapes = smoothed_weights(log_ratios)
                log_cpo = log_sum_exp(np.log(weights) + log_densities)
            results[:, where] = log_cpo, np.sum(weights * below, axis=0), shapes
        return results

    def predict(self, sets: Ints) -> Floats:
        """The log density of a further observation like each row's, and its effective draws; or NaN."""
        results = np.empty((2, len(sets)))
        for where, (_, log_densities, _) in self._by_draw(sets, pit=False, held_out=True):
            results[:, where] = log_mean_exp(log_densities)
        return results

    def _by_draw(self, sets: Ints, *, pit: bool, held_out: bool) -> Iterator[tuple[slice, Floats]]:
        for where in stretches(len(sets), max(len(self._positions), self._latent.size) // 8 + DRAWS):
            with np.errstate(all="ignore"):
                lines = zip(sets[where], self._lines(sets[where]), strict=True)
                by_draw = [self._integrate(row, line, pit, held_out) for row, line in lines]
            yield where, np.stack(by_draw, axis=-1)

    def _lines(self, sets: Ints) -> list[_Line]:
        latent, own = self._latent, self._design[sets].toarray()
        directions = np.column_stack([self._precision.solve(row) for row in own])
        directions[self._linear.shrunk] = 0
        directions /= np.einsum("ij,ji->i", own, directions)
        contrasts = self._linear.prior_matrix @ directions[latent.spec.slices["mean"]]
        precision = self._linear_precision @ contrasts**2
        for weights, penalty in zip(self._penalty_weights.T, latent.prior.penalties, strict=True):
            precision += np.outer(weights, np.einsum("ij,ij->j", directions, penalty @ directions))
        parts = (self._design @ directions, self._gradient @ directions, precision)
        return [_Line(*columns) for columns in zip(*(part.T for part in parts), strict=True)]

    def _integrate(self, row: int, line: _Line, pit: bool, held_out: bool) -> Floats:
        """For each draw: its log importance ratio, and the row's log density and P(Y < y) given the line."""
        failed = np.full((3, len(line.slope)), np.nan)
        left_out = 0.0 if held_out else min(self._copies[row], 1.0)
        copies = self._copies.copy()
        copies[row] -= left_out
        own = self._rows.parameters(self._positions[[row]])
        likelihood = self._latent.likelihood.take(slice(row, row + 1))
        slope = line.slope - left_out * likelihood.derivatives(own)[1][:, 0]
        stiffness = copies * self._curvature * line.shifts**2
        precision = line.prior_precision + self._curvature_factor * stiffness.sum().clip(0)
        # Without the row, t is about N(centre, spread²).
        centre, spread = slope / precision, precision**-0.5
        eta = own.eta[:, 0]
        middle, scale = (
            _given_count(likelihood, own) if held_out else (float(eta.mean()), 3 * float(eta.std()))
        )
        reach = np.sqrt(np.mean(centre**2 + 2 * spread**2) + (middle - eta.mean()) ** 2)
        near, neglected = _largest(np.abs(stiffness * line.shifts) * reach**3 / 6)
        if not neglected < _INTOLERABLE:
            return failed

        stiffness[near] = 0
        precision = line.prior_precision + self._curvature_factor * stiffness.sum().clip(0)
        # The exact rows may hold η less tightly than their curvature at the draw suggests.
        margin = 5 * np.minimum(precision**-0.5, 3 * spread)
        nodes, log_widths = _grid(middle, scale, eta + centre - middle, spread, margin)
        steps = nodes - own.eta
        log_density = log_widths + steps * (slope[:, None] - precision[:, None] * steps / 2)
        if len(near):
            log_density += self._exact_change(near, copies[near], line.shifts[near], steps)
        log_density = log_softmax(log_density, axis=1)

        # The nodes take the place of rows.
        likelihood = self._latent.likelihood.take(np.full(len(nodes), row))
        at_nodes = own._replace(eta=np.broadcast_to(nodes, steps.shape))
        log_likelihood = likelihood.log_likelihood_many(at_nodes)
        below = np.sum(np.exp(log_density) * likelihood.cdf_bounds(at_nodes)[0], axis=1) if pit else failed[0]
        log_ratio = -log_sum_exp((log_density + left_out * log_likelihood).T)
        return np.array([log_ratio, log_sum_exp((log_density + log_likelihood).T), below])

    def _exact_change(self, near: Ints, copies: Floats, shifts: Floats, steps: Floats) -> Floats:
        """These rows' log-likelihood at draws × nodes steps, less its linear part, which the slope holds."""
        likelihood, parameters = (
            self._latent.likelihood.take(near),
            self._rows.parameters(self._positions[near]),
        )
        moved = Parameters(parameters.eta + steps.T[:, :, None] * shifts, *parameters[1:])
        slope = likelihood.derivatives(parameters)[1] @ (copies * shifts)
        return np.asarray((likelihood.log_likelihood(moved) @ copies).T - slope[:, None] * steps)


def _largest(errors: Floats) -> tuple[Ints, float]:
    """The fewest rows without which the errors sum to less than the tolerance, and the sum that is left."""
    top = np.argpartition(errors, max(len(errors) - _MOST_EXACT_ROWS, 0))[-_MOST_EXACT_ROWS:]
    top = top[np.argsort(-errors[top])]
    left = errors.sum() - np.append(0, np.cumsum(errors[top]))
    count = int(np.sum(left[:-1] > _TOLERANCE))
    return top[:count], float(left[count])


def _given_count(likelihood: Likelihood, own: Parameters) -> tuple[float, float]:
    """Roughly where a held-out row's η would lie if its count were seen: the middle, and three sds."""
    typical = Parameters._make(None if part is None else np.median(part) for part in own)
    mean, variance = float(own.eta.mean()), float(own.eta.var())
    low, high = mean - _FARTHEST, mean + _FARTHEST
    for _ in range(4):
        nodes = np.linspace(low, high, 65)
        log_density = likelihood.log_likelihood(typical._replace(eta=nodes[:, None]))[:, 0]
        log_density -= (nodes - mean) ** 2 / (2 * variance)
        likely, step = nodes[~(log_density < np.nanmax(log_density) - 4.5)], nodes[1] - nodes[0]
        low, high = likely[0] - step, likely[-1] + step
    return (low + high) / 2, (high - low) / 2


def _grid(
    middle: float, scale: float, without: Floats, spread: Floats, margin: Floats
) -> tuple[Floats, Floats]:
    """Trapezoid nodes in η and their log widths: close within ``scale`` of the middle, then ever wider.

    ``without`` is each draw's distance from the middle to where η lies without the row.
    """
    ends = (
        min(float(np.quantile(without - margin, 0.02)), -2 * scale),
        max(float(np.quantile(without + margin, 0.98)), 2 * scale),
    )
    low, high = np.arcsinh(np.clip(ends, -_FARTHEST, _FARTHEST) / scale)
    spacing = min(0.28, 1.3 / np.median(np.abs(without) / spread))
    points = np.linspace(low, high, min(int((high - low) / spacing) + 2, _MOST_NODES))
    return middle + scale * np.sinh(points), np.log(np.cosh(points))
