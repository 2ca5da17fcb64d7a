"""Each row's tilted distribution: its Gaussian marginal, with the true likelihood in place of its site."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from math import factorial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from scipy.linalg import khatri_rao

from gcstan.arrays import Floats, Ints
from gcstan.engines.laplace import small
from gcstan.families.base import Parameters
from gcstan.latent.factors import Factors

# Evaluations of the likelihood in one call, which bounds the scratch memory.
CHUNK = 200_000
# A row starts with 3 nodes, with 5 if its sd or its leverage is above these, and with 9 above this sd.
NARROW_SD, SLIGHT_LEVERAGE, WIDE_SD = 0.06, 0.02, 0.25
# A further predictor has 3 nodes, 5 and 7 above these sds, and 15 where those are too few.
FURTHER_SDS = (0.2, 0.6)
# With fewer rows, calls cost more than nodes do, so all start with 9.
FEW_ROWS = 200
# The trapezoid rule's range in sds, beyond which a normal has no mass to 11 digits.
REACH = 7


class Marginals(NamedTuple):
    """Each row's Gaussian predictors, mean + root·z. One replicate's site is slope·z − z′·leverage·z/2."""

    mean: Floats
    root: Floats
    slope: Floats
    leverage: Floats
    parameters: Callable[[Sequence[Floats]], Parameters]
    # The root is triangular in this order of the predictors, so the first ones take few distinct values.
    order: list[int]


class Tilted(NamedTuple):
    """For each row. The moments are of z: a vector, a matrix and a cube."""

    log_mass: Floats
    mean: Floats
    variance: Floats
    third_cumulant: Floats
    mean_log_likelihood: Floats
    variance_log_likelihood: Floats
    log_mean_likelihood: Floats
    # The mass with one whole replicate's likelihood, which differs for a row of weight below 1.
    log_replicate_mass: Floats
    # Above 1 where even the finest rule does not resolve the likelihood.
    roughness: Floats


class Rule(NamedTuple):
    """Nodes and weights for a standard normal, and two sums that vanish when the rule is fine enough."""

    nodes: Floats
    weights: Floats
    checks: Floats


@cache
def gauss_rule(count: int, tolerance: float = np.inf) -> Rule:
    """Checked by the two highest Hermite coefficients that it can see."""
    nodes, weights = hermite_e.hermegauss(count)
    weights /= weights.sum()
    norms = np.sqrt([[factorial(degree)] for degree in range(count)[-2:]])
    return Rule(nodes, weights, hermite_e.hermevander(nodes, count - 1).T[-2:] * weights / norms / tolerance)


def _even_rule(count: int, tolerance: float) -> Rule:
    """The trapezoid rule, which copes better with an edge. Checked against every second node."""
    nodes = np.linspace(-REACH, REACH, count)
    weights = np.exp(-(nodes**2) / 2)
    weights /= weights.sum()
    alternating = weights * (-1.0) ** np.arange(count) / tolerance
    return Rule(nodes, weights, np.array([alternating, alternating * nodes]))


# From coarse to fine, each with the size of check above which a row goes on to the next.
RULES = gauss_rule(3), gauss_rule(5, 0.05), gauss_rule(9, 0.02), _even_rule(29, 0.02), _even_rule(113, 0.1)
FURTHER_RULES = gauss_rule(3), gauss_rule(5), gauss_rule(7, 0.05), gauss_rule(15, 0.1)


class _Grid(NamedTuple):
    """A product of rules. Its nodes broadcast, so the costly family is not evaluated for each zero part."""

    axes: list[Floats]
    weights: Floats
    # Two for each predictor.
    checks: Floats
    # The weights times each z_a, each z_a z_b and each z_a z_b z_c.
    monomials: Floats


def axes_of(rules: Sequence[Rule], trailing: int = 1) -> list[Floats]:
    """Each rule's nodes on an axis of its own, with the first innermost."""
    return [rule.nodes.reshape(-1, *[1] * (trailing + j)) for j, rule in enumerate(rules)]


def weights_of(rules: Sequence[Rule]) -> Floats:
    """For those axes, flat."""
    weights: Floats = np.ones(1)
    for rule in rules:
        weights = np.outer(rule.weights, weights).ravel()
    return weights


@cache
def _grid(tier: int, further: int, count: int) -> _Grid:
    rules = [RULES[tier], *[FURTHER_RULES[further]] * (count - 1)]
    z, weights = np.reshape(np.broadcast_arrays(*axes_of(rules)), (count, -1)), weights_of(rules)
    checks = [
        weights_of([*rules[:j], rule._replace(weights=check), *rules[j + 1 :]])
        for j, rule in enumerate(rules)
        for check in rule.checks
    ]
    powers = [z, khatri_rao(z, z), khatri_rao(z, khatri_rao(z, z))]
    return _Grid(axes_of(rules), weights, np.array(checks), weights * np.vstack(powers))


def log_ratios(
    factors: Factors, marginals: Marginals, rows: Ints, z: Sequence[Floats]
) -> tuple[Floats, Floats, Floats]:
    """At these nodes: the log of likelihood over site, the log-likelihood, and the power it is taken to."""
    part, order, site = factors.take(rows), marginals.order, np.zeros(1)
    mean, root, slope, leverage = (array.take(rows, axis=-1) for array in marginals[:4])
    links = [small.affine(mean[j], root[j], z, order[: order.index(j) + 1]) for j in range(len(z))]
    for j, own in enumerate(z):
        site = site + own * (small.affine(slope[j], -leverage[j], z, range(j)) - leverage[j, j] * (own / 2))
    values = np.maximum(part.log_likelihood_many(marginals.parameters(links)), -1e100)
    power = np.minimum(part.weights, 1)
    return power * values - site, values, power


def tilt(factors: Factors, marginals: Marginals) -> Tilted:
    """Integrate each row by the coarsest rule that resolves it."""
    count, size = marginals.mean.shape
    sd, slight = small.norm(marginals.root[:, 0]), small.norm(marginals.leverage) <= SLIGHT_LEVERAGE
    tiers = np.where(sd > WIDE_SD, 2, (sd > NARROW_SD) | ~slight)
    if size < FEW_ROWS:
        tiers[:] = 2
    further = np.digitize(np.abs(marginals.root[:, 1:]).max(axis=(0, 1), initial=0), FURTHER_SDS)
    shapes = {"mean": (count,), "variance": (count,) * 2, "third_cumulant": (count,) * 3}
    result = Tilted(*(np.empty((*shapes.get(name, ()), size)) for name in Tilted._fields))
    for tier, kind in product(range(len(RULES)), range(len(FURTHER_RULES) if count > 1 else 1)):
        if not len(chosen := np.flatnonzero((tiers == tier) & (further == kind))):
            continue
        grid = _grid(tier, kind, count)
        step = max(CHUNK // len(grid.weights), 1)
        for start in range(0, len(chosen), step):
            rows = chosen[start : start + step]
            tilted, own, others = _integrate(grid, *log_ratios(factors, marginals, rows, grid.axes))
            for whole, part in zip(result, tilted, strict=True):
                whole[..., rows] = part
            tiers[rows[own > 1]] += 1
            further[rows[others > 1]] = len(FURTHER_RULES) - 1
    return result


def _integrate(
    grid: _Grid, log_ratio: Floats, values: Floats, power: Floats
) -> tuple[Tilted, Floats, Floats]:
    """With the roughness in η and in the further predictors."""
    log_ratio, values = (array.reshape(len(grid.weights), -1) for array in (log_ratio, values))
    peak = log_ratio.max(axis=0)
    ratio = np.exp(log_ratio - peak)
    mass = grid.weights @ ratio
    ratio /= mass
    log_mass = peak + np.log(mass)
    count, moments = len(grid.axes), grid.monomials @ ratio
    mean, second, third = moments[:count], moments[count : count + count**2], moments[count + count**2 :]
    square = mean * mean[:, None]
    variance = second.reshape(square.shape) - square
    # Adding its two rotations makes this symmetric.
    lower = mean[:, None, None] * (variance + square / 3)
    third_cumulant = third.reshape(lower.shape) - lower - lower.swapaxes(0, 1) - lower.swapaxes(0, 2)

    best = values.max(axis=0)
    below = values - best
    weighted = ratio * below
    shortfall = grid.weights @ weighted
    log_replicate_mass = log_mass
    if np.any(power < 1):
        rest = grid.weights @ (ratio * np.exp((1 - power) * below))
        log_replicate_mass = log_mass + (1 - power) * best + np.log(rest)
    checks = np.abs(grid.checks @ ratio)
    own, others = checks[0] + checks[1], checks[2:].sum(axis=0)
    tilted = Tilted(
        log_mass,
        mean,
        variance,
        third_cumulant,
        best + shortfall,
        grid.weights @ (weighted * below) - shortfall**2,
        best + np.log(grid.weights @ (ratio * np.exp(below))),
        log_replicate_mass,
        np.maximum(own, others),
    )
    return tilted, own, others


def along(cubes: Floats, directions: Floats) -> Floats:
    """Each row's third cumulant in a direction of z."""
    return small.times(small.times(small.times(cubes, directions), directions), directions)
