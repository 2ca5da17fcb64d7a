"""The posterior of the coefficients given the hyperparameters: its mode, by Newton's method."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Sparse
from gcstan.errors import FitError
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.latent.factors import Factors, derivatives, with_heavy_tails
from gcstan.latent.pattern import Pattern
from gcstan.latent.prior import LatentPrior
from gcstan.latent.rows import merge_rows
from gcstan.latent.stacking import Stacking
from gcstan.latent.system import Factorisation, System
from gcstan.specification import Specification

MAX_ITERATIONS = 200
MAX_HALVINGS = 40
# Newton's method stops when its next step is this short, in squared posterior standard deviations.
TOLERANCE = 1e-7
# Below the first of these, a step that fails is rounding error and hardly worth halving. Below the second,
# the place where it failed will do.
ROUNDING, ACCEPTABLE = 1e-4, 1e-2
# Armijo's condition: the share of the promised gain that a step must deliver.
SUFFICIENT_GAIN = 0.1
# In the start, no count weighs more than this many medians, lest one outlier drag all the other rows along.
HEAVIEST_START = 4
# No step moves a predictor by more than this, since curvature on a log scale says little so far away.
LONGEST_MOVE = 4.0
# An old factor serves while each step's square is below this share of the last one's.
SLOWEST_CHORDS = 0.1


@dataclass(frozen=True, eq=False)
class Conditional:
    """The Gaussian approximation at the mode of the coefficients, for one value of the hyperparameters."""

    latent: "LatentModel"
    mode: Floats
    # Laplace's approximation to log p(y | hyperparameters), constants included.
    log_marginal: float
    # The log-likelihood's first and negative second derivatives, for each row of the stacked design.
    slopes: Floats
    weights: Floats

    @cached_property
    def curvature(self) -> Sparse:
        """Z′WZ, made positive semi-definite."""
        design = self.latent.stacked_design
        product = design.T @ (sparse.diags_array(self.latent.stacking.positive(self.weights)) @ design)
        return sparse.csr_array((product + product.T) / 2)


class _Iterate(NamedTuple):
    coefficients: Floats
    # The log posterior up to a constant, or −∞ where it or its derivatives cannot be computed.
    objective: float
    prior_gradient: Floats
    slopes: Floats
    weights: Floats


class LatentModel:
    """A specification's observed rows, with equal ones merged, under a Gaussian prior on all coefficients.

    A shrinkage prior is replaced by the fixed ``shrunk_variances``, which are 1 by default. Other priors on
    coefficients are replaced by normal ones, unless ``heavy_tails`` adds a factor for each.
    """

    def __init__(
        self, spec: Specification, shrunk_variances: Floats | None = None, *, heavy_tails: bool = False
    ) -> None:
        self.spec = spec
        self.size = spec.size
        # `merged_into` gives, for each observed row of the specification, its row here.
        rows, self.merged_into = merge_rows(spec)
        whole = len(rows) == len(spec.data)
        weights = np.bincount(self.merged_into, spec.likelihood.weights[spec.likelihood.observed])
        self.likelihood = (spec.likelihood if whole else spec.likelihood.take(rows)).reweighted(weights)
        self.designs = {name: design if whole else design[rows] for name, design in spec.designs.items()}
        self.offsets = {name: offset[rows] for name, offset in spec.offsets.items()}
        self.prior = LatentPrior(spec, shrunk_variances)
        self.constraints = self.prior.constraints

        self.factors: Factors = self.likelihood
        designs, self._offsets = list(self.designs.values()), np.array(list(self.offsets.values()))
        if heavy_tails and (found := with_heavy_tails(spec, self.likelihood)):
            self.factors, contrasts = found
            designs = [sparse.vstack([own, contrasts * (own is designs[0])], "csr") for own in designs]
            self._offsets = np.pad(self._offsets, ((0, 0), (0, contrasts.shape[0])))
        self.stacking = Stacking(len(designs))
        self.stacked_design = self.stacking.design(designs)
        # One predictor's log-likelihood is concave or nearly so. Otherwise negative curvature matters.
        self.signed = len(designs) > 1 or self.factors is not self.likelihood

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.stacked_design, self.prior.linear_positions, self.prior.penalties)

    @cached_property
    def system(self) -> System:
        return System(self.pattern, self.prior)

    def values(self, free: Floats) -> Floats:
        """The hyperparameters on their own scale."""
        pairs = zip(self.spec.hyperparameters, free, strict=True)
        return np.array([hyperparameter.constrain(value) for hyperparameter, value in pairs], dtype=float)

    def links(self, coefficients: Floats) -> Floats:
        """Predictors × factors, offsets included."""
        return self.stacking.links(self.pattern.times(coefficients)) + self._offsets

    def parameters(self, values: Floats, links: Sequence[Floats]) -> Parameters:
        return self.spec.parameters(dict(zip(self.designs, links, strict=True)), values)

    def prior_precision(self, free: Floats) -> Sparse:
        return self.prior.precision(self.prior.weights(self.values(free)))

    def conditional(self, free: Floats, start: Floats | None = None) -> Conditional:
        """Find the mode, from ``start`` (which meets the constraints) or from the data."""
        return self.conditional_at(self.values(free), start)

    def conditional_at(self, values: Floats, start: Floats | None = None) -> Conditional:
        """The same, for hyperparameters on their own scale."""
        return self.conditional_near(values, start, None)[0]

    def conditional_near(
        self, values: Floats, start: Floats | None, nearby: Factorisation | None
    ) -> tuple[Conditional, Factorisation]:
        """The same, with its factor. One from ``nearby`` hyperparameters may spare all but the last."""
        # Overflow at a trial point shows as a non-finite objective, and the step is shortened.
        with np.errstate(all="ignore"):
            penalty = self.prior.weights(values)
            here = None if start is None else self._evaluate(values, penalty, start)
            if here is None or here.objective == -np.inf:
                here = self._evaluate(values, penalty, self._start(penalty))
            if here.objective == -np.inf:
                raise FitError("The likelihood cannot be computed at the starting values.")
            return self._newton(values, penalty, here, nearby)

    def _newton(
        self, values: Floats, penalty: Floats, here: _Iterate, precision: Factorisation | None
    ) -> tuple[Conditional, Factorisation]:
        for _ in range(MAX_ITERATIONS):
            if precision is not None and self.system.costly:
                here = self._chords(values, penalty, here, precision)
            precision, weights = self.factorise(penalty, here.weights)
            gradient = self.pattern.transposed_times(here.slopes) + here.prior_gradient
            step = precision.solve(gradient)
            decrement = float(gradient @ step)
            better = None if decrement < TOLERANCE else self._search(values, penalty, here, step, decrement)
            if better is None:
                if not abs(decrement) < ACCEPTABLE:
                    break
                log_ratio = float(self.prior.log_determinant(values)) - precision.log_determinant
                log_marginal = here.objective + (decrement + log_ratio) / 2
                mode = here.coefficients + step
                return Conditional(self, mode, log_marginal, here.slopes, weights), precision
            here = better
        raise FitError("Newton's method found no posterior mode for the coefficients.")

    def factorise(self, penalty: Floats, weights: Floats) -> tuple[Factorisation, Floats]:
        """With these weights if they give a proper Gaussian, or else with positive ones; and those used."""
        if self.signed:
            with suppress(FitError):
                return self.system.factorise(penalty, weights), weights
        weights = self.stacking.positive(weights)
        return self.system.factorise(penalty, weights), weights

    def _chords(self, values: Floats, penalty: Floats, here: _Iterate, precision: Factorisation) -> _Iterate:
        """Newton's steps on an old factor, for as long as they shrink quickly."""
        last = np.inf
        while True:
            gradient = self.pattern.transposed_times(here.slopes) + here.prior_gradient
            step = precision.solve(gradient)
            if not TOLERANCE / 2 < (decrement := float(gradient @ step)) < last * SLOWEST_CHORDS:
                return here
            trial, last = self._evaluate(values, penalty, here.coefficients + step), decrement
            if not trial.objective > here.objective:
                return here
            here = trial

    def _search(
        self, values: Floats, penalty: Floats, here: _Iterate, step: Floats, decrement: float
    ) -> _Iterate | None:
        """Backtrack until the log posterior rises by a share of what the step promises."""
        length = 1.0
        if decrement > 1:
            # A row whose likelihood has all but levelled off is free to move as far again.
            room = LONGEST_MOVE + np.maximum(-np.log(np.abs(here.slopes) + np.abs(here.weights)), 0)
            length = min(1.0, float(np.min(room / np.abs(self.pattern.times(step)))))
        for _ in range(MAX_HALVINGS if decrement > ROUNDING else 2):
            trial = self._evaluate(values, penalty, here.coefficients + length * step)
            if trial.objective > here.objective + SUFFICIENT_GAIN * length * decrement:
                return trial
            length /= 2
        return None

    def _evaluate(self, values: Floats, penalty: Floats, coefficients: Floats) -> _Iterate:
        value, gradients, curvatures = derivatives(
            self.factors, partial(self.parameters, values), self.links(coefficients)
        )
        replicates, stacking = self.factors.weights, self.stacking
        slopes, weights = stacking.slopes(gradients * replicates), stacking.weights(curvatures * replicates)
        log_prior, prior_gradient = self.prior.kernel(penalty, coefficients)
        objective = float(value @ replicates) + log_prior
        if not np.isfinite(objective + slopes @ weights):
            objective = -np.inf
        return _Iterate(coefficients, objective, prior_gradient, slopes, weights)

    def _start(self, penalty: Floats) -> Floats:
        """Penalised least squares, with a target of 0 for the further predictors."""
        pattern, count = self.pattern, len(self.likelihood.weights)
        weights, targets = map(self.stacking.parts, np.zeros((2, pattern.count)))
        weights[: len(self.designs), :count] = self.likelihood.weights
        weights[0, :count], targets[0, :count] = starting_rows(self.likelihood, self.offsets["mean"])
        gradient = pattern.transposed_times((weights * targets).ravel())
        gradient += self.prior.linear_precision @ self.prior.mean
        return self.system.factorise(penalty, weights.ravel()).solve(gradient)


def starting_rows(likelihood: Likelihood, offset: Floats) -> tuple[Floats, Floats]:
    """Poisson's weights, and the targets log(y + ½), for a least-squares start."""
    counts = likelihood.typical + 0.5
    weights = likelihood.weights * np.minimum(counts, HEAVIEST_START * np.median(counts))
    return weights, np.log(counts) - offset
