"""A call from the formula, with all that a kind of term needs in order to answer it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Mask
from gcstan.errors import FormulaError, some
from gcstan.expressions.expression import Expression
from gcstan.inputs.graph import Graph
from gcstan.priors.base import Density, Hyperparameter, Role
from gcstan.priors.scales import PCScale
from gcstan.terms.base import Term
from gcstan.terms.linear import Linear
from gcstan.terms.modifier import Modifier


@dataclass(frozen=True)
class Call:
    """``s(x, k=10)``, ``mrf(region)`` or a group term such as ``(1 + x|g)``, whose name is "group"."""

    name: str
    # For a group, the grouping columns: two for ``a:b``. ``a/b`` arrives as two calls.
    arguments: tuple[Expression, ...]
    # An Expression where the value reads columns, and otherwise a plain value; lists arrive as tuples.
    options: dict[str, Any]
    # The call without its options, with the prefix: "s(x)", "zero:1|g", "1 + x||g".
    label: str
    # The whole call, for messages.
    text: str
    # "", "dispersion:" or "zero:".
    prefix: str = ""
    # A group's left side, with unprefixed labels. Its columns are scaled, and centred only if the effects
    # are correlated: centring would change what independent effects mean.
    slopes: Linear | None = None


@dataclass(frozen=True)
class Context:
    """The predictor that a term joins."""

    data: pd.DataFrame
    graph_for: Callable[[Call], Graph]
    # How many times each row counts.
    weights: Floats
    linear_design: Floats
    calls: tuple[Call, ...]
    # The predictor's terms built so far.
    earlier: tuple[Term, ...] = ()
    # Those terms' unpenalised columns, by label and by the stride between rows, once they have been needed.
    trends: dict[tuple[str, int], Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    call: Call
    context: Context
    label: str
    by: Modifier | None

    @cached_property
    def _own(self) -> Mask:
        counted = self.context.weights > 0
        if self.by is None or self.by.level is None:
            return counted
        return counted & (self.by.weights(self.context.data) > 0)

    @property
    def rows(self) -> pd.DataFrame:
        """The fitted rows to which the term applies."""
        return self.context.data if self._own.all() else self.context.data[self._own]

    @cached_property
    def shares(self) -> Floats:
        """Those rows' frequency weights, summing to one."""
        weights = self.context.weights[self._own]
        return np.asarray(weights / weights.sum())

    def error(self, problem: str) -> FormulaError:
        return FormulaError(f"{self.call.text}: {problem}")

    def hyperparameter(self, role: Role, default: Density, of: str | None = None) -> Hyperparameter:
        return Hyperparameter(f"{role}({of or self.label})", role, default)

    def sd(self, of: str | None = None) -> Hyperparameter:
        return self.hyperparameter("sd", PCScale(1, 0.01), of)

    def id_column(self, position: int) -> str:
        argument = self.call.arguments[position]
        if argument.column is None:
            raise self.error(f"{argument.text} must be the name of a column of ids.")
        return argument.column

    def option(self, name: str, default: Any, wanted: str, valid: Callable[[Any], bool]) -> Any:
        value = self.call.options.get(name)
        if value is None:
            return default
        if isinstance(value, Expression) or not valid(value):
            given = value.text if isinstance(value, Expression) else repr(value)
            raise self.error(f"{name} must be {wanted}, not {given}.")
        return value

    def flag(self, name: str, *, default: bool) -> bool:
        return bool(self.option(name, default, "True or False", lambda value: isinstance(value, bool)))

    def choice[T](self, name: str, choices: Collection[T], *, default: T) -> T:
        value: T = self.option(name, default, f"one of {some(choices)}", lambda value: value in choices)
        return value

    def count(self, name: str, *, least: int, most: int) -> int | None:
        wanted = f"a whole number from {least} to {most}"
        value: int | None = self.option(name, None, wanted, lambda n: type(n) is int and least <= n <= most)
        return value

    def period(self) -> float | None:
        value: float | None = self.option(
            "period", None, "a positive number", lambda p: is_number(p) and p > 0
        )
        return value


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and bool(np.isfinite(value))
