"""Importance sampling of the hyperparameters: one set of draws, weighted for each choice of priors."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri

from gcstan.arrays import Floats
from gcstan.engines.draws import resample
from gcstan.engines.laplace.coordinates import Coordinates
from gcstan.priors.base import Density

# One prior for each hyperparameter.
type Target = tuple[Density, ...]

# Of the proposal's t distributions; even.
DEGREES = 4
# Of the proposal, for all second modes together.
SECOND_MODES_SHARE = 0.15
# The power of a posterior that reaches far enough into its tails.
TEMPERING = 0.6
# Beyond this on the free scale, values overflow or meet their bounds in floating point.
FARTHEST = 30.0
# A first sample's draws, and more for each hyperparameter and for each of up to so many targets.
DRAWS, DRAWS_EACH, MOST_TARGETS = 1024, 128, 64
# A sample whose effective size falls short is drawn again, larger by this margin, within these limits.
MARGIN, MOST_ATTEMPTS, MOST_DRAWS = 1.3, 6, 65_536


class Effort(NamedTuple):
    effective_size: int
    # Multiples: of the first sample's draws, and at most from one attempt to the next.
    start: int
    growth: float


# Enough to choose new points by, and enough to report.
PILOT, FINAL = Effort(100, 1, 1.5), Effort(2000, 3, 4)


@dataclass(frozen=True, eq=False)
class ImportanceSample:
    """Draws on both scales, with their interpolated log marginal likelihood."""

    free: Floats
    warped: Floats
    log_marginal: Floats
    log_proposal: Floats
    # Targets × draws. Each row sums to 1.
    weights: Floats
    # Each target's log p(y).
    log_evidence: Floats

    @classmethod
    def certain(cls, log_marginal: float, targets: int) -> "ImportanceSample":
        """For a model with no hyperparameters."""
        place, level = np.empty((1, 0)), np.array([log_marginal])
        return cls(place, place, level, np.zeros(1), np.ones((targets, 1)), level.repeat(targets))

    @cached_property
    def effective_sizes(self) -> Floats:
        return np.asarray(1 / (self.weights**2).sum(axis=1))

    def tempered(self, targets: int | slice, bonus: Floats | float = 0.0) -> Floats:
        """Weights for the posterior times exp(bonus), raised to a power so that they reach into its tails."""
        boost = np.exp(TEMPERING * bonus - (1 - TEMPERING) * self.log_proposal)
        weights = self.weights[targets] ** TEMPERING * boost
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def log_priors(targets: Sequence[Target], coordinates: Coordinates, free: Floats) -> Floats:
    """Targets × places, on the free scale. A prior that several targets share is evaluated once."""
    values = coordinates.values(free)
    result = np.tile(coordinates.log_jacobian(free).sum(axis=1), (len(targets), 1))
    for column, priors in zip(values.T, zip(*targets, strict=True), strict=True):
        for prior, users in distinct(priors):
            result[users] += prior.logpdf(column)
    return result


def distinct(priors: Sequence[Density]) -> list[tuple[Density, list[int]]]:
    """Each different prior, and the positions that hold it."""
    found: dict[str, tuple[Density, list[int]]] = {}
    for position, prior in enumerate(priors):
        found.setdefault(repr(prior), (prior, []))[1].append(position)
    return list(found.values())


def moments(places: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the places under each row of weights."""
    means = weights @ places
    pairs = zip(weights, means, strict=True)
    return means, np.array([(row * (places - mean).T) @ (places - mean) for row, mean in pairs])


class Proposal:
    """A mixture of Student t's: one that adapts to each target, and a fixed one at each second mode."""

    def __init__(
        self, targets: Sequence[Target], coordinates: Coordinates, covariance: Floats, modes: list[Floats]
    ) -> None:
        self.targets, self._coordinates = targets, coordinates
        supports = np.array([[prior.support for prior in target] for target in targets], dtype=float)
        low, high = coordinates.free(np.moveaxis(supports, -1, 0))
        self._means = np.vstack([np.clip(coordinates.centre, low, high), *modes])
        # A second mode is the prior's making, and may be much wider along the way that leads to it: by half
        # that way's length, up to 1.
        ways = [mode - coordinates.centre for mode in modes]
        wider = [covariance + np.outer(way, way) / max(way @ way, 4.0) for way in ways]
        self._covariances = np.array([covariance] * len(targets) + wider)
        shares = [1 / len(targets) for _ in targets] + [SECOND_MODES_SHARE / len(modes) for _ in modes]
        self._shares = np.array(shares) / sum(shares)

    def sample(
        self, surrogate: Callable[[Floats], Floats], rng: np.random.Generator, effort: Effort
    ) -> ImportanceSample:
        """``surrogate`` gives the log marginal likelihood at warped places."""
        count = DRAWS + DRAWS_EACH * (min(len(self.targets), MOST_TARGETS) + self._means.shape[1])
        count *= effort.start
        for _ in range(MOST_ATTEMPTS):
            sample = self._draw(count, surrogate, rng)
            self._adapt(sample)
            shortfall = effort.effective_size / sample.effective_sizes.min()
            if shortfall <= 1 or count == MOST_DRAWS:
                break
            count = min(int(count * min(MARGIN * shortfall, effort.growth)), MOST_DRAWS)
        return sample

    def _draw(
        self, count: int, surrogate: Callable[[Floats], Floats], rng: np.random.Generator
    ) -> ImportanceSample:
        roots = np.linalg.cholesky(self._covariances)
        standard = _student_sequence(count, self._means.shape[1], rng)
        component = resample(self._shares, count, rng)
        free = self._means[component] + np.einsum("sij,sj->si", roots[component], standard)
        free = free[np.all(np.abs(free) < FARTHEST, axis=1)]
        warped = self._coordinates.warp(free)

        log_proposal, log_marginal = self._log_density(free, roots), surrogate(warped)
        log_weights = log_priors(self.targets, self._coordinates, free) + (log_marginal - log_proposal)
        peaks = log_weights.max(axis=1)
        weights = np.exp(log_weights - peaks[:, None])
        totals = weights.sum(axis=1)
        log_evidence = peaks + np.log(totals / count)
        return ImportanceSample(
            free, warped, log_marginal, log_proposal, weights / totals[:, None], log_evidence
        )

    def _adapt(self, sample: ImportanceSample) -> None:
        """Move each target's component to its draws. The old covariance counts as size + 1 of them."""
        own, sizes = slice(len(self.targets)), sample.effective_sizes[:, None, None]
        self._means[own], covariances = moments(sample.free, sample.weights)
        trust = sizes / (sizes + sample.free.shape[1] + 1)
        self._covariances[own] = trust * covariances + (1 - trust) * self._covariances[own]

    def _log_density(self, free: Floats, roots: Floats) -> Floats:
        size = free.shape[1]
        density = np.zeros(len(free))
        for share, mean, whitener in zip(self._shares, self._means, np.linalg.inv(roots), strict=True):
            whitened = whitener @ (free - mean).T
            kernel = (1 + (whitened * whitened).sum(axis=0) / DEGREES) ** (-(DEGREES + size) / 2)
            density += share * whitener.diagonal().prod() * kernel
        constant = gammaln((DEGREES + size) / 2) - gammaln(DEGREES / 2) - size / 2 * np.log(DEGREES * np.pi)
        return np.asarray(np.log(density) + constant)


def _student_sequence(count: int, size: int, rng: np.random.Generator) -> Floats:
    """Standard multivariate t draws, any run of which is spread more evenly than independent ones would be.

    They come from a randomly shifted Kronecker sequence, whose steps are the square roots of primes.
    """
    dimensions = size + DEGREES // 2
    primes = (n for n in itertools.count(2) if all(n % factor for factor in range(2, math.isqrt(n) + 1)))
    steps = np.sqrt(list(itertools.islice(primes, dimensions)))
    uniform = np.maximum((rng.uniform(size=dimensions) + np.arange(count)[:, None] * steps) % 1, 1e-12)
    chi_square = -2 * np.log(uniform[:, size:].prod(axis=1, keepdims=True))
    return np.asarray(ndtri(uniform[:, :size]) / np.sqrt(chi_square / DEGREES))
