"""What the engine refuses, and how it judges its own result."""

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.laplace.averages import Averages
from gcstan.engines.laplace.propagation import Sweep
from gcstan.engines.laplace.survey import EFFECTIVE_SIZE
from gcstan.engines.latent.model import LatentModel
from gcstan.priors.coefficients import Normal
from gcstan.specification import Specification

REMEDY = 'Use method="nuts".'
# A skewness of s moves the ends of a 95% interval by about s/2 standard deviations.
LARGEST_SKEWNESS = 0.6
LARGEST_ERROR = 0.4
LARGEST_UNSETTLED = 0.05
LEAST_EFFECTIVE_SIZE = 300
# How many coefficients and rows have their skewness worked out.
SUSPECTS = 8


def refusal(spec: Specification) -> str | None:
    """What makes this model unfit for a Gaussian approximation, if anything does."""
    linear = spec.predictors[0].linear
    if spec.likelihood.family.has_zero:
        return "a hurdle or zero inflation"
    if len(spec.predictors) > 1:
        return "a formula for the dispersion"
    if linear.shrinkage is not None:
        return f"the shrinkage prior {linear.shrinkage!r}"
    other = next((prior for prior in linear.priors if not isinstance(prior, Normal)), None)
    return None if other is None else f"the prior {other!r} on a coefficient"


class Checks:
    """Figures for each way in which the approximation can fail, for each target of a survey."""

    def __init__(self, averages: Averages) -> None:
        self._averages = averages
        self._skewness: dict[int, float] = {}

    def measures(self, target: int) -> dict[str, float]:
        survey, weights = self._averages.survey, self._averages.point_shares[target]
        typical = int(weights.argmax())
        if typical not in self._skewness:
            sites = survey.sites(survey.places[typical])
            sweep = survey.propagation.sweep(survey.points[typical].values, sites)
            self._skewness[typical] = _largest_skewness(survey.latent, sweep, survey.propagation.share)
        effective = survey.pool.effective_sizes[target] if survey.places.size else EFFECTIVE_SIZE
        return {
            "skewness": self._skewness[typical],
            "unsettled_share": float(weights @ [not point.settled for point in survey.points]),
            "interpolation_error": float(survey.errors[target]),
            "hyperparameter_draws": float(effective),
        }


def problems(found: dict[str, float]) -> tuple[str, ...]:
    reasons = []
    if not found["skewness"] <= LARGEST_SKEWNESS:
        reasons.append(
            f"The posterior of some effects is too skewed for the Laplace approximation (skewness "
            f"{found['skewness']:.2g}), as when a level or region has only zeros, so their intervals are off."
        )
    if not found["unsettled_share"] <= LARGEST_UNSETTLED:
        reasons.append("The likelihood of some rows is too far from Gaussian for the Laplace approximation.")
    if not (
        found["interpolation_error"] <= LARGEST_ERROR
        and found["hyperparameter_draws"] >= LEAST_EFFECTIVE_SIZE
    ):
        reasons.append("The hyperparameters' posterior is too irregular to be integrated accurately.")
    return tuple(f"{reason} {REMEDY}" for reason in reasons)


def _largest_skewness(latent: LatentModel, sweep: Sweep, share: Floats) -> float:
    """Over the likeliest suspects among the linear coefficients and the rows' predictors.

    To first order, each row adds its tilted third cumulant times the cube of its correlation with the
    suspect. The system must still hold the sweep's factorisation.
    """
    system, design = latent.system, latent.stacked_design
    cumulants = sweep.tilted.third_cumulant / share
    # If all that is known of a row's predictor came from rows like it, this would be its skewness.
    pooled = np.abs(sweep.tilted.third_cumulant) / np.maximum(sweep.leverage, 1e-6)
    rows = np.union1d(np.argsort(pooled)[-SUSPECTS:], np.argsort(np.abs(cumulants))[-SUSPECTS:])
    reported = latent.spec.predictors[0].linear.to_reported
    linear = np.zeros((len(reported), latent.size))
    linear[:, system.pattern.dense] = reported
    largest = 0.0
    for direction in (*linear, *design[rows].toarray()):
        covariances = system.solve(direction)
        if (variance := direction @ covariances) > 0:
            correlations = system.pattern.times(covariances) / sweep.sd / np.sqrt(variance)
            largest = max(largest, abs(float(cumulants @ (correlations * correlations * correlations))))
    return largest
