"""Which slopes the data support, and how hard the prior shrinks each."""

import numpy as np
import pandas as pd
from scipy.special import expit

from gcstan.arrays import Floats
from gcstan.engines.draws import Draws
from gcstan.errors import ModelError
from gcstan.results.rows import RowDraws
from gcstan.results.summary import linear_draws
from gcstan.results.tables import PROB, columns, estimates, pooled
from gcstan.specification import Specification

RULES = {
    "interval": "the central {percent:g}% interval excludes 0",
    "shrinkage": "shrinkage is below 0.5",
}


def selection(
    spec: Specification, draws: Draws, *, rule: str = "interval", prob: float = PROB
) -> pd.DataFrame:
    """One row for each slope of the mean, in the data's units; ``attrs["rule"]`` states the rule in words.

    ``shrinkage`` is the posterior mean of the prior's share of the slope's precision, given the other
    coefficients: 0 leaves the estimate alone and 1 removes it. It is NaN without a shrinkage prior.
    """
    if rule not in RULES:
        raise ModelError(f"Unknown selection rule {rule!r}. The rules are {', '.join(RULES)}.")
    linear = spec.predictors[0].linear
    slopes = np.setdiff1d(np.arange(linear.size), linear.intercepts)
    if not len(slopes):
        raise ModelError("The model has no slopes to select from.")
    shrinkage = np.full(linear.size, np.nan)
    if len(linear.shrunk):
        shrinkage[linear.shrunk] = _shrinkage(spec, draws)
    result = estimates(linear_draws(spec, draws, spec.predictors[0]), prob)
    result, (low, _, high) = result.assign(shrinkage=shrinkage).take(slopes), columns(prob)[2:]
    if rule == "interval":
        result["selected"] = (result[low] > 0) | (result[high] < 0)
    elif result["shrinkage"].isna().any():
        raise ModelError('rule="shrinkage" needs a shrinkage prior on every slope. Use rule="interval".')
    else:
        result["selected"] = result["shrinkage"] < 0.5
    result.attrs["rule"] = f"A slope is selected when {RULES[rule].format(percent=100 * prob)}."
    return result


def _shrinkage(spec: Specification, draws: Draws) -> Floats:
    """E[1 / (1 + variance × information)], with the observed information at the posterior mean."""
    rows, likelihood = RowDraws.fitted(spec, draws), spec.likelihood
    parameters = spec.parameters(rows.mean_links, rows.values.mean(axis=0))
    weights = np.where(likelihood.observed, -likelihood.derivatives(parameters)[2] * likelihood.weights, 0)
    information = weights @ spec.designs["mean"][:, spec.predictors[0].linear.shrunk].power(2)
    log_information = np.log(np.maximum(information, np.finfo(float).tiny))
    return np.asarray(expit(-pooled(draws.extras["shrunk_log_variance"]) - log_information).mean(axis=0))
