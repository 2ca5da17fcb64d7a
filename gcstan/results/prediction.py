"""Predictions for rows one by one, and their totals."""

from dataclasses import replace

import numpy as np

from gcstan import limits
from gcstan.arrays import Floats, Ints
from gcstan.errors import ModelError
from gcstan.results import many_counts, many_rows
from gcstan.results.estimate import Chance, Estimate, figures
from gcstan.results.quantities import all_draws, copy_numbers, predicted
from gcstan.results.rows import RowDraws
from gcstan.results.subgroups import By, Subgroups, subgroups
from gcstan.results.tables import columns, number
from gcstan.results.totals import Weighted, added_up, memberships, most_exact_rows, totals

# The kinds that grow with the exposure, and add up. The others are averaged.
_AMOUNTS = ("mean", "rate", "count")


def predict(rows: RowDraws, kind: str, by: By | None, per: float | None, threshold: float | None) -> Estimate:
    if per is not None and kind not in _AMOUNTS:
        raise ModelError(f"per divides by the exposure, so it needs the kind {', '.join(_AMOUNTS)}.")
    per = None if per is None else number("per", per, positive=True)
    limit = np.inf if threshold is None else number("threshold", threshold)
    if per is not None:
        # A count of exactly the threshold must not pass it by the rounding of its exposure.
        limit += 1e-12 * abs(limit)
    estimate = _by_row(rows, kind, per, limit) if by is None else _by_subgroup(rows, kind, by, per)
    return estimate if threshold is None else replace(estimate, chance=Chance("p_exceed", limit))


def _by_row(rows: RowDraws, kind: str, per: float | None, threshold: float) -> Estimate:
    scales: Floats = np.ones(len(rows.data))
    if per is not None:
        scales = per / np.exp(np.where(rows.empty, np.nan, rows.offsets["mean"]))
    elif kind in ("zero", "dispersion"):
        scales[rows.empty] = np.nan

    def block(where: slice) -> Floats:
        values = all_draws(rows, kind, np.arange(len(scales))[where])
        values *= scales[where]
        return values

    def summaries(prob: float) -> Floats:
        positions, sets = rows.distinct
        found = _figures(rows, kind, positions, prob, (threshold / scales)[positions])[sets]
        if kind == "link":
            found[rows.empty] = [-np.inf, 0, -np.inf, -np.inf, -np.inf, 0]
        found[:, :-1] *= scales[:, None]
        found[np.isnan(scales)] = np.nan
        return found

    return Estimate(rows.data.index, len(rows.coefficients), block, shortcut=summaries)


def _figures(rows: RowDraws, kind: str, positions: Ints, prob: float, thresholds: Floats) -> Floats:
    found = np.full((len(positions), len(columns(prob)) + 1), np.nan)
    most = (
        many_counts.SIMULATED_VALUES / len(rows.coefficients)
        if kind == "count"
        else most_exact_rows(rows, kind)
    )
    if len(positions) > most:
        usual = ~(rows.empty | rows.unseen)[positions]
        own = rows.take(positions[usual])
        if kind == "count":
            found[usual] = many_counts.figures(many_counts.Spread.of(own), prob, thresholds[usual])
        elif usual.any():
            found[usual] = many_rows.figures(own, kind, prob, thresholds[usual])
    left = np.flatnonzero(np.isnan(found).any(axis=1))
    for where, values in predicted(rows, kind, positions[left]):
        found[left[where]] = figures(values, prob, thresholds[left[where]], discrete=kind == "count")
    return found


def _by_subgroup(rows: RowDraws, kind: str, by: By, per: float | None) -> Estimate:
    groups, rows = subgroups(rows.data, by).of_rows(~rows.empty), rows.exposed()
    weights = rows.likelihood.weights
    found = (
        _total_counts(rows, groups) if kind == "count" else totals([Weighted(rows, weights)], groups, kind)
    )
    if per is not None:
        found *= per / groups.divisors(weights * np.exp(rows.offsets["mean"]))
    elif kind not in _AMOUNTS:
        found /= groups.divisors(weights)
    return Estimate.of(found, groups.labels, discrete=kind == "count")


def _total_counts(rows: RowDraws, groups: Subgroups) -> Floats:
    """A row of weight n stands for n independent counts."""
    weights, count = rows.likelihood.weights, len(rows.coefficients)
    if np.any(weights % 1):
        raise ModelError(
            "A total of counts needs whole weights. Use the kind 'mean', or pass the rows as new."
        )
    limits.require_draws(count, len(groups.labels), "subgroups", "Ask for fewer subgroups.")
    found = np.full((count, len(groups.labels)), np.nan)
    if weights.sum() * count > many_counts.SIMULATED_VALUES:
        found = many_counts.total_counts(rows, groups)
    left = np.isnan(found[0])
    copies = (weights * left[groups.codes]).astype(np.int64)
    remedy = "Use the kind 'mean', or larger subgroups."
    limits.require(int(copies.sum()), limits.SIMULATED_COUNTS, "counts to simulate one by one", remedy)
    positions = np.repeat(np.arange(len(copies)), copies)
    members = memberships(
        np.ones(len(positions)), np.arange(len(positions)), groups.of_rows(positions), len(positions)
    )
    blocks = predicted(rows, "count", positions, copy_numbers(rows, positions))
    return np.where(left, added_up(blocks, members, count), found)
