"""Laplace's approximation for one value of the hyperparameters, refined by expectation propagation.

Each row's likelihood is stood in for by a Gaussian *site*. Laplace's sites match the likelihood's derivatives
at the mode, which is biased where a row with a small count has an effect of its own. A sweep changes all
sites at once, so that each row's marginal has the mean and variance that its true likelihood would give it
(Minka 2001; Cseke and Heskes 2011). With a zero part or a formula for the dispersion, a site and its marginal
span all of the row's predictors.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.catalogue import LAPLACE
from gcstan.engines.laplace import small
from gcstan.engines.laplace.clusters import Clusters
from gcstan.engines.laplace.quadrature import Marginals, Tilted, tilt
from gcstan.errors import FitError
from gcstan.latent.model import Conditional, LatentModel
from gcstan.latent.pattern import Symmetric
from gcstan.latent.system import Factorisation
from gcstan.specification import PredictorName

# From sites that were guessed, and from Laplace's.
QUICK_SWEEPS, MAX_SWEEPS = 6, 30
# Sweeps end when those that remain could move the log marginal likelihood by about this much.
TOLERANCE = 0.04
# A point that stays further off than the first is reported, and than the second is not used.
UNSETTLED, USELESS = 0.2, 2.0
# A sweep that makes matters worse halves the damping, down to this, and is undone if worse by this factor.
LEAST_DAMPING, WORST_SETBACK = 0.05, 10
# In sds: the nodes resolve a tilted distribution this far away, and say nothing of one so far.
RESOLVED_TILT, FARTHEST_TILT = 0.5, 4.0
# A narrower tilted distribution has fallen between the nodes, and would make its site far too sharp.
LEAST_TILTED_VARIANCE = 0.01
# For a predictor that is fixed; in a further one, the likelihood's rounding would pass for curvature.
# They are in the order of what a new value costs the family.
LEAST_VARIANCES: dict[PredictorName, float] = {"dispersion": 1e-8, "mean": 1e-20, "zero": 1e-8}
# The share of the means' second-order term that is taken to be left once it has been corrected for.
REMAINDER = 0.1
UNINTEGRABLE = f"The Laplace approximation cannot integrate this likelihood. {LAPLACE.remedy}"


class Sites(NamedTuple):
    """Each row's quadratic, stacked: its slope at the reference predictors, and its negative curvature."""

    slopes: Floats
    weights: Floats


class RowSummaries(NamedTuple):
    """What is kept of each row at a point, in single precision since there may be millions."""

    # Its site, as parts × rows. The weight is on the scale on which it is interpolated.
    slope: Floats
    weight: Floats
    # Each predictor's distribution without one replicate of the row, relative to the reference.
    cavity_mean: Floats
    log_cavity_variance: Floats
    mean_log_likelihood: Floats
    variance_log_likelihood: Floats
    log_mean_likelihood: Floats
    log_cpo: Floats


@dataclass(frozen=True, eq=False)
class Point:
    """The coefficients' posterior, given these values of the hyperparameters."""

    values: Floats
    log_marginal: float
    mean: Floats
    # The part of the mean that the sites do not give.
    cluster_shift: Floats
    # Of the linear coefficients, in the data's units.
    linear_means: Floats
    linear_variances: Floats
    # Whether the sweeps settled and the quadrature resolved every row.
    settled: bool


@dataclass(frozen=True, eq=False)
class Sweep:
    """The Gaussian that some sites give, each row's tilted distribution, and the change that they ask for."""

    sites: Sites
    precision: Factorisation
    mean: Floats
    covariance: Symmetric
    # Of each row's predictors, from the reference.
    shift: Floats
    marginals: Marginals
    # The inverse of the marginals' root.
    whitener: Floats
    tilted: Tilted
    proposal: Sites
    # The coefficients' move, to first order, if the proposal is taken.
    step: Floats
    log_marginal: float
    # About how far further sweeps could move that.
    distance: float


class Propagation:
    """Works relative to one conditional mode, so that sites change slowly with the hyperparameters."""

    def __init__(self, reference: Conditional) -> None:
        self.latent: LatentModel = reference.latent
        self.reference = reference.mode
        self.links = self.latent.links(reference.mode)
        # A merged row has one site for each replicate, and a cavity leaves out only one of them.
        self.share = 1 / np.maximum(self.latent.factors.weights, 1)
        names = list(self.latent.designs)
        self._order = [names.index(name) for name in LEAST_VARIANCES if name in names]
        self._least_variances = np.array([LEAST_VARIANCES[names[j]] for j in self._order])
        # Chosen at the first point.
        self.clusters: Clusters | None = None

    def laplace_sites(self, conditional: Conditional) -> Sites:
        shift = self.latent.pattern.times(conditional.mode - self.reference)
        return Sites(conditional.slopes + conditional.weights * shift, conditional.weights)

    @np.errstate(all="ignore")
    def point(self, values: Floats, guess: Sites) -> tuple[Point, RowSummaries]:
        """Start from the guess, or from Laplace's sites if that does not soon settle."""
        sweep = self._settle(values, guess, QUICK_SWEEPS)
        if sweep is None or sweep.distance > TOLERANCE:
            conditional = self.latent.conditional_at(values, self.reference)
            sweep = self._settle(values, self.laplace_sites(conditional), MAX_SWEEPS)
            if self.latent.signed and (sweep is None or sweep.distance > USELESS):
                # Negative curvature can leave the mode nearly flat, and its Gaussian far too wide.
                narrower = replace(conditional, weights=self.latent.stacking.positive(conditional.weights))
                sweep = self._settle(values, self.laplace_sites(narrower), MAX_SWEEPS)
        if sweep is None or sweep.distance > USELESS:
            raise FitError(UNINTEGRABLE)
        point, rows = self._finish(values, sweep), self._rows(sweep)
        if not (np.isfinite(point.log_marginal) and all(np.isfinite(field).all() for field in rows)):
            raise FitError(UNINTEGRABLE)
        return point, rows

    def _settle(self, values: Floats, sites: Sites, sweeps: int) -> Sweep | None:
        """Damped wherever a sweep makes matters worse."""
        sweep = self._attempt(values, sites)
        if sweep is None:
            return None
        damping = 1.0
        for _ in range(sweeps):
            if sweep.distance < TOLERANCE:
                break
            pairs = zip(sweep.sites, sweep.proposal, strict=True)
            trial = self._attempt(values, Sites(*(old + damping * (new - old) for old, new in pairs)))
            if trial is None or trial.distance > sweep.distance:
                damping = max(damping / 2, LEAST_DAMPING)
            if trial is not None and trial.distance < WORST_SETBACK * sweep.distance:
                sweep = trial
        return sweep

    def _finish(self, values: Floats, sweep: Sweep) -> Point:
        latent, dense = self.latent, self.latent.pattern.dense
        if self.clusters is None:
            self.clusters = Clusters(latent, sweep.covariance, sweep.whitener, sweep.tilted.third_cumulant)
        correction = self.clusters.correction(
            sweep.precision, sweep.covariance, sweep.marginals, sweep.whitener
        )
        mean = sweep.mean + sweep.step + correction.step
        reported = latent.prior.to_reported
        return Point(
            values,
            sweep.log_marginal + correction.log_marginal,
            mean,
            np.broadcast_to(correction.step, mean.shape),
            reported @ mean[dense],
            np.vecdot(reported @ sweep.covariance.columns[dense], reported),
            bool(sweep.distance < UNSETTLED and sweep.tilted.roughness.max() <= 1),
        )

    def _attempt(self, values: Floats, sites: Sites) -> Sweep | None:
        try:
            sweep = self.sweep(values, sites)
        except FitError:
            return None
        _, mean, variance, *_ = sweep.tilted
        within = np.abs(mean).max() < FARTHEST_TILT and small.diagonal(variance).min() > 0
        return sweep if within and np.isfinite(sweep.distance + sweep.log_marginal) else None

    def gaussian(self, penalty: Floats, sites: Sites) -> tuple[Factorisation, Floats]:
        """The precision that these sites give, and the move from the reference to their mean."""
        precision = self.latent.system.factorise(penalty, sites.weights)
        prior_gradient = self.latent.prior.kernel(penalty, self.reference)[1]
        return precision, precision.solve(self.latent.pattern.transposed_times(sites.slopes) + prior_gradient)

    def proper(self, values: Floats, sites: Sites) -> Sites:
        """Signed sites that were interpolated may give no Gaussian, and are then made positive."""
        if not self.latent.signed:
            return sites
        return sites._replace(
            weights=self.latent.factorise(self.latent.prior.weights(values), sites.weights)[1]
        )

    @np.errstate(all="ignore")
    def sweep(self, values: Floats, sites: Sites) -> Sweep:
        latent, share, prior, pattern = self.latent, self.share, self.latent.prior, self.latent.pattern
        penalty, stacking = prior.weights(values), latent.stacking
        precision, move = self.gaussian(penalty, sites)
        mean, moved, covariance = self.reference + move, pattern.times(move), precision.covariance()

        # Each row's marginal and tilted distributions.
        root, whitener = self._roots(stacking.covariances(pattern.row_variances(covariance)))
        shift, weights = stacking.links(moved), stacking.curvatures(sites.weights)
        slopes = stacking.gradients(sites.slopes - sites.weights * moved)
        slope = small.times(small.transposed(root), slopes) * share
        leverage, parameters = small.carried(weights, root) * share, partial(latent.parameters, values)
        marginals = Marginals(self.links + shift, root, slope, leverage, parameters, self._order)
        tilted = tilt(latent.factors, marginals)

        # The sites that would match the tilted moments. With one predictor their curvature is kept positive.
        sharpness = small.inverse(small.cholesky(tilted.variance, LEAST_TILTED_VARIANCE))
        change = small.product(small.transposed(sharpness), sharpness) - small.identity(len(root))
        if not latent.signed:
            change = np.maximum(change, 1e-12 * share * root**2 / (1 + root**2) - leverage)
        weight_change = small.carried(change, whitener) / share
        slope_change = small.times(small.transposed(whitener), tilted.mean) / share
        weights = weights + weight_change if latent.signed else np.maximum(weights + weight_change, 1e-30)
        slopes = slopes + slope_change + small.times(weight_change, small.times(root, tilted.mean))
        proposal = Sites(stacking.slopes(slopes + small.times(weights, shift)), stacking.weights(weights))

        # Each tilted mass allows for its own row's error. Pairs of rows add this, to second order.
        gradient = pattern.transposed_times(stacking.slopes(slope_change))
        step = precision.solve(gradient)
        pairs = float(gradient @ step - (tilted.mean**2 @ (1 / share)).sum()) / 2
        log_ratio = float(prior.log_determinant(values)) - precision.log_determinant
        log_marginal = tilted.log_mass @ (1 / share) + prior.kernel(penalty, mean)[0] + log_ratio / 2 + pairs

        # The like term for the variances cannot be had cheaply, but this bounds it.
        size = small.norm(leverage)
        spread = small.norm(change) ** 2 / (size + small.norm(leverage + change) + 1e-300)
        distance = abs(float(spread @ ((1 - np.minimum(size, 1)) / share))) / 2
        distance += REMAINDER * (abs(pairs) + float(gradient @ step))
        distance += float((np.maximum(np.abs(tilted.mean) - RESOLVED_TILT, 0) ** 2).sum())
        rows = shift, marginals, whitener, tilted
        return Sweep(sites, precision, mean, covariance, *rows, proposal, step, log_marginal, distance)

    def _roots(self, covariances: Floats) -> tuple[Floats, Floats]:
        """Each row's root, and its inverse."""
        cells, (root, whitener) = np.ix_(self._order, self._order), np.empty((2, *covariances.shape))
        root[cells] = lower = small.cholesky(covariances[cells], self._least_variances)
        whitener[cells] = small.inverse(lower)
        return root, whitener

    def weights(self, kept: Floats) -> Floats:
        """From the scale on which they are kept. Positive ones vary over orders of magnitude."""
        return kept if self.latent.signed else np.exp(kept)

    def _rows(self, sweep: Sweep) -> RowSummaries:
        stacking, tilted, (_, root, slope, leverage, *_) = self.latent.stacking, sweep.tilted, sweep.marginals
        # The last step moves each row through the other rows, which its tilted distribution has not seen.
        unseen = (
            small.times(sweep.whitener, stacking.links(self.latent.pattern.times(sweep.step))) - tilted.mean
        )
        gain, size = small.times(slope, unseen), small.norm(leverage)
        # Without the site, z has the covariance L′L.
        looser = small.inverse(small.cholesky(small.identity(len(root)) - leverage, 1e-12))
        pull, rest = small.times(looser, slope), small.times(looser, unseen)
        cavity = small.product(root, small.transposed(looser))
        log_scale = small.times(pull, rest - pull / 2) - np.log(small.diagonal(looser)).sum(axis=0)
        weights = stacking.parts(sweep.proposal.weights)
        rows = (
            stacking.parts(sweep.proposal.slopes),
            weights if self.latent.signed else np.log(weights),
            sweep.shift + small.times(cavity, rest - pull),
            np.log((cavity**2).sum(axis=1)),
            tilted.mean_log_likelihood + gain,
            np.maximum(tilted.variance_log_likelihood - 2 * size * gain, 0),
            tilted.log_mean_likelihood + gain / (1 + size),
            tilted.log_replicate_mass + log_scale,
        )
        return RowSummaries(*(field.astype(np.float32) for field in rows))
