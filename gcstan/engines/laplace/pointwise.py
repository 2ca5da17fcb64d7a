"""Each row's share of DIC, WAIC, CPO and PIT, with its predictor and the hyperparameters integrated out."""

from itertools import product

import numpy as np
from scipy.special import ndtr

from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Pointwise
from gcstan.engines.laplace.propagation import RowSummaries
from gcstan.engines.laplace.quadrature import gauss_rule
from gcstan.engines.laplace.small import diagonal
from gcstan.engines.laplace.surrogate import Surrogate
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.latent.model import LatentModel

# A row's leave-one-out figures are marked unreliable if leaving it out moves its predictor by this many
# standard deviations, or moves this share of the hyperparameters' posterior.
FARTHEST_CAVITY = 6.0
LARGEST_SHIFT = 0.6
# Nodes × rows that are worked on at once.
BLOCK = 200_000
# The PIT takes the dispersion as fixed within slices of its posterior, of about this sd on the log scale.
SLICE, MOST_SLICES = 0.15, 4
# By the larger of a cavity's variance and its site's curvature, the cdf is straight, nearly so or curved, and
# takes so many Gauss nodes; or else it is a step.
FLAT, STRAIGHT, CURVED = 0.003, 0.03, 1.0
NODES = (1, 2, 5)
# Nodes across a step, from so many of its widths below it to so many above, and within so many sds.
STEP_NODES, BELOW, ABOVE, REACH = 12, 6, 5, 4.5


def integrate_rows(surrogate: Surrogate, free: Floats, weights: Floats, *, pit: bool) -> Pointwise:
    """By a rule with these nodes and weights, for every row of the specification."""
    latent = surrogate.latent
    count = len(latent.likelihood.counts)
    mixes = surrogate.row_interpolant.weights(surrogate.coordinates.warp(free))
    step = max(1, BLOCK // max(mixes.shape))
    parts = []
    for start in range(0, count, step):
        where = slice(start, min(start + step, count))
        fields = ([kept[..., where] for kept in field] for field in zip(*surrogate.rows, strict=True))
        rows = RowSummaries(*(np.tensordot(mixes, np.array(field, dtype=float), 1) for field in fields))
        parts.append(_mix(surrogate, np.arange(start, where.stop), rows, free, weights, pit))
    return for_every_row(latent, np.hstack(parts))


def for_every_row(latent: LatentModel, fields: Floats) -> Pointwise:
    """From fields × the distinct observed rows."""
    if fields.shape[1] == len(latent.spec.data):
        return Pointwise(*fields)
    whole = np.full((len(fields), len(latent.spec.data)), np.nan)
    whole[:, latent.spec.likelihood.observed] = fields[:, latent.merged_into]
    return Pointwise(*whole)


def _mix(
    surrogate: Surrogate, positions: Ints, rows: RowSummaries, free: Floats, weights: Floats, pit: bool
) -> Floats:
    """``rows`` has the nodes on its first axis."""
    mean = weights @ rows.mean_log_likelihood
    variance = weights @ (
        np.maximum(rows.variance_log_likelihood, 0) + (rows.mean_log_likelihood - mean) ** 2
    )
    best, worst = rows.log_mean_likelihood.max(axis=0), rows.log_cpo.min(axis=0)
    log_mean = best + np.log(weights @ np.exp(rows.log_mean_likelihood - best))
    # Without a row, a node's weight is divided by the probability that it gave that row.
    without = weights[:, None] * np.exp(worst - rows.log_cpo)
    total = without.sum(axis=0)
    without /= total
    log_cpo = np.minimum(worst - np.log(total), 0)

    latent, propagation = surrogate.latent, surrogate.propagation
    share, kept = propagation.share[positions], np.tensordot(weights, rows.weight, 1)
    slope = share * np.tensordot(weights, rows.slope[:, : latent.stacking.count], 1)
    curvature = share * np.abs(diagonal(latent.stacking.curvatures(propagation.weights(kept))))

    def cavity(nodes: Ints | slice) -> tuple[Floats, Floats, Floats, Floats]:
        """Each predictor's mean and sd over these nodes, and the site in its z: slope·z − curvature·z²/2."""
        own = without[nodes, None] + 1e-300
        own /= own.sum(axis=0)
        centre = (own * rows.cavity_mean[nodes]).sum(axis=0)
        spread = np.exp(rows.log_cavity_variance[nodes]) + (rows.cavity_mean[nodes] - centre) ** 2
        sd = np.sqrt((own * spread).sum(axis=0))
        return centre, sd, (slope - curvature * centre) * sd, curvature * sd**2

    whole = cavity(slice(None))
    unreliable = ~(np.abs(whole[2]) / (1 + whole[3]) < FARTHEST_CAVITY).all(axis=0)
    unreliable |= np.abs(without - weights[:, None]).sum(axis=0) / 2 > LARGEST_SHIFT
    below = np.full(len(positions), 0.0 if pit else np.nan)
    slices = _slices(surrogate, free, weights) if pit else []
    likelihood, links = latent.likelihood.take(positions), propagation.links[:, positions]
    # The further predictors matter less, so each takes just its mean ± 1 sd.
    corners = list(product([0], *[(-1, 1)] * (len(links) - 1)))
    for nodes, dispersion in slices:
        centre, sd, *site = whole if len(slices) == 1 else cavity(nodes)
        for corner in corners:
            middle = latent.parameters(dispersion, list(links + centre + sd * np.array(corner)[:, None]))
            found = probability_below(likelihood, middle, sd[0], site[0][0], site[1][0])
            below += without[nodes].sum(axis=0) * found / len(corners)
    below = np.minimum(below, -np.expm1(log_cpo))
    return np.array(
        [mean, variance, log_mean, log_cpo, below, np.minimum(below + np.exp(log_cpo), 1), unreliable]
    )


def _slices(surrogate: Surrogate, free: Floats, weights: Floats) -> list[tuple[Ints, Floats]]:
    """Sets of nodes with a like dispersion, each with its geometric mean."""
    if surrogate.latent.spec.dispersion is None:
        return [(np.arange(len(free)), np.empty(0))]
    along = np.log(surrogate.latent.spec.dispersion_in(surrogate.coordinates.values(free))[:, 0])
    sd = np.sqrt(weights @ (along - weights @ along) ** 2)
    sets = np.array_split(np.argsort(along), min(int(sd / SLICE) + 1, MOST_SLICES, len(free)))
    return [(nodes, np.exp([np.average(along[nodes], weights=weights[nodes] + 1e-300)])) for nodes in sets]


def probability_below(
    likelihood: Likelihood, middle: Parameters, sd: Floats, slope: Floats, curvature: Floats
) -> Floats:
    """P(Y < y), with η drawn from its cavity, about the ``middle``."""
    below = np.empty(len(sd))
    tiers = np.digitize(np.maximum(curvature, sd**2), [FLAT, STRAIGHT, CURVED])
    for tier in np.flatnonzero(np.bincount(tiers)):
        own = np.flatnonzero(tiers == tier)
        if tier < len(NODES):
            rule = gauss_rule(NODES[tier])
            z, weights = rule.nodes[:, None], rule.weights[:, None]
        else:
            z, weights = _across_step(slope[own] / curvature[own], curvature[own] ** -0.5)
        parameters = middle.of_rows(own)._replace(eta=middle.eta[own] + sd[own] * z)
        below[own] = (weights * likelihood.take(own).below(parameters)).sum(axis=0)
    return below


def _across_step(middle: Floats, width: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights for a standard normal, for an integrand that changes only near ``middle``."""
    low, high = np.clip([middle - BELOW * width, middle + ABOVE * width], -REACH, REACH)
    z = np.linspace(low, high, STEP_NODES)
    weights = np.exp(-(z**2) / 2) * (z[1] - z[0]) / np.sqrt(2 * np.pi)
    # The ends take the tails, and the inner nodes keep the trapezoid rule's accuracy.
    weights[0] = ndtr((z[0] + z[1]) / 2)
    weights[-1] = np.maximum(1 - weights[:-1].sum(axis=0), 0)
    return z, weights / weights.sum(axis=0)
