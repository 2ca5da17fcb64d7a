"""ArviZ's rank-normalised split R-hat and effective sample sizes, and the limits that a fit must meet.

Each function takes a chain × draw × parameter array, and gives NaN for a parameter that never moves.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from gcstan.arrays import Floats, Ints

# As Vehtari et al. (2021) advise for four chains.
MAX_R_HAT = 1.01
MIN_ESS = 400

# ArviZ needs four in each half of a chain.
_FEWEST_DRAWS = 8
# How often sound chains may pass the limit for the largest of many R-hats, and the effective draws for each
# draw that this assumes. NUTS gives about a third for the spreads, which R-hat also compares.
_FALSE_ALARMS, _EFFICIENCY = 0.01, 0.25
# ArviZ takes one parameter at a time, which for a map is slower than sampling. So many are first ranked, in
# blocks of this many numbers, and it judges these worst few by each measure.
_BLOCK, _SUSPECTS = 100_000, 4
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
    bulk, tail, r_hats = np.hstack([own, diagnose(others[..., _suspects(others)])])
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


def _suspects(draws: Floats) -> Ints:
    """The parameters that may have the least bulk ESS, the least tail ESS or the largest R-hat."""
    moving = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0)
    if len(moving) <= 3 * _SUSPECTS or draws.shape[1] < _FEWEST_DRAWS:
        return moving
    blocks = np.array_split(moving, min(len(moving), 1 + draws.size // _BLOCK))
    with np.errstate(all="ignore"):
        faults = np.hstack([_faults(draws[..., block]) for block in blocks])
        if len(draws) == 1:
            faults[2] = np.hstack([_faults(_halves(draws[..., block]))[2] for block in blocks])
    # NaN, from chains that are stuck, sorts last.
    return np.unique(moving[np.argsort(faults)[:, -_SUSPECTS:]])


def _halves(draws: Floats) -> Floats:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, draws.shape[1] - half :]])


def _faults(draws: Floats) -> Floats:
    """Three rows, which rise as each parameter's bulk ESS, tail ESS and R-hat get worse."""
    split = _halves(draws)
    values = np.ascontiguousarray(split.reshape(-1, draws.shape[2]).T)
    low, median, high = np.quantile(np.sort(values), (_TAILS[0], 0.5, _TAILS[1]), axis=1, keepdims=True)
    series = np.array([_scores(values), values <= low, values <= high, _scores(np.abs(values - median))])
    halves = series.reshape(4, len(values), *split.shape[:2])
    between, within = halves.mean(axis=-1).var(axis=-1, ddof=1), halves.var(axis=-1).mean(axis=-1)
    times = _autocorrelation_times(halves[:3], (between + within)[:3])
    return np.array([times[0], times[1:].max(axis=0), (between / within)[[0, 3]].max(axis=0)])


def _scores(rows: Floats) -> Floats:
    scores, count = np.empty_like(rows), rows.shape[1]
    np.put_along_axis(scores, np.argsort(rows), ndtri((np.arange(count) + 0.625) / (count + 0.25)), axis=1)
    return scores


def _autocorrelation_times(halves: Floats, variance: Floats) -> Floats:
    """By Geyer's initial monotone sequence, as in ArviZ."""
    length = halves.shape[-1]
    covariance = load_arviz().autocov(halves, axis=-1).mean(axis=-2)[..., : length // 2 * 2]
    correlation = 1 - (covariance[..., :1] * length / (length - 1) - covariance) / variance[..., None]
    correlation[..., 0] = 1
    even = correlation[..., ::2]
    pairs = np.maximum(np.minimum.accumulate(even + correlation[..., 1::2], axis=-1), 0)
    last = np.take_along_axis(even, np.argmin(pairs, axis=-1, keepdims=True), axis=-1)[..., 0]
    return np.asarray(2 * pairs.sum(axis=-1) - 1 + np.maximum(last, 0))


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
