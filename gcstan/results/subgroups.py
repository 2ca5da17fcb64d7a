"""``by=``: the subgroups of some rows, in the order in which people list them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gcstan.arrays import Floats, Ints, Mask
from gcstan.errors import DataError, ModelError, some, suggestion
from gcstan.inputs.ids import natural_key
from gcstan.inputs.origin import where

# Columns by name, or a value for each row.
type By = str | pd.Series | Sequence[str | pd.Series]


class Subgroups(NamedTuple):
    labels: pd.Index
    # Each row's position among the labels.
    codes: Ints

    def of_rows(self, rows: Ints | Mask) -> "Subgroups":
        return self._replace(codes=self.codes[rows])

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.codes, values, len(self.labels)).astype(float)

    def divisors(self, values: Floats) -> Floats:
        """The sums, but NaN where there is nothing to divide by."""
        sums = self.sums(values)
        return np.where(sums > 0, sums, np.nan)


def listed(items: Any) -> list[Any]:
    """An option that takes one item or a list of them."""
    return [] if items is None else list(items) if isinstance(items, list | tuple | pd.Index) else [items]


def names_in(by: By | None) -> list[str]:
    return [item for item in listed(by) if isinstance(item, str)]


def subgroups(data: pd.DataFrame, by: By | None) -> Subgroups:
    """The combinations that occur. With nothing to divide them by, the rows are one subgroup, ``all``."""
    keys = [per_row(data, item, "by") for item in listed(by)]
    if not keys:
        return Subgroups(pd.Index(["all"]), np.zeros(len(data), int))
    names = [key.name or "by" for key in keys]
    if len(set(names)) < len(names):
        raise ModelError(f"by names a column twice: {some(names)}.")
    ranks, levels = zip(*map(ranked, keys), strict=True)
    firsts, codes = combinations_of(ranks, len(data))
    index = pd.MultiIndex(levels, [rank[firsts] for rank in ranks], names=names)
    return Subgroups(index if len(keys) > 1 else index.get_level_values(0), codes)


def combinations_of(keys: Sequence[ArrayLike], size: int) -> tuple[Ints, Ints]:
    """The first row of each combination of values, in sorted order, and each row's combination."""
    codes = np.zeros(size, np.int64)
    for key in keys:
        own, distinct = pd.factorize(key, sort=True)
        codes = pd.factorize(codes * len(distinct) + own, sort=True)[0]
    return np.unique(codes, return_index=True)[1], codes


def ranked(values: pd.Series) -> tuple[Ints, pd.Index]:
    """Each row's position among the distinct values, and those in order: r2 comes before r10."""
    is_text = values.dtype.kind == "O" and not isinstance(values.dtype, pd.CategoricalDtype)
    codes, levels = pd.factorize(values, sort=not is_text)
    if is_text:
        order = sorted(range(len(levels)), key=lambda i: natural_key(str(levels[i])))
        codes, levels = np.argsort(order)[codes], levels[order]
    return codes, pd.Index(np.asarray(levels)) if isinstance(levels, pd.CategoricalIndex) else levels


def per_row(data: pd.DataFrame, source: str | ArrayLike, name: str) -> pd.Series:
    """A column, or a value for each row."""
    if isinstance(source, str):
        if source not in data:
            raise DataError(
                f"The model reads no column {source!r}, so the fit does not hold it."
                + (suggestion(source, data.columns) or f" Pass its values: {name}=data[{source!r}].")
            )
        values = data[source]
    elif np.shape(source) != (len(data),):
        raise DataError(f"{name} needs a column's name, or one value for each of the {len(data)} rows.")
    elif isinstance(source, pd.Series) and not source.index.equals(data.index):
        raise DataError(f"{name} is not indexed like the rows. Reorder it, or pass a plain array.")
    else:
        values = pd.Series(source)
    if values.isna().any():
        raise DataError(f"{values.name or name} is missing in {where(data, values.isna().to_numpy())}.")
    return values
