"""What a model's slopes and smooths are functions of."""

from collections.abc import Iterable, Iterator, Sequence

from gcstan.expressions.coding import Variable
from gcstan.expressions.expression import Expression
from gcstan.specification import Specification
from gcstan.terms.base import Term
from gcstan.terms.basis import BasisTerm
from gcstan.terms.groups import GroupEffects
from gcstan.terms.smooth import Smooth, TensorSmooth
from gcstan.terms.splines import Spline


def linear_variables(spec: Specification) -> list[Variable]:
    linears = [p.linear for p in spec.predictors] + [
        t.slopes for t in spec.terms if isinstance(t, GroupEffects)
    ]
    return [variable for linear in linears for product in linear.products for variable in product.variables]


def splines_of(term: Term) -> tuple[Spline, ...]:
    """One for a curve, two for a surface, and none for any other term."""
    if isinstance(term, TensorSmooth):
        return term.margins
    return (term.spline,) if isinstance(term, Smooth) else ()


def covariates(spec: Specification) -> list[Expression]:
    """Exposures are not covariates."""
    found = [variable.expression for variable in linear_variables(spec)]
    for term in spec.terms:
        found += [spline.axis.expression for spline in splines_of(term)]
        if isinstance(term, BasisTerm) and term.by is not None:
            found.append(term.by.expression)
    return found


def predictor_columns(spec: Specification) -> list[str]:
    """All that the predictors read, exposures and ids included."""
    return list(dict.fromkeys(column for columns in _columns_by_part(spec) for column in columns))


def partners(spec: Specification, columns: Iterable[str]) -> list[str]:
    """The other columns on which the effects of these depend."""
    own = set(columns)
    shared = (column for part in _columns_by_part(spec) if own.intersection(part) for column in part)
    return [column for column in dict.fromkeys(shared) if column not in own]


def _columns_by_part(spec: Specification) -> Iterator[Sequence[str]]:
    """What each summand of a predictor reads."""
    for predictor in spec.predictors:
        for product in predictor.linear.products:
            yield [column for variable in product.variables for column in variable.expression.columns]
        yield from (offset.columns for offset in predictor.linear.offsets)
        yield from (term.columns for term in predictor.terms)
