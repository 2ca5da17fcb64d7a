"""Hyperparameters from the importance sample, and coefficients from the Gaussian that goes with them."""

from bisect import insort
from operator import itemgetter

import numpy as np
from scipy.special import ndtri

from gcstan.arrays import Floats, Ints
from gcstan.engines.laplace.averages import Averages

# Draws share a covariance when their hyperparameters have no more than this spread when free. The first
# split goes where the variances are largest. The second keeps a small scale from borrowing a large one's
# covariance, as far as the model's size makes factorising affordable.
FINE_SPREAD, FINE_GROUPS = 0.2, 24
COARSE_SPREAD, MOST_GROUPS, MOST_WORK = 0.4, 600, 1_000_000
# Numbers in one block of draws, which bounds the scratch memory, unless that leaves fewer draws than this.
BLOCK, SMALLEST_BLOCK = 250_000, 48
# Matching moments distorts the tails of fewer draws than this, and is too slow for more coefficients.
FEWEST_MATCHED, LARGEST_MATCHED = 30, 100


def joint_draws(
    averages: Averages, target: int, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws × coefficients and draws × hyperparameters, in random order.

    They come in pairs that mirror each other about the conditional mean, so that means have little noise.
    """
    surrogate = averages.surrogate
    latent, coordinates, interpolant = surrogate.latent, surrogate.coordinates, surrogate.interpolant
    pairs = (count + 1) // 2
    chosen = averages.resample(target, pairs, rng)
    free = averages.sample.free[chosen]
    warped = averages.sample.warped[chosen]
    mixes = interpolant.weights(warped)

    site_means = averages.point_means - [point.cluster_shift for point in surrogate.points]

    slots = rng.permutation(2 * pairs).reshape(2, pairs)
    coefficients = np.empty((2 * pairs, latent.size))
    squares = averages.values[chosen] ** 2
    # Where the data say little, a variance is the square of its scale. So large scales count for more, and
    # a group is represented by their root mean square.
    importance = np.max(squares / squares.mean(axis=0), axis=1, where=coordinates.scales, initial=1.0)
    groups = _split([np.arange(pairs)], free, importance, FINE_SPREAD, FINE_GROUPS)
    affordable = min(MOST_GROUPS, MOST_WORK // (latent.size + len(latent.likelihood.weights)))
    for group in _split(groups, free, np.ones(pairs), COARSE_SPREAD, affordable):
        middle = coordinates.unwarp(warped[group].mean(axis=0))
        middle = np.where(coordinates.scales, np.log(squares[group].mean(axis=0)) / 2, middle)
        place = coordinates.warp(middle)
        values = coordinates.values(middle)
        sites = surrogate.propagation.proper(values, surrogate.sites(place))
        precision, move = surrogate.propagation.gaussian(latent.prior.weights(values), sites)
        # Solving for the mean shrinks an effect to nothing with its scale, which interpolating it does not.
        # Only the change within the group is interpolated.
        centre = surrogate.propagation.reference + move - interpolant.weights(place[None])[0] @ site_means
        for block in np.array_split(
            group, -(-len(group) // max(SMALLEST_BLOCK, BLOCK // max(latent.size, 1)))
        ):
            deviations = precision.deviations(matched_normals(latent.size, len(block), rng)).T.copy()
            means = mixes[block] @ averages.point_means
            means += centre
            coefficients[slots[0, block]] = means + deviations
            coefficients[slots[1, block]] = np.subtract(means, deviations, out=means)
    hyperparameters = np.empty((2 * pairs, free.shape[1]))
    hyperparameters[slots] = averages.values[chosen]
    return coefficients[:count], hyperparameters[:count]


def marginal_draws(
    averages: Averages, target: int, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws × linear coefficients, each right alone in the data's units, and draws × hyperparameters."""
    chosen = averages.resample(target, count, rng)
    means, sds = averages.linear_moments
    normals = rng.permutation(ndtri((np.arange(count) + 0.5) / count))
    reported = means[chosen] + sds[chosen] * normals[:, None]
    return np.linalg.solve(averages.surrogate.latent.prior.to_reported, reported.T).T, averages.values[chosen]


def _split(groups: list[Ints], free: Floats, importance: Floats, spread: float, most: int) -> list[Ints]:
    """Split the draws, the most varied group first, at the mean of its most varied hyperparameter."""

    def described(group: Ints) -> tuple[float, Ints, Floats]:
        variances = free[group].var(axis=0)
        return float(importance[group].sum() * (variances.max(initial=0) - spread**2)), group, variances

    entries = sorted(map(described, groups), key=itemgetter(0))
    while len(entries) < most and entries[-1][0] > 0:
        _, group, variances = entries.pop()
        along = free[group, variances.argmax()]
        for half in (group[along <= along.mean()], group[along > along.mean()]):
            insort(entries, described(half), key=itemgetter(0))
    return [group for _, group, _ in entries]


def matched_normals(size: int, count: int, rng: np.random.Generator) -> Floats:
    """Standard normals, with as much of their sample covariance made exact as their number allows."""
    normals = rng.standard_normal((size, count))
    if count >= FEWEST_MATCHED + 2 * size and size <= LARGEST_MATCHED:
        return np.asarray(np.linalg.inv(np.linalg.cholesky(normals @ normals.T / count)) @ normals)
    if count >= FEWEST_MATCHED:
        normals /= np.sqrt(np.einsum("ij,ij->i", normals, normals) / count)[:, None]
    return normals
