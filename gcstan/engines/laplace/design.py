"""Where to evaluate the marginal likelihood: round the mode, at any second one, and where it is unsure."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.laplace.coordinates import Coordinates
from gcstan.engines.laplace.importance import Target, distinct

# From the centre on the free scale, at which each prior is looked at.
STEPS = np.arange(-400, 401) / 40
# With small counts, this α and a very low intercept can fit nearly as well as the mode.
TINY_ALPHA = 0.05
# In posterior standard deviations: the widest first design; how far that design sees; how far the other
# hyperparameters follow one that moves; and how far away a likelihood may still have levelled off.
WIDEST_DESIGN, SEEN, FOLLOWED, FARTHEST = 2.5, 3, 4, 20
# On the free scale, places nearer than this would find the same mode.
SAME_PLACE = 0.3
# On the log scale: a peak this far below the best holds no mass, and a prior this much higher than at the
# centre may outweigh a level likelihood.
DEEPEST_PEAK, PRIOR_GAIN = 8, 2
# A scale with at least this warped sd may be the prior's making. The data's own mode is then sought so far
# above it on the log scale, unless the prior there lies this much below the best.
LOOSE_SCALE, ABOVE, DEEPEST_TAIL = 0.2, (2.5, 5.0), 7


def quadratic_design(covariance: Floats) -> Floats:
    """Offsets that just fix a quadratic: both ends of each axis, and one between each pair of axes."""
    size = len(covariance)
    sd = np.sqrt(covariance.diagonal())
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    axes = (vectors * np.sqrt(eigenvalues)) @ vectors.T * sd * min(np.sqrt(size + 2), WIDEST_DESIGN)
    ends = [sign * axis for axis in axes for sign in (1, -1)]
    between = [(-1) ** (j + k) * (axes[j] + axes[k]) / np.sqrt(2) for j, k in combinations(range(size), 2)]
    return np.array(ends + between)


def possible_modes(targets: Sequence[Target], coordinates: Coordinates, covariance: Floats) -> list[Floats]:
    """Places on the free scale, far from the centre, that may hold a second mode.

    Each hyperparameter is moved alone, and the others follow part of the way by ``covariance`` (warped).
    """
    centre = coordinates.warp(coordinates.centre)
    free = coordinates.centre + STEPS[:, None]
    values, jacobians = coordinates.values(free), coordinates.log_jacobian(free)
    shifts = coordinates.warp(free) - centre
    places: list[Floats] = []
    for j, priors in enumerate(zip(*targets, strict=True)):
        sd = np.sqrt(covariance[j, j])
        away = np.abs(shifts[:, j]) / sd
        found = set()
        for prior, _ in distinct(priors):
            log_prior = prior.logpdf(values[:, j]) + jacobians[:, j]
            found |= _suspects(log_prior, away, sd if coordinates.scales[j] else None)
        for step in sorted(found):
            offset = covariance[j] / sd**2 * shifts[step, j] * min(1, FOLLOWED / away[step])
            offset[j] = shifts[step, j]
            place = coordinates.unwarp(centre + offset)
            if all(np.abs(place - other).max() > SAME_PLACE for other in places):
                places.append(place)
    gap = np.where(coordinates.alphas, coordinates.centre - np.log(TINY_ALPHA), 0)
    if np.any((gap > 1) & (gap < FARTHEST * np.sqrt(covariance.diagonal()))):
        places.append(coordinates.centre - gap)
    return places


def _suspects(log_prior: Floats, away: Floats, scale_sd: float | None) -> set[int]:
    """The steps at which a prior may make a mode. ``away`` is each step's distance in posterior sds.

    The likelihood is taken to fall only linearly beyond 2 sds (Huber's loss), to err towards looking.
    """
    fall = np.where(away < 2, away**2 / 2, 2 * away - 2)
    if scale_sd is not None:
        # At its flattest, the log-likelihood of a scale is quadratic in the variance.
        fall = np.minimum(fall, (np.expm1(2 * STEPS) / scale_sd) ** 2 / 8)
    score = log_prior - fall
    peaks = 1 + np.flatnonzero((score[1:-1] > score[:-2]) & (score[1:-1] >= score[2:]))
    found = set(peaks[(score[peaks] > score.max() - DEEPEST_PEAK) & (away[peaks] > SEEN)].tolist())
    # The likelihood may level off altogether, as it does in α when each row has its own effect.
    favourite = int(np.argmax(log_prior))
    if SEEN < away[favourite] < FARTHEST and log_prior[favourite] > log_prior[len(STEPS) // 2] + PRIOR_GAIN:
        found.add(favourite)
    if scale_sd is not None and scale_sd > LOOSE_SCALE:
        above = np.searchsorted(STEPS, ABOVE)
        found.update(above[log_prior[above] > score.max() - DEEPEST_TAIL].tolist())
    return found


def most_informative(covariances: Floats, count: int) -> list[int]:
    """The candidates whose evaluation, one after another, would remove most of the error at all of them."""
    covariances = covariances.copy()
    chosen = []
    for _ in range(count):
        variances = np.maximum(covariances.diagonal(), 0) + 1e-6
        best = int(np.argmax((covariances**2).sum(axis=0) / variances))
        covariances -= np.outer(covariances[best], covariances[best]) / variances[best]
        chosen.append(best)
    return list(dict.fromkeys(chosen))
