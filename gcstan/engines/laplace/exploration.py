"""Explore the hyperparameters' posterior: a surrogate of the marginal likelihood, times their exact priors.

Points are added where the posterior has mass and the surrogate is unsure, until it is sure everywhere that
matters. Priors only weight the surrogate, so one exploration serves any number of them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.draws import resample
from gcstan.engines.laplace.averages import Averages
from gcstan.engines.laplace.design import most_informative, possible_modes, quadratic_design
from gcstan.engines.laplace.importance import (
    FINAL,
    PILOT,
    ImportanceSample,
    Proposal,
    Target,
    log_priors,
    moments,
)
from gcstan.engines.laplace.surrogate import Surrogate
from gcstan.latent.mode import find_mode
from gcstan.latent.model import LatentModel

# In posterior sds. The mode only centres the first design, so it may be rough.
MODE_TOLERANCE = 0.7
# A far point whose log posterior is this much below the mode's can hold no mass that matters.
NEGLIGIBLE_DEPTH = 12
# The root mean square error of the log marginal likelihood that is aimed for. An error of e moves no
# posterior mean by more than e standard deviations. Spread over many hyperparameters it moves each far less,
# so it grows with their number.
TOLERANCE, TOLERANCE_EACH, WIDEST_TOLERANCE = 0.07, 0.025, 0.25
# The final sample may exceed it by this factor, lest noise in the estimate start further rounds.
LENIENCY = 1.5
# Leave-one-out errors mean little until there are this many points beyond those that the trend needs.
FEWEST_SPARE = 6
# Refinement gives up after this many points, and so many more for each hyperparameter.
BUDGET, BUDGET_EACH = 40, 30
# A round costs as much as a point of a small model, so each adds at least this share to the points.
GROWTH = 1 / 8
# New points are chosen among this many draws, whose log weights the surrogate's error raises by at most this.
CANDIDATES, LARGEST_BONUS = 192, 2.0


def explore(
    latent: LatentModel, targets: Sequence[Target], rng: np.random.Generator, tick: Callable[[], object]
) -> Averages:
    """Find the mode, lay a design round it, look for second modes, and refine. Each point calls ``tick``."""
    mode = find_mode(latent, tolerance=MODE_TOLERANCE)
    surrogate = Surrogate(mode, tick)
    coordinates, level = surrogate.coordinates, surrogate.points[0].log_marginal
    covariance, metric = coordinates.carry(mode)
    for offset in quadratic_design(metric):
        surrogate.add(
            coordinates.unwarp(surrogate.places[0] + offset), surrogate.extrapolated_sites(offset, metric)
        )
    suspects = possible_modes(targets, coordinates, metric)
    second_modes = [free for free in suspects if _add_if_probable(surrogate, targets, free)]
    surrogate.refit(metric, level)
    if not len(metric):
        return Averages(surrogate, ImportanceSample.certain(level, len(targets)), np.zeros(len(targets)))
    return _refine(surrogate, Proposal(targets, coordinates, covariance, second_modes), metric, rng)


def _add_if_probable(surrogate: Surrogate, targets: Sequence[Target], free: Floats) -> bool:
    """Keep a far point only if some target's posterior there is comparable with the centre's."""
    there, here = log_priors(targets, surrogate.coordinates, np.array([free, surrogate.coordinates.centre])).T
    possible = there > -np.inf
    gain = np.max(there[possible] - here[possible], initial=-np.inf)
    least = surrogate.points[0].log_marginal - gain - NEGLIGIBLE_DEPTH
    return surrogate.add(free, surrogate.combined_sites(np.ones(1)), least)


def _refine(surrogate: Surrogate, proposal: Proposal, metric: Floats, rng: np.random.Generator) -> Averages:
    """Add points in rounds, until a pilot sample finds the surrogate accurate and a final one agrees."""
    size = len(metric)
    budget = (BUDGET + BUDGET_EACH * size) * min(len(proposal.targets), 2)
    tolerance = np.clip(TOLERANCE_EACH * size, TOLERANCE, WIDEST_TOLERANCE)
    final = False
    while True:
        sample = proposal.sample(surrogate.log_marginal, rng, FINAL if final else PILOT)
        errors, local_errors = surrogate.errors(sample)
        excess, lacking = errors.max() / tolerance, max(size + 2, FEWEST_SPARE) - surrogate.interpolant.spare
        done = budget <= 0 or (excess < (LENIENCY if final else 1) and lacking <= 0)
        if done and final:
            return Averages(surrogate, sample, errors)
        final = done
        if not done:
            count = max(
                min(lacking, size + 2), min(int(excess), size) + 1, int(GROWTH * len(surrogate.points))
            )
            # Where the worst known targets have mass, or may have it.
            interest = (errors**2 + 1e-12) @ sample.tempered(
                slice(None), np.minimum(local_errors, LARGEST_BONUS)
            )
            budget -= _add_among(surrogate, sample.warped[resample(interest, CANDIDATES, rng)], count)
            metric = (metric + moments(sample.warped, sample.weights)[1].mean(axis=0)) / 2
            surrogate.refit(metric, float((sample.weights @ sample.log_marginal).min()))


def _add_among(surrogate: Surrogate, candidates: Floats, count: int) -> int:
    """Evaluate up to ``count`` of these warped places, and say how many were tried."""
    chosen = candidates[most_informative(surrogate.interpolant.covariances(candidates), count)]
    for place in chosen:
        surrogate.add(surrogate.coordinates.unwarp(place), surrogate.sites(place))
    return len(chosen)
