"""The mode and curvature of the hyperparameters' posterior, under Laplace's approximation."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gcstan.arrays import Floats
from gcstan.errors import FitError
from gcstan.latent.model import Conditional, LatentModel
from gcstan.latent.system import Factorisation
from gcstan.priors.base import Hyperparameter
from gcstan.specification import Specification

MAX_ITERATIONS = 60
# Where the search begins, by role. Other roles begin in the middle of their range.
STARTS = {"alpha": 1.0, "shape": 10.0, "sd": 0.3}
# On the unconstrained scale: the longest step, and the largest standard deviation that is believed.
LONGEST_STEP = 2.0
WIDEST = 3.0
# The step of finite differences, in posterior standard deviations and at most on the unconstrained scale.
DIFFERENCE = 0.3
# The same before any curvature is known.
FIRST_DIFFERENCE = 0.05
# Cross terms are most of the cost beyond this many hyperparameters. They are then taken only once in as many
# iterations, and the axes remember them meanwhile.
FEW = 3
# In tolerances: a step that is short enough to be the last.
SHORT = 2.5
# A line search tries so many lengths. It doubles one that gains this much more than a quadratic would, and
# gives up on one shorter than this, in squared standard deviations.
MAX_TRIALS, UNEXPECTED_GAIN, SHORTEST_STEP = 8, 1.15, 0.01


@dataclass(frozen=True, eq=False)
class Mode:
    """A Gaussian approximation on the unconstrained scale, and the coefficients' at its centre."""

    free: Floats
    covariance: Floats
    conditional: Conditional


@dataclass(frozen=True, eq=False)
class _Trial:
    free: Floats
    log_posterior: float
    conditional: Conditional


def find_mode(latent: LatentModel, *, tolerance: float = 0.15) -> Mode:
    """Newton's method on finite differences, until a step is under ``tolerance`` standard deviations.

    Differences are taken along the axes of the latest curvature, which keeps them accurate on a ridge.
    """
    posterior = _Posterior(latent)
    here = posterior.at(starting_point(latent.spec), None)
    count = len(here.free)
    if count == 0:
        return Mode(here.free, np.empty((0, 0)), here.conditional)
    moves = FIRST_DIFFERENCE * np.eye(count)
    for iteration in range(MAX_ITERATIONS):
        crossed = (count <= FEW and iteration > 0) or iteration % FEW == 1
        gradient, hessian, drift = _differentiate(posterior, here, moves, crossed)
        eigenvalues, vectors = np.linalg.eigh(hessian)
        variances = 1 / np.maximum(np.abs(eigenvalues), WIDEST**-2)
        covariance = (vectors * variances) @ vectors.T
        step = covariance @ gradient
        decrement = float(gradient @ step)
        better = _search(posterior, here, step, decrement, drift)
        gain, here = (better or here).log_posterior - here.log_posterior, better or here
        # A short step that gains what the quadratic promised has landed at the peak.
        landed = decrement < (SHORT * tolerance) ** 2 and abs(2 * gain - decrement) < tolerance**2
        if iteration > 0 and (decrement < tolerance**2 or (crossed and (landed or better is None))):
            return Mode(here.free, covariance, here.conditional)
        moves = vectors * DIFFERENCE * np.minimum(np.sqrt(variances), 1.0)
    raise FitError("The hyperparameters have no posterior mode. Give them more informative priors.")


def starting_point(spec: Specification) -> Floats:
    return np.array([_start(hyperparameter) for hyperparameter in spec.hyperparameters], dtype=float)


def _start(hyperparameter: Hyperparameter) -> float:
    low, high = hyperparameter.prior.support
    value = STARTS.get(hyperparameter.role, np.nan)
    return float(hyperparameter.unconstrain(value)) if low < value < high else 0.0


class _Posterior:
    """Of the hyperparameters. Each trial hands its factor to the next, which is usually close by."""

    def __init__(self, latent: LatentModel) -> None:
        self._latent = latent
        self._latest: Factorisation | None = None

    def at(self, free: Floats, start: Floats | None) -> _Trial:
        values, hyperparameters = self._latent.values(free), self._latent.spec.hyperparameters
        conditional, self._latest = self._latent.conditional_near(values, start, self._latest)
        log_prior = sum(
            float(hyperparameter.prior.smoothed_logpdf(value) + hyperparameter.log_jacobian(position))
            for hyperparameter, value, position in zip(hyperparameters, values, free, strict=True)
        )
        if not np.isfinite(log_prior + conditional.log_marginal):
            raise FitError("The hyperparameters' posterior density cannot be computed near its mode.")
        return _Trial(free, conditional.log_marginal + log_prior, conditional)


def _differentiate(
    posterior: _Posterior, here: _Trial, moves: Floats, crossed: bool
) -> tuple[Floats, Floats, Floats]:
    """The gradient, the negative Hessian and the derivative of the coefficients' mode, from these moves."""
    mode = here.conditional.mode
    count = len(here.free)
    ahead, behind = np.empty((2, count))
    shifts, bends = np.empty((2, count, len(mode)))
    for j, move in enumerate(moves.T):
        forward = posterior.at(here.free + move, mode)
        backward = posterior.at(here.free - move, 2 * mode - forward.conditional.mode)
        ahead[j] = forward.log_posterior - here.log_posterior
        behind[j] = backward.log_posterior - here.log_posterior
        shifts[j] = forward.conditional.mode - mode
        bends[j] = (forward.conditional.mode + backward.conditional.mode) / 2 - mode
    hessian = np.diag(-ahead - behind)
    for j, k in combinations(range(count) if crossed else (), 2):
        both = posterior.at(here.free + moves[:, j] + moves[:, k], mode + shifts[j] + shifts[k])
        hessian[j, k] = hessian[k, j] = ahead[j] + ahead[k] + here.log_posterior - both.log_posterior
    inverse = np.linalg.inv(moves)
    return (ahead - behind) / 2 @ inverse, inverse.T @ hessian @ inverse, inverse.T @ (shifts - bends)


def _search(
    posterior: _Posterior, here: _Trial, step: Floats, decrement: float, drift: Floats
) -> _Trial | None:
    """Shorten the step until it gains, or double it while it gains more than a quadratic would."""
    longest = LONGEST_STEP / max(float(np.abs(step).max()), 1e-300)
    length = min(1.0, longest)
    best = here
    for _ in range(MAX_TRIALS):
        free = here.free + length * step
        # The mode is extrapolated over short moves only, as it levels off over long ones.
        move = free - best.free
        start = best.conditional.mode + move @ drift / (1 + np.abs(move).max())
        try:
            trial = posterior.at(free, start)
        except FitError:
            trial = here
        if trial.log_posterior > best.log_posterior:
            best = trial
            promised = length * decrement * (1 - length / 2)
            if not (decrement > 1 and 1 <= length <= longest / 2):
                break
            if best.log_posterior - here.log_posterior < UNEXPECTED_GAIN * promised:
                break
            length *= 2
        elif best is here and length**2 * decrement > SHORTEST_STEP:
            length /= 3
        else:
            break
    return None if best is here else best
