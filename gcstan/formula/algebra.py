"""formulaic's parser and algebra of terms (+ - * / : ^ and the dot), with its growth bounded."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.algos import tokens_to_ast
from formulaic.parser.types import Factor, Operator, OrderedSet, Term, Token
from formulaic.parser.utils import merge_operator_tokens, replace_tokens

from gcstan.errors import FormulaError

MAX_ORDER = 8
# An operator's cost is the product of its sides' lengths, even where few distinct terms result.
_MAX_PRODUCTS = 50_000


def expand(tokens: Sequence[Token], dot: Iterable[Iterable[str]]) -> list[tuple[str, ...]]:
    """The terms of a right side, lowest order first. The intercept is the empty term."""
    one, plus, minus = Token("1", kind="value"), Token("+", kind="operator"), Token("-", kind="operator")
    signed = merge_operator_tokens(replace_tokens([one, plus, *tokens], "0", [minus, one]), {"+", "-"})
    dotted = [Term(map(Factor, term or ["1"])) for term in dot]
    terms = tokens_to_ast(signed, _OPERATORS).to_terms(context={"dot": dotted})
    return sorted(dict.fromkeys(tuple(f.expr for f in term.factors if f != "1") for term in terms), key=len)


def _bounded(operator: Operator, left: Any, right: Any) -> Any:
    if operator.symbol == "+":
        # In place, since a copy at every step makes a long sum take quadratic time and memory.
        left.values.update(right.values)
        return left
    if not (left and right):
        raise FormulaError(f"One side of {operator.symbol!r} in the formula has no terms.")
    power = operator.symbol == "^"
    if len(left) == 1 and (power or list(left) == list(right)):
        # The algebra would give the term back unchanged, where a power was surely meant.
        raise FormulaError("A term cannot be crossed with itself. For a power, write I(x^2).")
    if (len(left) ** int(str(next(iter(right)))) if power else len(left) * len(right)) > _MAX_PRODUCTS:
        raise FormulaError(
            f"The formula's {operator.symbol!r} expands to more than {_MAX_PRODUCTS:,} products."
        )
    terms = operator.to_terms(left, right)
    if any(len(term.factors) > MAX_ORDER for term in terms):
        raise FormulaError(f"An interaction may have at most {MAX_ORDER} variables.")
    return terms


class _Operators(DefaultOperatorResolver):  # type: ignore[misc]
    @property
    def operators(self) -> list[Operator]:
        def dot(context: Any) -> Any:
            return OrderedSet(context["dot"])

        operators = [Operator(".", arity=0, precedence=1000, fixity="postfix", to_terms=dot)]
        for own in super().operators:
            if own.arity == 2 and own.symbol != "-":
                binding = {"precedence": own.precedence, "associativity": own.associativity}
                operators.append(Operator(own.symbol, arity=2, to_terms=partial(_bounded, own), **binding))
            elif own.arity:
                operators.append(own)
        return operators


_OPERATORS = _Operators()
