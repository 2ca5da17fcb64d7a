"""Draws of the family's parameters for the rows of a table, a few rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Ints, Mask, Sparse
from gcstan.engines.draws import Draws
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.latent.rows import distinct_rows
from gcstan.results.tables import pooled
from gcstan.specification import PredictorName, Specification

# Draws × rows in one chunk: large enough to hide Python's overhead, small enough to stay in cache.
CHUNK_VALUES = 2**18


@dataclass(frozen=True)
class RowDraws:
    """Fitted or new rows under a posterior."""

    specification: Specification
    draws: Draws
    data: pd.DataFrame
    likelihood: Likelihood
    designs: dict[PredictorName, Sparse]
    offsets: dict[PredictorName, Floats]
    # New rows may hold groups or times that have no coefficient.
    new: bool

    @classmethod
    def fitted(cls, spec: Specification, draws: Draws) -> "RowDraws":
        return cls(spec, draws, spec.data, spec.likelihood, spec.designs, spec.offsets, new=False)

    @classmethod
    def of(cls, spec: Specification, draws: Draws, data: pd.DataFrame, likelihood: Likelihood) -> "RowDraws":
        return cls(spec, draws, data, likelihood, spec.designs_for(data), spec.offsets_for(data), new=True)

    @property
    def empty(self) -> Mask:
        """The rows with no exposure."""
        return np.asarray(self.offsets["mean"] == -np.inf)

    def exposed(self) -> "RowDraws":
        """Without those rows, which belong in no average."""
        if (kept := ~self.empty).all():
            return self
        return replace(
            self,
            data=self.data[kept],
            likelihood=self.likelihood.take(kept),
            designs={name: design[kept] for name, design in self.designs.items()},
            offsets={name: offset[kept] for name, offset in self.offsets.items()},
        )

    def thinned(self, most: int) -> "RowDraws":
        """Under at most so many evenly spaced draws."""
        count = len(self.coefficients)
        return replace(self, draws=self.draws.take(np.linspace(0, count - 1, min(most, count)).astype(int)))

    @cached_property
    def coefficients(self) -> Floats:
        return pooled(self.draws.coefficients)

    @cached_property
    def values(self) -> Floats:
        """Draws × hyperparameters."""
        return pooled(self.draws.hyperparameters)

    @cached_property
    def fingerprints(self) -> Ints:
        """A hash of what the predictors read in each row, whatever its position, index or storage type."""
        spec = self.specification
        parts = [*(predictor.linear for predictor in spec.predictors), *spec.terms]
        names = sorted({name for part in parts for name in part.columns})  # type: ignore[attr-defined]
        columns = [np.zeros(len(self.data)), *(_canonical(self.data[name]) for name in names)]
        hashes = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False)
        return np.asarray(hashes)

    @cached_property
    def mean_links(self) -> dict[PredictorName, Floats]:
        """The posterior mean of each predictor, apart from new groups and times."""
        means = self.coefficients.mean(axis=0)
        return {name: design @ means + self.offsets[name] for name, design in self.designs.items()}

    @cached_property
    def distinct(self) -> tuple[Ints, Ints]:
        """One position for each set of rows that predict the same, and the set that each row belongs to."""
        features = self.fingerprints, self.likelihood.lb, self.likelihood.ub
        positions, sets = distinct_rows([], features, np.arange(len(self.data)))
        # Similar rows are evaluated fastest together.
        order = np.argsort(self.mean_links["mean"][positions], kind="stable")
        return positions[order], np.argsort(order)[sets]

    def chunks(self, positions: Ints) -> Iterator[tuple[slice, Likelihood, Parameters]]:
        """Each stretch of ``positions`` with its likelihood and its draws × rows parameters."""
        for where in stretches(len(positions), len(self.coefficients)):
            yield where, self.likelihood.take(positions[where]), self.parameters(positions[where])

    def totals(self, weights: Floats, groups: Ints, size: int) -> Floats:
        """Draws × groups of the weighted sum of the rows' expected counts."""
        positions, sets = self.distinct
        members = sparse.csr_array((weights, (sets, groups)), (len(positions), size))
        totals = np.zeros((size, len(self.coefficients)))
        for where, likelihood, parameters in self.chunks(positions):
            touched = np.unique(members[where].indices)
            totals[touched] += members[where][:, touched].T @ likelihood.mean(parameters).T
        return totals.T

    def parameters(self, positions: Ints) -> Parameters:
        links = {
            name: combine(design[positions], self.coefficients) + self.offsets[name][positions]
            for name, design in self.designs.items()
        }
        if self.new:
            for name, effects in self._unseen(self.data.iloc[positions]):
                links[name] += effects
        return self.specification.parameters(links, self.values)

    def _unseen(self, data: pd.DataFrame) -> Iterator[tuple[PredictorName, Floats]]:
        spec = self.specification
        values = labelled_values(spec, self.values)
        for predictor in spec.predictors:
            for term in predictor.terms:
                where = spec.slices[term.label]
                # The same stream for every chunk, so that a new group has one effect in all of them.
                rng = np.random.default_rng([self.draws.seed, where.start])
                extra = term.unseen(data, self.coefficients[:, where], values, rng)
                if extra is not None:
                    yield predictor.name, combine(sparse.csr_array(extra[0]), extra[1])


def labelled_values(spec: Specification, values: Floats) -> dict[str, Floats]:
    return {hyperparameter.label: values[..., i] for i, hyperparameter in enumerate(spec.hyperparameters)}


def stretches(rows: int, draws: int) -> Iterator[slice]:
    step = max(1, CHUNK_VALUES // draws)
    return (slice(start, start + step) for start in range(0, rows, step))


def combine(design: Sparse, coefficients: Floats) -> Floats:
    """``coefficients @ design.T``, from the columns in use, with each row's draws adjacent in memory."""
    used, columns = np.unique(design.indices, return_inverse=True)
    narrow = sparse.csr_array((design.data, columns, design.indptr), (design.shape[0], len(used)))
    is_dense = narrow.nnz > 0.1 * narrow.shape[0] * narrow.shape[1]
    return np.asarray((narrow.toarray() if is_dense else narrow) @ coefficients.T[used]).T


def _canonical(column: pd.Series) -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        # Adding zero turns −0.0 into 0.0.
        return np.asarray(column.to_numpy(dtype=float) + 0.0)
    if pd.api.types.is_datetime64_any_dtype(column):
        return np.asarray(column.dt.as_unit("us").astype("int64"))
    return np.asarray(column.astype(str), dtype=object)
