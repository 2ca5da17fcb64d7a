"""The blocked Gibbs sampler for log(y + u) = Xβ + Normal(0, σ²).

Each sweep draws the jitter u from its full conditional, a normal restricted to [log y, log(y + 1)). So the
chain has one joint distribution, and its likelihood is the jittered family's in every other engine.
"""

from dataclasses import dataclass

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.gibbs.regression import Regression
from gcstan.engines.gibbs.variances import Variances
from gcstan.engines.gibbs.variates import log_normal_mass, truncated_normal
from gcstan.priors.base import Density
from gcstan.priors.shrinkage import Shrinkage


@dataclass(frozen=True)
class Problem:
    """Data sets of one shape, on the first axis, with independent zero-mean priors on the coefficients."""

    # Data set × row × column, with the shrunk columns first.
    design: Floats
    # Data set × 1 × row: the range of log(y + u), less the offset, and a starting value within it.
    low: Floats
    high: Floats
    start: Floats
    # Data set × 1 × unshrunk column: Student-t priors, which are normal where the df is infinite.
    # They are centred on 0, and `means` says how far each coefficient was moved to make it so.
    means: Floats
    scales: Floats
    dfs: Floats
    shrinkage: Shrinkage | None
    sigma_prior: Density


class Sampler:
    """The state of every chain of every data set. Arrays are (data set, chain, ·)."""

    def __init__(self, problem: Problem, chains: int, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        sets, _, columns = problem.design.shape
        self.shrunk = columns - problem.scales.shape[-1]
        self.regression = Regression(problem.design, self.shrunk, rng)
        shape = (sets, chains, self.shrunk)
        self.variances = Variances(problem.shrinkage, shape, rng) if problem.shrinkage else None
        self.log_unshrunk_variances = 2 * np.log(problem.scales).repeat(chains, axis=1)
        spread = (problem.start.std(axis=-1, keepdims=True) + 0.1) * rng.uniform(0.5, 1.5, (sets, chains, 1))
        low, high = problem.sigma_prior.support
        self.sigma = np.where((low < spread) & (spread < high), spread, problem.sigma_prior.ppf(0.5))
        self.coefficients = self.sigma * self._draw_coefficients(problem.start / self.sigma)

    def sweep(self) -> None:
        problem, regression, sigma = self.problem, self.regression, self.sigma
        fitted = regression.fitted(self.coefficients)
        noise = truncated_normal((problem.low - fitted) / sigma, (problem.high - fitted) / sigma, self.rng)
        response = fitted / sigma + noise
        relative = self._draw_coefficients(response)
        squares: Floats = np.zeros(sigma.shape)
        count = response.shape[-1]
        if self.variances:
            relative, squares = regression.shrink(response, relative, self.variances)
            count += self.shrunk
        squares += np.sum((response - regression.fitted(relative)) ** 2, axis=-1, keepdims=True)
        self.coefficients = sigma * relative
        self._update_sigma(squares * sigma**2, count)
        self._update_student_variances()
        self._rescale()

    def _draw_coefficients(self, response: Floats) -> Floats:
        log_variances = self.log_unshrunk_variances - 2 * np.log(self.sigma)
        if self.variances:
            log_variances = np.concatenate([self.variances.log_variances, log_variances], axis=-1)
        return self.regression.draw(response, log_variances)

    def _update_sigma(self, squares: Floats, count: int) -> None:
        """The inverse gamma draw, corrected to σ's own prior by Metropolis.

        Half the proposals are small steps instead, for a prior that holds σ far from where the data put it.
        """
        rng, sigma, size = self.rng, self.sigma, self.sigma.shape
        conjugate = np.sqrt(squares / (2 * rng.standard_gamma(count / 2, size)))
        step = rng.standard_normal(size) / np.sqrt(count)
        local = rng.random(size) < 0.5
        proposal = np.where(local, sigma * np.exp(step), conjugate)
        before, after = self.problem.sigma_prior.logpdf([sigma, proposal]) + np.log([sigma, proposal])
        gain = after - before + local * (squares / 2 * (sigma**-2 - proposal**-2) - count * step)
        self.sigma = np.where(-gain < rng.standard_exponential(size), proposal, sigma)

    def _rescale(self) -> None:
        """A Metropolis step for σ with the jitter integrated out, which small counts need in order to mix.

        Either all coefficients grow with σ, which leaves the chance of a zero as it is, or they and their
        prior variances stay put.
        """
        problem, rng, size = self.problem, self.rng, self.sigma.shape
        step = rng.normal(0, 3 / np.sqrt(problem.low.shape[-1]), size) * rng.random(size)
        together = rng.random(size) < 0.5
        sigmas = np.array([self.sigma, self.sigma * np.exp(step)])
        coefficients = np.array([self.coefficients, self.coefficients * np.exp(step * together)])
        unshrunk = coefficients[..., self.shrunk :]
        unshrunk[1] += np.expm1(step * together) * problem.means
        fitted = self.regression.fitted(coefficients)
        # Counts so large that their interval rounds to nothing give NaN, and the step is refused.
        with np.errstate(divide="ignore", invalid="ignore"):
            rows = log_normal_mass((problem.low - fitted) / sigmas, (problem.high - fitted) / sigmas)
            before, after = (
                rows.sum(axis=-1, keepdims=True)
                - np.sum(unshrunk**2 * np.exp(-self.log_unshrunk_variances), axis=-1, keepdims=True) / 2
                + problem.sigma_prior.logpdf(sigmas)
            )
            gain = after - before + step * (1 + together * unshrunk.shape[-1])
        shift = -2 * step * ~together
        if self.variances:
            gain += self.variances.shift_gain(shift)
        accept = -gain < rng.standard_exponential(size)
        self.sigma = np.where(accept, sigmas[1], self.sigma)
        self.coefficients = np.where(accept, coefficients[1], self.coefficients)
        if self.variances:
            self.variances.shift(shift * accept)

    def _update_student_variances(self) -> None:
        heavy = np.isfinite(self.problem.dfs)
        if heavy.any():
            dfs, unshrunk = np.where(heavy, self.problem.dfs, 1), self.coefficients[..., self.shrunk :]
            squares = dfs * self.problem.scales**2 + unshrunk**2
            drawn = np.log(squares / self.rng.chisquare(dfs + 1, unshrunk.shape))
            np.copyto(self.log_unshrunk_variances, drawn, where=heavy)
