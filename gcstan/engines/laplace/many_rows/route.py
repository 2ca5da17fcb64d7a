"""From a latent model to draws, with the corrections and the checks of the last pass over the rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from gcstan.arrays import Floats
from gcstan.engines.draws import Facts, Pointwise, resample
from gcstan.engines.laplace.checks import LEAST_EFFECTIVE_SIZE
from gcstan.engines.laplace.importance import moments
from gcstan.engines.laplace.many_rows.condensed import Condensed, Space
from gcstan.engines.laplace.many_rows.expansion import Expansion, Observations
from gcstan.engines.laplace.many_rows.pointwise import Local, summaries
from gcstan.engines.laplace.many_rows.profiles import Sample, importance_sample
from gcstan.engines.laplace.many_rows.search import settle
from gcstan.engines.laplace.pointwise import for_every_row
from gcstan.errors import FitError
from gcstan.latent.model import LatentModel

# It is tried with at least so many distinct rows, and so many for each coefficient, up to so many of those.
FEWEST_ROWS, ROWS_EACH, LARGEST = 1000, 5, 2000
# Hundreds of dense factorisations pay only if the rows exceed this share of the coefficients' cube, over the
# square of the number of hyperparameters, with which the other route's passes grow.
ROWS_PER_CUBE = 2e-3
# It is given up if a predictor's sd or skewness passes the first of these, if one row's leverage passes the
# second, or if the terms that it neglects in the log marginal likelihood pass the third.
LARGEST_SKEWNESS, LARGEST_LEVERAGE, LARGEST_NEGLECTED = 0.3, 0.5, 0.125
# The rows' variances come from the deviations, however few draws are asked for.
FEWEST_DEVIATIONS = 1000
# Of the difference that gives the third derivative.
STEP = 0.02


class Result(NamedTuple):
    coefficients: Floats
    hyperparameters: Floats
    facts: Facts
    pointwise: Pointwise


def approximate(latent: LatentModel, count: int, rng: np.random.Generator) -> Result | None:
    """``count`` draws, or None where this route would be slow or inexact."""
    rows, size = latent.stacked_design.shape
    unknown = len(latent.spec.hyperparameters)
    factorising = ROWS_PER_CUBE * size**3 / max(unknown, 3) ** 2 if unknown else 0
    if latent.signed or not 0 < size <= LARGEST or rows < max(FEWEST_ROWS, ROWS_EACH * size, factorising):
        return None
    observations = Observations(latent.designs["mean"], latent.offsets["mean"], latent.likelihood)
    with np.errstate(all="ignore"):
        try:
            model, profiles = settle(Space(latent), observations)
        except FitError:
            return None
        sample = importance_sample(model, profiles, max((count + 1) // 2, FEWEST_DEVIATIONS), rng)
        return _corrected(model, observations, sample, count, rng) if _is_enough(sample) else None


def _is_enough(sample: Sample) -> bool:
    return sample.effective_size >= min(LEAST_EFFECTIVE_SIZE, len(sample.values))


def _corrected(
    model: Condensed, observations: Observations, sample: Sample, count: int, rng: np.random.Generator
) -> Result | None:
    """Allow, to first order, for each row's curvature changing with its predictor and with the dispersion."""
    space, expansion, design = model.space, model.expansion, observations.design
    latent, terms, replicates = space.latent, expansion.rows, observations.likelihood.weights
    means, covariance = space.coefficients(sample.conditionals.means), _covariance(space, sample)
    variance = observations.tiles.variances(covariance)
    middle = None if expansion.window is None else expansion.window.dispersions(np.zeros(1))
    third = (observations.curvatures(expansion.eta + STEP, middle) - terms.weight[0]) / STEP

    powers = expansion.powers(latent.spec.dispersion_in(sample.values))
    traces = terms.weight @ (variance * replicates)
    gradient = -(third * variance * replicates) @ design / 2
    tilt = (means - expansion.centre) @ gradient - powers @ (traces - traces[0] * expansion.stiffness) / 2
    sample = sample._replace(log_weights=sample.log_weights + tilt)
    left = design @ (sample.weights @ means - expansion.centre)
    means += covariance @ (gradient - (third * left**2 * replicates) @ design / 2)

    # If all that is known of a predictor came from rows like one of these, this would be its skewness.
    weight = np.abs(terms.weight[0])
    # Where curvatures change sign, one near zero is chance, and like rows have about the mean.
    least = weight.mean() * (1 if terms.weight[0].min() < 0 else 0.1)
    skewness = float(np.max(np.sqrt(variance) * np.abs(third) / (weight + least)))
    neglected = float((weight * replicates) @ variance**2) / 8
    if not (
        skewness <= LARGEST_SKEWNESS
        and np.sqrt(variance.max()) <= LARGEST_SKEWNESS
        and np.max(weight * variance) <= LARGEST_LEVERAGE
        and neglected <= LARGEST_NEGLECTED
        and _is_enough(sample)
    ):
        return None
    spreads = np.sqrt(moments(sample.free, sample.weights[None])[1][0].diagonal())
    facts: Facts = {
        "log_marginal_likelihood": float(logsumexp(sample.log_weights) - np.log(len(means))),
        "points": len(means),
        "skewness": skewness,
        "scale_bias": 2 * neglected * float(min(spreads, default=0)),
        "unsettled_share": 0.0,
        "interpolation_error": 0.0,
        "hyperparameter_draws": sample.effective_size if len(spreads) else float(count),
    }
    local = _local(expansion, observations, sample.weights, means, powers, variance, third)
    fields = observations.by_ranges(lambda likelihood, rows: summaries(likelihood, local.within(rows)))
    return Result(*_draws(space, sample, means, count, rng), facts, for_every_row(latent, fields))


def _covariance(space: Space, sample: Sample) -> Floats:
    _, means, deviations = sample.conditionals
    shares = np.sqrt(sample.weights / deviations.shape[1])
    scaled = (deviations * shares[:, None, None]).reshape(-1, means.shape[1])
    reduced = scaled.T @ scaled + moments(means, sample.weights[None])[1][0]
    return np.asarray(space.basis @ reduced @ space.basis.T)


def _local(
    expansion: Expansion,
    observations: Observations,
    weights: Floats,
    means: Floats,
    powers: Floats,
    variance: Floats,
    third: Floats,
) -> Local:
    """Carry each row's terms from the expansion's centre to the posterior mean."""
    mean, terms = weights @ means, expansion.rows
    move = observations.design @ (mean - expansion.centre)
    value, slope, weight = (weights @ powers @ term for term in terms)
    value += move * (slope - move * (weight / 2 + move * third / 6))
    slope -= move * (weight + move * third / 2)
    none = np.broadcast_to(0.0, move.shape)
    local = Local(None, expansion.eta + move, variance, value, slope, weight + move * third, none, none)
    if expansion.window is None:
        return local
    step = weights @ powers[:, 1]
    sd = np.sqrt(weights @ powers[:, 2] - step**2)
    covariance = observations.design @ (weights * (powers[:, 1] - step) / sd @ (means - mean))
    return local._replace(
        dispersion=expansion.window.dispersions(np.array([step])),
        value=value + terms.slope[1] * sd * covariance,
        by_dispersion=sd * (terms.value[1] + 2 * step * terms.value[2] + move * terms.slope[1]),
        covariance=covariance,
    )


def _draws(
    space: Space, sample: Sample, means: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """In pairs that mirror each other about the conditional mean, in random order."""
    chosen = resample(sample.weights, (count + 1) // 2, rng)
    copy = np.arange(len(chosen)) - np.searchsorted(chosen, chosen)
    available = sample.conditionals.deviations
    deviations = available[chosen, copy % available.shape[1]] @ space.basis.T
    slots = rng.permutation(2 * len(chosen))
    sources = np.empty_like(slots)
    sources[slots] = np.tile(chosen, 2)
    coefficients = means[sources]
    coefficients[slots[: len(chosen)]] += deviations
    coefficients[slots[len(chosen) :]] -= deviations
    return coefficients[:count], sample.values[sources[:count]]
