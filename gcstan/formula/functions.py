"""The operators and functions that a formula may use, and the check that it uses nothing else."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from gcstan.arrays import Floats
from gcstan.errors import FormulaError
from gcstan.formula.tokens import literal, suggestion

ARITHMETIC: dict[type, Any] = {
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
LOGIC: dict[type, Any] = {ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or, ast.Invert: np.logical_not}
COMPARISONS: dict[type, Any] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}

_UNARY = "log log2 log10 log1p exp exp2 expm1 sqrt abs sign sin cos tan tanh floor ceil round"
# By name: the function and how many arguments it takes.
ELEMENTWISE: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _UNARY.split()},
    "exp10": (lambda x: np.power(10.0, x), 1),
    "I": (lambda x: x, 1),
    "minimum": (np.minimum, 2),
    "maximum": (np.maximum, 2),
    "where": (lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no)), 3),
}
FUNCTIONS = (*ELEMENTWISE, "center", "scale", "poly", "C")
_R_SPELLINGS = {
    "ceiling": "ceil",
    "pmin": "minimum",
    "pmax": "maximum",
    "ifelse": "where",
    "factor": "C",
    "as.factor": "C",
}
_MAX_DEGREE = 20
# These names mean numbers, unless the table has a column of that name.
NUMBERS = {"pi": np.pi, "np.pi": np.pi, "Inf": np.inf}


def function_name(node: ast.expr) -> str | None:
    """The function that a node calls, whether spelt as in NumPy or as in R; None if it is no call."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return _R_SPELLINGS.get(node.func.id, node.func.id.removeprefix("np."))
    return None


def is_condition(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and function_name(node) == "I":
        return is_condition(node.args[0])
    return isinstance(node, ast.Compare) or type(getattr(node, "op", None)) in LOGIC


def checked_names(node: ast.expr, *, outermost: bool = True) -> list[str]:
    """The spellings of the columns in a tree. Refuses any syntax or function that is not listed here."""
    match node:
        case ast.Name(spelling):
            return [spelling]
        case ast.Constant(value=bool() | int() | float() | str()):
            return []
        case ast.BinOp(left, op, right) if type(op) in ARITHMETIC or type(op) in LOGIC:
            children = [left, right]
        case ast.UnaryOp(op, operand) if type(op) in ARITHMETIC or type(op) in LOGIC:
            children = [operand]
        case ast.Compare(left, [comparison], [right]) if type(comparison) in COMPARISONS:
            children = [left, right]
        case ast.Compare():
            raise FormulaError("Put each comparison in its own brackets, as in (a > 0) & (b > 0).")
        case ast.Call(func=ast.Name()):
            children = _checked_arguments(node, outermost)
        case _:
            raise FormulaError(
                f"{ast.unparse(node)} is not allowed. A formula may use columns, numbers, arithmetic, "
                "comparisons and the listed functions."
            )
    return [name for child in children for name in checked_names(child, outermost=False)]


def _checked_arguments(call: ast.Call, outermost: bool) -> list[ast.expr]:
    name = str(function_name(call))
    if name not in FUNCTIONS:
        hint = " For a spline, write s(x)." if name in ("bs", "ns", "cr", "cc", "cs") else ""
        raise FormulaError(
            f"{ast.unparse(call.func)}() cannot be used here.{hint or suggestion(name, FUNCTIONS)} "
            f"The functions of columns are {', '.join(FUNCTIONS)}."
        )
    if name in ("poly", "C"):
        if not outermost:
            raise FormulaError(f"{name}() cannot stand inside another expression.")
        (poly_options if name == "poly" else factor_options)(call)
        return call.args[:1]
    count = ELEMENTWISE[name][1] if name in ELEMENTWISE else 1
    if call.keywords or len(call.args) != count:
        raise FormulaError(f"{name}() takes {count} argument{'s' * (count > 1)} and no options.")
    return call.args


def poly_options(call: ast.Call) -> tuple[int, bool]:
    """The degree of ``poly(x, degree, raw=False)``, and whether the powers are raw."""
    usage = f"Write poly(x, degree) or poly(x, degree, raw=True), with a degree from 1 to {_MAX_DEGREE}."
    match {"degree": 1, "raw": False} | _options(call, ("degree", "raw"), usage):
        case {"degree": int(degree), "raw": bool(raw)} if 1 <= degree <= _MAX_DEGREE:
            return degree, raw
    raise FormulaError(usage)


def factor_options(call: ast.Call) -> tuple[object, tuple[object, ...] | None]:
    """The reference level and the order of levels that ``C(x, ...)`` asks for; None where it does not."""
    usage = "Write C(x), C(x, base='b'), C(x, contr.treatment('b')) or C(x, levels=['b', 'a'])."
    match call.args[1:]:
        case [
            ast.Call(ast.Name("contr.treatment" | "Treatment"), [base], [])
            | ast.Call(
                ast.Name("contr.treatment" | "Treatment"), [], [ast.keyword("base" | "reference", base)]
            )
        ]:
            call = ast.Call(call.func, [call.args[0], base], call.keywords)
    match {"base": None, "levels": None} | _options(call, ("base", "levels"), usage):
        case {"base": level, "levels": None | tuple() as levels}:
            named = [*(levels or ()), *([] if level is None else [level])]
            if all(isinstance(each, str | int | float) and str(each).strip() for each in named):
                return level, levels
    raise FormulaError(usage)


def _options(call: ast.Call, names: tuple[str, ...], usage: str) -> dict[str, object]:
    """The plain values that follow a call's first argument, by name."""
    given = [*zip(names, call.args[1:], strict=False), *((str(k.arg), k.value) for k in call.keywords)]
    nodes = dict(given)
    if not 1 <= len(call.args) <= len(names) + 1 or len(nodes) < len(given) or not nodes.keys() <= set(names):
        raise FormulaError(usage)
    try:
        return {name: literal(node) for name, node in nodes.items()}
    except ValueError:
        raise FormulaError(usage) from None


def learn_moments(x: Floats, weights: Floats) -> Floats:
    """The mean and the sample standard deviation, as if each row were repeated by its weight."""
    mean = weights @ x / weights.sum()
    return np.array([mean, np.sqrt(weights @ (x - mean) ** 2 / (weights.sum() - 1))])


def learn_polynomials(x: Floats, weights: Floats, degree: int) -> Floats:
    """The shifts and norms of the three-term recurrence whose polynomials are orthonormal, as R's are."""
    shifts, norms = np.zeros(degree + 1), np.full(degree + 1, np.sqrt(weights.sum()))
    previous, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
    for k in range(degree):
        shifts[k] = weights @ (x * current**2)
        following = (x - shifts[k]) * current - norms[k] * previous
        norms[k + 1] = np.sqrt(weights @ following**2)
        previous, current = current, following / norms[k + 1]
    return np.array([shifts, norms])


def polynomials(x: Floats, recurrence: Floats) -> Floats:
    """Rows × degree values of the learnt polynomials, without the constant one."""
    shifts, norms = recurrence
    columns = [np.zeros_like(x), np.full_like(x, 1 / norms[0])]
    for k in range(len(shifts) - 1):
        columns.append(((x - shifts[k]) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
    return np.column_stack(columns[2:])
