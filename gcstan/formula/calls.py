"""A structured term as the formula states it, before the terms package gives it meaning."""

from dataclasses import dataclass
from typing import Any

from gcstan.formula.expression import Expression
from gcstan.terms.linear import Linear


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
