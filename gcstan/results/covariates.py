"""What a model's slopes and smooths are functions of."""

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
