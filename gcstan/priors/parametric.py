"""Priors that a few checked numbers define."""

import math
from dataclasses import fields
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
        for field in fields(self):
            number = checked_number(
                getattr(self, field.name), f"{type(self).__name__}'s {field.name}", field.name in self.signed
            )
            object.__setattr__(self, field.name, number)

    @property
    def stan_arguments(self) -> tuple[float, ...]:
        return tuple(float(getattr(self, field.name)) for field in fields(self))


class Positive(Parametric):
    """A density of a positive number. Subclasses give their formulas for values inside the support."""

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def logpdf(self, value: ArrayLike) -> Floats:
        value, (low, high) = as_floats(value), self.support
        with np.errstate(all="ignore"):
            outside = (value < low) | (value > high) | (value == 0) | (value == math.inf)
            return as_floats(np.where(outside, -math.inf, self._logpdf(value)))

    def cdf(self, value: ArrayLike) -> Floats:
        value, (low, high) = as_floats(value), self.support
        with np.errstate(all="ignore"):
            return as_floats(np.where(value <= low, 0.0, np.where(value >= high, 1.0, self._cdf(value))))

    def ppf(self, probability: ArrayLike) -> Floats:
        probability, (low, high) = as_floats(probability), self.support
        with np.errstate(all="ignore"):
            inside = np.where((probability > 0) & (probability < 1), self._ppf(probability), np.nan)
        return as_floats(np.where(probability == 0, low, np.where(probability == 1, high, inside)))

    def _logpdf(self, value: Floats) -> ArrayLike:
        raise NotImplementedError

    def _cdf(self, value: Floats) -> ArrayLike:
        raise NotImplementedError

    def _ppf(self, probability: Floats) -> ArrayLike:
        raise NotImplementedError


def as_floats(value: ArrayLike) -> Floats:
    """An array, or for one number a NumPy scalar, whose arithmetic is several times faster."""
    floats: Floats = np.asarray(value, dtype=float)[()]
    return floats


def checked_number(value: object, what: str, signed: bool = False) -> float:
    """A plain Python number, so that the prior prints as text that spells it."""
    number = value.item() if isinstance(value, np.generic) else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not abs(number) < 1e300:
        raise ModelError(f"{what} must be a finite number, not {number!r}.")
    if not signed and number <= 0:
        raise ModelError(f"{what} must be positive, not {number}.")
    return number
