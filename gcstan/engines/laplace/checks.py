"""How the engine judges its own result."""

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.catalogue import LAPLACE
from gcstan.engines.draws import Facts, resample
from gcstan.engines.laplace import small
from gcstan.engines.laplace.averages import Averages
from gcstan.engines.laplace.importance import FINAL, moments
from gcstan.engines.laplace.inflation import relative_error
from gcstan.engines.laplace.propagation import Propagation, Sweep
from gcstan.engines.laplace.quadrature import along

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
# The sd of the log of an inflation's probability.
LARGEST_INFLATION_ERROR = 0.17
# How many rows have their skewness worked out: the worst by each of two guesses, and a sample.
SUSPECTS = 8
SAMPLED_ROWS = 32


class Checks:
    """Figures for each way in which the approximation can fail, for each target."""

    def __init__(self, averages: Averages) -> None:
        self._averages = averages
        # At each target's typical point: the departures, and the linear coefficients' covariance.
        self._known: dict[int, tuple[float, float, Floats]] = {}

    def measures(self, target: int) -> Facts:
        surrogate, sample = self._averages.surrogate, self._averages.sample
        weights = self._averages.point_shares[target]
        typical = int(weights.argmax())
        if typical not in self._known:
            propagation, values = surrogate.propagation, surrogate.points[typical].values
            sites = propagation.proper(values, surrogate.sites(surrogate.places[typical]))
            sweep, dense = propagation.sweep(values, sites), surrogate.latent.pattern.dense
            self._known[typical] = *_departures(propagation, sweep), sweep.covariance.columns[dense]
        skewness, missed, covariance = self._known[typical]
        # What is missed grows about as the square of a scale, and so tilts that scale's posterior. The scale
        # of the term with most effects is the one at fault, and also the best known.
        spreads = np.sqrt(moments(sample.free, sample.weights[[target]])[1][0].diagonal())
        bias = 2 * missed * min(spreads[surrogate.coordinates.scales], default=min(spreads, default=0.0))
        effective = sample.effective_sizes[target] if surrogate.places.size else FINAL.effective_size
        found: Facts = {
            "skewness": skewness,
            "scale_bias": float(bias),
            "unsettled_share": float(weights @ [not point.settled for point in surrogate.points]),
            "interpolation_error": float(self._averages.errors[target]),
            "hyperparameter_draws": float(effective),
        }
        if surrogate.latent.likelihood.family.zeros == "zero_inflated":
            mean, between = self._averages.coefficient_means[target], self._averages.linear_scatter(target)
            found["inflation_error"] = relative_error(surrogate.latent, mean, covariance + between)
        return found


def problems(found: Facts) -> tuple[str, ...]:
    reasons = []
    if not found.get("inflation_error", 0) <= LARGEST_INFLATION_ERROR:
        reasons.append(
            "The data hardly tell inflated zeros from ordinary ones, in some rows or in all. The zero part's "
            "posterior then has a long tail that the Laplace approximation misses. A hurdle, a simpler zero= "
            "or no inflation may fit as well."
        )
    elif not found["skewness"] <= LARGEST_SKEWNESS:
        reasons.append(
            f"The posterior of some effects is too skewed for the Laplace approximation (skewness "
            f"{found['skewness']:.2g}), so their intervals are off. That happens when a level or region has "
            "only zeros, or when the data say little about a zero part or a dispersion formula."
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
    latent, clusters, whitener = propagation.latent, propagation.clusters, sweep.whitener
    cubes, (count, size) = sweep.tilted.third_cumulant / propagation.share, sweep.shift.shape
    # Each row counts once for each of its z's.
    own = np.einsum("aaan->an", sweep.tilted.third_cumulant)
    cumulants = np.abs(own / propagation.share).ravel()

    def skewness(direction: Floats) -> float:
        covariances = sweep.precision.solve(direction)
        if not (variance := direction @ covariances) > 0:
            return 0.0
        links = latent.stacking.links(latent.pattern.times(covariances))
        return float(along(cubes, small.times(whitener, links)).sum() / variance**1.5)

    # If all that is known of a row's predictor came from rows like it, this would be its skewness.
    pooled = (np.abs(own) / np.maximum(small.norm(sweep.marginals.leverage), 1e-6)).ravel()
    sample = resample(cumulants + 1e-300, SAMPLED_ROWS, np.random.default_rng(0))
    chosen = np.unique([*np.argsort(pooled)[-SUSPECTS:], *np.argsort(cumulants)[-SUSPECTS:], *sample])
    axes, rows = np.divmod(chosen, size)
    designs = np.array([latent.stacked_design[j * size + rows].toarray() for j in range(count)])
    of_rows = np.array(list(map(skewness, np.einsum("ij,jik->ik", whitener[axes, :, rows], designs))))
    linear = np.zeros((len(latent.pattern.dense), latent.size))
    linear[:, latent.pattern.dense] = latent.prior.to_reported
    largest = np.abs([*of_rows, *map(skewness, linear)]).max()

    covered = own.copy()
    assert clusters is not None
    correlations = clusters.correlations(sweep.covariance, whitener)
    shares = along(cubes[..., clusters.rows], correlations)
    others = (
        np.bincount(clusters.members, shares)[clusters.members] - shares * propagation.share[clusters.rows]
    )
    covered[:, clusters.rows] += correlations**3 * others
    missed = np.sign(own.ravel()[sample]) * (
        of_rows[np.searchsorted(chosen, sample)] - covered.ravel()[sample]
    )
    return float(largest), float(cumulants.sum() * abs(missed.mean()) / 12)
