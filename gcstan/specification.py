"""A model as plain data: what the front end builds, the engines read and a saved fit holds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Mask, Sparse
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.inputs.graph import Graph
from gcstan.linalg import widen
from gcstan.priors.base import Hyperparameter
from gcstan.record import Record
from gcstan.terms.base import Block, Term
from gcstan.terms.linear import Linear, total_offset, unexposed
from gcstan.threads import in_threads

type PredictorName = Literal["mean", "dispersion", "zero"]


class Predictor(Record):
    """An additive predictor. Its coefficients are the linear ones, then each term's.

    The dispersion predictor has no intercept of its own: it multiplies the family's dispersion
    hyperparameter by exp(predictor). The labels of the two further predictors carry their name as a prefix.
    """

    name: PredictorName
    linear: Linear
    terms: tuple[Term, ...]

    def design(self, data: pd.DataFrame) -> Sparse:
        makers = [self.linear.sparse_design, *(term.design for term in self.terms)]
        parts = in_threads(lambda make: make(data), makers, rows=len(data))
        return sparse.hstack(parts, format="csr") if self.terms else parts[0]


class Specification(Record):
    """Everything that defines a posterior."""

    # The user's text for each predictor; the mean's includes the response.
    formulas: dict[str, str]
    # The columns that the model reads, cleaned, with the user's index.
    data: pd.DataFrame
    likelihood: Likelihood
    # The mean's comes first.
    predictors: tuple[Predictor, ...]
    # The family's own hyperparameter (alpha, shape or sigma), if it has one.
    dispersion: Hyperparameter | None
    # By the label of the term that uses each, for drawing maps.
    graphs: dict[str, Graph]

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(term for predictor in self.predictors for term in predictor.terms)

    @cached_property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        """The family's first, then each term's."""
        own = () if self.dispersion is None else (self.dispersion,)
        return own + tuple(hyperparameter for term in self.terms for hyperparameter in term.hyperparameters)

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each part lies in the coefficient vector: linear parts by predictor name, terms by label."""
        slices, start = {}, 0
        for predictor in self.predictors:
            sizes = [(predictor.name, predictor.linear.size), *((t.label, t.size) for t in predictor.terms)]
            for key, size in sizes:
                slices[key] = slice(start, start + size)
                start += size
        return slices

    @cached_property
    def size(self) -> int:
        return max(int(where.stop) for where in self.slices.values())

    @cached_property
    def blocks(self) -> tuple[tuple[Block, slice, list[int]], ...]:
        """Every penalised block, with its place among the coefficients and its hyperparameters' positions."""
        position = {hyperparameter.label: i for i, hyperparameter in enumerate(self.hyperparameters)}
        blocks = []
        for term in self.terms:
            start = self.slices[term.label].start
            for block in term.blocks:
                where = slice(start, start + block.size)
                blocks.append((block, where, [position[label] for label in block.hyperparameters]))
                start = where.stop
        return tuple(blocks)

    @cached_property
    def designs(self) -> dict[PredictorName, Sparse]:
        return self.designs_for(self.data)

    @cached_property
    def offsets(self) -> dict[PredictorName, Floats]:
        return self.offsets_for(self.data)

    @property
    def empty(self) -> Mask:
        """The rows with no exposure. They can hold no case, so the likelihood takes them as unobserved."""
        return np.asarray(self.offsets["mean"] == -np.inf)

    def designs_for(self, data: pd.DataFrame) -> dict[PredictorName, Sparse]:
        """Each predictor's design, as wide as the whole coefficient vector. It is 0 without exposure."""
        designs, kept = {}, ~unexposed(self.predictors[0].linear.offsets, data)
        starts, exposed = np.append(0, np.cumsum(kept)), data if kept.all() else data[kept]
        for predictor in self.predictors:
            own = predictor.design(exposed) if kept.any() else sparse.csr_array((0, 0))
            own = sparse.csr_array((own.data, own.indices, own.indptr[starts]), (len(data), own.shape[1]))
            designs[predictor.name] = widen(own, slice(self.slices[predictor.name].start, None), self.size)
        return designs

    def offsets_for(self, data: pd.DataFrame) -> dict[PredictorName, Floats]:
        mean, *further = self.predictors
        offsets = {mean.name: mean.linear.offset(data)}
        empty = offsets[mean.name] == -np.inf
        return offsets | {other.name: total_offset(other.linear.offsets, data, empty) for other in further}

    def dispersion_in(self, values: Floats) -> Floats:
        """The family's own among the hyperparameters on the last axis: one column, or none."""
        return values[..., : int(self.dispersion is not None)]

    def parameters(self, links: Mapping[PredictorName, Floats], values: Floats) -> Parameters:
        """The family's parameters, from the predictors (offsets included) and the hyperparameters.

        Rows lie on the last axis of ``links``, and hyperparameters on the last axis of ``values``, which may
        be just what `dispersion_in` gives.
        """
        dispersion = None if self.dispersion is None else self.dispersion_in(values)
        if dispersion is not None and "dispersion" in links:
            dispersion = dispersion * np.exp(links["dispersion"])
        return Parameters(links["mean"], dispersion, links.get("zero"))

    def without(self, rows: Mask) -> "Specification":
        """The same terms and priors, with these rows' responses hidden."""
        return self.with_likelihood(self.likelihood.without(rows))

    def with_likelihood(self, likelihood: Likelihood) -> "Specification":
        """For other responses or weights of the same rows, whose designs are not built again."""
        other = replace(self, likelihood=likelihood)
        vars(other).update(designs=self.designs, offsets=self.offsets)
        return other
