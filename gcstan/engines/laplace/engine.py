"""From a specification to draws, under its own priors or under many."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

import numpy as np
from tqdm.auto import tqdm

from gcstan import threads
from gcstan.arrays import Floats
from gcstan.engines.catalogue import LAPLACE
from gcstan.engines.draws import Draws, Facts, Pointwise, Settings
from gcstan.engines.laplace import many_rows
from gcstan.engines.laplace.averages import Averages
from gcstan.engines.laplace.checks import Checks, problems
from gcstan.engines.laplace.exploration import explore
from gcstan.engines.laplace.sampling import joint_draws, marginal_draws
from gcstan.errors import FitError
from gcstan.latent.model import LatentModel
from gcstan.specification import Specification

# Enough draws to hold the noise in every effect's sd to a few per cent at once; half as many for a model
# larger than this; and no more values than fill 1.6 GB.
DRAWS, LARGE_MODEL, MOST_VALUES = 4000, 1000, 2e8
# With fewer linear coefficients, waking BLAS threads costs more than it saves.
THREADED_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Approximation:
    """The posterior under one of the choices of priors that share an exploration."""

    spec: Specification
    settings: Settings
    averages: Averages
    checks: Checks
    target: int

    def draws(self, *, pit: bool = True) -> Draws:
        chains, each = _shape(self.spec, self.settings)
        with _threads(self.spec, self.settings):
            rng = np.random.default_rng([self.settings.seed, 1])
            return self._record(chains, *joint_draws(self.averages, self.target, chains * each, rng), pit=pit)

    def marginals(self, count: int) -> tuple[Draws, Floats]:
        """Draws of which at least the summary's parameters are right one at a time; and all the means."""
        # A further predictor's coefficients come after the terms', and the dispersion's intercept mixes them.
        draw = marginal_draws if len(self.spec.predictors) == 1 else joint_draws
        drawn = draw(self.averages, self.target, count, np.random.default_rng(self.settings.seed))
        means = self.averages.coefficient_means[self.target]
        return self._record(1, *drawn, pit=False), means

    def _record(self, chains: int, coefficients: Floats, hyperparameters: Floats, *, pit: bool) -> Draws:
        facts: Facts = {
            "log_marginal_likelihood": float(self.averages.sample.log_evidence[self.target]),
            "points": len(self.averages.surrogate.points),
            **self.checks.measures(self.target),
        }
        pointwise = self.averages.pointwise(self.target, pit=pit)
        return _record(self.settings, chains, coefficients, hyperparameters, facts, pointwise)


def sample(spec: Specification, settings: Settings) -> Draws:
    LAPLACE.require(spec)
    chains, each = _shape(spec, settings)
    with _threads(spec, settings):
        latent = LatentModel(spec, heavy_tails=True)
        short = many_rows.approximate(latent, chains * each, np.random.default_rng([settings.seed, 2]))
    return _record(settings, chains, *short) if short else _explored(latent, [spec], settings)[0].draws()


def approximations(specs: Sequence[Specification], settings: Settings) -> Iterator[tuple[int, Approximation]]:
    """For one model under many priors, by position. Those that it refuses or fails on are left out.

    All that agree in their coefficients' priors share one exploration, so each costs little but its draws.
    """
    groups: dict[str, list[int]] = {}
    for position, spec in enumerate(specs):
        if LAPLACE.refusal(spec) is None:
            groups.setdefault(repr([own.linear.priors for own in spec.predictors]), []).append(position)
    for positions in groups.values():
        with suppress(FitError):
            group = [specs[i] for i in positions]
            latent = LatentModel(group[0], heavy_tails=True)
            yield from zip(positions, _explored(latent, group, settings), strict=True)


def _shape(spec: Specification, settings: Settings) -> tuple[int, int]:
    """The chains, and the draws in each."""
    usual = DRAWS
    if spec.size > LARGE_MODEL:
        usual = int(np.clip(MOST_VALUES / spec.size, LAPLACE.fewest_draws, DRAWS / 2))
    chains = settings.chains or 1
    return chains, settings.draws or -(-usual // chains)


def _record(
    settings: Settings, chains: int, coefficients: Floats, values: Floats, facts: Facts, pointwise: Pointwise
) -> Draws:
    shape = chains, len(coefficients) // chains, -1
    return Draws(
        method=LAPLACE.name,
        seed=settings.seed,
        coefficients=coefficients.reshape(shape),
        hyperparameters=values.reshape(shape),
        markov=False,
        sample_stats={},
        extras={},
        facts=facts,
        problems=problems(facts),
        pointwise=pointwise,
    )


def _explored(latent: LatentModel, specs: Sequence[Specification], settings: Settings) -> list[Approximation]:
    targets = [tuple(hyperparameter.prior for hyperparameter in spec.hyperparameters) for spec in specs]
    bar = tqdm(desc="Integrating", unit=" points", delay=2, leave=False, disable=not settings.progress)
    with _threads(specs[0], settings), bar:
        averages = explore(latent, targets, np.random.default_rng([settings.seed, 0]), bar.update)
    checks = Checks(averages)
    return [Approximation(spec, settings, averages, checks, target) for target, spec in enumerate(specs)]


def _threads(spec: Specification, settings: Settings) -> AbstractContextManager[None]:
    wide = spec.predictors[0].linear.size >= THREADED_COLUMNS
    return threads.limited(settings.cores, blas=settings.cores if wide else 1)
