"""Importance sampling of the hyperparameters: one pool of draws, weighted for each choice of priors."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, ndtri

from gcstan.arrays import Floats, Ints
from gcstan.engines.laplace.coordinates import Coordinates
from gcstan.priors.base import Density

# One prior for each hyperparameter.
type Target = tuple[Density, ...]

# Of the proposal's t distributions; even.
DEGREES = 4
SCOUTS_SHARE = 0.15
TEMPERING = 0.6
# Beyond this on the line, values overflow or meet their bounds in floating point.
FARTHEST = 30.0


@dataclass(frozen=True, eq=False)
class Pool:
    """Draws on the line, with their interpolated log marginal likelihood."""

    line: Floats
    heights: Floats
    # Targets × draws. Each row sums to 1.
    weights: Floats
    log_proposal: Floats
    # Each target's log p(y).
    log_evidence: Floats

    @cached_property
    def effective_sizes(self) -> Floats:
        return np.asarray(1 / (self.weights**2).sum(axis=1))

    def tempered(self, targets: int | slice, bonus: Floats | float = 0.0) -> Floats:
        """Weights for the posterior times exp(bonus), raised to a power so that they reach into its tails."""
        boost = np.exp(TEMPERING * bonus - (1 - TEMPERING) * self.log_proposal)
        weights = self.weights[targets] ** TEMPERING * boost
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def log_priors(targets: Sequence[Target], coordinates: Coordinates, line: Floats) -> Floats:
    """Targets × places, on the line. A prior that several targets share is evaluated once."""
    values = coordinates.values(line)
    result = np.tile(coordinates.log_jacobian(line).sum(axis=1), (len(targets), 1))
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


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + rng.uniform()) / count * cumulative[-1], "right")


def moments(places: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the places under each row of weights."""
    means = weights @ places
    pairs = zip(weights, means, strict=True)
    return means, np.array([(row * (places - mean).T) @ (places - mean) for row, mean in pairs])


class Proposal:
    """A mixture of Student t's: one that follows each target, and fixed scouts where a second mode may be."""

    def __init__(
        self, targets: Sequence[Target], coordinates: Coordinates, covariance: Floats, scouts: Floats
    ) -> None:
        self._targets, self._coordinates = targets, coordinates
        supports = np.array([[prior.support for prior in target] for target in targets], dtype=float)
        low, high = (coordinates.line(supports.reshape(len(targets), -1, 2)[..., end]) for end in (0, 1))
        self._means = np.vstack([np.clip(coordinates.centre, low, high), scouts])
        # A second mode is the prior's making, and may be much wider along the way that leads to it.
        offsets = [(scout - coordinates.centre) for scout in scouts]
        spread = [covariance + np.outer(way, way) / max(way @ way, 4.0) for way in offsets]
        self._covariances = np.array([covariance] * len(targets) + spread)
        shares = [
            np.full(len(targets), 1 / len(targets)),
            np.full(len(scouts), SCOUTS_SHARE) / len(offsets or [0]),
        ]
        self._shares = np.concatenate(shares) / np.concatenate(shares).sum()

    def draw(self, count: int, surface: Callable[[Floats], Floats], rng: np.random.Generator) -> Pool:
        """Draw and weight a pool, and move each target's component to where its weight lies."""
        size = self._means.shape[1]
        roots = np.linalg.cholesky(self._covariances)
        standard = _student_sequence(count, size, rng)
        component = resample(self._shares, len(standard), rng)
        line = self._means[component] + np.einsum("sij,sj->si", roots[component], standard)
        line = line[np.all(np.abs(line) < FARTHEST, axis=1)]

        log_proposal, heights = self._log_density(line, roots), surface(line)
        log_weights = log_priors(self._targets, self._coordinates, line) + (heights - log_proposal)
        peaks = log_weights.max(axis=1)
        weights = np.exp(log_weights - peaks[:, None])
        totals = weights.sum(axis=1)
        pool = Pool(
            line, heights, weights / totals[:, None], log_proposal, peaks + np.log(totals / len(standard))
        )

        means, covariances = moments(line, pool.weights)
        trust = (pool.effective_sizes / (pool.effective_sizes + size + 1))[:, None, None]
        own = slice(len(self._targets))
        self._means[own] = means
        self._covariances[own] = trust * covariances + (1 - trust) * self._covariances[own]
        return pool

    def _log_density(self, line: Floats, roots: Floats) -> Floats:
        size = line.shape[1]
        density = np.zeros(len(line))
        for share, mean, whitener in zip(self._shares, self._means, np.linalg.inv(roots), strict=True):
            whitened = whitener @ (line - mean).T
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
