"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021), for many parameters at once.

ArviZ gives the same figures one parameter at a time, which for a map takes longer than the sampling.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft
from scipy.special import ndtri

from gcstan.arrays import Floats

MAX_R_HAT = 1.01
MIN_ESS = 400

_CHUNK_ELEMENTS = 1 << 20
_FEWEST_DRAWS = 8


def diagnose(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Bulk ESS, tail ESS and R-hat of a chain × draw × parameter array; NaN for a constant parameter."""
    ess_bulk, r_hat = bulk_diagnostics(draws)
    ess_tail = np.full(draws.shape[2], np.nan)
    for where, halves in _split_chains(draws):
        limits = np.quantile(draws[..., where], [0.05, 0.95], axis=(0, 1))
        ess_tail[where] = np.fmin(*(_ess((halves <= limit[:, None, None]) * 1.0) for limit in limits))
    return ess_bulk, ess_tail, r_hat


def bulk_diagnostics(draws: Floats) -> tuple[Floats, Floats]:
    """Bulk ESS and R-hat alone."""
    ess, r_hat = np.full((2, draws.shape[2]), np.nan)
    for where, halves in _split_chains(draws):
        scores = _normal_scores(halves)
        folded = _normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
        ess[where] = _ess(scores)
        r_hat[where] = np.fmax(_r_hat(scores), _r_hat(folded))
    return ess, r_hat


def _split_chains(draws: Floats) -> Iterator[tuple[slice, Floats]]:
    """Chunks of parameter × half chain × draw."""
    chains, length, size = draws.shape
    if length < _FEWEST_DRAWS:
        return
    half, step = length // 2, max(1, _CHUNK_ELEMENTS // (chains * length))
    for start in range(0, size, step):
        where = slice(start, start + step)
        chunk = np.moveaxis(draws[..., where], 2, 0)
        yield where, np.ascontiguousarray(np.concatenate([chunk[..., :half], chunk[..., -half:]], axis=1))


def _normal_scores(halves: Floats) -> Floats:
    pooled = halves.reshape(len(halves), -1)
    count = pooled.shape[1]
    order = np.argsort(pooled, axis=1) + count * np.arange(len(pooled))[:, None]
    ordered = pooled.ravel()[order]
    # Ties share their mean rank, so twice a rank is a whole number and the scores come from a table.
    opens_run = np.ones(pooled.shape, dtype=bool)
    opens_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(opens_run)
    lengths = np.diff(starts, append=pooled.size)
    table = ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4))
    scores = np.empty(pooled.size)
    scores[order.ravel()] = np.repeat(table[2 * (starts % count) + lengths - 1], lengths)
    return scores.reshape(halves.shape)


def _variances(halves: Floats) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate of the posterior's that counts their disagreement."""
    length = halves.shape[2]
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    total = within * (length - 1) / length + halves.mean(axis=2).var(axis=1, ddof=1)
    return within, np.where(total > 1e-20, total, np.nan)


def _r_hat(halves: Floats) -> Floats:
    within, total = _variances(halves)
    with np.errstate(divide="ignore"):
        return np.asarray(np.sqrt(total / within))


def _ess(halves: Floats) -> Floats:
    """By Geyer's initial monotone sequence of autocorrelations."""
    size, chains, length = halves.shape
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft((halves - halves.mean(axis=2, keepdims=True)).astype(np.float32), padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    lags = 2 * ((length - 1) // 2)
    within, total = _variances(halves)
    correlation = 1 - (within[:, None] - fft.irfft(power, padded)[:, :lags] / length) / total[:, None]
    correlation[:, 0] = 1
    pairs = correlation[:, ::2] + correlation[:, 1::2]
    stop = np.minimum(np.cumprod(pairs > 0, axis=1).sum(axis=1), pairs.shape[1] - 1)
    kept = np.where(np.arange(pairs.shape[1]) < stop[:, None], np.minimum.accumulate(pairs, axis=1), 0)
    time = 2 * kept.sum(axis=1) - 1 + np.maximum(correlation[np.arange(size), 2 * stop], 0)
    ess = chains * length / np.maximum(time, 1 / np.log10(chains * length))
    return np.asarray(np.where(np.isnan(total), np.nan, ess))
