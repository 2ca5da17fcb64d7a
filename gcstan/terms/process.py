"""What processes in time share: their design, and forecasts past either end."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from gcstan.arrays import Floats, Sparse
from gcstan.terms.basis import BasisTerm
from gcstan.terms.penalties import identity
from gcstan.terms.timeline import Timeline


class Process(BasisTerm):
    timeline: Timeline

    layout = "curve"

    @property
    def own_columns(self) -> tuple[str, ...]:
        return tuple(self.timeline.axis.expression.columns)

    def basis(self, data: pd.DataFrame) -> Sparse:
        return self.timeline.basis(data)

    def grid(self) -> tuple[pd.Index, Sparse]:
        return self.timeline.index, identity(self.timeline.size)

    def _path(self, coefficients: Floats) -> Floats:
        """Nodes × draws, without a varying slope's mean, which neither decays nor turns with the seasons."""
        trends = self.expansion[:, self.timeline.size :].toarray()
        moving = np.append(np.ones(self.timeline.size), np.ptp(trends, axis=0) > 0)
        return np.asarray(self.expansion @ (coefficients * moving).T)

    def forecast(self, path: Floats, nodes: Floats, values: list[Floats], noise: Floats) -> Floats:
        """Continue nodes × draws by one step for each row of standard normal noise."""
        raise NotImplementedError

    def unseen(
        self, data: pd.DataFrame, coefficients: Floats, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> tuple[Sparse, Floats] | None:
        own = [values[hyperparameter.label] for hyperparameter in self.hyperparameters]
        designs, changes = [], []
        for horizon in self.timeline.horizons(data, rng):
            # Every process here has the same law when time runs backwards.
            path = self._path(coefficients)[:: horizon.direction]
            nodes = horizon.direction * self.timeline.nodes[:: horizon.direction]
            noise = horizon.rng.standard_normal((horizon.design.shape[1], len(coefficients)))
            changes.append(self.forecast(path, nodes, own, noise) - path[-1])
            designs.append(horizon.design)
        if not designs:
            return None
        return self.modified(sparse.hstack(designs, format="csr"), data), np.vstack(changes).T


def continue_contrasts(path: Floats, root: Sparse, contrasts: Floats) -> Floats:
    """The next values, given that the root's last rows, each ending in one of them, equal ``contrasts``."""
    known, rows = len(path), root[-len(contrasts) :]
    right = contrasts - rows[:, :known] @ path
    return np.asarray(spsolve_triangular(rows[:, known:], right))
