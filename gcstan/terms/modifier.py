"""``by=``: a number that multiplies a term, or one level of a factor that switches it on."""

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import DataError
from gcstan.expressions.expression import Expression
from gcstan.record import Record


class Modifier(Record):
    expression: Expression
    # A number is divided by its root mean square, so that the term's prior is free of its units.
    spread: float = 1.0
    level: str | None = None
    levels: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return self.expression.name + ("" if self.level is None else f"[{self.level}]")

    def weights(self, data: pd.DataFrame) -> Floats:
        if self.level is None:
            return self.expression.numbers(data) / self.spread
        return np.asarray(
            self.expression.codes(data, self.levels) == self.levels.index(self.level), dtype=float
        )


def modifiers(expression: Expression, data: pd.DataFrame, frequencies: Floats) -> tuple[Modifier, ...]:
    """One for a number, and one for each level of a factor."""
    values = expression.values(data)
    if values[frequencies > 0].nunique() < 2:
        raise DataError(f"by={expression.text} is the same in every row. Leave it out.")
    if pd.api.types.is_any_real_numeric_dtype(values):
        spread = np.sqrt(np.average(expression.numbers(data) ** 2, weights=frequencies))
        return (Modifier(expression, float(spread)),)
    levels = tuple(sorted(set(expression.factorize(data)[1])))
    return tuple(Modifier(expression, 1.0, level, levels) for level in levels)
