"""Expected counts by indirect standardisation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from gcstan.arrays import Floats, Mask
from gcstan.errors import DataError, ModelError, some
from gcstan.inputs import doubts
from gcstan.inputs.table import TableSource, labels, numbers, read_table, require_column, where
from gcstan.results.subgroups import listed, subgroups
from gcstan.results.tables import PROB, columns, levels


def expected_counts(
    data: TableSource,
    cases: str,
    population: str,
    strata: str | Sequence[str],
    by: str | Sequence[str],
    *,
    prob: float = PROB,
) -> pd.DataFrame:
    """Each region's ``observed`` and ``expected`` cases, and their ratio ``sir`` with its exact interval.

    A region is expected to have, in each stratum, the rate of that stratum in the whole table.

    Args:
        data: A DataFrame or a file, with one or more rows for each region and stratum.
        cases: The column of counts.
        population: The column of people, or of time at risk.
        strata: The columns to standardise for, such as age and sex.
        by: The columns that make a row of the result, such as the region, or the region and the year.
        prob: What the interval holds. It is the exact one for a Poisson count (Garwood 1936).

    >>> towns = {"town": ["a", "a", "b", "b"], "age": ["young", "old", "young", "old"],
    ...          "cases": [1, 12, 3, 3], "people": [100, 200, 300, 100]}
    >>> gcstan.expected_counts(towns, "cases", "people", strata="age", by="town").round(2)
          observed  expected   sir  q2.5  q97.5
    town
    a           13      11.0  1.18  0.63   2.02
    b            6       8.0  0.75  0.28   1.63
    """
    strata, by, (low, _, high) = listed(strata), listed(by), levels(prob)
    if not all(isinstance(name, str) for name in (cases, population, *strata, *by)):
        raise ModelError("cases, population, strata and by are names of columns.")
    if both := [name for name in by if name in strata]:
        raise ModelError(f"{some(both)} is in both strata and by, which would standardise its effect away.")
    table = read_table(data, text=[*strata, *by])
    counts, people = _amounts(table, cases), _amounts(table, population)
    _refuse(table, counts % 1 != 0, f"The cases, {cases!r}, are not whole numbers")
    _refuse(table, (people == 0) & (counts > 0), f"There are cases but no {population!r}")
    doubts.check_totals(table, cases, counts)
    keys = pd.DataFrame({name: _key(table, name) for name in (*strata, *by)}, table.index)
    layers, regions = subgroups(keys, strata), subgroups(keys, by)
    rates = np.nan_to_num(layers.sums(counts) / layers.divisors(people))
    observed, shares = regions.sums(counts), people * rates[layers.codes]
    divisors = regions.divisors(shares)
    found = {
        "observed": observed.astype(np.int64),
        "expected": regions.sums(shares),
        "sir": observed / divisors,
        columns(prob)[2]: np.where(observed > 0, gammaincinv(observed, low), 0) / divisors,
        columns(prob)[4]: gammaincinv(observed + 1, high) / divisors,
    }
    return pd.DataFrame(found, regions.labels)


def _amounts(table: pd.DataFrame, column: str) -> Floats:
    require_column(table, column)
    values = numbers(doubts.without_errors(table, column, response=False), column)
    _refuse(table, ~(np.isfinite(values) & (values >= 0)), f"Column {column!r} is missing or negative")
    return values


def _key(table: pd.DataFrame, column: str) -> pd.Series:
    """As it is; but a file's ids, read as text so that 01001 stays, are numbers if that loses nothing."""
    values, spelt = require_column(table, column), pd.Series(labels(table, column), table.index, dtype="str")
    if values.dtype != "str":
        return values
    doubts.check_levels(table, spelt.rename(column), declared=True)
    is_file = "file" in table.attrs.get("gcstan", {})
    return spelt.astype(np.int64) if is_file and spelt.str.fullmatch("0|[1-9][0-9]{0,14}").all() else spelt


def _refuse(table: pd.DataFrame, bad: Mask, problem: str) -> None:
    if bad.any():
        raise DataError(f"{problem} in {where(table, bad)}.")
