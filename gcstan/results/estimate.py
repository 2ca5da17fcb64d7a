"""The last step of every reported number: from its draws to a table.

A number is made of rows to predict (`rows.py`, `scope.py`), a quantity for each row (`quantities.py`), a way
to combine the rows (`totals.py`, `settings.py`), and this summary.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gcstan import limits
from gcstan.arrays import Floats
from gcstan.results.rows import stretches
from gcstan.results.tables import columns, describe


class Chance(NamedTuple):
    """A column with the probability of being above the threshold."""

    name: str
    threshold: float


POSITIVE, ABOVE_ONE = Chance("p_positive", 0.0), Chance("p_exceed", 1.0)


def figures(draws: Floats, prob: float, threshold: Floats | float, *, discrete: bool = False) -> Floats:
    """What `describe` gives, and then the probability of being above the threshold."""
    # Without exposure η is −∞ in every draw, from which no spread can be computed.
    with np.errstate(invalid="ignore"):
        described = describe(draws, prob, discrete=discrete)
    above = np.count_nonzero(draws > threshold, axis=0) / len(draws)
    return np.column_stack([described, np.where(np.isnan(draws[0]), np.nan, above)])


@dataclass(frozen=True)
class Estimate:
    """Labelled quantities, whose draws need not all exist at once."""

    index: pd.Index
    count: int
    # Draws × a stretch of the quantities.
    block: Callable[[slice], Floats]
    chance: Chance | None = None
    discrete: bool = False
    # What a reader must know of the numbers. pandas prints it in the table's corner.
    note: str = ""
    # Further columns of the table.
    beside: Mapping[str, Floats] = field(default_factory=dict)
    # A quicker way from ``prob`` to all the quantities' `figures`.
    shortcut: Callable[[float], Floats] | None = None

    @classmethod
    def of(cls, draws: Floats, index: pd.Index, **fields: Any) -> "Estimate":
        return cls(index, len(draws), lambda where: draws[:, where], **fields)

    def reported(self, prob: float, draws: bool) -> pd.DataFrame:
        return self.draws() if draws else self.table(prob)

    def draws(self) -> pd.DataFrame:
        remedy = "Ask for some of the rows at a time, or for their summaries."
        limits.require_draws(self.count, len(self.index), "rows", remedy)
        return pd.DataFrame(self.block(slice(None)), columns=self.index, copy=False)

    def table(self, prob: float) -> pd.DataFrame:
        names, found = columns(prob), (self.shortcut or self._figures)(prob)
        chance = {self.chance.name: found[:, -1]} if self.chance else {}
        table = pd.DataFrame(found[:, :-1], self.index, names).assign(**chance, **self.beside)
        return table.rename_axis(columns=self.note or None)

    def _figures(self, prob: float) -> Floats:
        threshold = self.chance.threshold if self.chance else np.inf
        blocks = map(self.block, stretches(len(self.index), self.count))
        return np.vstack([figures(block, prob, threshold, discrete=self.discrete) for block in blocks])
