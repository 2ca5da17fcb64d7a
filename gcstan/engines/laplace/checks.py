"""How the engine judges its own result."""

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.catalogue import LAPLACE
from gcstan.engines.draws import Facts, resample
from gcstan.engines.laplace.averages import Averages
from gcstan.engines.laplace.importance import FINAL, moments
from gcstan.engines.laplace.propagation import Propagation, Sweep

# A skewness of s moves the ends of a 95% interval by about s/2 standard deviations.
LARGEST_SKEWNESS = 0.6
# The surrogate's error bounds that of a posterior mean, in sds, and is seldom near it.
LARGEST_ERROR = 0.4
# Of the posterior: no more than a 95% interval leaves out.
LARGEST_UNSETTLED = 0.05
# With fewer effective draws, a mean's noise passes 0.06 sds.
LEAST_EFFECTIVE_SIZE = 300
# In posterior standard deviations.
LARGEST_BIAS = 0.2
# How many rows have their skewness worked out: the worst by each of two guesses, and a sample.
SUSPECTS = 8
SAMPLED_ROWS = 32


class Checks:
    """Figures for each way in which the approximation can fail, for each target."""

    def __init__(self, averages: Averages) -> None:
        self._averages = averages
        self._departures: dict[int, tuple[float, float]] = {}

    def measures(self, target: int) -> Facts:
        surrogate, sample = self._averages.surrogate, self._averages.sample
        weights = self._averages.point_shares[target]
        typical = int(weights.argmax())
        if typical not in self._departures:
            sites = surrogate.sites(surrogate.places[typical])
            sweep = surrogate.propagation.sweep(surrogate.points[typical].values, sites)
            self._departures[typical] = _departures(surrogate.propagation, sweep)
        skewness, missed = self._departures[typical]
        # What is missed grows about as the square of a scale, and so tilts that scale's posterior. The scale
        # of the term with most effects is the one at fault, and also the best known.
        spreads = np.sqrt(moments(sample.free, sample.weights[[target]])[1][0].diagonal())
        bias = 2 * missed * min(spreads[surrogate.coordinates.scales], default=min(spreads, default=0.0))
        effective = sample.effective_sizes[target] if surrogate.places.size else FINAL.effective_size
        return {
            "skewness": skewness,
            "scale_bias": float(bias),
            "unsettled_share": float(weights @ [not point.settled for point in surrogate.points]),
            "interpolation_error": float(self._averages.errors[target]),
            "hyperparameter_draws": float(effective),
        }


def problems(found: Facts) -> tuple[str, ...]:
    reasons = []
    if not found["skewness"] <= LARGEST_SKEWNESS:
        reasons.append(
            f"The posterior of some effects is too skewed for the Laplace approximation (skewness "
            f"{found['skewness']:.2g}), as when a level or region has only zeros, so their intervals are off."
        )
    if not found["scale_bias"] <= LARGEST_BIAS:
        reasons.append(
            "Many effects rest on few events, so the Laplace approximation may bias a hyperparameter, by "
            f"about {found['scale_bias']:.1f} posterior standard deviations."
        )
    if not found["unsettled_share"] <= LARGEST_UNSETTLED:
        reasons.append("The likelihood of some rows is too far from Gaussian for the Laplace approximation.")
    if not (
        found["interpolation_error"] <= LARGEST_ERROR
        and found["hyperparameter_draws"] >= LEAST_EFFECTIVE_SIZE
    ):
        reasons.append("The hyperparameters' posterior is too irregular to be integrated accurately.")
    return tuple(f"{reason} {LAPLACE.remedy}" for reason in reasons)


def _departures(propagation: Propagation, sweep: Sweep) -> tuple[float, float]:
    """The largest skewness among the likeliest suspects, and the error left in the log marginal likelihood.

    To first order, each row adds to a quantity's skewness its tilted third cumulant times the cube of their
    correlation. The leading error of expectation propagation is 1/12 of the sum of each row's cumulant times
    the skewness that the others give it (Opper, Paquet and Winther 2013), which is estimated from a sample of
    rows.
    """
    latent, clusters, marginals = propagation.latent, propagation.clusters, sweep.marginals
    own = sweep.tilted.third_cumulant
    cumulants = own / propagation.share

    def skewness(direction: Floats) -> float:
        covariances = sweep.precision.solve(direction)
        if not (variance := direction @ covariances) > 0:
            return 0.0
        correlations = latent.pattern.times(covariances) / marginals.sd / np.sqrt(variance)
        return float(cumulants @ (correlations * correlations * correlations))

    # If all that is known of a row's predictor came from rows like it, this would be its skewness.
    pooled = np.abs(own) / np.maximum(marginals.leverage, 1e-6)
    sample = resample(np.abs(cumulants) + 1e-300, SAMPLED_ROWS, np.random.default_rng(0))
    rows = np.unique([*np.argsort(pooled)[-SUSPECTS:], *np.argsort(np.abs(cumulants))[-SUSPECTS:], *sample])
    of_rows = np.array([skewness(direction) for direction in latent.stacked_design[rows].toarray()])
    reported = latent.spec.predictors[0].linear.to_reported
    linear = np.zeros((len(reported), latent.size))
    linear[:, latent.pattern.dense] = reported
    largest = np.abs([*of_rows, *map(skewness, linear)]).max()

    covered = own.copy()
    assert clusters is not None
    cubes = clusters.correlations(sweep.covariance, marginals.sd) ** 3
    totals = np.bincount(clusters.members, cumulants[clusters.rows] * cubes)
    covered[clusters.rows] += cubes * (totals[clusters.members] - own[clusters.rows] * cubes)
    missed = np.sign(own[sample]) * (of_rows[np.searchsorted(rows, sample)] - covered[sample])
    return float(largest), float(np.abs(cumulants).sum() * abs(missed.mean()) / 12)
