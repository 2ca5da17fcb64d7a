"""Directions whose precisions follow the hyperparameters alike share one, which Stan then computes once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.engines.nuts.matrices import sparse_data

# Within a kind, the logs of the precision's parts and the shares of the inflation differ by less than this.
_TOLERANCE = 0.1
# With more weights, as under a shrinkage prior, no two directions are alike.
_MOST_WEIGHTS = 4


@dataclass(frozen=True, eq=False)
class Precisions:
    """One group's: curvature / inflation + penalty · weights, where inflation = shares · variances.

    A kind is one precision that single directions share, or a run of ``width`` directions with its matrix.
    """

    # Kinds × width × width.
    curvature: Floats
    # Those entries × weights.
    penalty: Sparse
    # Kinds × (a constant, then each source of variance).
    shares: Floats
    # The kind of each run.
    kind: Ints

    @property
    def width(self) -> int:
        return int(self.curvature.shape[1])

    def inflated(self, weights: Floats, variances: Floats) -> Floats:
        """Each run's precision times its inflation."""
        prior = (self.penalty @ weights).reshape(self.curvature.shape)
        return np.asarray(self.curvature + (self.shares @ variances)[:, None, None] * prior)[self.kind]

    def pooled(self) -> "Precisions":
        """With the directions that are alike averaged into one kind."""
        columns = np.unique(self.penalty.indices)
        if self.width > 1 or len(columns) > _MOST_WEIGHTS:
            return self
        parts = np.column_stack([self.curvature.ravel(), self.penalty[:, columns].toarray()])
        keys = np.column_stack([np.sign(parts), np.log(np.abs(parts) + 1e-300), self.shares])
        _, kind, counts = np.unique(
            np.rint(keys / _TOLERANCE), axis=0, return_inverse=True, return_counts=True
        )
        mean = sparse.csr_array((1 / counts[kind], (kind, np.arange(len(kind)))))
        curvature = (mean @ self.curvature.ravel())[:, None, None]
        return Precisions(curvature, sparse.csr_array(mean @ self.penalty), mean @ self.shares, kind)


def kind_data(groups: list[Precisions], variances: Floats) -> dict[str, Any]:
    """The kinds of single directions come first. ``variances`` are the sources' at the centre."""
    ordered = sorted(groups, key=lambda group: group.width > 1)
    counts = [len(group.shares) for group in ordered]
    first = dict(zip(ordered, np.cumsum([1, *counts]), strict=False))
    entries = np.repeat([group.width**2 for group in ordered], counts)
    return {
        "n_kinds": len(entries),
        "n_single": np.count_nonzero(entries == 1),
        "kind": np.concatenate([first[group] + np.repeat(group.kind, group.width) for group in groups]),
        "inflation_shares": np.vstack([group.shares for group in ordered]) / variances,
        "n_entries": entries.sum(),
        "entry_kind": np.repeat(np.arange(len(entries)), entries) + 1,
        "curvature": np.concatenate([group.curvature.ravel() for group in ordered]),
        **sparse_data("penalty", sparse.vstack([group.penalty for group in ordered], format="csr")),
    }
