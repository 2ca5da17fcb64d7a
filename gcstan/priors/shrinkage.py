"""Priors that shrink all the slopes together. Each is a normal scale mixture.

A standardised slope is Normal(0, τ² Z), times σ² in the jittered family. Its local variance Z is a product of
independent layers, and the global scale τ is half-Cauchy or fixed at 1. The engines read only that.
"""

from dataclasses import fields
from numbers import Integral, Real
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from gcstan.arrays import Floats
from gcstan.errors import ModelError
from gcstan.priors.base import Prior, Role

# The shapes that the engines are tested for; learning stays within them too.
SHAPE_RANGE = (1e-10, 1e4)
_STARTING_SHAPE = 0.5
_LARGEST_ORDER = 100


class Layers(NamedTuple):
    """The factors of a local variance, on the first axis of ``shapes`` and ``log_rates``.

    The first, third, … are Gamma(shape, rate), and the others are reciprocals of such variables.
    A ``ridge`` multiplies the slope's density by exp(−ridge β²/2). It needs a single exponential layer.
    """

    shapes: Floats
    log_rates: Floats
    ridge: float = 0.0

    @property
    def signs(self) -> Floats:
        """The power of each gamma variable in the product."""
        return np.resize([1.0, -1.0], len(self.shapes)).reshape(-1, *[1] * (self.shapes.ndim - 1))

    def expanded(self, axes: int) -> "Layers":
        """With further axes of length one, to broadcast against arrays of slopes."""
        shape = self.shapes.shape + (1,) * axes
        return self._replace(shapes=self.shapes.reshape(shape), log_rates=self.log_rates.reshape(shape))

    def log_rvs(self, size: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """Logarithms of the factors, layers first. They stay finite however small a shape is."""
        size = (len(self.shapes), *size)
        if self.ridge:
            # The tilted layer z has 2·rate·(z + 1/ridge) = x², with x a standard normal beyond `edge`.
            edge = np.sqrt(2 * np.exp(self.log_rates) / self.ridge)
            x = -ndtri_exp(log_ndtr(-edge) - rng.standard_exponential(size))
            return np.asarray(np.log(np.maximum(1 - (edge / x) ** 2, np.finfo(float).eps) / self.ridge))
        log_gamma = np.log(rng.standard_gamma(self.shapes + 1, size))
        return self.signs * (log_gamma - rng.standard_exponential(size) / self.shapes - self.log_rates)


class Shrinkage(Prior):
    """A joint prior for the standardised slopes."""

    roles: ClassVar[tuple[Role, ...]] = ("slopes",)

    @property
    def layers(self) -> Layers:
        """With c = ½ and φ = 1 where these are still to be learnt."""
        raise NotImplementedError

    @property
    def global_scale(self) -> float | None:
        """The scale of τ's half-Cauchy prior, or None when τ is 1."""
        return None

    @property
    def learns_shapes(self) -> bool:
        return False

    @property
    def learns_rate(self) -> bool:
        return False

    def log_variance_rvs(
        self, size: int | tuple[int, ...] = 1, seed: int | np.random.Generator | None = None
    ) -> Floats:
        """Draws of log(τ² Z). The slopes of one model lie on the last axis, and share their τ."""
        rng = np.random.default_rng(seed)
        size = np.broadcast_shapes(size)
        log_variance: Floats = self.layers.expanded(len(size)).log_rvs(size, rng).sum(axis=0)
        if self.global_scale is None:
            return log_variance
        return log_variance + 2 * np.log(self.global_scale * np.abs(rng.standard_cauchy((*size[:-1], 1))))

    def rvs(self, size: int | tuple[int, ...] = 1, seed: int | np.random.Generator | None = None) -> Floats:
        """Draws of standardised slopes, which lie on the last axis; in units of σ for the jittered family.

        Before there are data to learn from, c is ½ and φ is 1.
        """
        rng = np.random.default_rng(seed)
        return np.exp(self.log_variance_rvs(size, rng) / 2) * rng.standard_normal(size)

    def __repr__(self) -> str:
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in given if v is not None)})"

    def _check(self, name: str, value: object, low: float = 1e-100, high: float = 1e100) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
            raise ModelError(
                f"{type(self).__name__}'s {name} must be a number from {low:g} to {high:g}, not {value!r}."
            )
        return float(value)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


class NCG(Shrinkage):
    """The normal-compound gamma prior of Alhamzawi and Mohammad (2023).

    Z is a product of ``order`` layers, by turns Gamma(c_k, rate 1) and InverseGamma(c_k, scale 1); the last
    has ``phi`` in place of 1. ``c`` is one shape for all layers or one for each. What is left as None is
    learnt by Monte Carlo EM and then held fixed.

    >>> print(gcstan.Model("pods ~ variety * dose", plants, priors={"slopes": "NCG(order=2)"}))
    Formula: ...
      slopes  NCG(...) on 5 standardised columns
    ...
    """

    order: int = 10
    c: float | tuple[float, ...] | None = None
    phi: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.order, Integral) or not 2 <= self.order <= _LARGEST_ORDER:
            raise ModelError(
                f"NCG's order must be a whole number from 2 to {_LARGEST_ORDER}, not {self.order!r}."
            )
        self._set("order", int(self.order))
        if isinstance(self.c, tuple | list | np.ndarray):
            if len(self.c) != self.order:
                raise ModelError(f"NCG of order {self.order} needs one c or {self.order}, not {len(self.c)}.")
            self._set("c", tuple(self._check("c", shape, *SHAPE_RANGE) for shape in self.c))
        elif self.c is not None:
            self._set("c", self._check("c", self.c, *SHAPE_RANGE))
        if self.phi is not None:
            self._set("phi", self._check("phi", self.phi))

    @property
    def layers(self) -> Layers:
        shapes = np.full(self.order, _STARTING_SHAPE if self.c is None else self.c)
        return _layers(shapes, [1.0] * (self.order - 1) + [self.phi or 1.0])

    @property
    def learns_shapes(self) -> bool:
        return self.c is None

    @property
    def learns_rate(self) -> bool:
        return self.phi is None


class GloballyScaled(Shrinkage):
    """A prior whose overall size τ is inferred with the slopes, under a HalfCauchy(``scale``) prior."""

    scale: float = 1.0

    def __post_init__(self) -> None:
        self._set("scale", self._check("scale", self.scale))

    @property
    def global_scale(self) -> float:
        return self.scale


class Horseshoe(GloballyScaled):
    """Each slope's own scale √Z is half-Cauchy.

    >>> print(gcstan.Model("pods ~ variety * dose", plants, priors={"slopes": "Horseshoe()"}))
    Formula: ...
      slopes  Horseshoe(...) on 5 standardised columns
    ...
    """

    @property
    def layers(self) -> Layers:
        return _layers([0.5, 0.5], [1.0, 1.0])


class Lasso(GloballyScaled):
    """The Bayesian lasso: the density of b = β/τ is proportional to exp(−|b|).

    >>> print(gcstan.Model("pods ~ variety * dose", plants, priors={"slopes": "Lasso()"}))
    Formula: ...
      slopes  Lasso(...) on 5 standardised columns
    ...
    """

    @property
    def layers(self) -> Layers:
        return _layers([1.0], [0.5])


class AdaptiveLasso(GloballyScaled):
    """A lasso with a penalty for each slope: exp(−λ|b|) with b = β/τ and λ² ~ Gamma(``shape``, rate 1).

    >>> print(gcstan.Model("pods ~ variety * dose", plants, priors={"slopes": "AdaptiveLasso()"}))
    Formula: ...
      slopes  AdaptiveLasso(...) on 5 standardised columns
    ...
    """

    shape: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("shape", self._check("shape", self.shape, *SHAPE_RANGE))

    @property
    def layers(self) -> Layers:
        return _layers([1.0, self.shape], [0.5, 1.0])


class ElasticNet(GloballyScaled):
    """The density of b = β/τ is proportional to exp(−(1 − ``ridge``)|b| − ``ridge`` b²/2).

    >>> print(gcstan.Model("pods ~ variety * dose", plants, priors={"slopes": "ElasticNet()"}))
    Formula: ...
      slopes  ElasticNet(...) on 5 standardised columns
    ...
    """

    ridge: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("ridge", self._check("ridge", self.ridge, 0.001, 0.999))

    @property
    def layers(self) -> Layers:
        return _layers([1.0], [(1 - self.ridge) ** 2 / 2], self.ridge)


def _layers(shapes: Floats | list[float], rates: list[float], ridge: float = 0.0) -> Layers:
    return Layers(np.asarray(shapes, dtype=float), np.log(rates), ridge)
