"""The factors of the posterior that are not Gaussian, and their derivatives in each row's predictors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.linalg import widen
from gcstan.priors.coefficients import CoefficientPrior, Normal
from gcstan.specification import Specification

# Of central differences, on the link scale or in a prior's sds. Rounding and truncation errors are near 1e-7.
STEP = 1e-3
_STEPS = STEP * np.array([-1.0, 0, 1])


@dataclass(frozen=True, eq=False)
class WithHeavyTails:
    """The likelihood's rows, then one for each prior on a coefficient that is not normal.

    Such a row's η is the coefficient, and its value is the prior over the normal that stands in for it.
    """

    likelihood: Likelihood
    priors: tuple[CoefficientPrior, ...]
    # Each further row's place among those.
    kinds: Ints

    @cached_property
    def weights(self) -> Floats:
        return np.append(self.likelihood.weights, np.ones(len(self.kinds)))

    def take(self, rows: Ints) -> "WithHeavyTails":
        """These rows, which must rise."""
        count = len(self.likelihood.weights)
        own, further = np.split(rows, [np.searchsorted(rows, count)])
        return WithHeavyTails(self.likelihood.take(own), self.priors, self.kinds[further - count])

    def log_likelihood_many(self, parameters: Parameters) -> Floats:
        return self._joined(
            np.empty(parameters.shape), self.likelihood.log_likelihood_many, _excess, parameters
        )

    def derivatives(self, parameters: Parameters) -> Floats:
        found = np.empty((3, *parameters.shape))
        return self._joined(found, self.likelihood.derivatives, _excess_derivatives, parameters)

    def _joined(
        self,
        found: Floats,
        of_counts: Callable[[Parameters], ArrayLike],
        of_prior: Callable[[CoefficientPrior, Floats], Floats],
        parameters: Parameters,
    ) -> Floats:
        if count := len(self.likelihood.weights):
            found[..., :count] = of_counts(parameters.of_rows(slice(count)))
        eta = np.broadcast_to(parameters.eta, parameters.shape)
        for kind in np.unique(self.kinds):
            rows = count + np.flatnonzero(self.kinds == kind)
            found[..., rows] = of_prior(self.priors[kind], eta[..., rows])
        return found


type Factors = Likelihood | WithHeavyTails


def with_heavy_tails(spec: Specification, likelihood: Likelihood) -> tuple[Factors, Sparse] | None:
    """The factors and the design of their further rows, if there are any."""
    priors, contrasts = [], []
    for predictor in spec.predictors:
        for j, prior in enumerate(predictor.linear.priors):
            if isinstance(prior, CoefficientPrior) and not isinstance(prior, Normal):
                priors.append(prior)
                contrasts.append(
                    widen(predictor.linear.prior_matrix[[j]], spec.slices[predictor.name], spec.size)
                )
    if not priors:
        return None
    _, firsts, kinds = np.unique(list(map(repr, priors)), return_index=True, return_inverse=True)
    factors = WithHeavyTails(likelihood, tuple(priors[j] for j in firsts), kinds)
    return factors, sparse.vstack(contrasts, format="csr")


def _excess(prior: CoefficientPrior, values: Floats) -> Floats:
    return prior.logpdf(values) - Normal(*prior.gaussian()).logpdf(values)


def _excess_derivatives(prior: CoefficientPrior, values: Floats) -> Floats:
    step = STEP * prior.gaussian()[1]
    behind, here, ahead = (_excess(prior, values + move) for move in (-step, 0, step))
    return np.array([here, (ahead - behind) / (2 * step), (ahead + behind - 2 * here) / step**2])


def derivatives(
    factors: Factors, parameters: Callable[[Sequence[Floats]], Parameters], links: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each row's value, gradient and negative Hessian, from ``links``, which is predictors × rows.

    The family knows them in η. Each further predictor takes three values, on an axis of its own.
    """
    count = len(links)
    grid = [links[0], *(links[j] + _STEPS.reshape(3, *[1] * (count - j)) for j in range(1, count))]
    value, slope, second = factors.derivatives(parameters(grid))
    if count == 1:
        return value, slope[None], -second[None, None]

    def at(array: Floats, *moves: tuple[int, int]) -> Floats:
        return np.asarray(array[tuple(1 + dict(moves).get(j, 0) for j in range(1, count))])

    gradient, hessian = np.empty(links.shape), np.empty((count, *links.shape))
    gradient[0], hessian[0, 0] = at(slope), at(second)
    for j in range(1, count):
        ahead, behind = at(value, (j, 1)), at(value, (j, -1))
        gradient[j], hessian[j, j] = (ahead - behind) / (2 * STEP), (ahead + behind - 2 * at(value)) / STEP**2
        hessian[0, j] = hessian[j, 0] = (at(slope, (j, 1)) - at(slope, (j, -1))) / (2 * STEP)
    for j, k in combinations(range(1, count), 2):
        ahead, behind = (at(value, (j, move), (k, 1)) - at(value, (j, move), (k, -1)) for move in (1, -1))
        hessian[j, k] = hessian[k, j] = (ahead - behind) / (2 * STEP) ** 2
    return at(value), gradient, -hessian
