"""Scales for the hyperparameters that do not depend on their priors, so that one surrogate serves many."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gcstan.arrays import Floats
from gcstan.latent.mode import Mode
from gcstan.priors.base import Hyperparameter

# How near a point may come to an end of the warped scale, where a precision matrix degenerates.
MARGIN = 2e-3
# How far below its mode, on the log scale, a standard deviation's tail begins to be drawn in.
KNEE = 1.5
# By role, the power of a parameter that is a standard deviation. Other unbounded ones are not warped.
SD_POWERS = {"sd": 1.0, "shape": -0.5, "excess": 0.5}
# Of finite differences between the scales, which are all smooth.
STEP = 1e-4


class Coordinates:
    """Maps between values and two other scales. Hyperparameters lie on the last axis.

    The posterior is sampled on the *free* scale, which is the whole real line. The marginal likelihood is
    interpolated on the *warped* one. It levels off as a standard deviation goes to 0, or a bounded parameter
    to its bounds, so those tails are drawn in to a finite end.
    """

    def __init__(self, hyperparameters: Sequence[Hyperparameter], centre: Floats) -> None:
        # A stated prior may have a narrower support than the parameter has.
        self._own = [replace(each, prior=each.default or each.prior) for each in hyperparameters]
        roles = np.array([each.role for each in hyperparameters], dtype=str)
        self.scales, self.alphas = roles == "sd", roles == "alpha"
        self._bounded = np.isfinite([each.prior.support[1] for each in self._own])
        self._power = np.array([SD_POWERS.get(role, np.nan) for role in roles])
        self._levelling = np.isfinite(self._power) & ~self._bounded
        self.centre = self.free(centre)
        self._knee = self.centre - KNEE * self.scales
        self._ends = (
            np.where(self._bounded | self._levelling, MARGIN, -np.inf),
            np.where(self._bounded, np.pi / 2 - MARGIN, np.inf),
        )

    def free(self, values: Floats) -> Floats:
        return self._each(Hyperparameter.unconstrain, values)

    def values(self, free: Floats) -> Floats:
        return self._each(Hyperparameter.constrain, free)

    def log_jacobian(self, free: Floats) -> Floats:
        return self._each(Hyperparameter.log_jacobian, free)

    @np.errstate(over="ignore")
    def warp(self, free: Floats) -> Floats:
        warped = np.array(free)
        relative = self._power * (free - self._knee)
        warped[..., self._levelling] = np.arcsinh(np.exp(relative[..., self._levelling]))
        warped[..., self._bounded] = np.arctan(np.exp(free[..., self._bounded] / 2))
        return warped

    @np.errstate(all="ignore")
    def unwarp(self, warped: Floats) -> Floats:
        """Back to the free scale, from the nearest place that keeps clear of the ends."""
        warped = np.clip(warped, *self._ends)
        levelling = self._knee + np.log(np.sinh(warped)) / self._power
        return np.where(
            self._bounded, 2 * np.log(np.tan(warped)), np.where(self._levelling, levelling, warped)
        )

    def carry(self, mode: Mode) -> tuple[Floats, Floats]:
        """The mode's covariance, from the stated priors' own scale to the free and the warped ones."""
        nearby = self.free(mode.conditional.latent.values(mode.free + STEP))
        free, warped = (nearby - self.centre) / STEP, (self.warp(nearby) - self.warp(self.centre)) / STEP
        return mode.covariance * np.outer(free, free), mode.covariance * np.outer(warped, warped)

    @np.errstate(all="ignore")
    def _each(self, function: Callable[[Hyperparameter, Floats], Floats], array: Floats) -> Floats:
        result = np.empty(array.shape)
        for j, hyperparameter in enumerate(self._own):
            result[..., j] = function(hyperparameter, array[..., j])
        return result
