"""Catch an offset that has lost its logarithm."""

import re

import numpy as np
from scipy.special import logsumexp

from gcstan.arrays import Floats
from gcstan.errors import DataError, FormulaError
from gcstan.expressions.expression import Expression

# No real exposure is exp(100), or that many times another.
_LARGEST = 100
# Real exposures may span exp(15), but then the counts show it.
_WIDE = 15
# The gain in log-likelihood, in units of the counts' dispersion, that counts as evidence.
_EVIDENCE = 5
_SAYS_LOG = re.compile(r"log|(?<![a-z])ln", re.IGNORECASE)


def check_offset(offset: Expression, values: Floats, counts: Floats | None, weights: Floats) -> None:
    """``counts`` are given where the offset is the log of their exposure."""
    if counts is not None and offset.function in ("log2", "log10"):
        raise FormulaError(f"offset({offset.text}) is not a natural logarithm. For an exposure, write log().")
    remedy = f"For an exposure, write offset(log({offset.text}))."
    if offset.function != "log" and np.abs(values).max() > _LARGEST:
        raise DataError(
            f"offset({offset.text}) runs from {values.min():.4g} to {values.max():.4g}, which cannot be a "
            f"log scale. {remedy}"
        )
    if counts is None or _SAYS_LOG.search(offset.text) or values.min() < 0 or np.ptp(values) == 0:
        return
    counted = weights > 0
    if _is_exposure(values[counted], counts[counted], weights[counted]):
        raise DataError(
            f"The counts follow {offset.text} itself, but offset({offset.text}) makes them follow its "
            f"exponential. {remedy} If it is a logarithm already, put 'log' in its column's name."
        )


@np.errstate(all="ignore")
def _is_exposure(values: Floats, counts: Floats, weights: Floats) -> bool:
    """Whether counts in proportion to the values fit clearly better than in proportion to their exponential.

    Other terms may mask a true log exposure, so a second sign is needed: values that do not look like
    logarithms, or counts that are nearer to proportional than to constant or to quadratic.
    """
    logs = np.log(np.maximum(values, values.max() * 1e-6))

    def log_means(offset: Floats) -> Floats:
        return np.asarray(offset + np.log(weights @ counts) - logsumexp(offset, b=weights))

    stated, constant, proportional, quadratic = (
        (weights * counts) @ log_means(offset) for offset in (values, 0 * logs, logs, 2 * logs)
    )
    means = np.exp(log_means(logs))
    dispersion = max(1.0, weights @ (counts - means) ** 2 / (weights @ means))
    unlike_logs = np.ptp(values) > _WIDE or np.all(values == np.round(values))
    second_sign = unlike_logs or proportional > max(constant, quadratic)
    return bool(proportional - stated > _EVIDENCE * dispersion and second_sign)
