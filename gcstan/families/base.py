"""What every family offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gcstan.arrays import Floats, Ints, Mask
from gcstan.priors.base import Hyperparameter

# Counts are floats, so that none overflows and an open bound can be infinite.
type Counts = Floats | float


class Parameters(NamedTuple):
    """A family's parameters. They broadcast against each other, with rows on the last axis."""

    # The predictor η, offset included.
    eta: Floats
    # The family's own parameter, such as α; None for Poisson.
    dispersion: Floats | None = None
    # The logit of the probability of a hurdle's or an inflation's zero.
    zero: Floats | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(np.shape(values) for values in self if values is not None))

    def at(self, mask: Mask) -> "Parameters":
        """The chosen elements, flat."""
        return Parameters._make(None if values is None else pick(values, mask) for values in self)

    def of_rows(self, rows: Ints | Mask | slice) -> "Parameters":
        """What all rows share stays shared."""
        return Parameters._make(
            values if values is None or np.shape(values)[-1:] in ((), (1,)) else values[..., rows]
            for values in self
        )


class LogProbability(NamedTuple):
    """A log probability and its first two derivatives in η. Those are 0 unless they were asked for."""

    value: Floats
    slope: Floats | float = 0.0
    curvature: Floats | float = 0.0

    def times(self, log_factor: Counts) -> "LogProbability":
        return self._replace(value=self.value + log_factor)

    def given(self, condition: "LogProbability") -> "LogProbability":
        return LogProbability._make(np.subtract(*pair) for pair in zip(self, condition, strict=True))

    def plus(self, log_constant: Floats) -> "LogProbability":
        # As np.logaddexp, which is not vectorised and takes four times as long.
        larger = np.maximum(self.value, log_constant)
        total = larger + np.log1p(np.exp(np.fmin(np.minimum(self.value, log_constant) - larger, 0)))
        if np.isscalar(self.slope):
            return LogProbability(total)
        share = np.exp(self.value - total)
        slope = np.where(share > 0, share * self.slope, 0)
        curvature = np.where(share > 0, share * self.curvature + (1 - share) * slope * self.slope, 0)
        return LogProbability(total, slope, curvature)


class Distribution(ABC):
    """A distribution on the counts. Infinities mean something here, so callers silence NumPy's warnings."""

    rate_is_mean = False

    @abstractmethod
    def log_between(
        self, low: Counts, high: Counts, parameters: Parameters, derivatives: bool = False
    ) -> LogProbability:
        """log P(low ≤ Y ≤ high), for low ≥ 0. It is −∞ where high < low."""

    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        return self.log_between(counts, counts, parameters, derivatives)

    @abstractmethod
    def mean(self, parameters: Parameters, low: Counts = 0.0, high: Counts = np.inf) -> Floats:
        """E[Y | low ≤ Y ≤ high]."""

    @abstractmethod
    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        """One exact draw for each element of the parameters."""


@dataclass(frozen=True)
class Base:
    """A family of counts, before any hurdle or inflation."""

    name: str
    distribution: Distribution
    # Its dispersion's label, role and default prior, whose support is the parameter's. Engines, verdicts and
    # plots go by the role.
    parameter: Hyperparameter | None
    # stan/families/ defines NAME_runs_lpmf and NAME_log_odds for it.
    stan_name: str
    # The Stan distribution of plain counts, given η and the parameter.
    stan_pmf: str
    # Where exp η is not the distribution's mean: what makes it so, and the table that does so in Stan.
    by_mean: Callable[[Distribution], Distribution] | None = None
    link_table: Callable[[], Floats] | None = None

    @property
    def is_regression_on_logs(self) -> bool:
        """Its parameter is then a residual sd, and it has no hurdle, inflation or dispersion formula."""
        return self.parameter is not None and self.parameter.role == "sd"


def pick(values: Any, mask: Mask) -> Any:
    """The elements of ``values``, broadcast to the mask's shape, where the mask is true."""
    return np.broadcast_to(values, mask.shape)[mask]
