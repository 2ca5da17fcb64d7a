"""What every engine is asked for, and what it returns."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from gcstan.arrays import Floats, Ints
from gcstan.record import Record


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run an engine. None leaves the choice to it; ``cores`` bounds the processes it may keep busy."""

    seed: int
    chains: int | None = None
    draws: int | None = None
    warmup: int | None = None
    progress: bool = False
    cores: int | None = None


class Pointwise(Record):
    """Each row's predictive summaries, for one replicate of the row; NaN where the response is missing."""

    mean_log_likelihood: Floats
    variance_log_likelihood: Floats
    log_mean_likelihood: Floats
    log_cpo: Floats
    # The leave-one-out P(Y < y) and P(Y ≤ y), between which the PIT is randomised.
    pit_low: Floats
    pit_high: Floats
    # True where the leave-one-out figures should not be trusted.
    unreliable: Floats
    # Of the importance ratios. None from an engine, which needs no importance sampling.
    pareto_k: Floats | None = None


class Facts(TypedDict, total=False):
    """What an engine may say about its run. The keys are public, and are saved."""

    stan_code: str
    log_marginal_likelihood: float
    learnt_prior: str
    # Of Markov chains. The first four cover the terms' effects, and not only the summary.
    min_ess_bulk: float
    min_ess_tail: float
    max_r_hat: float
    r_hat_limit: float
    restarts: int
    thinning: int
    # The Laplace engine's evaluations, and its checks of itself.
    points: int
    skewness: float
    scale_bias: float
    inflation_error: float
    unsettled_share: float
    interpolation_error: float
    hyperparameter_draws: float


class Draws(Record):
    """Posterior draws, with chain and draw as the first two axes of every array."""

    method: str
    seed: int
    # In the order of `Specification.slices`, on the internal (standardised) scale.
    coefficients: Floats
    # In the order of `Specification.hyperparameters`, on their own scale.
    hyperparameters: Floats
    # Whether the draws come from Markov chains, so that R-hat and effective sample sizes mean something.
    markov: bool
    # By ArviZ's names: diverging, lp, energy, n_steps, tree_depth, step_size, acceptance_rate.
    sample_stats: dict[str, Floats]
    # Further parameters, such as a shrinkage prior's local variances.
    extras: dict[str, Floats]
    facts: Facts
    # Reasons not to trust the fit that only the engine can know, each with what to do.
    problems: tuple[str, ...] = ()
    # Set by an engine that gets these more cheaply than they can be had from the draws.
    pointwise: Pointwise | None = None

    def take(self, positions: Ints) -> "Draws":
        """These of all the chains' draws of the coefficients and hyperparameters, as one chain."""
        chain, draw = np.divmod(positions[None], self.coefficients.shape[1])
        chosen = self.coefficients[chain, draw], self.hyperparameters[chain, draw]
        return Draws(self.method, self.seed, *chosen, self.markov, {}, {}, {})


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + rng.uniform()) / count * cumulative[-1], "right")
