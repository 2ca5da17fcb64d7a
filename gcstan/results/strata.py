"""Which columns divide a region's population into strata, and a standard population over them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints
from gcstan.errors import ModelError, some
from gcstan.results.covariates import covariates
from gcstan.specification import Specification
from gcstan.terms.base import Term
from gcstan.terms.groups import GroupEffects
from gcstan.terms.mrf import MapTerm
from gcstan.terms.process import Process
from gcstan.terms.spacetime import SpaceTime

_TIME_NAMES = ("year", "quarter", "month", "week", "day", "date", "time", "period")
_CALENDAR_YEARS = range(1850, 2151)


def strata_columns(
    spec: Specification, data: pd.DataFrame, own: Sequence[str], regions: Ints, adjust: Sequence[str] | None
) -> list[str]:
    """Those asked for, or else every covariate that varies among the rows of one region at one time.

    The columns in ``own`` are those that say which region a row is in.
    """
    steps = [c for t in spec.terms if isinstance(t, Process) for c in t.own_columns]
    ids = [c for t in spec.terms if isinstance(t, GroupEffects | MapTerm) for c in place_columns(t)]
    plain = [column for expression in covariates(spec) for column in expression.columns]
    candidates = [column for column in dict.fromkeys([*plain, *steps, *ids]) if column not in own]
    if adjust is not None:
        if unknown := [column for column in adjust if column not in candidates]:
            raise ModelError(
                f"Risks cannot be standardised for {some(unknown)}. "
                f"The model's covariates are {some(candidates, 20) or 'none'}."
            )
        return list(dict.fromkeys(adjust))

    def varies(column: str, *within: object) -> bool:
        return bool(data[column].groupby(list(within), sort=False).nunique().max() > 1)

    def is_nested(column: str) -> bool:
        """A clinic or a row that belongs to one region is part of that region's risk."""
        return bool(pd.Series(regions).groupby(data[column].array, sort=False).nunique().max() == 1)

    times = _time_columns(spec, data, candidates)
    strata = []
    for column in candidates:
        # Without a calendar, a walk may run over time or over age. It is then treated as both.
        moments = [data[time].array for time in times or steps if time != column]
        is_id = column in ids and column not in plain
        if column not in times and varies(column, regions, *moments) and not (is_id and is_nested(column)):
            strata.append(column)
    return strata


def standard_population(data: pd.DataFrame, exposure: Floats, most: int) -> tuple[Ints, Floats]:
    """A row for each stratum, and its share of the exposure; of more than ``most``, an even sample."""
    strata = data.groupby(list(data), sort=True).ngroup().to_numpy()
    positions, shares = (
        np.unique(strata, return_index=True)[1],
        np.bincount(strata, exposure) / exposure.sum(),
    )
    if np.count_nonzero(shares) > most:
        picked = np.searchsorted(np.cumsum(shares), (np.arange(most) + 0.5) / most)
        shares = np.bincount(picked, minlength=len(shares)) / most
    return positions[shares > 0], shares[shares > 0]


def place_columns(term: Term) -> tuple[str, ...]:
    return term.factors if isinstance(term, GroupEffects) else getattr(term, "own_columns", term.columns)


def _time_columns(spec: Specification, data: pd.DataFrame, candidates: list[str]) -> list[str]:
    stated = [c for t in spec.terms if isinstance(t, SpaceTime) for c in t.timeline.axis.expression.columns]
    named = [c for c in candidates if data[c].dtype.kind == "M" or c.lower() in _TIME_NAMES]
    # Only the first is taken, since a year of birth may follow.
    years = (c for c in candidates if pd.to_numeric(data[c], errors="coerce").isin(_CALENDAR_YEARS).all())
    return [*stated, *named] or [column for column in [next(years, None)] if column]
