"""Each row's share of the criteria, in closed form, since its log-likelihood is quadratic and η Gaussian."""

from typing import NamedTuple

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.laplace.pointwise import FARTHEST_CAVITY, probability_below
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood

# A row's leave-one-out figures are unreliable if leaving it out moves the dispersion by this many sds.
FARTHEST_DISPERSION = 1.7


class Local(NamedTuple):
    """One replicate of each row, at the posterior mean of its predictor and of the dispersion."""

    dispersion: Floats | None
    eta: Floats
    variance: Floats
    # The log-likelihood, with the dispersion's second-order terms averaged in, and its derivatives in η.
    value: Floats
    slope: Floats
    weight: Floats
    # Its change over one sd of the dispersion, and the covariance of η with that standardised dispersion.
    by_dispersion: Floats
    covariance: Floats

    def within(self, rows: slice) -> "Local":
        return Local(self.dispersion, *(field[rows] for field in self[1:]))


def summaries(likelihood: Likelihood, rows: Local) -> Floats:
    """The fields of a `Pointwise` × rows."""
    leverage, left_out = rows.weight * rows.variance, np.minimum(likelihood.weights, 1)
    linear = rows.slope * (rows.slope * rows.variance + 2 * rows.by_dispersion * rows.covariance)
    linear += rows.by_dispersion**2

    def log_moment(power: Floats | float) -> Floats:
        """Of the row's likelihood."""
        stiffer = 1 + power * leverage
        return np.asarray(power * (rows.value + power * linear / (2 * stiffer)) - np.log(stiffer) / 2)

    log_cpo = np.minimum(log_moment(1 - left_out) - log_moment(-left_out), 0)
    variance = rows.variance / (1 - left_out * leverage)
    shift, sd = -left_out * rows.slope * variance, np.sqrt(variance)
    site = (rows.slope - rows.weight * shift) * sd, rows.weight * variance
    cpo = np.exp(log_cpo)
    middle = Parameters(rows.eta + shift, rows.dispersion)
    below = np.minimum(probability_below(likelihood, middle, sd, *site), 1 - cpo)
    unreliable = (np.abs(shift) > FARTHEST_CAVITY * sd) | (np.abs(rows.by_dispersion) > FARTHEST_DISPERSION)
    moments = rows.value - leverage / 2, linear + leverage**2 / 2
    return np.array([*moments, log_moment(1.0), log_cpo, below, np.minimum(below + cpo, 1), unreliable])
