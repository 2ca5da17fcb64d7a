"""Scales for the hyperparameters that do not depend on their priors, so that one survey serves many."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit, logit

from gcstan.arrays import Floats
from gcstan.priors.base import Hyperparameter

# How near a point may come to an end of the warped scale, where a precision matrix degenerates.
MARGIN = 2e-3
# How far below its mode, on the log scale, a standard deviation's tail begins to be drawn in.
KNEE = 1.5


class Coordinates:
    """Maps between values and two other scales. Hyperparameters lie on the last axis.

    The *line* is the log or the logit, on which the posterior is sampled. The *warped* scale is the one on
    which the marginal likelihood is interpolated. That levels off as a standard deviation goes to 0, a
    negative binomial's shape to infinity, or a share or correlation to its bounds, so those tails are drawn
    in to a finite end.
    """

    def __init__(self, hyperparameters: Sequence[Hyperparameter], centre: Floats) -> None:
        roles = np.array([hyperparameter.role for hyperparameter in hyperparameters], dtype=str)
        self.scales, self.alphas = roles == "sd", roles == "alpha"
        self._bounded = ~np.isin(roles, ["sd", "shape", "alpha"])
        self._levelling = self.scales | (roles == "shape")
        # The standard deviation that a shape stands for is its power −½.
        self._power = np.where(roles == "shape", -0.5, 1.0)
        self._low = np.where(roles == "rho", -1.0, 0.0)
        self.centre = self.line(centre)
        self._knee = self.centre - KNEE * self.scales
        self._ends = (
            np.where(self._bounded | self._levelling, MARGIN, -np.inf),
            np.where(self._bounded, np.pi / 2 - MARGIN, np.inf),
        )

    @np.errstate(all="ignore")
    def line(self, values: Floats) -> Floats:
        return np.where(self._bounded, logit((values - self._low) / (1 - self._low)), np.log(values))

    @np.errstate(over="ignore")
    def values(self, line: Floats) -> Floats:
        return np.where(self._bounded, self._low + (1 - self._low) * expit(line), np.exp(line))

    def log_jacobian(self, line: Floats) -> Floats:
        """Of each value with respect to its place on the line."""
        result = np.array(line)
        inside = line[..., self._bounded]
        result[..., self._bounded] = np.log(1 - self._low[self._bounded]) + 2 * log_expit(inside) - inside
        return result

    @np.errstate(over="ignore")
    def warp(self, line: Floats) -> Floats:
        warped = np.array(line)
        relative = self._power * (line - self._knee)
        warped[..., self._levelling] = np.arcsinh(np.exp(relative[..., self._levelling]))
        warped[..., self._bounded] = np.arctan(np.exp(line[..., self._bounded] / 2))
        return warped

    @np.errstate(all="ignore")
    def unwarp(self, warped: Floats) -> Floats:
        """Back to the line, from the nearest place that keeps clear of the ends."""
        warped = np.clip(warped, *self._ends)
        levelling = self._knee + np.log(np.sinh(warped)) / self._power
        return np.where(
            self._bounded, 2 * np.log(np.tan(warped)), np.where(self._levelling, levelling, warped)
        )
