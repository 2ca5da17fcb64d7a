"""The cases that would go if an exposure were kept below some level."""

from collections.abc import Mapping

import numpy as np

from gcstan.errors import ModelError
from gcstan.results.estimate import POSITIVE, Estimate
from gcstan.results.rows import RowDraws
from gcstan.results.settings import typed_values
from gcstan.results.subgroups import By, subgroups
from gcstan.results.totals import Weighted, totals


def attributable(rows: RowDraws, caps: Mapping[str, object], by: By | None, kind: str) -> Estimate:
    """Numbers and dates are capped at their value, and any other column is set to it."""
    if kind not in ("cases", "fraction"):
        raise ModelError(f"Unknown kind of attributable number {kind!r}. The kinds are cases, fraction.")
    if not isinstance(caps, Mapping) or not caps or any(map(np.ndim, caps.values())):  # type: ignore[arg-type]
        raise ModelError(f"Give one cap for each column, such as {{'pm10': 10}}, not {caps!r}.")
    groups, rows = subgroups(rows.data, by).of_rows(~rows.empty), rows.exposed()
    capped, moved = {}, np.zeros(len(rows.data), bool)
    for column, cap in caps.items():
        typed, own = typed_values(rows.specification, column, cap), rows.data[column]
        everywhere = typed.iloc[np.zeros(len(own), int)].set_axis(own.index)
        changes = np.asarray(own > everywhere if own.dtype.kind in "iufM" else own != everywhere)
        capped[column], moved = everywhere.where(changes, own.array).array, moved | changes
    weights = rows.likelihood.weights
    found = totals(
        [Weighted(rows, weights * moved), Weighted(rows.changed(capped), -weights * moved)], groups
    )
    if kind == "fraction":
        with np.errstate(invalid="ignore"):
            found /= totals([Weighted(rows, weights)], groups)
    return Estimate.of(found, groups.labels, chance=POSITIVE)
