"""The operators and functions that a formula may use, and the check that it uses nothing else."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from gcstan.errors import FormulaError, suggestion
from gcstan.expressions.transforms import WHOLE_TERMS, options

LOGIC: dict[type, Any] = {ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or, ast.Invert: np.logical_not}
_OPERATORS: dict[type, Any] = LOGIC | {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_UNARY = "log log2 log10 log1p exp exp2 expm1 sqrt abs sign sin cos tan tanh floor ceil round"
# By name: the function and how many arguments it takes.
_ELEMENTWISE: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _UNARY.split()},
    "exp10": (lambda x: np.power(10.0, x), 1),
    "I": (lambda x: x, 1),
    "minimum": (np.minimum, 2),
    "maximum": (np.maximum, 2),
    "where": (lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no)), 3),
    # Their last arguments are learnt.
    **dict.fromkeys(("center", "scale"), (lambda x, mean, divisor: (x - mean) / divisor, 1)),
}
FUNCTIONS = (*_ELEMENTWISE, *WHOLE_TERMS)
_R_SPELLINGS = {
    "ceiling": "ceil",
    "pmin": "minimum",
    "pmax": "maximum",
    "ifelse": "where",
    "factor": "C",
    "as.factor": "C",
}
# These names mean numbers, unless the table has a column of that name.
NUMBERS = {"pi": np.pi, "np.pi": np.pi, "Inf": np.inf}


def function_name(node: ast.AST) -> str | None:
    """The function that a node calls, whether spelt as in NumPy or as in R; None if it is no call."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return _R_SPELLINGS.get(node.func.id, node.func.id.removeprefix("np."))
    return None


def is_condition(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and function_name(node) == "I":
        return is_condition(node.args[0])
    return isinstance(node, ast.Compare) or type(getattr(node, "op", None)) in LOGIC


def allowed(node: ast.expr) -> tuple[Callable[..., Any], list[ast.expr]]:
    """The listed function that a node stands for, and its operands. Nothing else is ever called."""
    name = function_name(node)
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [operand]
        case ast.Compare():
            raise FormulaError("Put each comparison in its own brackets, as in (a > 0) & (b > 0).")
        case ast.Call(args=operands, keywords=keywords) if name in _ELEMENTWISE:
            function, count = _ELEMENTWISE[name]
            if keywords or len(operands) != count:
                raise FormulaError(f"{name}() takes {count} argument{'s' * (count > 1)} and no options.")
            return function, operands
        case ast.Call() if name in WHOLE_TERMS:
            raise FormulaError(f"{name}() cannot stand inside another expression, or for one number a row.")
        case ast.Call(ast.Name(spelling)):
            hint = " For a smooth, write s(x)." if name in ("cc", "cs") else suggestion(str(name), FUNCTIONS)
            raise FormulaError(
                f"{spelling}() cannot be used here.{hint} "
                f"The functions of columns are {', '.join(FUNCTIONS)}."
            )
    raise FormulaError(
        f"{ast.unparse(node)} is not allowed. A formula may use columns, numbers, arithmetic, "
        "comparisons and the listed functions."
    )


def checked_names(node: ast.expr, *, outermost: bool = True) -> list[str]:
    """The spellings of the columns in a tree. Refuses any syntax or function that is not listed here."""
    match node:
        case ast.Name(spelling):
            return [spelling]
        case ast.Constant(value=bool() | int() | float() | str()):
            return []
        case ast.Call() if outermost and (name := function_name(node)) in WHOLE_TERMS:
            options(name, node)
            return checked_names(node.args[0], outermost=False)
    return [name for operand in allowed(node)[1] for name in checked_names(operand, outermost=False)]
