"""ArviZ's rank-normalised split R-hat and effective sample sizes, and the limits that a fit must meet.

Each function takes a chain × draw × parameter array, and gives NaN for a parameter that never moves.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from gcstan.arrays import Floats

# As Vehtari et al. (2021) advise for four chains.
MAX_R_HAT = 1.01
MIN_ESS = 400

# ArviZ needs four in each half of a chain.
_FEWEST_DRAWS = 8
# How often sound chains may pass the limit for the largest of many R-hats, and the effective draws for each
# draw that this assumes. NUTS gives about a third for the spreads, which R-hat also compares.
_FALSE_ALARMS, _EFFICIENCY = 0.01, 0.25
_TAILS = (0.05, 0.95)


class Worst(NamedTuple):
    """Over all parameters; but ``summary_r_hat`` is over those that the summary shows."""

    bulk_ess: float
    tail_ess: float
    summary_r_hat: float
    r_hat: float
    r_hat_limit: float

    @property
    def shortfall(self) -> float:
        """How many times as many draws are needed. R-hat's excess and 1 / ESS both fall as 1 / draws."""
        excesses = (self.summary_r_hat - 1) / (MAX_R_HAT - 1), (self.r_hat - 1) / (self.r_hat_limit - 1)
        return max(MIN_ESS / min(self.bulk_ess, self.tail_ess), *excesses)


def worst(summary: Floats, others: Floats) -> Worst:
    own = np.array(diagnose(summary))
    bulk, tail, r_hats = np.hstack([own, diagnose(others)])
    return Worst(
        bulk_ess=float(np.fmin.reduce(bulk)),
        tail_ess=float(np.fmin.reduce(tail)),
        summary_r_hat=float(np.fmax.reduce(own[2], initial=0)),
        r_hat=float(np.fmax.reduce(r_hats)),
        r_hat_limit=r_hat_limit(*others.shape),
    )


def r_hat_limit(chains: int, draws: int, count: int) -> float:
    """What the largest of ``count`` R-hats reaches by chance. The spread of half-chains' means is χ²."""
    halves, effective = 2 * max(chains, 2), max(MIN_ESS, _EFFICIENCY * chains * draws)
    spread = chdtri(halves - 1, _FALSE_ALARMS / max(count, 1)) / (halves - 1)
    return max(MAX_R_HAT, float(np.sqrt(1 + spread * halves / effective)))


def ess(draws: Floats, method: str = "bulk") -> Floats:
    return _each("ess", draws, method=method, prob=_TAILS if method == "tail" else None)


def r_hat(draws: Floats) -> Floats:
    # ArviZ compares two chains or more.
    return _each("rhat", _halves(draws) if len(draws) == 1 else draws)


def diagnose(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Bulk ESS, tail ESS and R-hat."""
    return ess(draws), ess(draws, "tail"), r_hat(draws)


def _halves(draws: Floats) -> Floats:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, draws.shape[1] - half :]])


def load_arviz() -> Any:
    """Its array interface. That takes half a second to import, and a Laplace fit has no use for it."""
    from arviz_stats.base.array import array_stats

    return array_stats


def _each(name: str, draws: Floats, **options: Any) -> Floats:
    values = np.full(draws.shape[2], np.nan)
    if draws.shape[1] >= _FEWEST_DRAWS:
        with np.errstate(all="ignore"):
            for i in np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0):
                values[i] = getattr(load_arviz(), name)(draws[..., i], **options)
    return values
