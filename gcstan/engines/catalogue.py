"""What the rest of the package may know of each engine. Reading it loads none of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gcstan.errors import ModelError
from gcstan.specification import Specification

USE_NUTS = 'Use method="nuts".'


@dataclass(frozen=True)
class Engine:
    name: str
    title: str
    # The chains that it runs unless told, and the fewest draws in all that it then keeps.
    chains: int
    fewest_draws: int
    # What it cannot fit in a model, if anything.
    refusal: Callable[[Specification], str | None] = lambda _: None
    # For a fit that fails its checks.
    remedy: str = "Ask for more draws."
    # Whether a fit may take less time than starting a process.
    can_be_quick: bool = False
    # Whether fits that differ only in their priors share most of their work.
    shares_work: bool = False

    def require(self, spec: Specification) -> None:
        if (reason := self.refusal(spec)) is not None:
            raise ModelError(f'method="{self.name}" cannot fit {reason}. {USE_NUTS}')


def _beyond_laplace(spec: Specification) -> str | None:
    shrinkage = spec.predictors[0].linear.shrinkage
    return None if shrinkage is None else f"a model with the shrinkage prior {shrinkage!r}"


def _beyond_gibbs(spec: Specification) -> str | None:
    likelihood = spec.likelihood
    beyond = {
        f'the family {likelihood.family.name!r}, only "jittered"': likelihood.family.name != "jittered",
        "terms other than linear ones": bool(spec.terms),
        "a truncated response": likelihood.truncated.any(),
        "weights": np.any(likelihood.weights != 1),
        "a model without coefficients": spec.size == 0,
        "a model without any response": not likelihood.observed.any(),
    }
    return next((what for what, present in beyond.items() if present), None)


NUTS = Engine("nuts", "NUTS", chains=4, fewest_draws=2000)
LAPLACE = Engine(
    "laplace",
    "nested Laplace approximation",
    chains=1,
    fewest_draws=200,
    refusal=_beyond_laplace,
    remedy=USE_NUTS,
    can_be_quick=True,
    shares_work=True,
)
GIBBS = Engine("gibbs", "Gibbs sampler", chains=4, fewest_draws=4000, refusal=_beyond_gibbs)
ENGINES = {engine.name: engine for engine in (NUTS, LAPLACE, GIBBS)}
