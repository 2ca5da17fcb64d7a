"""Tell the groups of new rows that the fit has seen from those that it has not."""

from collections.abc import Collection
from contextlib import suppress

import pandas as pd

from gcstan.errors import DataError, some
from gcstan.inputs import table
from gcstan.inputs.doubts import likeness
from gcstan.inputs.origin import warn
from gcstan.inputs.spelling import DATE, spell_ids

_TRUTHS = {"true": "1", "false": "0"}


def matched_ids(fitted: pd.DataFrame, new: pd.DataFrame, column: str) -> pd.Series:
    """The new ids, spelt as in the fit where they differ only by leading zeros, case or type."""
    ids, known = pd.Series(table.labels(new, column), new.index, dtype="str"), _distinct(fitted, column)
    unknown = list(pd.Index(ids.unique()).difference(known, sort=False))
    if not unknown:
        return ids
    # Stored as floats, long ids lose their last digits and 250.10 its zero.
    floats = new[column].dtype.kind == "f"
    alike: dict[object, list[str]] = {}
    for label, key in zip(known, _keys(known, floats), strict=True):
        alike.setdefault(key, []).append(label)
    found = {
        label: alike[key] for label, key in zip(unknown, _keys(unknown, floats), strict=True) if key in alike
    }
    slip = "only by leading zeros, case or type"
    for label, candidates in found.items():
        if len(candidates) > 1:
            raise DataError(
                f"The id {label!r} in column {column!r} differs from the fitted {some(candidates)} {slip}. "
                "Write it as in the fit."
            )
    if found:
        pairs = some(f"{label} → {candidates[0]}" for label, candidates in found.items())
        warn(f"Ids in column {column!r} differ from fitted ones {slip}, and were matched: {pairs}.")
    return ids.astype("str").replace({label: candidates[0] for label, candidates in found.items()})


def announce_new_groups(fitted: pd.DataFrame, new: pd.DataFrame, factors: Collection[str]) -> None:
    distinct = (rows[list(factors)].drop_duplicates() for rows in (fitted, new))
    before, now = (pd.MultiIndex.from_arrays([table.labels(rows, f) for f in factors]) for rows in distinct)
    if unseen := [":".join(key) for key in now.unique().difference(before, sort=False)]:
        warn(
            f"{len(unseen):,} of the {now.nunique():,} groups of {':'.join(factors)} in the new rows "
            f"{'is' if len(unseen) == 1 else 'are'} new, and drawn from the population: {some(unseen)}."
        )


def _distinct(data: pd.DataFrame, column: str) -> list[str]:
    return spell_ids(data[column].unique())


def _keys(labels: list[str], floats: bool) -> list[object]:
    text = pd.Series(labels, dtype="str")
    if text.str.fullmatch(DATE).all():
        with suppress(DataError):
            return list(table.dates(text.to_frame("id"), "id"))
    return [_key(likeness(label), floats) for label in labels]


def _key(label: str, floats: bool) -> object:
    label = _TRUTHS.get(label, label)
    with suppress(ValueError):
        if floats or "." in label:
            return float(label)
    return label
