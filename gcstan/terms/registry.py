"""The table of terms that a formula can call."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from gcstan.errors import FormulaError, some
from gcstan.expressions.expression import Expression
from gcstan.terms import sizes
from gcstan.terms.autoregression import build_autoregression
from gcstan.terms.base import Term
from gcstan.terms.groups import build_groups
from gcstan.terms.modifier import Modifier, modifiers
from gcstan.terms.mrf import build_mrf
from gcstan.terms.request import Call, Context, Request
from gcstan.terms.seasonal import build_seasonal
from gcstan.terms.smooth import build_smooth, build_tensor
from gcstan.terms.spacetime import build_spacetime
from gcstan.terms.walk import build_walk

__all__ = ["ID_ARGUMENTS", "NAMES", "Context", "build_terms"]


@dataclass(frozen=True)
class _Kind:
    build: Callable[[Request], Term]
    arguments: tuple[str, ...]
    options: tuple[str, ...]
    # Takes the number of levels of by=, and refuses a size that would be slow even to build.
    check: Callable[[Request, int], None] | None = None


_WALK = _Kind(build_walk, ("time",), ("cyclic", "period", "bins", "scale", "by"), sizes.check_process)
_KINDS = {
    "s": _Kind(build_smooth, ("x",), ("k", "bs", "period", "knots", "by")),
    "te": _Kind(build_tensor, ("x", "z"), ("k", "bs", "period", "knots", "by")),
    "rw1": _WALK,
    "rw2": _WALK,
    "ar1": _Kind(build_autoregression, ("time",), ("bins", "by"), sizes.check_process),
    "seasonal": _Kind(build_seasonal, ("time",), ("period", "scale", "by"), sizes.check_process),
    "mrf": _Kind(build_mrf, ("region",), ("model", "scale", "by", "graph"), sizes.check_field),
    "spacetime": _Kind(build_spacetime, ("region", "time"), ("type", "scale", "graph")),
}

NAMES = tuple(_KINDS)
# The positions of the arguments that are ids. All of a group's arguments are.
ID_ARGUMENTS = {"mrf": (0,), "spacetime": (0,)}


def build_terms(call: Call, context: Context) -> tuple[Term, ...]:
    """One term, or with ``by=`` a factor, one for each of its levels."""
    if call.name == "group":
        return (build_groups(Request(call, context, call.label, None)),)
    kind = _KINDS[call.name]
    if len(call.arguments) != len(kind.arguments):
        hint = " For a smooth of two covariates, use te(x, z)." * (
            call.name == "s" and len(call.arguments) > 1
        )
        usage = f"{call.name}({', '.join(kind.arguments)})"
        raise FormulaError(f"{call.text}: write {usage}, with any options by name.{hint}")
    if unknown := [name for name in call.options if name not in kind.options]:
        raise FormulaError(
            f"{call.text}: there is no option {some(unknown)}. {call.name}() takes {', '.join(kind.options)}."
        )
    by = call.options.get("by")
    if by is not None and not isinstance(by, Expression):
        raise FormulaError(f"{call.text}: by must be a column, written without quotes.")
    terms: list[Term] = []
    levels = (None,) if by is None else modifiers(by, context.data, context.weights)
    whole = Request(call, context, call.label, None)
    sizes.check_levels(whole, len(levels))
    if kind.check is not None:
        kind.check(whole, len(levels))
    for modifier in levels:
        so_far = replace(context, earlier=(*context.earlier, *terms))
        terms.append(kind.build(Request(call, so_far, _label(call, context.calls, modifier), modifier)))
        # The first level tells the size of them all.
        sizes.check_coefficients(whole, len(levels) * terms[0].size)
    return tuple(terms)


def _label(call: Call, calls: tuple[Call, ...], by: Modifier | None) -> str:
    """The call without options, and with only as much more as tells it from the other terms."""
    namesakes = [other for other in calls if other.label == call.label and other.text != call.text]
    if any(_by_text(other) == _by_text(call) for other in namesakes):
        stem = call.prefix + call.text.removeprefix(call.prefix)
        return stem if by is None or by.level is None else f"{stem}:{by.text}"
    return call.label if by is None or (by.level is None and not namesakes) else f"{call.label}:{by.text}"


def _by_text(call: Call) -> str | None:
    by = call.options.get("by")
    return by.text if isinstance(by, Expression) else None
