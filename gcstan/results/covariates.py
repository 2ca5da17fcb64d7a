"""What a model's slopes and smooths are functions of."""

from gcstan.formula.coding import Covariate
from gcstan.formula.expression import Expression
from gcstan.specification import Specification
from gcstan.terms.basis import BasisTerm
from gcstan.terms.groups import GroupEffects
from gcstan.terms.smooth import Smooth, TensorSmooth


def linear_covariates(spec: Specification) -> list[Covariate]:
    linears = [p.linear for p in spec.predictors] + [
        t.slopes for t in spec.terms if isinstance(t, GroupEffects)
    ]
    return [
        covariate for linear in linears for product in linear.products for covariate in product.covariates
    ]


def covariates(spec: Specification) -> list[Expression]:
    """Exposures are not covariates."""
    found = [covariate.expression for covariate in linear_covariates(spec)]
    for term in spec.terms:
        if isinstance(term, Smooth | TensorSmooth):
            splines = (term.spline,) if isinstance(term, Smooth) else term.margins
            found += [spline.axis.expression for spline in splines]
        if isinstance(term, BasisTerm) and term.by is not None:
            found.append(term.by.expression)
    return found
