"""Each row's tilted distribution: its Gaussian marginal, with the true likelihood in place of its site."""

from functools import cache
from math import factorial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from gcstan.arrays import Floats, Ints
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood

# Evaluations of the likelihood in one call, which bounds the scratch memory.
CHUNK = 200_000
# A row starts with 3 nodes, with 5 if its sd or its leverage is above these, and with 9 above this sd.
NARROW_SD, SLIGHT_LEVERAGE, WIDE_SD = 0.06, 0.02, 0.25
# With fewer rows, calls cost more than nodes do, so all start with 9.
FEW_ROWS = 200
# The trapezoid rule's range in sds, beyond which a normal has no mass to 11 digits.
REACH = 7


class Marginals(NamedTuple):
    """Each row's Gaussian η. In z = (η − mean)/sd, one replicate's site is slope·z − leverage·z²/2."""

    mean: Floats
    sd: Floats
    slope: Floats
    leverage: Floats
    dispersion: Floats | None


class Tilted(NamedTuple):
    """One value a row. The moments are of η standardised by its Gaussian marginal."""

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


def log_ratios(
    likelihood: Likelihood, marginals: Marginals, rows: Ints, z: Floats
) -> tuple[Floats, Floats, Floats]:
    """At these nodes: the log of likelihood over site, the log-likelihood, and the power it is taken to."""
    part = likelihood.take(rows)
    parameters = Parameters(marginals.mean[rows] + marginals.sd[rows] * z, marginals.dispersion)
    values, power = np.maximum(part.log_likelihood_many(parameters), -1e100), np.minimum(part.weights, 1)
    return power * values - z * (marginals.slope[rows] - marginals.leverage[rows] * z / 2), values, power


def tilt(likelihood: Likelihood, marginals: Marginals) -> Tilted:
    """Integrate each row by the coarsest rule that resolves it."""
    tiers = np.where(
        marginals.sd > WIDE_SD, 2, (marginals.sd > NARROW_SD) | (marginals.leverage > SLIGHT_LEVERAGE)
    )
    if len(tiers) < FEW_ROWS:
        tiers[:] = 2
    result = np.empty((len(Tilted._fields), len(tiers)))
    for tier, rule in enumerate(RULES):
        chosen = np.flatnonzero(tiers == tier)
        step = CHUNK // len(rule.nodes)
        for start in range(0, len(chosen), step):
            rows = chosen[start : start + step]
            tilted = _integrate(rule, *log_ratios(likelihood, marginals, rows, rule.nodes[:, None]))
            result[:, rows] = tilted
            tiers[rows[tilted.roughness > 1]] += 1
    return Tilted(*result)


def _integrate(rule: Rule, log_ratio: Floats, values: Floats, power: Floats) -> Tilted:
    peak = log_ratio.max(axis=0)
    ratio = np.exp(log_ratio - peak)
    mass = rule.weights @ ratio
    ratio /= mass
    log_mass = peak + np.log(mass)
    mean, second, third = (rule.weights * rule.nodes ** np.arange(1, 4)[:, None]) @ ratio
    square = mean * mean
    variance = second - square
    third_cumulant = third - mean * (3 * variance + square)

    best = values.max(axis=0)
    below = values - best
    weighted = ratio * below
    shortfall = rule.weights @ weighted
    log_replicate_mass = log_mass
    if np.any(power < 1):
        rest = rule.weights @ (ratio * np.exp((1 - power) * below))
        log_replicate_mass = log_mass + (1 - power) * best + np.log(rest)
    return Tilted(
        log_mass,
        mean,
        variance,
        third_cumulant,
        best + shortfall,
        rule.weights @ (weighted * below) - shortfall**2,
        best + np.log(rule.weights @ (ratio * np.exp(below))),
        log_replicate_mass,
        np.abs(rule.checks @ ratio).sum(axis=0),
    )
