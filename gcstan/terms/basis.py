"""What curves, surfaces and maps share: a basis, ``by=``, and the trends that a penalty leaves free."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Mask, Sparse
from gcstan.terms.base import Term
from gcstan.terms.covariances import Known
from gcstan.terms.modifier import Modifier
from gcstan.terms.penalties import independent
from gcstan.terms.request import Request

# The prior sd of a trend, in the predictor's units for each sd of its covariate.
_TREND_SD = 2.5
# A trend counts as held elsewhere if at most this share of it is new. Months and days differ by less.
_NEW_SHARE = 0.01
_ENOUGH_ROWS = 1000


class BasisTerm(Term):
    """A function ``basis(x) @ expansion @ coefficients``, on a basis whose rows sum to one."""

    by: Modifier | None
    expansion: Sparse

    @property
    def own_columns(self) -> tuple[str, ...]:
        raise NotImplementedError

    def basis(self, data: pd.DataFrame) -> Sparse:
        raise NotImplementedError

    def grid(self) -> tuple[pd.Index, Sparse]:
        """Where the function is reported, and the basis there."""
        raise NotImplementedError

    def summary(self) -> str:
        raise NotImplementedError

    @property
    def trend_size(self) -> int:
        return 0 if self.blocks[-1].hyperparameters else self.blocks[-1].size

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.own_columns, *(self.by.expression.columns if self.by else ()))))

    def modified(self, rows: Sparse, data: pd.DataFrame) -> Sparse:
        return rows if self.by is None else sparse.diags_array(self.by.weights(data), format="csr") @ rows

    def design(self, data: pd.DataFrame) -> Sparse:
        design = self.modified(self.basis(data), data) @ self.expansion
        design.sort_indices()
        return design

    def effect(self) -> tuple[pd.Index, Sparse]:
        index, basis = self.grid()
        return index, basis @ self.expansion / self._spread

    def reported(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        return {
            h.label: values[h.label] / (self._spread if h.role == "sd" else 1) for h in self.hyperparameters
        }

    def describe(self) -> str:
        if self.by is None:
            return self.summary()
        if self.by.level is not None:
            return f"{self.summary()}; for {self.by.text}"
        return (
            f"{self.summary()}; the slope of {self.by.text}, with priors for {self._spread:.3g} units of it"
        )

    @property
    def _spread(self) -> float:
        return self.by.spread if self.by else 1.0


def with_trends[T: BasisTerm](term: T, request: Request, trends: Floats | None = None) -> T:
    """Add the unpenalised directions that the predictor does not hold yet, under a weak prior.

    ``trends`` are columns of basis coefficients. A varying slope's mean is one more such direction.
    """
    data, size = request.context.data, term.expansion.shape[0]
    trends = np.empty((size, 0)) if trends is None else trends
    weights = np.ones(len(data)) if term.by is None else term.by.weights(data)
    varying_slope = term.by is not None and term.by.level is None
    if varying_slope:
        variance = np.cov(weights, aweights=request.context.weights, ddof=0)
        trends = np.column_stack([np.full(size, variance**-0.5), trends])
    if not trends.size:
        return term

    def new_among(stride: int) -> Mask:
        part, own, known = data.iloc[::stride], weights[::stride, None], request.context.trends
        held = [request.context.linear_design[::stride], *([] if varying_slope else [own])]
        for other in request.context.earlier:
            if isinstance(other, BasisTerm) and other.trend_size:
                if (other.label, stride) not in known:
                    known[other.label, stride] = other.design(part)[:, -other.trend_size :].toarray()
                held.append(known[other.label, stride])
        return _new(own * (term.basis(part) @ trends), np.hstack(held))

    # What is new among some of the rows is new among all, and most trends are.
    stride = len(data) // _ENOUGH_ROWS
    if stride < 2 or not new_among(stride).all():
        trends = trends[:, new_among(1)]
    if not trends.size:
        return term
    prior = independent(trends.shape[1]).times(_TREND_SD**-2)
    return replace(
        term,
        blocks=(*term.blocks, prior.block(Known(prior.log_determinant))),
        expansion=sparse.hstack([term.expansion, sparse.csr_array(trends)], format="csr"),
    )


def standardised(trends: Floats, basis: Sparse, shares: Floats) -> Floats:
    """Columns of basis coefficients, changed to give mean 0 and sd 1 over the rows of ``basis``."""
    centred = trends - shares @ basis @ trends
    return np.asarray(centred / np.sqrt(shares @ (basis @ centred) ** 2))


def _new(candidates: Floats, held: Floats) -> Mask:
    """Which columns add to the span of ``held`` and of the columns before them."""
    rest = candidates - held @ np.linalg.lstsq(held, candidates, rcond=1e-10)[0]
    least = _NEW_SHARE * candidates.std(axis=0) * np.sqrt(len(candidates))
    new = np.zeros(rest.shape[1], dtype=bool)
    for j, column in enumerate(rest.T):
        length = np.linalg.norm(column)
        new[j] = length > least[j] > 0
        if new[j]:
            rest[:, j + 1 :] -= np.outer(column, column @ rest[:, j + 1 :] / length**2)
    return new
