"""Priors that a few checked numbers define."""

import math
from dataclasses import fields
from numbers import Integral, Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gcstan.arrays import Floats
from gcstan.errors import ModelError
from gcstan.priors.base import Density


class Parametric(Density):
    """A density whose fields are finite numbers, positive unless ``signed`` names them."""

    signed: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            number = checked_number(
                getattr(self, field.name), f"{type(self).__name__}'s {field.name}", field.name in self.signed
            )
            object.__setattr__(self, field.name, number)

    @property
    def stan_constants(self) -> Floats:
        return np.array([getattr(self, field.name) for field in fields(self)], dtype=float)  # type: ignore[arg-type]


class Positive(Parametric):
    """A density of a positive number. Subclasses give their formulas for values inside the support."""

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def logpdf(self, value: ArrayLike) -> Floats:
        value, (low, high) = as_floats(value), self.support
        with np.errstate(all="ignore"):
            outside = (value < low) | (value > high) | (value == 0) | (value == math.inf)
            return np.where(outside, -math.inf, self._logpdf(value))[()]

    def cdf(self, value: ArrayLike) -> Floats:
        value, (low, high) = as_floats(value), self.support
        with np.errstate(all="ignore"):
            return np.where(value <= low, 0.0, np.where(value >= high, 1.0, self._cdf(value)))[()]

    def ppf(self, probability: ArrayLike) -> Floats:
        probability, (low, high) = as_floats(probability), self.support
        with np.errstate(all="ignore"):
            inside = np.where((probability > 0) & (probability < 1), self._ppf(probability), np.nan)
        return np.where(probability == 0, low, np.where(probability == 1, high, inside))[()]

    def _logpdf(self, value: Floats) -> ArrayLike:
        raise NotImplementedError

    def _cdf(self, value: Floats) -> ArrayLike:
        raise NotImplementedError

    def _ppf(self, probability: Floats) -> ArrayLike:
        raise NotImplementedError


def as_floats(value: ArrayLike) -> Floats:
    """An array, or for one number a NumPy scalar, whose arithmetic is several times faster."""
    return np.asarray(value, dtype=float)[()]


def checked_number(value: object, what: str, signed: bool = False) -> float:
    """A plain Python number, so that the prior prints as text that spells it."""
    if isinstance(value, bool) or not isinstance(value, Real) or not -1e300 < value < 1e300:  # type: ignore[operator]
        raise ModelError(f"{what} must be a finite number, not {value!r}.")
    if not signed and value <= 0:
        raise ModelError(f"{what} must be positive, not {value}.")
    return int(value) if isinstance(value, Integral) else float(value)
