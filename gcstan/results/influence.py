"""Which estimates the priors decide.

Raising a prior to a power moves a posterior mean at the rate of the parameter's covariance with the log prior
(Kallioinen, Paananen, Bürkner and Vehtari 2024). In posterior standard deviations, that is the prior's pull.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from gcstan.arrays import Floats
from gcstan.engines.draws import Draws
from gcstan.errors import some
from gcstan.priors.base import Density
from gcstan.results.tables import pooled
from gcstan.specification import Specification

# A coefficient that the data bound on one side only feels a pull of 0.4 to 0.6. A scale's weak prior does
# some pulling by design, and the effects that it scales hardly notice.
_COEFFICIENT_PULL, _HYPERPARAMETER_PULL = 0.35, 1.0
# A pulled hyperparameter also lies in a tail of its prior that holds less than this.
_PRIOR_TAIL = 0.001
# The data say next to nothing where the posterior keeps this share of the prior's width.
_UNINFORMED = 0.8
# Fewer draws cannot measure either.
_FEWEST_DRAWS = 100


@np.errstate(all="ignore")
def prior_influence(spec: Specification, draws: Draws) -> str:
    """Empty if the data decide every estimate."""
    if len(pooled(draws.coefficients)) < _FEWEST_DRAWS:
        return ""
    if not (decided := [*_coefficients(spec, draws), *_hyperparameters(spec, draws)]):
        return ""
    those = "that estimate" if len(decided) == 1 else "those estimates"
    return (
        f"The prior decides {some(decided)}: the data say too little, or pull against it. Before quoting "
        f"{those}, state a prior that you believe, or compare several with fit.sensitivity()."
    )


def coefficient_priors(spec: Specification, draws: Draws) -> Iterator[tuple[str, Density, Floats]]:
    """Each coefficient that has a prior of its own: its label, that prior, and its draws on that scale."""
    for predictor in spec.predictors:
        linear = predictor.linear
        contrasts = linear.prior_matrix @ pooled(draws.coefficients)[:, spec.slices[predictor.name]].T
        for label, prior, values in zip(linear.labels, linear.priors, contrasts, strict=True):
            if prior is not None:
                yield label, prior, values


def _coefficients(spec: Specification, draws: Draws) -> Iterator[str]:
    for label, prior, values in coefficient_priors(spec, draws):
        if _pull(values, prior.logpdf(values)) > _COEFFICIENT_PULL or _is_uninformed(prior, values):
            yield label


def _hyperparameters(spec: Specification, draws: Draws) -> Iterator[str]:
    for own, values in zip(spec.hyperparameters, pooled(draws.hyperparameters).T, strict=True):
        stated, place = own.default is not None, float(own.prior.cdf(np.median(values)))
        # A small α stands for geometric counts, and how small it is changes nothing.
        if own.role == "alpha" and place < 0.5 and not stated:
            continue
        pull = _pull(own.unconstrain(values), own.prior.logpdf(values))
        in_tail = min(place, 1 - place) < _PRIOR_TAIL
        # Default priors of shares and correlations are meant to fill in what small data sets cannot say.
        if (pull > _HYPERPARAMETER_PULL and in_tail) or (stated and _is_uninformed(own.prior, values)):
            yield own.label


def _pull(values: Floats, log_prior: Floats) -> float:
    return float(abs(np.mean((values - values.mean()) * (log_prior - log_prior.mean()))) / values.std())


def _is_uninformed(prior: Density, values: Floats) -> bool:
    """By the spread of the normal scores that the prior gives the posterior's central 68%."""
    low, high = ndtri(np.clip(prior.cdf(np.quantile(values, [0.1587, 0.8413])), 1e-12, 1 - 1e-12))
    return bool((high - low) / 2 > _UNINFORMED)
