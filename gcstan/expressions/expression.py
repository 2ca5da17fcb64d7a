"""An expression of columns, and its values in a table."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints, Mask
from gcstan.errors import DataError, FormulaError, some
from gcstan.expressions import functions, transforms
from gcstan.expressions.syntax import parse, unquote
from gcstan.inputs import table
from gcstan.inputs.origin import warn
from gcstan.inputs.spelling import read_dates
from gcstan.record import Record


class Expression(Record):
    """Columns, numbers and listed functions, with what those have learnt from the data.

    A saved fit holds only the text, which is checked again when it loads.
    """

    text: str
    # By the text of the call that learnt it.
    state: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, tree: ast.expr, state: dict[str, Floats] | None = None) -> "Expression":
        """From a tree, which it keeps, so that its text is never parsed."""
        functions.checked_names(tree)
        expression = cls(ast.unparse(tree), state or {})
        vars(expression)["tree"] = tree
        return expression

    @cached_property
    def tree(self) -> Any:
        functions.checked_names(tree := parse(self.text))
        return tree

    @cached_property
    def columns(self) -> tuple[str, ...]:
        spellings = dict.fromkeys(functions.checked_names(self.tree))
        return tuple(unquote(spelling) for spelling in spellings if spelling not in self.state)

    @cached_property
    def function(self) -> str | None:
        """The outermost function's name, if it is a call."""
        return functions.function_name(self.tree)

    @cached_property
    def options(self) -> dict[str, Any]:
        """Those of ``C()``, a polynomial or a spline. Other expressions have none."""
        return transforms.options(self.function, self.tree) if self.function in transforms.WHOLE_TERMS else {}

    @property
    def operand(self) -> "Expression":
        """What ``C()``, a polynomial or a spline is of; or else itself."""
        return Expression.of(self.tree.args[0], self.state) if self.options else self

    @cached_property
    def column(self) -> str | None:
        """The column that is its operand; None if that computes anything."""
        return self.columns[0] if isinstance(self.operand.tree, ast.Name) and self.columns else None

    @property
    def name(self) -> str:
        """How labels spell it: a bare column loses its backticks."""
        return unquote(self.text) if isinstance(self.tree, ast.Name) else self.text

    def learn(self, data: pd.DataFrame, weights: Floats | None = None) -> "Expression":
        """Fix its state on the fitted rows, each counted as often as its frequency weight says."""
        state: dict[str, Floats] = {
            n: np.array([v]) for n, v in functions.NUMBERS.items() if n in self.columns and n not in data
        }
        # Reversed, a breadth-first walk meets inner calls before the calls that hold them.
        for node in reversed(list(ast.walk(self.tree))):
            name = functions.function_name(node)
            if isinstance(node, ast.Call) and name in ("center", "scale", "poly", *transforms.SPLINES):
                x = Expression.of(node.args[0], state).numbers(data)
                counted = np.ones(len(x)) if weights is None else weights
                state[ast.unparse(node)] = transforms.learn(name, node, x, counted)
        return Expression.of(self.tree, state) if state else self

    @np.errstate(all="ignore")
    def numbers(self, data: pd.DataFrame, *, finite: bool = True) -> Floats:
        """One number a row; dates count local days from 1970. Gaps and infinities need ``finite=False``."""
        result = self._evaluate(self.tree, data, finite)
        numbers = np.full(len(data), result) if np.ndim(result) == 0 else np.asarray(result)
        if finite and (bad := ~np.isfinite(numbers)).any():
            row = int(bad.argmax())
            inputs = ", ".join(f"{column} is {data[column].iloc[row]}" for column in self.columns)
            cause = f"; in the first, {inputs}" if inputs else ""
            raise DataError(f"{self.text} is not a finite number in {table.where(data, bad)}{cause}.")
        return numbers

    def values(self, data: pd.DataFrame) -> pd.Series:
        """Numbers, dates or labels, with the rows' index and none missing. ``C()`` gives labels."""
        if self.function == "C":
            codes, labels = self.factorize(data)
            return pd.Series(pd.array(labels, dtype="str")[codes], data.index, name=self.name)
        if self.function or self.column is None or table.require_column(data, self.column).dtype.kind == "f":
            return pd.Series(self.numbers(data), data.index, name=self.name)
        refuse_missing(data, self.column, data[self.column].isna().to_numpy())
        return data[self.column].rename(self.name)

    def factorize(self, data: pd.DataFrame) -> tuple[Ints, list[str]]:
        """Each row's position among its distinct values, and those as labels."""
        codes, distinct = pd.factorize((operand := self.operand).values(data))
        return codes, as_labels(distinct.astype(bool) if functions.is_condition(operand.tree) else distinct)

    def codes(self, data: pd.DataFrame, levels: Sequence[str]) -> Ints:
        """Each row's position among the fitted levels."""
        positions, labels = self.factorize(data)
        known = pd.Index(levels).get_indexer(pd.Index(labels))
        if unknown := [labels[i] for i in np.flatnonzero(known < 0)]:
            rows = table.where(data, known[positions] < 0)
            raise DataError(
                f"{self.text} has the unknown level {some(unknown)} in {rows}, which the fit did not see. "
                f"It saw {some(levels, 10)}."
            )
        return np.asarray(known[positions])

    @np.errstate(all="ignore")
    def matrix(self, data: pd.DataFrame) -> Floats:
        """Rows × columns of numbers: one column, or a polynomial's or a spline's several."""
        x = self.operand.numbers(data)
        if self.function in transforms.SPLINES:
            low, high = self._learnt(self.tree)[[0, -1]]
            if (beyond := (x < low) | (x > high)).any():
                warn(f"{self.text} goes on straight beyond its knots in {table.where(data, beyond)}.")
        return self.basis(x)

    def basis(self, x: Floats) -> Floats:
        """Its columns at these values of its operand."""
        if not self.options:
            return x[:, None]
        return transforms.basis(str(self.function), self.options, self._learnt(self.tree), x)

    def _learnt(self, call: ast.expr) -> Floats:
        if ast.unparse(call) not in self.state:
            raise FormulaError(f"{ast.unparse(call)} has not been fitted to any data.")
        return self.state[ast.unparse(call)]

    def _evaluate(self, node: ast.expr, data: pd.DataFrame, complete: bool) -> Any:
        """All arithmetic is in floating point, so ``9**9**9`` is merely infinite."""
        match node:
            case ast.Name(name):
                return self.state[name][0] if name in self.state else _numbers(data, unquote(name), complete)
            case ast.Constant(int() | float() as number):
                # Through text, a whole number beyond the floats becomes infinite instead of raising.
                return np.float64(str(+number))
            case ast.Constant(text):
                raise FormulaError(f"The text {text!r} is no number. Put a column's name in `backticks`.")
        function, operands = functions.allowed(node)
        match operands if isinstance(node, ast.Compare) else None:
            case [ast.Name() as column, ast.Constant(str(text))]:
                values = _beside_text(Expression.of(column), text, data, function)
            case [ast.Constant(str(text)), ast.Name() as column]:
                values = _beside_text(Expression.of(column), text, data, function)[::-1]
            case _:
                values = [self._evaluate(operand, data, complete) for operand in operands]
        if functions.function_name(node) in ("center", "scale"):
            values += list(self._learnt(node))
        if function in functions.LOGIC.values():
            _require_conditions(operands, values)
        if (result := function(*values)).dtype != bool:
            return result
        # A test must not hide an undefined value.
        return np.where(np.isnan(values[0]) | np.isnan(values[-1]), np.nan, result)


def as_labels(values: Iterable[object]) -> list[str]:
    """Values spelt as a table's labels are."""
    return [str(label) for label in table.labels(pd.DataFrame({"level": values}), "level")]


def refuse_missing(data: pd.DataFrame, column: str, missing: Mask) -> None:
    if missing.any():
        raise DataError(
            f"Column {column!r} is missing in {table.where(data, missing)}. "
            "Fill in the values or remove those rows; only the response may be missing."
        )


def _numbers(data: pd.DataFrame, column: str, complete: bool) -> Floats:
    values = table.require_column(data, column)
    numbers = _days(values) if values.dtype.kind == "M" else table.numbers(data, column)
    refuse_missing(data, column, np.isnan(numbers) & complete)
    return numbers


def _require_conditions(operands: list[ast.expr], values: list[Any]) -> None:
    """`a > 1 & b` reads as `a > (1 & b)`, which is never what was meant."""
    for operand, value in zip(operands, values, strict=True):
        if isinstance(operand, ast.Constant) or np.any((value != 0) & (value != 1) & ~np.isnan(value)):
            raise FormulaError(
                f"{ast.unparse(operand)} is not a condition. With &, | and ~, put each comparison in "
                "its own brackets, as in (a > 0) & (b > 0)."
            )


def _beside_text(column: Expression, text: str, data: pd.DataFrame, test: object) -> list[Any]:
    """Two numbers that compare as a column does with a label or a date."""
    kind = column.values(data).dtype.kind
    if kind in "biuf":
        raise FormulaError(f"{column.text} does not hold text, so it cannot be compared with {text!r}.")
    if test in (np.equal, np.not_equal) and kind != "M":
        return [table.labels(data, column.name) == text, True]
    dates = table.dates(data, column.name)
    day_first, month_first = (read_dates(pd.Series([text]), order)[0] for order in ("dmy", "mdy"))
    day = day_first if day_first == month_first else pd.to_datetime(text, format="ISO8601", errors="coerce")
    if pd.isna(day):
        raise FormulaError(f"{text!r} is not a date such as '2020-03-01'.")
    # The date is on the column's own clock, unless it has an offset.
    return [_days(dates), _days([day.tz_convert(dates.dt.tz) if day.tz and dates.dt.tz else day])]


def _days(dates: Any) -> Floats:
    local = pd.DatetimeIndex(dates).tz_localize(None)
    return np.asarray((local - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1), dtype=float)
