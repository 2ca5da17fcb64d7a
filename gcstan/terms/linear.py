"""The unpenalised part of a predictor: its intercept, slopes and offsets."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Ints, Mask, Sparse
from gcstan.errors import DataError
from gcstan.expressions.coding import Product, model_matrix
from gcstan.expressions.expression import Expression
from gcstan.inputs.origin import where
from gcstan.priors.base import Density
from gcstan.priors.shrinkage import Shrinkage
from gcstan.record import Record
from gcstan.terms.penalties import rows_of


class NotEstimable(DataError):
    """A row's prediction would need an aliased column."""


class Linear(Record):
    """Columns that are centred and scaled inside, with coefficients that are reported in the data's units."""

    # As reported, with the predictor's prefix.
    labels: tuple[str, ...]
    products: tuple[Product, ...]
    offsets: tuple[Expression, ...]
    # Column j of the design is (raw[j] − centres[j]) / scales[j].
    centres: Floats
    scales: Floats
    # The columns that sum to one and so absorb the centring: the intercept, or every level of `0 + g`.
    intercepts: Ints
    # Prior j is on (prior_matrix @ internal)[j]. It is None where `shrinkage` applies instead.
    priors: tuple[Density | None, ...]
    # True where the user stated the prior, which is then on the reported coefficient.
    stated: Mask
    # On the internal coefficients at `shrunk`.
    shrinkage: Shrinkage | None = None
    # Positions among the products' columns: the aliased ones, and an intercept that is a hyperparameter.
    left_out: tuple[int, ...] = ()
    # The aliased columns' labels, and for each the weights of the products' columns that sum to zero.
    aliased: tuple[str, ...] = ()
    relations: Sparse | None = None

    @property
    def size(self) -> int:
        return len(self.scales)

    @property
    def origin(self) -> Floats:
        """The design's row at which every column is zero in the data's units."""
        return -self.centres / self.scales

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that it reads."""
        expressions = [v.expression for product in self.products for v in product.variables]
        return tuple(dict.fromkeys(name for e in (*expressions, *self.offsets) for name in e.columns))

    @cached_property
    def shrunk(self) -> Ints:
        return np.flatnonzero([prior is None for prior in self.priors])

    @cached_property
    def to_reported(self) -> Floats:
        """reported = to_reported @ internal."""
        matrix = np.diag(1 / self.scales)
        matrix[self.intercepts] += self.origin
        return matrix

    @cached_property
    def prior_matrix(self) -> Sparse:
        """The identity, but with the rows of ``to_reported`` where a prior is stated."""
        identity = sparse.eye_array(self.size, format="csr")
        if not self.stated.any():
            return identity
        return sparse.csr_array(np.where(self.stated[:, None], self.to_reported, identity.toarray()))

    def raw(self, data: pd.DataFrame) -> Floats:
        """The columns in the data's own units."""
        matrix = model_matrix(self.products, data)
        if self.relations is not None:
            # A row that breaks a relation would be predicted by the arbitrary choice of the aliased column.
            broken = np.abs(self.relations @ matrix.T) > 1e-6 * (1 + abs(self.relations) @ np.abs(matrix.T))
            if broken.any():
                raise NotEstimable(
                    f"The fit saw no such combination of levels as in {where(data, broken.any(axis=0))}, "
                    "and cannot predict it. Remove such rows, or pool the cells with a term such as (1|a:b)."
                )
        return np.delete(matrix, self.left_out, axis=1) if self.left_out else matrix

    def design(self, data: pd.DataFrame) -> Floats:
        design = self.raw(data)
        design -= self.centres
        design /= self.scales
        return design

    def sparse_design(self, data: pd.DataFrame) -> Sparse:
        design = self.design(data)
        return rows_of(design, np.broadcast_to(np.arange(self.size), design.shape), self.size)

    def offset(self, data: pd.DataFrame) -> Floats:
        """−∞ where the exposure is zero."""
        empty = unexposed(self.offsets, data)
        return np.where(empty, -np.inf, total_offset(self.offsets, data, skipped=empty))


def unexposed(offsets: Sequence[Expression], data: pd.DataFrame) -> Mask:
    """The rows whose exposure is zero, such as a stratum with no people."""
    empty = np.zeros(len(data), dtype=bool)
    for offset in offsets:
        empty |= offset.numbers(data, finite=False) == -np.inf
    return empty


def total_offset(offsets: Sequence[Expression], data: pd.DataFrame, skipped: Mask | None = None) -> Floats:
    """It must be finite, except in the ``skipped`` rows, which get 0."""
    total, kept = np.zeros(len(data)), np.ones(len(data), dtype=bool) if skipped is None else ~skipped
    for offset in offsets:
        total[kept] += offset.numbers(data[kept])
    return total
