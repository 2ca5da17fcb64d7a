"""The Gaussian prior of the whole coefficient vector, given the hyperparameters."""

import numpy as np
from scipy import linalg, sparse

from gcstan.arrays import Floats, Sparse
from gcstan.linalg import widen
from gcstan.priors.coefficients import CoefficientPrior
from gcstan.specification import Specification


class LatentPrior:
    """A precision that is the linear parts' plus a weighted sum of penalties, on a constrained space."""

    def __init__(self, spec: Specification, shrunk_variances: Floats | None) -> None:
        self.blocks = spec.blocks
        linears = [(predictor.linear, spec.slices[predictor.name]) for predictor in spec.predictors]
        self.linear_positions = np.concatenate([np.arange(where.start, where.stop) for _, where in linears])
        # From the coefficients at those positions to the data's units.
        self.to_reported: Floats = linalg.block_diag(*(linear.to_reported for linear, _ in linears))
        self.mean = np.zeros(spec.size)
        self._linear_log_determinant = 0.0
        linear_roots = []
        for linear, where in linears:
            contrasts = linear.prior_matrix.toarray()
            moments = [p.gaussian() if isinstance(p, CoefficientPrior) else (0.0, 1.0) for p in linear.priors]
            mean, sd = np.array(moments, dtype=float).reshape(-1, 2).T
            contrasts[linear.shrunk] = np.eye(linear.size)[linear.shrunk]
            if shrunk_variances is not None and len(linear.shrunk):
                sd[linear.shrunk] = np.sqrt(shrunk_variances)
            self.mean[where] = np.linalg.solve(contrasts, mean)
            self._linear_log_determinant += 2 * (np.linalg.slogdet(contrasts)[1] - np.log(sd).sum())
            linear_roots.append(widen(contrasts / sd[:, None], where, spec.size))

        linear_root = sparse.vstack(linear_roots, format="csr")
        roots = [widen(root, where, spec.size) for block, where, _ in spec.blocks for root in block.roots]
        self.linear_precision = sparse.csr_array(linear_root.T @ linear_root)
        self.penalties = [sparse.csr_array(root.T @ root) for root in roots]
        self.constraints = sparse.vstack(
            [
                sparse.csr_array((0, spec.size)),
                *(widen(block.constraints, where, spec.size) for block, where, _ in spec.blocks),
            ],
            format="csr",
        )
        self._roots = sparse.vstack([linear_root, *roots], format="csr")
        self._transposed = self._roots.T
        self._heights = [root.shape[0] for root in (linear_root, *roots)]

    def weights(self, values: Floats) -> Floats:
        """One for each of ``penalties``. Hyperparameters lie on the last axis."""
        parts = [block.covariance.weights(values[..., own]) for block, _, own in self.blocks]
        return np.concatenate([values[..., :0], *parts], axis=-1)

    def log_determinant(self, values: Floats) -> Floats:
        parts = (block.covariance.log_determinant(values[..., own]) for block, _, own in self.blocks)
        return np.asarray(self._linear_log_determinant + sum(parts))

    def precision(self, weights: Floats) -> Sparse:
        parts = (weight * penalty for weight, penalty in zip(weights, self.penalties, strict=True))
        return sparse.csr_array(sum(parts, self.linear_precision))

    def kernel(self, weights: Floats, coefficients: Floats) -> tuple[float, Floats]:
        """−½ (x − mean)′ Q (x − mean) and its gradient, by way of the contrasts, which lose fewer digits."""
        contrasts = self._roots @ (coefficients - self.mean)
        weighted = contrasts * np.repeat([1.0, *weights], self._heights)
        return -0.5 * float(contrasts @ weighted), -(self._transposed @ weighted)
