"""formulaic's algebra of terms (+ - * / : ^ and the dot), applied to aliases and with its growth bounded."""

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from gcstan.errors import FormulaError

MAX_ORDER = 8
# An operator's cost is the product of its sides' lengths, even where few distinct terms result.
_MAX_PRODUCTS = 50_000


def expand(skeleton: str, dot: Sequence[str]) -> list[tuple[str, ...]]:
    """The terms of a formula of aliases v0, v1, …, lowest order first. The intercept is the empty term."""
    if re.fullmatch(r"(1|v\d+)( \+ v\d+)*", skeleton):
        # Most formulas are plain sums, and importing formulaic takes longer than building a model.
        return [(), *((alias,) for alias in dict.fromkeys(re.findall(r"v\d+", skeleton)))]
    parsed = _parser().get_terms(skeleton, context={"__formulaic_variables_available__": dot})
    terms = (tuple(factor.expr for factor in term.factors if factor.expr != "1") for term in parsed.root)
    return sorted(dict.fromkeys(terms), key=len)


def _bounded(symbol: str, combine: Any, left: Any, right: Any) -> Any:
    if not (left and right):
        raise FormulaError(f"One side of {symbol!r} in the formula has no terms.")
    power = symbol == "^"
    if len(left) == 1 and (power or list(left) == list(right)):
        # The algebra would give the term back unchanged, where a power was surely meant.
        raise FormulaError("A term cannot be crossed with itself. For a power, write I(x^2).")
    if (len(left) ** int(str(next(iter(right)))) if power else len(left) * len(right)) > _MAX_PRODUCTS:
        raise FormulaError(f"The formula's {symbol!r} expands to more than {_MAX_PRODUCTS:,} products.")
    terms = combine(left, right)
    if any(len(term.factors) > MAX_ORDER for term in terms):
        raise FormulaError(f"An interaction may have at most {MAX_ORDER} variables.")
    return terms


@cache
def _parser() -> Any:
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser()
    for symbol in ("*", "/", "in", ":", "^"):
        (operator,) = parser.operator_resolver.operator_table[symbol]
        # formulaic has no public hook here; its version is pinned, and the tests exceed each bound.
        operator._to_terms = partial(_bounded, symbol, operator._to_terms)
    return parser
