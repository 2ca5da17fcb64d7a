"""The rows to predict, under as much of the model as the prediction needs.

A part is left out by narrowing the model itself, so its columns are then not read and may be absent.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Sparse
from gcstan.errors import ModelError
from gcstan.families.response import make_likelihood
from gcstan.formula import build
from gcstan.inputs.origin import warn
from gcstan.inputs.table import TableSource
from gcstan.results.effects import find_term
from gcstan.results.quantities import KINDS
from gcstan.results.rows import VARIANCES, RowDraws, labelled_values
from gcstan.results.subgroups import listed
from gcstan.specification import Predictor, Specification
from gcstan.terms.base import Term
from gcstan.terms.groups import GroupEffects
from gcstan.terms.linear import Linear
from gcstan.terms.penalties import row_products

GROUPS = ("own", "average", "zero")
_NO_SLOPES = Linear((), (), (), np.zeros(0), np.zeros(0), np.zeros(0, int), (), np.zeros(0, bool))


class _GroupVariance(Term):
    """The variance z′Σz of a row's group effects. Its coefficients are the entries of Σ."""

    slopes: Linear

    @property
    def size(self) -> int:
        return self.slopes.size**2

    @property
    def columns(self) -> tuple[str, ...]:
        return self.slopes.columns

    def design(self, data: pd.DataFrame) -> Sparse:
        slopes = sparse.csr_array(self.slopes.design(data))
        return row_products(slopes, slopes)


def rows_for(
    fitted: RowDraws,
    new: TableSource | None,
    kind: str = "mean",
    *,
    exclude: str | Sequence[str] = (),
    groups: str = "own",
    keep: Sequence[str] = (),
) -> RowDraws:
    """The fitted rows or new ones, which bring the columns in ``keep`` even if the model reads none."""
    if isinstance(new, str) and new in KINDS:
        raise ModelError(f"The first argument is the table of new rows. Write kind={new!r}.")
    whole = fitted.specification
    predictors, covariances = _kept(fitted, kind, exclude, groups)
    if kind in ("zero", "dispersion"):
        # Fitted rows without exposure may hold levels that nothing was learnt of.
        offsets = whole.predictors[0].linear.offsets if new is None else ()
        predictors.insert(0, Predictor("mean", replace(_NO_SLOPES, offsets=offsets), ()))
    spec, draws = replace(whole, predictors=tuple(predictors)), fitted.draws
    if spec.slices != whole.slices:
        shape = (*draws.coefficients.shape[:2], -1)
        coefficients = [
            covariances[key].reshape(shape)
            if key in covariances
            else draws.coefficients[..., whole.slices[key]]
            for key, where in spec.slices.items()
            if where.stop > where.start
        ]
        labels = {hyperparameter.label for hyperparameter in spec.hyperparameters}
        draws = replace(
            draws,
            coefficients=np.concatenate([draws.coefficients[..., :0], *coefficients], axis=-1),
            hyperparameters=draws.hyperparameters[..., [h.label in labels for h in whole.hyperparameters]],
        )
    if new is None:
        return fitted if draws is fitted.draws else RowDraws.fitted(spec, draws)
    data = build.new_rows(spec, new, keep)
    if kind in ("mean", "count"):
        likelihood = build.new_likelihood(spec, data)
    else:
        likelihood = make_likelihood(spec.likelihood.family, np.full(len(data), np.nan))
    return replace(RowDraws.of(spec, draws, data, likelihood), streams=whole.slices)


def _kept(
    fitted: RowDraws, kind: str, exclude: str | Sequence[str], groups: str
) -> tuple[list[Predictor], dict[str, Floats]]:
    """The predictors that are left, and by label the draws of the coefficients that stand for Σ."""
    spec = fitted.specification
    if groups not in GROUPS:
        raise ModelError(f"groups must be 'own', 'average' or 'zero', not {groups!r}.")
    if groups != "own" and not any(isinstance(term, GroupEffects) for term in spec.terms):
        warn(f"The model has no term such as (1|g), so groups={groups!r} changes nothing. See exclude=.")
    excluded, needed = [find_term(spec, label) for label in listed(exclude)], _needed(spec, kind)
    predictors, variances = [], []
    covariances: dict[str, Floats] = {}
    for predictor in (predictor for predictor in spec.predictors if predictor.name in needed):
        terms = [term for term in predictor.terms if term not in excluded]
        pooled = [term for term in terms if isinstance(term, GroupEffects) and groups != "own"]
        predictors.append(replace(predictor, terms=tuple(term for term in terms if term not in pooled)))
        if pooled and groups == "average":
            own = tuple(_GroupVariance(term.label, (), (), term.slopes) for term in pooled)
            variances.append(Predictor(VARIANCES[predictor.name], _NO_SLOPES, own))
            covariances |= {term.label: _covariance(term, fitted) for term in pooled}
    return predictors + variances, covariances


def _needed(spec: Specification, kind: str) -> tuple[str, ...]:
    family = spec.likelihood.family
    if kind not in KINDS:
        raise ModelError(f"Unknown kind of prediction {kind!r}. The kinds are {', '.join(KINDS)}.")
    if kind == "zero" and not family.has_zero:
        raise ModelError(f"The kind 'zero' needs a hurdle_ or zero_inflated_ family, not {family.name}.")
    if kind == "dispersion" and family.dispersion is None:
        raise ModelError(f"The family {family.name} has no dispersion to predict.")
    if kind in ("zero", "dispersion"):
        return (kind,)
    if kind in ("rate", "link"):
        return ("mean",)
    bounded = family.zeros == "hurdle" or spec.likelihood.suppressed.any() or build.has_bounds(spec)
    if kind == "mean" and family.models_mean and not bounded:
        return ("mean", "zero")
    return ("mean", "dispersion", "zero")


def _covariance(term: GroupEffects, fitted: RowDraws) -> Floats:
    """Draws of the covariance of one group's effects, for the standardised slopes."""
    reported, size = term.reported(labelled_values(fitted.specification, fitted.values)), len(term.names)
    values = np.column_stack(list(reported.values()))
    correlations = np.tile(np.eye(size), (len(values), 1, 1))
    for (a, b), rho in zip(combinations(range(size), 2), values[:, size:].T, strict=False):
        correlations[:, a, b] = correlations[:, b, a] = rho
    scaled = np.linalg.inv(term.slopes.to_reported) * values[:, None, :size]
    return np.asarray(scaled @ correlations @ scaled.mT)
