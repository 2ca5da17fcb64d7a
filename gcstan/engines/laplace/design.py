"""Where to evaluate the marginal likelihood: round the mode, at any second one, and where it is unsure."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.laplace.coordinates import Coordinates
from gcstan.engines.laplace.pool import Target, distinct

TINY_ALPHA = 0.05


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
    """Places on the line, far from the centre, at which some prior is high enough that it may make a mode.

    Each hyperparameter is moved alone, with the others following as ``covariance`` (warped) says. The
    likelihood is taken to fall much more slowly than a Gaussian's, so as to err towards looking.
    """
    centre = coordinates.warp(coordinates.centre)
    steps = np.arange(-400, 401) / 40
    line = coordinates.centre + steps[:, None]
    values, jacobians, shifts = (
        coordinates.values(line),
        coordinates.log_jacobian(line),
        coordinates.warp(line) - centre,
    )
    places: list[Floats] = []
    for j, priors in enumerate(zip(*targets, strict=True)):
        away = np.abs(shifts[:, j]) / np.sqrt(covariance[j, j])
        fall = np.where(away < 2, away**2 / 2, 2 * away - 2)
        if coordinates.scales[j]:
            # At its flattest, the log-likelihood is quadratic in the variance.
            fall = np.minimum(fall, np.expm1(2 * steps) ** 2 / (8 * covariance[j, j]))
        found = set()
        for prior, _ in distinct(priors):
            score = prior.logpdf(values[:, j]) + jacobians[:, j] - fall
            peaks = 1 + np.flatnonzero((score[1:-1] > score[:-2]) & (score[1:-1] >= score[2:]))
            found |= set(peaks[(score[peaks] > score.max() - 8) & (away[peaks] > 3)].tolist())
            # A heavy tail above a mode of the prior's own making may hide the mode that the data would make.
            far = int(np.searchsorted(steps, 2.5))
            if coordinates.scales[j] and score[far] + fall[far] > score.max() - 7 and covariance[j, j] > 0.05:
                found.add(far)
        for step in sorted(found):
            place = coordinates.unwarp(centre + covariance[j] * shifts[step, j] / covariance[j, j])
            if all(np.abs(place - other).max() > 0.3 for other in places):
                places.append(place)
    # With small counts, a tiny α and a very low intercept can fit nearly as well, and make a second mode.
    gap = np.where(coordinates.alphas, coordinates.centre - np.log(TINY_ALPHA), 0)
    if np.any((gap > 1) & (gap < 20 * np.sqrt(covariance.diagonal()))):
        places.append(coordinates.centre - gap)
    return np.array(places).reshape(len(places), len(centre))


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
