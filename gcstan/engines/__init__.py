"""The engines. Each turns a specification into the same draws."""

from importlib import import_module

from gcstan import limits
from gcstan.engines.draws import Draws, Settings
from gcstan.errors import ModelError
from gcstan.scratch import remove_abandoned
from gcstan.specification import Specification

METHODS = ("nuts", "laplace", "gibbs")
# The chains that each runs unless told, and the fewest draws in all that it then keeps.
_DEFAULTS = {"nuts": (4, 2000), "laplace": (1, 200), "gibbs": (4, 4000)}


def check(specification: Specification, method: str, settings: Settings) -> None:
    """Refuse an unknown method, or a run beyond the limits."""
    if method not in METHODS:
        raise ModelError(f"Unknown method {method!r}. The methods are {', '.join(METHODS)}.")
    usual_chains, usual_draws = _DEFAULTS[method]
    chains = settings.chains or usual_chains
    limits.require(chains, limits.CHAINS, "chains", "A few long chains do as well.")
    limits.require(settings.warmup or 0, limits.DRAWS, "warm-up iterations", "Use a shorter warmup.")
    total = float(specification.likelihood.weights.sum())
    limits.require(total, limits.OBSERVATIONS, "observations in the weights", "Weights must be frequencies.")
    parameters = specification.size + len(specification.hyperparameters)
    limits.require_draws(chains * settings.draws if settings.draws else usual_draws, parameters, "parameters")


def run(specification: Specification, method: str, settings: Settings) -> Draws:
    """Fit by the named method. An engine refuses what it cannot fit, and names one that can."""
    check(specification, method, settings)
    remove_abandoned()
    # Imported on demand: each engine has heavy dependencies that the others do not need.
    draws: Draws = import_module(f"gcstan.engines.{method}").sample(specification, settings)
    return draws
