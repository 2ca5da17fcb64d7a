"""An expression of columns, interpreted node by node from its checked syntax tree."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints, Mask
from gcstan.errors import DataError, FormulaError
from gcstan.formula import functions
from gcstan.formula.tokens import parse_tree, tokenize, unquote
from gcstan.inputs import table
from gcstan.inputs.spelling import read_dates
from gcstan.record import Record


class Expression(Record):
    """Columns, numbers and listed functions, with what ``center``, ``scale`` and ``poly`` have learnt.

    Only the text is stored. It is parsed and checked again before use, so a saved fit cannot smuggle code.
    """

    text: str
    # By the text of the call that learnt it.
    state: dict[str, Floats] = field(default_factory=dict)

    @cached_property
    def tree(self) -> ast.expr:
        tokens = tokenize(self.text)
        if not tokens:
            raise FormulaError("An expression is empty.")
        tree = parse_tree(tokens)
        functions.checked_names(tree)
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
    def column(self) -> str | None:
        """The column that it passes on unchanged, bare or through ``C()``; None if it computes anything."""
        return self.columns[0] if isinstance(self._operand, ast.Name) and self.columns else None

    @property
    def name(self) -> str:
        """How labels spell it: a bare column loses its backticks."""
        return unquote(self.text) if isinstance(self.tree, ast.Name) else self.text

    @cached_property
    def _operand(self) -> ast.expr:
        tree = self.tree
        return tree.args[0] if isinstance(tree, ast.Call) and self.function in ("C", "poly") else tree

    def learn(self, data: pd.DataFrame, weights: Floats | None = None) -> "Expression":
        """Fix its state on the fitted rows, each counted as often as its frequency weight says."""
        state: dict[str, Floats] = {
            n: np.array([v]) for n, v in functions.NUMBERS.items() if n in self.columns and n not in data
        }
        learnt = replace(self, state=state) if state else self
        for column in learnt.columns:
            if column not in data:
                table.require_column(data, column)
        # Reversed, a breadth-first walk meets inner calls before the calls that hold them.
        for node in reversed(list(ast.walk(self.tree))):
            if isinstance(node, ast.Call) and functions.function_name(node) in ("center", "scale", "poly"):
                x = Expression(ast.unparse(node.args[0]), state).numbers(data)
                state[ast.unparse(node)] = _learn(node, x, np.ones(len(x)) if weights is None else weights)
        return replace(self, state=state) if state else self

    def numbers(self, data: pd.DataFrame, *, finite: bool = True) -> Floats:
        """One number a row; dates count local days from 1970. Gaps and infinities need ``finite=False``."""
        self._refuse_matrix()
        return self._operand_numbers(data, finite)

    def values(self, data: pd.DataFrame) -> pd.Series:
        """Numbers, dates or labels, with the rows' index and none missing. ``C()`` gives labels."""
        if self.function == "C":
            codes, labels = self.factorize(data)
            return pd.Series(pd.array(labels, dtype="str")[codes], data.index, name=self.name)
        self._refuse_matrix()
        return self._operand_values(data)

    def factorize(self, data: pd.DataFrame) -> tuple[Ints, list[str]]:
        """Its distinct values as labels, and each row's position among them."""
        codes, distinct = pd.factorize(self._operand_values(data))
        return codes, as_labels(distinct.astype(bool) if functions.is_condition(self._operand) else distinct)

    def _refuse_matrix(self) -> None:
        if self.function in ("C", "poly"):
            raise FormulaError(f"{self.text} cannot be used where one number a row is needed.")

    def _operand_values(self, data: pd.DataFrame) -> pd.Series:
        if self.column is None or table.require_column(data, self.column).dtype.kind == "f":
            return pd.Series(self._operand_numbers(data, True), data.index, name=self.name)
        refuse_missing(data, self.column, data[self.column].isna().to_numpy())
        return data[self.column].rename(self.name)

    def matrix(self, data: pd.DataFrame) -> Floats:
        """Rows × columns of numbers: one column, or as many as a polynomial's degree."""
        if not (isinstance(self.tree, ast.Call) and self.function == "poly"):
            return self.numbers(data)[:, None]
        degree, raw = functions.poly_options(self.tree)
        x = self._operand_numbers(data, True)
        with np.errstate(all="ignore"):
            if raw:
                return np.vander(x, degree + 1, increasing=True)[:, 1:]
            return functions.polynomials(x, _Interpreter(data, self.state).learnt(self.tree))

    def _operand_numbers(self, data: pd.DataFrame, finite: bool) -> Floats:
        with np.errstate(all="ignore"):
            result = _Interpreter(data, self.state, finite).numbers(self._operand)
        numbers = np.full(len(data), result) if np.ndim(result) == 0 else np.asarray(result)
        if finite and not np.isfinite(numbers).all():
            bad = ~np.isfinite(numbers)
            row = int(bad.argmax())
            inputs = ", ".join(f"{column} is {data[column].iloc[row]}" for column in self.columns)
            cause = f"; in the first, {inputs}" if inputs else ""
            raise DataError(f"{self.text} is not a finite number in {table.where(data, bad)}{cause}.")
        return numbers


def as_labels(values: Iterable[object]) -> list[str]:
    """Values spelt as a table's labels are."""
    return [str(label) for label in table.labels(pd.DataFrame({"level": values}), "level")]


def refuse_missing(data: pd.DataFrame, column: str, missing: Mask) -> None:
    if missing.any():
        raise DataError(
            f"Column {column!r} is missing in {table.where(data, missing)}. "
            "Fill in the values or remove those rows; only the response may be missing."
        )


def _learn(call: ast.Call, x: Floats, weights: Floats) -> Floats:
    name, distinct = functions.function_name(call), len(pd.unique(x[weights > 0]))
    degree = functions.poly_options(call)[0] if name == "poly" else 1
    if distinct <= degree:
        found = "is constant" if distinct == 1 else f"has only {distinct}"
        text, argument = ast.unparse(call), ast.unparse(call.args[0])
        raise DataError(f"{text} needs {degree + 1} distinct values, but {argument} {found}.")
    if name == "poly":
        return functions.learn_polynomials(x, weights, degree)
    mean, sd = functions.learn_moments(x, weights)
    return np.array([mean, sd if name == "scale" else 1.0])


@dataclass(frozen=True)
class _Interpreter:
    """Evaluates a checked tree. All arithmetic is in floating point, so ``9**9**9`` is merely infinite."""

    data: pd.DataFrame
    state: dict[str, Floats]
    complete: bool = True

    def learnt(self, call: ast.Call) -> Floats:
        if ast.unparse(call) not in self.state:
            raise FormulaError(f"{ast.unparse(call)} has not been fitted to any data.")
        return self.state[ast.unparse(call)]

    def numbers(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(spelling):
                return self.state[spelling][0] if spelling in self.state else self._column(unquote(spelling))
            case ast.Constant(value=bool() | float() as value):
                return np.float64(value)
            case ast.Constant(value=int(whole)):
                # Through text, a whole number beyond the floats becomes infinite instead of raising.
                return np.float64(str(whole))
            case ast.BinOp(left, op, right):
                return self._operate(op, left, right)
            case ast.UnaryOp(op, operand):
                return self._operate(op, operand)
            case ast.Compare(left, [comparison], [right]):
                return self._compare(comparison, left, right)
            case ast.Call(args=[argument]) if functions.function_name(node) in ("center", "scale"):
                mean, sd = self.learnt(node)
                return (self.numbers(argument) - mean) / sd
            case ast.Call(args=arguments):
                function, _ = functions.ELEMENTWISE[str(functions.function_name(node))]
                return function(*map(self.numbers, arguments))
        raise FormulaError(f"The text {ast.unparse(node)} is no number. Put a column's name in `backticks`.")

    def _column(self, column: str) -> Floats:
        values = table.require_column(self.data, column)
        if values.dtype == np.float64:
            numbers: Floats = values.to_numpy()
        else:
            numbers = _days(values) if values.dtype.kind == "M" else table.numbers(self.data, column)
        if self.complete:
            refuse_missing(self.data, column, np.isnan(numbers))
        return numbers

    def _operate(self, operator: ast.AST, *operands: ast.expr) -> Any:
        values = [self.numbers(operand) for operand in operands]
        if type(operator) in functions.ARITHMETIC:
            return functions.ARITHMETIC[type(operator)](*values)
        for operand, value in zip(operands, values, strict=True):
            # `a > 1 & b` reads as `a > (1 & b)`, which is never what was meant.
            if isinstance(operand, ast.Constant) or np.any((value != 0) & (value != 1) & ~np.isnan(value)):
                raise FormulaError(
                    f"{ast.unparse(operand)} is not a condition. With &, | and ~, put each comparison in "
                    "its own brackets, as in (a > 0) & (b > 0)."
                )
        return _decide(functions.LOGIC[type(operator)], values)

    def _compare(self, comparison: ast.cmpop, left: ast.expr, right: ast.expr) -> Any:
        compare = functions.COMPARISONS[type(comparison)]
        match left, right:
            case (ast.Name(name), ast.Constant(str(text))) | (ast.Constant(str(text)), ast.Name(name)):
                values = Expression(name).values(self.data)
                if values.dtype.kind in "biuf":
                    raise FormulaError(f"{name} does not hold text, so it cannot be compared with {text!r}.")
                if isinstance(comparison, ast.Eq | ast.NotEq) and values.dtype.kind != "M":
                    return compare(table.labels(self.data, unquote(name)) == text, True).astype(float)
                dates = table.dates(self.data, unquote(name))
                sides = [_days(dates), _day(text, dates.dt.tz)]
                return _decide(compare, sides if isinstance(left, ast.Name) else sides[::-1])
        return _decide(compare, [self.numbers(left), self.numbers(right)])


def _decide(test: Any, values: list[Any]) -> Any:
    """1 or 0, but NaN where an operand is, so that a test cannot hide an undefined value."""
    return np.where(np.isnan(values[0]) | np.isnan(values[-1]), np.nan, test(*values))


def _days(dates: Any) -> Floats:
    local = pd.DatetimeIndex(dates).tz_localize(None)
    return np.asarray((local - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1), dtype=float)


def _day(text: str, zone: Any) -> Floats:
    """A date in a condition is on the column's own clock, unless it has an offset."""
    day_first, month_first = (read_dates(pd.Series([text]), order)[0] for order in ("dmy", "mdy"))
    day = day_first if day_first == month_first else pd.to_datetime(text, format="ISO8601", errors="coerce")
    if pd.isna(day):
        raise FormulaError(f"{text!r} is not a date such as '2020-03-01'.")
    return _days([day.tz_convert(zone) if day.tz and zone else day])
