"""Draws of the family's parameters for the rows of a table, a few rows at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Ints, Mask, Sparse
from gcstan.engines.draws import Draws
from gcstan.errors import DataError, some
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.inputs.origin import as_given
from gcstan.latent.rows import distinct_rows
from gcstan.results.covariates import predictor_columns, splines_of
from gcstan.results.tables import pooled
from gcstan.specification import Predictor, PredictorName, Specification

# Draws × rows in one chunk: large enough to hide Python's overhead, small enough to stay in cache.
CHUNK_VALUES = 2**18
# Up to so many values, the coefficients are copied so that each one's draws are adjacent.
_MOST_COPIED = 10_000_000
# Where groups are averaged over, a further predictor holds the variance that they add to each of these.
VARIANCES: dict[PredictorName, PredictorName] = {
    "mean": cast(PredictorName, "variance of mean"),
    "dispersion": cast(PredictorName, "variance of dispersion"),
    "zero": cast(PredictorName, "variance of zero"),
}

type Links = dict[PredictorName, Floats]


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
    # The whole model's slices, if this is a part of it. They seed the effects of new groups and times.
    streams: Mapping[str, slice] | None = None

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
        return self.take(~self.empty) if self.empty.any() else self

    def take(self, rows: Ints | Mask) -> "RowDraws":
        return replace(
            self,
            data=self.data.iloc[rows],
            likelihood=self.likelihood.take(rows),
            designs={name: design[rows] for name, design in self.designs.items()},
            offsets={name: offset[rows] for name, offset in self.offsets.items()},
            new=self.new and bool(self.unseen[rows].any()),
        )

    def changed(self, values: Mapping[str, Any]) -> "RowDraws":
        """With other values in some columns. All the rows must have exposure, and keep it."""
        spec, data = self.specification, as_given(self.data.copy(deep=False))
        for column, own in values.items():
            data[column] = own
        offsets = self.offsets
        if any(values.keys() & o.columns for p in spec.predictors for o in p.linear.offsets):
            offsets = spec.offsets_for(data)
            if np.isneginf(offsets["mean"]).any():
                raise DataError(f"Those values of {some(values)} leave no exposure.")
        designs = {p.name: self._redesigned(p, data, set(values)) for p in spec.predictors}
        new = any(values.keys() & term.columns and not splines_of(term) for term in spec.terms)
        return replace(self, data=data, designs=designs, offsets=offsets, new=self.new or new)

    def _redesigned(self, predictor: Predictor, data: pd.DataFrame, columns: set[str]) -> Sparse:
        """Only the parts that read these columns are built again."""
        design, pieces, done = self.designs[predictor.name], [], 0
        parts: dict[str, Any] = {predictor.name: predictor.linear} | {t.label: t for t in predictor.terms}
        for key, part in parts.items():
            if columns.intersection(part.columns) and len(data):
                where = self.specification.slices[key]
                pieces += [design[:, done : where.start], sparse.csr_array(part.design(data))]
                done = where.stop
        return sparse.hstack([*pieces, design[:, done:]], format="csr") if pieces else design

    def thinned(self, most: int) -> "RowDraws":
        """Under at most so many evenly spaced draws."""
        count = len(self.coefficients)
        return replace(self, draws=self.draws.take(np.linspace(0, count - 1, min(most, count)).astype(int)))

    @cached_property
    def coefficients(self) -> Floats:
        values = pooled(self.draws.coefficients)
        return np.asfortranarray(values) if values.size <= _MOST_COPIED else values

    @cached_property
    def values(self) -> Floats:
        """Draws × hyperparameters."""
        return pooled(self.draws.hyperparameters)

    @cached_property
    def fingerprints(self) -> Ints:
        """A hash of what the predictors read in each row, whatever its position, index or storage type."""
        names = sorted(predictor_columns(self.specification))
        columns = [np.zeros(len(self.data)), *(_canonical(self.data[name]) for name in names)]
        hashes = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False)
        return np.asarray(hashes)

    @cached_property
    def mean_links(self) -> Links:
        """The posterior mean of each predictor, apart from new groups and times."""
        means = pooled(self.draws.coefficients).mean(axis=0)
        return {name: design @ means + self.offsets[name] for name, design in self.designs.items()}

    @cached_property
    def distinct(self) -> tuple[Ints, Ints]:
        """One position for each set of rows that predict the same, and the set that each row belongs to."""
        features = self.fingerprints, self.offsets["mean"], self.likelihood.lb, self.likelihood.ub
        positions, sets = distinct_rows([], features, np.arange(len(self.data)))
        # Similar rows are evaluated fastest together.
        order = np.argsort(self.mean_links["mean"][positions], kind="stable")
        return positions[order], np.argsort(order)[sets]

    def chunks(self, positions: Ints) -> Iterator[tuple[slice, Likelihood, Parameters]]:
        """Each stretch of ``positions`` with its likelihood and its draws × rows parameters."""
        for where in stretches(len(positions), len(self.coefficients)):
            yield where, self.likelihood.take(positions[where]), self.parameters(positions[where])

    def has_at_most(self, count: float) -> bool:
        """Whether there are no more distinct rows than this. Mostly η alone shows that there are."""
        return len(pd.unique(self.mean_links["mean"])) <= count and len(self.distinct[0]) <= count

    @cached_property
    def unseen(self) -> Mask:
        """The rows of new groups or times."""
        found = np.zeros(len(self.data), bool)
        if self.new and len(found):
            for _, design, _ in self.thinned(1)._unseen_effects(self.data):
                found |= abs(design).sum(axis=1) > 0
        return found

    def parameters(self, positions: Ints) -> Parameters:
        return self.specification.parameters(self.links(positions), self.values)

    def links(self, positions: Ints) -> Links:
        """Draws × rows of each predictor."""
        links = {name: combine(design[positions], self.coefficients) for name, design in self.designs.items()}
        for name, link in links.items():
            link += self.offsets[name][positions]
        if (unseen := self.unseen[positions]).any():
            for name, design, effects in self._unseen_effects(self.data.iloc[positions[unseen]]):
                links[name][:, unseen] += combine(design, effects)
        return links

    def _unseen_effects(self, data: pd.DataFrame) -> Iterator[tuple[PredictorName, Sparse, Floats]]:
        spec = self.specification
        values = labelled_values(spec, self.values)
        for predictor in spec.predictors:
            for term in predictor.terms:
                # The same stream for every chunk, so that a new group has one effect in all of them.
                rng = np.random.default_rng(
                    [self.draws.seed, (self.streams or spec.slices)[term.label].start]
                )
                extra = term.unseen(data, self.coefficients[:, spec.slices[term.label]], values, rng)
                if extra is not None:
                    yield predictor.name, sparse.csr_array(extra[0]), extra[1]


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


def _canonical(column: pd.Series) -> Any:
    if pd.api.types.is_numeric_dtype(column):
        # Adding zero turns −0.0 into 0.0.
        return np.asarray(column.to_numpy(dtype=float) + 0.0)
    if pd.api.types.is_datetime64_any_dtype(column):
        return np.asarray(column.dt.as_unit("us").astype("int64"))
    codes, labels = pd.factorize(column.astype(str))
    return pd.Categorical.from_codes(codes, labels)
