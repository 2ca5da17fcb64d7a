"""The functions that take options or learn from the data. formulaic's own learning knows no weights."""

import ast
from contextlib import suppress
from typing import Any

import numpy as np
from formulaic import transforms
from scipy.interpolate import BSpline

from gcstan.arrays import Floats
from gcstan.errors import DataError, FormulaError, some
from gcstan.expressions.syntax import arguments, literal

MAX_DEGREE = 20
SPLINES = ("bs", "ns", "cr")
# Each makes several columns. By name: its options in order, with their defaults, and its usage.
WHOLE_TERMS: dict[str, tuple[dict[str, Any], str]] = {
    "C": ({"base": None, "levels": None}, "C(x), C(x, base='b'), C(x, levels=['b', 'a']) or C(x, contr.sum)"),
    "poly": (
        {"degree": 1, "raw": False},
        f"poly(x, degree), with a degree from 1 to {MAX_DEGREE}, or raw=True",
    ),
    "bs": ({"df": None, "knots": (), "degree": 3}, "bs(x, df=5) or bs(x, knots=[1, 2]), with degree=3 ≤ df"),
    "ns": ({"df": None, "knots": ()}, "ns(x, df=4) or ns(x, knots=[1, 2])"),
    "cr": ({"df": None, "knots": ()}, "cr(x, df=4) or cr(x, knots=[1, 2]), with a df of at least 3"),
}
_CONTRASTS = {f"contr.{name}": name for name in ("treatment", "sum", "helmert", "poly")}


def options(name: str, call: ast.Call) -> dict[str, Any]:
    """The checked values that follow the first argument. C() also gets formulaic's name of its contrasts."""
    defaults, usage = WHOLE_TERMS[name]
    with suppress(FormulaError):
        nodes, contrasts = arguments(call, ("", *defaults)), "treatment"
        match nodes.get("base"):
            case ast.Call(ast.Name("contr.treatment" | "Treatment"), [base], []) | ast.Call(
                ast.Name("contr.treatment" | "Treatment"), [], [ast.keyword("base" | "reference", base)]
            ):
                nodes["base"] = base
            case ast.Name(spelling) | ast.Call(ast.Name(spelling), [], []) if spelling in _CONTRASTS:
                contrasts, nodes["base"] = _CONTRASTS[spelling], ast.Constant(None)
        given = defaults | {key: literal(node) for key, node in nodes.items() if key}
        if call.args and _are_valid(name, given):
            return given | {"contrasts": contrasts}
    raise FormulaError(f"Write {usage}.")


def _are_valid(name: str, given: dict[str, Any]) -> bool:
    if given.get("degree", 1) not in range(1, MAX_DEGREE + 1):
        return False
    match given:
        case {"base": base, "levels": None | tuple() as levels}:
            named = [*(levels or ()), *([] if base is None else [base])]
            return all(isinstance(each, str | int | float) and str(each).strip() for each in named)
        case {"degree": float()}:
            return False
        case {"df": int() | None, "knots": ()}:
            return _inner_knots(name, given) >= (1 if name == "cr" else 0)
        case {"df": None, "knots": tuple(knots)}:
            return all(isinstance(knot, int | float) and abs(knot) < 1e300 for knot in knots)
    return isinstance(given.get("raw"), bool)


def _inner_knots(name: str, given: dict[str, Any]) -> int:
    """How many of them give ``df`` columns."""
    return int(given["df"] - given.get("degree", 1 if name == "ns" else 2)) if given["df"] is not None else 0


def learn(name: str, call: ast.Call, x: Floats, weights: Floats) -> Floats:
    """The constants of a call, as if each row were repeated by its weight."""
    given, distinct = options(name, call) if name in WHOLE_TERMS else {}, np.unique(x[weights > 0])
    needed = 1 + given.get("degree", 1) + (_inner_knots(name, given) if name in SPLINES else 0)
    if len(distinct) < needed:
        found = "is constant" if len(distinct) == 1 else f"has only {len(distinct)}"
        text, argument = ast.unparse(call), ast.unparse(call.args[0])
        raise DataError(f"{text} needs {needed} distinct values, but {argument} {found}.")
    if name == "poly":
        return _recurrence(x, weights, given["degree"])
    if name in SPLINES:
        shares = np.linspace(0, 1, _inner_knots(name, given) + 2)[1:-1]
        # mgcv spreads its knots over the distinct values, and R's splines over the rows.
        inner = np.quantile(distinct, shares) if name == "cr" else _quantiles(x, weights, shares)
        knots = np.array([x.min(), *sorted(given["knots"] or inner), x.max()], dtype=float)
        if np.diff(knots).min() <= 0:
            raise DataError(
                f"{ast.unparse(call)} needs distinct knots inside the data's range, but with its ends they "
                f"are {some(knots, 10)}. Choose them with knots=, or lower df."
            )
        return knots
    mean = weights @ x / weights.sum()
    return np.array(
        [mean, np.sqrt(weights @ (x - mean) ** 2 / (weights.sum() - 1)) if name == "scale" else 1]
    )


def basis(name: str, given: dict[str, Any], learnt: Floats, x: Floats) -> Floats:
    """Rows × columns of a polynomial or a spline. Beyond its knots a spline goes on straight."""
    if name == "poly":
        # formulaic's polynomials are monic, and in units of the spread they cannot overflow.
        shifts, norms = learnt / (unit := 1 if given["raw"] else learnt[1, 1])
        state = {"alpha": shifts, "norms2": (unit * np.cumprod(norms)) ** 2}
        return np.asarray(transforms.poly(x / unit, given["degree"], given["raw"], _state=state))
    low, *inner, high = learnt
    if name == "cr":
        columns = transforms.natural_cubic_spline(x, knots=inner, lower_bound=low, upper_bound=high)
        return np.column_stack(list(columns.values()))
    degree = given.get("degree", 3)
    spline = BSpline(np.pad(learnt, degree, "edge"), np.eye(len(inner) + degree + 1)[:, 1:], degree)
    if name == "ns":
        # R's basis of the splines that have no curvature at the ends.
        spline.c = spline.c @ np.linalg.qr(spline([low, high], nu=2).T, mode="complete").Q[:, 2:]
    inside = x.clip(low, high)
    return np.asarray(spline(inside) + (x - inside)[:, None] * spline(inside, nu=1))


def _quantiles(x: Floats, weights: Floats, shares: Floats) -> Floats:
    """R's default quantiles of the repeated rows."""
    order, ranks = np.argsort(x), (weights.sum() - 1) * shares
    rows = np.searchsorted(np.cumsum(weights[order])[:-1], [np.floor(ranks), np.ceil(ranks)], side="right")
    below, above = x[order[rows]]
    return np.asarray(below + ranks % 1 * (above - below))


def _recurrence(x: Floats, weights: Floats, degree: int) -> Floats:
    """The shifts and norms of the three-term recurrence whose polynomials are orthonormal, as R's are."""
    shifts, norms = np.zeros(degree + 1), np.full(degree + 1, np.sqrt(weights.sum()))
    previous, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
    for k in range(degree):
        shifts[k] = weights @ (x * current**2)
        following = (x - shifts[k]) * current - norms[k] * previous
        norms[k + 1] = np.sqrt(weights @ following**2)
        previous, current = current, following / norms[k + 1]
    return np.array([shifts, norms])
