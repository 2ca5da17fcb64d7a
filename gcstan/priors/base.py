"""What every prior offers, and the hyperparameters that priors belong to."""

from dataclasses import fields, replace
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, logit

from gcstan.arrays import Floats
from gcstan.record import Record

# What a prior can be put on. "sd" is any scale. A family's parameter, whatever its label, has the role that
# says where the counts are Poisson: "alpha" at 1, with under-dispersion above; "shape" at ∞; "excess" at 0.
type Role = Literal["alpha", "shape", "excess", "sd", "mix", "rho", "coefficient", "slopes"]


class Prior(Record):
    """Anything that ``priors=`` accepts. It prints as the text that spells it.

    >>> gcstan.priors.Normal(0, 2.5)
    Normal(0, 2.5)
    """

    roles: ClassVar[tuple[Role, ...]]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(repr(getattr(self, f.name)) for f in fields(self))})"


class Density(Prior):
    """A normalised distribution of one number, on the scale on which that number is reported.

    >>> gcstan.priors.Normal(0, 1).ppf([0.025, 0.975]).round(2).tolist()
    [-1.96, 1.96]
    """

    # Stan or stan/priors/ defines NAME_lpdf, which takes the value and then `stan_arguments`.
    stan_name: ClassVar[str]

    @property
    def support(self) -> tuple[float, float]:
        raise NotImplementedError

    @property
    def stan_arguments(self) -> tuple[float | Floats, ...]:
        """Numbers, the last of which may be a vector."""
        raise NotImplementedError

    def logpdf(self, value: ArrayLike) -> Floats:
        raise NotImplementedError

    def cdf(self, value: ArrayLike) -> Floats:
        raise NotImplementedError

    def ppf(self, probability: ArrayLike) -> Floats:
        raise NotImplementedError

    def smoothed_logpdf(self, value: ArrayLike) -> Floats:
        """The density with any kink or interior zero rounded off, for finding a mode and its curvature."""
        return self.logpdf(value)

    @property
    def gap(self) -> tuple[float, float] | None:
        """Where the density vanishes inside its support, and how far it stays low, on the log scale."""
        return None

    def like(self, default: "Density") -> "Density":
        """This prior, with whatever a term told its ``default`` about itself, such as a map's spectrum."""
        return self

    def pdf(self, value: ArrayLike) -> Floats:
        return np.exp(self.logpdf(value))

    def rvs(self, size: int | tuple[int, ...] = 1, seed: int | np.random.Generator | None = None) -> Floats:
        return self.ppf(np.random.default_rng(seed).uniform(size=size))


class Hyperparameter(Record):
    """A parameter of a family or of a term's covariance, with its map to the real line."""

    label: str
    role: Role
    prior: Density
    # The term's own prior, once a stated one has replaced it.
    default: Density | None = None

    def with_prior(self, prior: Density) -> "Hyperparameter":
        default = self.default or self.prior
        return replace(self, prior=prior.like(default), default=default)

    def constrain(self, free: ArrayLike) -> Floats:
        """The same maps as Stan's for a lower bound and for two bounds."""
        low, high = self.prior.support
        free = np.asarray(free, dtype=float)
        return np.asarray(low + (np.exp(free) if np.isinf(high) else (high - low) * expit(free)))

    def unconstrain(self, value: ArrayLike) -> Floats:
        low, high = self.prior.support
        above = np.asarray(value) - low
        return np.asarray(np.log(above) if np.isinf(high) else logit(above / (high - low)))

    def log_jacobian(self, free: ArrayLike) -> Floats:
        low, high = self.prior.support
        free = np.asarray(free, dtype=float)
        return free if np.isinf(high) else np.asarray(np.log(high - low) + log_expit(free) + log_expit(-free))
