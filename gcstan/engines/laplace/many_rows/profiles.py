"""Each hyperparameter's posterior with the others held still, and importance sampling from their product.

Scales of different terms are nearly independent, so this works for dozens of them, and follows any shape.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from gcstan.arrays import Floats
from gcstan.engines.laplace.importance import moments
from gcstan.engines.laplace.many_rows.condensed import Condensed, Conditionals
from gcstan.engines.laplace.sampling import matched_normals

# An interval is halved while its error in the log density, times its height, exceeds this; at most so often.
TOLERANCE, MOST_HALVINGS = 0.1, 12
# Below the peak on the log scale: a node this deep has no mass, and none is taken to lie deeper than this.
DEPTH, FLOOR = 6, 1e4
# Each interval is sampled as this many flat pieces.
PIECES = 8
# The power of a profile that is sampled, which makes up for some dependence between hyperparameters.
TEMPERING = 0.9
# The first sample's draws, the effective number that is aimed for, and the most samples.
DRAWS, EFFECTIVE_SIZE, MOST_ATTEMPTS = 512, 400, 4
# Resampling may take a draw this many times as often as the average one, and still find fresh deviations.
SPARE = 2.0


@dataclass(frozen=True, eq=False)
class Profile:
    """A log density that is linear between ``nodes``, on the unconstrained scale."""

    nodes: Floats
    heights: Floats

    @property
    def complete(self) -> bool:
        return bool(self.heights[[0, -1]].max() < -DEPTH)

    @property
    def useful_nodes(self) -> Floats:
        """Where to begin when the others have moved a little: wherever there may be mass."""
        return self.nodes[np.convolve(self.heights > -2 * DEPTH, np.ones(3), "same") > 0]

    def quantiles(self, probabilities: Floats) -> Floats:
        return np.asarray(np.interp(probabilities, self._pieces[1], self._pieces[0]))

    def log_density(self, places: Floats) -> Floats:
        edges, cumulative = self._pieces
        densities = np.diff(cumulative) / np.diff(edges)
        return np.asarray(np.log(densities[np.searchsorted(edges[1:-1], places)]))

    @cached_property
    def _pieces(self) -> tuple[Floats, Floats]:
        count = len(self.nodes)
        edges = np.interp(np.linspace(0, count - 1, PIECES * (count - 1) + 1), np.arange(count), self.nodes)
        heights = np.interp((edges[:-1] + edges[1:]) / 2, self.nodes, self.heights)
        cumulative = np.append(0, np.cumsum(np.exp(TEMPERING * heights) * np.diff(edges)))
        return edges, cumulative / cumulative[-1]


def profile(model: Condensed, free: Floats, position: int, nodes: Floats) -> Profile:
    """Along one hyperparameter, from these nodes and as many more between them as it takes."""
    latent = model.space.latent
    own = latent.spec.hyperparameters[position]
    values = latent.values(free)

    def log_posterior(places: Floats) -> Floats:
        moved = np.tile(values, (len(places), 1))
        moved[:, position] = own.constrain(places)
        log_prior = own.prior.smoothed_logpdf(moved[:, position]) + own.log_jacobian(places)
        return model.conditionals(moved).log_marginal + log_prior

    return _refined(log_posterior, nodes)


def _refined(function: Callable[[Floats], Floats], nodes: Floats) -> Profile:
    found = function(nodes)
    for halvings in range(MOST_HALVINGS + 1):
        heights, widths = np.fmax(found - found.max(), -FLOOR), np.diff(nodes)
        bends = np.pad(np.abs(np.diff(np.diff(heights) / widths)), 1)
        errors = np.maximum(bends[:-1], bends[1:]) * widths / 8
        highest = np.minimum(np.maximum(heights[:-1], heights[1:]) + np.minimum(errors, DEPTH), 0)
        rough = np.flatnonzero(errors * np.exp(highest) > TOLERANCE)
        if not len(rough) or halvings == MOST_HALVINGS:
            break
        middles = nodes[rough] + widths[rough] / 2
        nodes, found = np.insert(nodes, rough + 1, middles), np.insert(found, rough + 1, function(middles))
    return Profile(nodes, heights)


class Sample(NamedTuple):
    """Draws of the hyperparameters. The weights' mean is p(y)."""

    free: Floats
    values: Floats
    log_weights: Floats
    conditionals: Conditionals

    @property
    def weights(self) -> Floats:
        return np.asarray(softmax(self.log_weights))

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights**2).sum())


def importance_sample(
    model: Condensed, profiles: Sequence[Profile], deviations: int, rng: np.random.Generator
) -> Sample:
    """With enough deviations for that many draws. A Gaussian copula learns any dependence between tries."""
    size, count = len(profiles), DRAWS if profiles else 1
    mean, root = np.zeros(size), np.eye(size)
    for _ in range(MOST_ATTEMPTS):
        # A Latin hypercube, so that every margin is evenly covered.
        standard = rng.permuted(np.tile(ndtri((np.arange(count) + 0.5) / count), (size, 1)), axis=1).T
        scores = mean + standard @ root.T
        log_copula = (scores**2 - standard**2).sum(axis=1) / 2 - np.log(root.diagonal()).sum()
        each = int(np.ceil(deviations * min(SPARE / count, 1)))
        normals = matched_normals(model.space.basis.shape[1], count * each, rng).T.reshape(count, each, -1)
        sample = _weighted(model, profiles, ndtr(scores), log_copula, normals)
        effective = sample.effective_size
        if not profiles or not effective < EFFECTIVE_SIZE:
            break
        (mean,), (covariance,) = moments(scores, sample.weights[None])
        # Few effective draws say little about many correlations, so the old ones count as size² draws.
        trust = effective / (effective + size**2)
        root = np.linalg.cholesky(trust * covariance + (1 - trust) * root @ root.T)
        count += DRAWS // 2
    return sample


def _weighted(
    model: Condensed, profiles: Sequence[Profile], uniform: Floats, log_proposal: Floats, normals: Floats
) -> Sample:
    free, values, log_weights = np.empty_like(uniform), np.empty_like(uniform), -log_proposal
    for j, (own, along) in enumerate(zip(model.space.latent.spec.hyperparameters, profiles, strict=True)):
        free[:, j] = places = along.quantiles(uniform[:, j])
        values[:, j] = own.constrain(places)
        log_weights += own.prior.logpdf(values[:, j]) + own.log_jacobian(places) - along.log_density(places)
    conditionals = model.conditionals(values, normals)
    return Sample(free, values, log_weights + conditionals.log_marginal, conditionals)
