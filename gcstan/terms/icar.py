"""The intrinsic conditional autoregression on a graph, one connected component at a time."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from gcstan.arrays import Floats, Sparse
from gcstan.errors import DataError
from gcstan.inputs.graph import Graph
from gcstan.linalg import Cholesky
from gcstan.terms.penalties import Penalty, indicators, rows_of

_SHIFTS, _CANDIDATES = 30, 200


class Icar:
    """Each component sums to zero and each island is standard normal.

    With ``scale``, each component has unit typical variance (Freni-Sterrantino, Ventrucci and Rue 2018).
    """

    def __init__(self, graph: Graph, *, scale: bool) -> None:
        if not len(graph.edges):
            raise DataError(
                "No region of the graph has a neighbour. For independent effects, use (1|region)."
            )
        size, self._components = len(graph.ids), graph.components
        _, firsts, self._sizes = np.unique(self._components, return_index=True, return_counts=True)
        self._islands = self._sizes[self._components] == 1
        self._members = indicators(self._components, len(firsts)).T.tocsr()
        contrasts = rows_of(np.tile([1.0, -1.0], (len(graph.edges), 1)), graph.edges, size)

        # Pinning a node of each component gives a sparse matrix whose inverse is a generalised inverse.
        pinned = sparse.vstack([contrasts, indicators(firsts, size)], format="csr")
        self._factor = Cholesky(pinned.T @ pinned)
        crossed = self._factor.solve(1 / self._sizes[self._components])
        variances = self._factor.inverse_diagonal() - 2 * crossed + self._means(crossed)
        variances[self._islands] = 1
        self.scaling: Floats = np.exp(self._means(np.log(variances))) if scale else np.ones(size)
        self.variances: Floats = variances / self.scaling

        root = sparse.vstack([contrasts, indicators(np.flatnonzero(self._islands), size)], format="csr")
        sums = sparse.diags_array(self._sizes**-0.5, format="csr") @ self._members
        # By the matrix-tree theorem, the pinned determinant is the product of eigenvalues over the size.
        log_determinant = self._factor.log_determinant + np.log(self._sizes).sum()
        log_determinant += (self._sizes - 1) @ np.log(self.scaling[firsts])
        self.penalty = Penalty(
            root @ sparse.diags_array(np.sqrt(self.scaling)), sums[self._sizes > 1], float(log_determinant)
        )

    def _means(self, values: Floats) -> Floats:
        """Each node's component's mean, along the first axis."""
        return np.asarray(((self._members @ values).T / self._sizes).T[self._components])

    def draw(self, noise: Floats) -> Floats:
        """Turn nodes × draws of standard normal noise into draws of the field."""
        pinned = self._factor.correlate(noise)
        centred = pinned - self._means(pinned) * ~self._islands[:, None]
        return np.asarray(centred / np.sqrt(self.scaling)[:, None])

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        """A few variances g, and weights, that stand in for the covariance's non-zero eigenvalues.

        They are fitted to Σ [φ(g − 1) − log(1 + φ(g − 1))], which one sparse determinant gives for each φ.
        """
        precision: Sparse = self.penalty.root.T @ self.penalty.root
        total, rank, nullity = self.variances.sum(), self.penalty.rank, self.penalty.constraints.shape[0]
        factor = Cholesky(precision + sparse.eye_array(precision.shape[0]))
        diagonal = factor.rows == factor.columns
        unshifted = factor.values - diagonal
        shifts = np.geomspace(0.1 / total, 100 * precision.max(), _SHIFTS)
        logs = np.empty(_SHIFTS)
        for i, shift in enumerate(shifts):
            shifted = factor.with_values(unshifted + shift * diagonal)
            logs[i] = shifted.log_determinant - nullity * np.log(shift) - rank * np.log1p(shift)
        mixes = np.append(shifts / (1 + shifts), 1)
        distances = mixes * (total - rank) - np.append(logs, 0) + self.penalty.log_determinant

        # Gershgorin's bound and the trace bracket the eigenvalues.
        candidates = np.geomspace(0.5 / precision.max(), total, _CANDIDATES)
        excess = np.outer(mixes, candidates - 1)
        shares = (excess - np.log1p(excess)) / distances[:, None]
        lengths = np.linalg.norm(shares, axis=0) + 1e-12
        weights = nnls(shares / lengths, np.ones(len(mixes)), maxiter=100 * _CANDIDATES)[0] / lengths
        return candidates[weights > 0], weights[weights > 0]
