"""Where to evaluate the marginal likelihood: round the mode, at any second one, and where it is unsure."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.laplace.coordinates import Coordinates
from gcstan.engines.laplace.pool import Target, distinct

# From the centre along the line, at which each prior is looked at.
STEPS = np.arange(-400, 401) / 40
TINY_ALPHA = 0.05
# In posterior standard deviations: how far away a likelihood may still have levelled off.
FARTHEST = 20


def quadratic_design(covariance: Floats) -> Floats:
    """Offsets that just fix a quadratic: both ends of each axis, and one between each pair of axes."""
    size = len(covariance)
    sd = np.sqrt(covariance.diagonal())
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    axes = (vectors * np.sqrt(eigenvalues)) @ vectors.T * sd * min(np.sqrt(size + 2), 2.5)
    ends = [sign * axis for axis in axes for sign in (1, -1)]
    between = [(-1) ** (j + k) * (axes[j] + axes[k]) / np.sqrt(2) for j, k in combinations(range(size), 2)]
    return np.array(ends + between)


def scout_places(targets: Sequence[Target], coordinates: Coordinates, covariance: Floats) -> Floats:
    """Places on the line, far from the centre, that may hold a second mode.

    Each hyperparameter is moved alone, and the others follow part of the way by ``covariance`` (warped).
    """
    centre = coordinates.warp(coordinates.centre)
    line = coordinates.centre + STEPS[:, None]
    values, jacobians = coordinates.values(line), coordinates.log_jacobian(line)
    shifts = coordinates.warp(line) - centre
    places: list[Floats] = []
    for j, priors in enumerate(zip(*targets, strict=True)):
        sd = np.sqrt(covariance[j, j])
        away = np.abs(shifts[:, j]) / sd
        found = set()
        for prior, _ in distinct(priors):
            log_prior = prior.logpdf(values[:, j]) + jacobians[:, j]
            found |= _suspects(log_prior, away, sd if coordinates.scales[j] else None)
        for step in sorted(found):
            offset = covariance[j] / sd**2 * shifts[step, j] * min(1, 4 / away[step])
            offset[j] = shifts[step, j]
            place = coordinates.unwarp(centre + offset)
            if all(np.abs(place - other).max() > 0.3 for other in places):
                places.append(place)
    # With small counts, a tiny α and a very low intercept can fit nearly as well.
    gap = np.where(coordinates.alphas, coordinates.centre - np.log(TINY_ALPHA), 0)
    if np.any((gap > 1) & (gap < FARTHEST * np.sqrt(covariance.diagonal()))):
        places.append(coordinates.centre - gap)
    return np.array(places).reshape(len(places), len(centre))


def _suspects(log_prior: Floats, away: Floats, scale_sd: float | None) -> set[int]:
    """The steps at which a prior may make a mode. ``away`` is each step's distance in posterior sds.

    The likelihood is taken to fall much more slowly than a Gaussian's, so as to err towards looking.
    """
    fall = np.where(away < 2, away**2 / 2, 2 * away - 2)
    if scale_sd is not None:
        # At its flattest, the log-likelihood of a scale is quadratic in the variance.
        fall = np.minimum(fall, (np.expm1(2 * STEPS) / scale_sd) ** 2 / 8)
    score = log_prior - fall
    peaks = 1 + np.flatnonzero((score[1:-1] > score[:-2]) & (score[1:-1] >= score[2:]))
    found = set(peaks[(score[peaks] > score.max() - 8) & (away[peaks] > 3)].tolist())
    # The likelihood may level off altogether, as it does in α when each row has its own effect.
    favourite = int(np.argmax(log_prior))
    if 3 < away[favourite] < FARTHEST and log_prior[favourite] > log_prior[len(STEPS) // 2] + 2:
        found.add(favourite)
    # A heavy tail above a mode of the prior's own making may hide the mode that the data would make.
    above = int(np.searchsorted(STEPS, 2.5))
    if scale_sd is not None and scale_sd > 0.2 and log_prior[above] > score.max() - 7:
        found.add(above)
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
