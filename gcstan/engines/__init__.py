"""The engines. Each turns a specification into the same draws, and is reached only through these calls."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module

from gcstan import limits
from gcstan.arrays import Floats
from gcstan.engines import laplace
from gcstan.engines.catalogue import ENGINES, LAPLACE, Engine
from gcstan.engines.draws import Draws, Settings
from gcstan.errors import ModelError
from gcstan.scratch import remove_abandoned
from gcstan.specification import Specification


def named(method: str) -> Engine:
    if method not in list(ENGINES):
        raise ModelError(f"Unknown method {method!r}. The methods are {', '.join(ENGINES)}.")
    return ENGINES[method]


def check(specification: Specification, method: str, settings: Settings) -> None:
    """Refuse an unknown method, or a run beyond the limits."""
    engine = named(method)
    chains = settings.chains or engine.chains
    limits.require(chains, limits.CHAINS, "chains", "A few long chains do as well.")
    limits.require(settings.warmup or 0, limits.DRAWS, "warm-up iterations", "Use a shorter warmup.")
    total = float(specification.likelihood.weights.sum())
    limits.require(total, limits.OBSERVATIONS, "observations in the weights", "Weights must be frequencies.")
    draws = chains * settings.draws if settings.draws else engine.fewest_draws
    limits.require_draws(draws, specification.size + len(specification.hyperparameters), "parameters")


def run(specification: Specification, method: str, settings: Settings) -> Draws:
    """Fit by the named method. An engine refuses what it cannot fit, and names one that can."""
    check(specification, method, settings)
    remove_abandoned()
    # Imported on demand: the samplers have heavy dependencies.
    draws: Draws = import_module(f"gcstan.engines.{method}").sample(specification, settings)
    return draws


def run_each(
    specs: Sequence[Specification], method: str, settings: Settings, *, pit: bool = True
) -> Iterator[tuple[int, Callable[[], Draws]]]:
    """Fit one model under many priors: each position, in any order, with a call that gives its draws.

    What cannot share work is fitted alone, so that one bad prior does not fail the others.
    """
    check(specs[0], method, settings)
    alone = dict(enumerate(specs))
    if named(method).shares_work:
        for position, approximation in laplace.approximations(specs, settings):
            del alone[position]
            yield position, partial(approximation.draws, pit=pit)
    for position, spec in alone.items():
        yield position, partial(run, spec, method, settings)


def quick_marginals(
    fitted: Specification, specs: Sequence[Specification], settings: Settings, count: int
) -> Iterator[tuple[int, Draws, Floats]]:
    """For those variants of a fitted model's priors that have a cheap approximation, whatever fitted it.

    Each has its position, ``count`` draws of the summary's parameters alone, and every coefficient's mean.
    """
    if LAPLACE.refusal(fitted) is None:
        for position, approximation in laplace.approximations(specs, settings):
            yield position, *approximation.marginals(count)
