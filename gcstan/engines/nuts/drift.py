"""How the whitening's target follows the hyperparameters: a quadratic through a few of their values."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit

from gcstan.arrays import Floats
from gcstan.errors import FitError
from gcstan.priors.base import Hyperparameter

# In posterior standard deviations: where the quadratic is exact, and where it levels off.
_REACH, _LEVEL = 1.5, 6
# Farther out, differences along the logistic curve would be lost to rounding.
_FARTHEST = 10
# With more hyperparameters than this it has no cross terms, each of which costs a search for a mode.
_MOST_CROSSED = 3


def drift_data(
    target: Callable[[Floats], Floats],
    hyperparameters: Sequence[Hyperparameter],
    centre: Floats,
    spread: Floats,
) -> dict[str, Any]:
    """The data of ``drift_terms`` in stan/whitening.stan, and each direction's coefficients of those terms.

    ``target`` takes a shift of the unconstrained hyperparameters, and may fail away from the centre.
    """
    count = len(centre)
    # A bounded hyperparameter, such as BYM2's mix, acts on its own scale, however long its logit's tail is.
    is_bounded = [np.isfinite(each.prior.support[1]) for each in hyperparameters]
    anchor = np.where(is_bounded, np.clip(centre, -_FARTHEST, _FARTHEST), 0.0)
    standardise = np.linalg.inv(spread) / (expit(anchor) * expit(-anchor))
    axes = range(1, count + 1)
    crossed = list(combinations(axes, 2)) if count <= _MOST_CROSSED else []
    pairs = np.array([(0, 0), *((0, j) for j in axes), *((j, j) for j in axes), *crossed])
    moves = _REACH * spread.T
    central = target(np.zeros(count))
    terms, changes = [np.zeros(len(pairs) - 1)], [np.zeros_like(central)]
    for shift in (*moves, *-moves, *((moves[j - 1] + moves[k - 1]) / np.sqrt(2) for j, k in crossed)):
        with suppress(FitError):
            changes.append(target(shift) - central)
            x = standardise @ (expit(anchor + shift) - expit(anchor))
            terms.append(np.append(1, x / (1 + (x / _LEVEL) ** 4) ** 0.25)[pairs[1:]].prod(axis=1))
    return {
        "drift_anchor": anchor,
        "drift_standardise": standardise,
        "n_terms": len(pairs),
        "drift_pairs": pairs + 1,
        "target_drift": np.vstack(
            [central, np.linalg.pinv(np.array(terms), rtol=1e-3) @ np.array(changes)]
        ).T,
    }
