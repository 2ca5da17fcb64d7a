"""The engines. Each turns a specification into the same draws."""

from importlib import import_module

from gcstan.engines.draws import Draws, Settings
from gcstan.errors import ModelError
from gcstan.specification import Specification

METHODS = ("nuts", "laplace", "gibbs")


def run(specification: Specification, method: str, settings: Settings) -> Draws:
    """Fit by the named method. An engine refuses what it cannot fit, and names one that can."""
    if method not in METHODS:
        raise ModelError(f"Unknown method {method!r}. The methods are {', '.join(METHODS)}.")
    # Imported on demand: each engine has heavy dependencies that the others do not need.
    draws: Draws = import_module(f"gcstan.engines.{method}").sample(specification, settings)
    return draws
