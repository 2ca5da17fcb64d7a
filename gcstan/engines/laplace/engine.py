"""From a specification to draws, under its own priors or under many."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from gcstan.engines.draws import Draws, Settings
from gcstan.engines.laplace import checks
from gcstan.engines.laplace.averages import Averages
from gcstan.engines.laplace.pool import Target
from gcstan.engines.laplace.sampling import joint_draws
from gcstan.engines.laplace.survey import Survey
from gcstan.errors import ModelError
from gcstan.latent.model import LatentModel
from gcstan.specification import Specification


def sample(spec: Specification, settings: Settings) -> Draws:
    return Posteriors(spec, [hyperpriors(spec)], settings).draws(0)


def hyperpriors(spec: Specification) -> Target:
    return tuple(hyperparameter.prior for hyperparameter in spec.hyperparameters)


class Posteriors:
    """One model's posterior under each of several choices of priors for its hyperparameters.

    They share one set of evaluations of the marginal likelihood, so each costs little more than its draws.
    """

    def __init__(self, spec: Specification, targets: Sequence[Target], settings: Settings) -> None:
        if (reason := checks.refusal(spec)) is not None:
            raise ModelError(f'method="laplace" cannot fit a model with {reason}. {checks.REMEDY}')
        self.spec, self.settings = spec, settings
        bar = tqdm(desc="Integrating", unit=" points", delay=2, leave=False, disable=not settings.progress)
        with self._threads(), bar:
            survey = Survey(LatentModel(spec), targets, np.random.default_rng([settings.seed, 0]), bar.update)
        self.averages = Averages(survey)
        self.checks = checks.Checks(self.averages)

    def draws(self, target: int, *, pit: bool = True) -> Draws:
        """Under the priors at this position."""
        averages, settings = self.averages, self.settings
        chains = settings.chains or 1
        length = settings.draws or -(-_default_draws(self.spec.size) // chains)
        with self._threads():
            rng = np.random.default_rng([settings.seed, 1])
            coefficients, hyperparameters = joint_draws(averages, target, chains * length, rng)
            measures = self.checks.measures(target)
            pointwise = averages.pointwise(target, pit=pit)
        return Draws(
            method="laplace",
            seed=settings.seed,
            coefficients=coefficients.reshape(chains, length, self.spec.size),
            hyperparameters=hyperparameters.reshape(chains, length, len(self.spec.hyperparameters)),
            markov=False,
            sample_stats={},
            extras={},
            facts={
                "log_marginal_likelihood": float(averages.survey.pool.log_evidence[target]),
                "points": len(averages.survey.points),
                **measures,
            },
            problems=checks.problems(measures),
            pointwise=pointwise,
        )

    def _threads(self) -> AbstractContextManager[object]:
        """Waking BLAS threads costs more than it saves, unless there are many linear coefficients."""
        limit = 1 if self.spec.predictors[0].linear.size < 200 else self.settings.cores
        return nullcontext() if limit is None else _controller().limit(limits=limit, user_api="blas")


def _default_draws(size: int) -> int:
    """Enough to hold the noise in every effect's sd to a few per cent at once, as far as 1.6 GB allows."""
    return 4000 if size <= 1000 else int(np.clip(2e8 / size, 200, 2000))


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
