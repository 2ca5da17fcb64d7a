"""Check a response and its options, and make its likelihood."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gcstan.arrays import Floats, Ints, Mask
from gcstan.errors import DataError, ModelError, some
from gcstan.families.likelihood import Likelihood
from gcstan.families.registry import Family

_LEFT, _NONE, _RIGHT, _INTERVAL = -1, 0, 1, 2
_KINDS = {
    "left": _LEFT,
    "none": _NONE,
    "right": _RIGHT,
    "interval": _INTERVAL,
    "false": _NONE,
    "true": _RIGHT,
}
_CODES = _KINDS | {spelling: code for code in _KINDS.values() for spelling in (f"{code}", f"{code}.0")}
WEIGHTINGS = ("frequency", "survey", "power")
# Whole numbers above this are not all floats.
_LARGEST = 2.0**53


def _by_position(rows: Mask) -> str:
    return f"row{'s' * (int(rows.sum()) > 1)} {some(np.flatnonzero(rows))}"


def make_likelihood(
    family: Family,
    counts: Any,
    *,
    lb: Any = None,
    ub: Any = None,
    censoring: Any = None,
    upper: Any = None,
    weights: Any = None,
    weighting: str = "frequency",
    ranges: Floats | None = None,
    unexposed: Mapping[str, Mask] | None = None,
    fitting: bool = True,
    name: str = "y",
    where: Callable[[Mask], str] = _by_position,
) -> Likelihood:
    """Check a response. Each option is one value or one a row; ``name`` and ``where`` serve messages.

    Truncation keeps lb ≤ Y ≤ ub. Censoring is as in brms: ``none`` (0) is Y = y, ``left`` (−1) is Y ≤ y,
    ``right`` (1) is Y > y and ``interval`` (2) is y < Y ≤ upper.
    ``ranges`` has the least and the most of each suppressed count, and NaN for the other rows.
    ``unexposed`` has the rows in which an offset's exposure is zero, by the offset's text.
    Unless they are for ``fitting``, the counts need not say anything of a rate.
    """
    counts = np.array(counts, dtype=float)
    least, most = np.full((2, *counts.shape), np.nan) if ranges is None else ranges
    written, suppressed = ~np.isnan(counts), ~np.isnan(least)
    observed = written | suppressed

    def column(values: Any, default: float) -> Floats:
        return np.full(counts.shape, default if values is None else values, dtype=float)

    def refuse(bad: Mask, values: Any, problem: str) -> None:
        if bad.any():
            shown = (f"{value:.10g}" if isinstance(value, float) else value for value in values[bad][:5])
            found = ", ".join(str(value) for value in shown)
            raise DataError(f"{problem}: found {found} in {where(bad)}.")

    lb, ub, weights = column(lb, 0), column(ub, np.inf), column(weights, 1)
    refuse(~_whole(lb), lb, "The bound lb of trunc() must be a whole number")
    refuse(~_whole(ub), ub, "The bound ub of trunc() must be a whole number")
    lb = np.maximum(lb, 0)
    refuse(ub <= lb, ub, "The bound ub of trunc() must be above lb")
    if family.has_zero and len(lb) and np.all(lb > 0):
        raise ModelError(f"trunc() rules out zeros, so {family.name} has none to model. Use {family.base}.")

    weights[~observed & np.isnan(weights)] = 1
    refuse(~(np.isfinite(weights) & (weights >= 0)), weights, "Weights must be finite and not negative")
    refuse(
        observed & ~_whole(weights) & (weighting == "frequency"),
        weights,
        "weights() counts repeats of a row, so they must be whole numbers. For sampling weights, add "
        'kind="survey"; to raise each likelihood to its weight, add kind="power"; for an exposure, use '
        "offset(log(E))",
    )

    spelt = np.asarray(_NONE if censoring is None else censoring).astype(str)
    given, kinds = (np.broadcast_to(each, counts.shape) for each in (spelt, _censoring_codes(spelt)))
    refuse(written & (kinds > _INTERVAL), given, "cens() takes none, left, right or interval (0, -1, 1 or 2)")
    interval, censored = written & (kinds == _INTERVAL), np.isin(kinds, (_LEFT, _RIGHT, _INTERVAL))
    refuse(suppressed & censored, given, f"A suppressed {name!r} has its range, so cens() must say none")
    refuse(~observed & censored, counts, f"A censored {name!r} needs its bound")

    # An interval is open on the left, so one that holds zero starts at −1.
    refuse(counts < np.where(interval, -1, 0), counts, f"The response {name!r} must not be negative")
    refuse(written & ~_whole(counts), counts, f"The response {name!r} must hold whole numbers")
    counts = np.where(suppressed, least, counts)
    refuse(counts > _LARGEST, counts, f"The response {name!r} must be at most 2^53")
    if upper is None and interval.any():
        raise DataError("Interval censoring needs the upper ends: write cens(kind, upper).")
    upper = column(upper, np.nan)
    problem = f"An interval is {name} < Y ≤ upper, so upper must be a whole number above {name!r}"
    refuse(interval & ~(_whole(upper) & (upper > counts)), upper, problem)

    low = np.select([kinds == _LEFT, censored], [0 * counts, counts + 1], counts)
    high = np.select([suppressed, kinds == _RIGHT, interval], [most, np.inf, upper], counts)
    for offset, empty in (unexposed or {}).items():
        if (cases := empty & (low > 0)).any():
            raise DataError(
                f"The exposure in offset({offset}) is zero in {where(cases)}, but {name!r} is not. "
                "There can be no cases without exposure; correct one of the two."
            )
        # Its zero is certain under any parameters, so it is no observation.
        counts, low, high = np.where(empty, np.nan, [counts, low, high])
        observed = observed & ~empty
    low, high = np.maximum(low, lb), np.minimum(high, ub)
    refuse(low > high, counts, f"The response {name!r} must lie within the bounds of trunc()")
    counts = np.where(suppressed, low, counts)
    if fitting and (written | suppressed).any() and not observed.any():
        raise DataError("The exposure is zero in every row with a count, so there is nothing to fit.")

    counted = observed & (weights > 0)
    if fitting and observed.any() and not counted.any():
        raise DataError("Every weight is zero, so there is nothing to fit.")
    if fitting and counted.any() and np.all(high[counted] == 0):
        raise DataError(f"The response {name!r} is zero in every row, so its rate cannot be estimated.")
    if weighting == "survey" and counted.any():
        # They then sum to Kish's effective sample size, whatever their scale.
        weights *= weights[counted].sum() / (weights[counted] @ weights[counted])
    return Likelihood(family, counts, low, high, lb, ub, weights)


def _whole(values: Floats) -> Mask:
    return np.asarray(values == np.floor(values))


def _censoring_codes(given: Any) -> Ints:
    """Anything unknown gets a code above the known ones."""
    spellings, positions = np.unique(given, return_inverse=True)
    codes = [_CODES.get(text.strip().lower(), _INTERVAL + 1) for text in spellings]
    return np.asarray(np.take(np.array(codes, dtype=int), positions))
