"""The ways in which hyperparameters weight penalties. Each has a twin in stan/covariances/."""

import numpy as np

from gcstan.arrays import Floats
from gcstan.terms.base import Covariance


class Known(Covariance):
    """One penalty, which is the precision itself."""

    log_determinant_of_penalty: float

    stan_name = "known"

    @property
    def stan_constants(self) -> Floats:
        return np.array([self.log_determinant_of_penalty])

    def weights(self, values: Floats) -> Floats:
        return np.ones((*values.shape[:-1], 1))

    def log_determinant(self, values: Floats) -> Floats:
        return np.full(values.shape[:-1], self.log_determinant_of_penalty)


class Scaled(Covariance):
    """One penalty over σ². Takes (σ)."""

    rank: int
    log_determinant_of_penalty: float

    stan_name = "scaled"

    def stan_scale(self, *names: str) -> str:
        return names[0]

    @property
    def stan_constants(self) -> Floats:
        return np.array([self.rank, self.log_determinant_of_penalty])

    def weights(self, values: Floats) -> Floats:
        return values**-2.0

    def log_determinant(self, values: Floats) -> Floats:
        return np.asarray(self.log_determinant_of_penalty - 2 * self.rank * np.log(values[..., 0]))


class VarianceShare(Covariance):
    """One half of BYM2: a penalty over σ²φ if it is structured, and over σ²(1 − φ) if not. Takes (σ, φ)."""

    rank: int
    log_determinant_of_penalty: float
    structured: bool

    stan_name = "variance_share"

    def stan_scale(self, *names: str) -> str:
        return f"{names[0]} * sqrt({'' if self.structured else '1 - '}{names[1]})"

    @property
    def stan_constants(self) -> Floats:
        return np.array([self.rank, self.log_determinant_of_penalty, self.structured])

    def weights(self, values: Floats) -> Floats:
        sd, mix = values[..., :1], values[..., 1:]
        return np.asarray(1 / (sd**2 * (mix if self.structured else 1 - mix)))

    def log_determinant(self, values: Floats) -> Floats:
        return np.asarray(self.log_determinant_of_penalty + self.rank * np.log(self.weights(values)[..., 0]))


class KroneckerSum(Covariance):
    """K₁ ⊗ I / σ₁² + I ⊗ K₂ / σ₂². Takes (σ₁, σ₂)."""

    # The two penalties share eigenvectors. One column for each, outside their common null space.
    eigenvalues: Floats
    # What the constrained space adds, as it is oblique to that null space.
    log_determinant_shift: float

    stan_name = "kronecker_sum"

    @property
    def stan_constants(self) -> Floats:
        return np.append(self.log_determinant_shift, self.eigenvalues)

    def weights(self, values: Floats) -> Floats:
        return values**-2.0

    def log_determinant(self, values: Floats) -> Floats:
        sums = self.weights(values) @ self.eigenvalues
        return np.asarray(self.log_determinant_shift + np.log(sums).sum(axis=-1))


class Autoregressive(Covariance):
    """Stationary AR(1) with marginal sd σ. Takes (σ, ρ).

    x′Qx · σ²(1 − ρ²) = ρ Σ(Δx)² + (1 − ρ)² Σx² + ρ(1 − ρ)(x₁² + xₘ²), and those are its three penalties.
    """

    size: int

    stan_name = stan_form = "autoregressive"

    def stan_scale(self, *names: str) -> str:
        return names[0]

    @property
    def stan_constants(self) -> Floats:
        return np.array([float(self.size)])

    def weights(self, values: Floats) -> Floats:
        sd, rho = values[..., :1], values[..., 1:]
        return np.asarray(np.concatenate([rho / (1 - rho), 1 - rho, rho], axis=-1) / (sd**2 * (1 + rho)))

    def log_determinant(self, values: Floats) -> Floats:
        sd, rho = values[..., 0], values[..., 1]
        return np.asarray(-2 * self.size * np.log(sd) - (self.size - 1) * np.log1p(-(rho**2)))


class Correlated(Covariance):
    """Independent groups, each with several correlated effects.

    Takes each effect's sd, then the canonical partial correlation of each pair a < b. The penalties are
    Σu_a² for each effect, then Σ(u_a + u_b)² for each pair.
    """

    effects: int
    groups: int

    stan_name = stan_form = "correlated"

    @property
    def stan_constants(self) -> Floats:
        return np.array([self.effects, self.groups], dtype=float)

    def factor(self, values: Floats) -> Floats:
        """The Cholesky factor of one group's covariance (Lewandowski, Kurowicka and Joe 2009)."""
        earlier, later = np.triu_indices(self.effects, 1)
        factor = np.zeros((*values.shape[:-1], self.effects, self.effects))
        unexplained = np.array(values[..., : self.effects], dtype=float)
        for pair, (a, b) in enumerate(zip(earlier, later, strict=True)):
            partial = values[..., self.effects + pair]
            factor[..., b, a] = partial * unexplained[..., b]
            unexplained[..., b] *= np.sqrt(1 - partial**2)
        return np.asarray(factor + unexplained[..., None] * np.eye(self.effects))

    def weights(self, values: Floats) -> Floats:
        inverse = np.linalg.inv(self.factor(values))
        precision = inverse.mT @ inverse
        own = 2 * np.linalg.diagonal(precision) - precision.sum(axis=-1)
        return np.concatenate([own, precision[..., *np.triu_indices(self.effects, 1)]], axis=-1)

    def log_determinant(self, values: Floats) -> Floats:
        return np.asarray(-2 * self.groups * np.log(np.linalg.diagonal(self.factor(values))).sum(axis=-1))
