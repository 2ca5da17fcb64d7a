"""ArviZ's rank-normalised split R-hat and effective sample sizes, and the limits that a fit must meet.

Each function takes a chain × draw × parameter array, and gives NaN for a parameter that never moves.
"""

from typing import Any

import numpy as np

from gcstan.arrays import Floats

# As Vehtari et al. (2021) advise for four chains.
MAX_R_HAT = 1.01
MIN_ESS = 400

# ArviZ needs four in each half of a chain.
_FEWEST_DRAWS = 8


def ess(draws: Floats, method: str = "bulk") -> Floats:
    return _each("ess", draws, method=method, prob=(0.05, 0.95) if method == "tail" else None)


def r_hat(draws: Floats) -> Floats:
    if len(draws) == 1:
        # ArviZ compares two chains or more.
        half = draws.shape[1] // 2
        draws = np.concatenate([draws[:, :half], draws[:, half : 2 * half]])
    return _each("rhat", draws)


def diagnose(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Bulk ESS, tail ESS and R-hat."""
    return ess(draws), ess(draws, "tail"), r_hat(draws)


def _each(name: str, draws: Floats, **options: Any) -> Floats:
    # It takes half a second to import, and a Laplace fit has no use for it.
    from arviz_stats.base.array import array_stats

    values = np.full(draws.shape[2], np.nan)
    if draws.shape[1] >= _FEWEST_DRAWS:
        with np.errstate(all="ignore"):
            for i in np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0):
                values[i] = getattr(array_stats, name)(draws[..., i], **options)
    return values
