"""What a posterior says of the model's parameters and terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from gcstan.engines.draws import Draws
from gcstan.results import effects
from gcstan.results.selection import selection
from gcstan.results.summary import parameter_draws, summary
from gcstan.results.tables import PROB, pooled
from gcstan.specification import Specification


@dataclass(frozen=True, eq=False, repr=False)
class ParameterTables:
    """A table has the central interval that holds ``prob``. With ``draws=True`` its draws come instead."""

    specification: Specification
    draws: Draws

    def summary(self, *, prob: float = PROB) -> pd.DataFrame:
        """Coefficients in the data's units, the family's parameter and each term's hyperparameters.

        >>> trial.summary(prob=0.9).loc["alpha", ["q5", "q95"]].round().tolist()
        [3.0, 5.0]
        """
        return self._summary.copy() if prob == PROB else summary(self.specification, self.draws, prob)

    def parameter_draws(self) -> pd.DataFrame:
        """The draws behind ``summary()``: one row a draw, one column a parameter.

        >>> float((trial.parameter_draws()["alpha"] > 1).mean())
        1.0
        """
        parameters = parameter_draws(self.specification, self.draws)
        return pd.DataFrame({label: pooled(values) for label, values in parameters.items()})

    @property
    def terms(self) -> tuple[str, ...]:
        """The labels that ``effect`` accepts.

        >>> fit.terms
        ('s(pollution)', 'mrf(region)')
        """
        return tuple(term.label for term in self.specification.terms)

    def effect(
        self,
        term: str,
        at: object = None,
        reference: object = None,
        *,
        scale: str = "link",
        prob: float = PROB,
        draws: bool = False,
    ) -> pd.DataFrame:
        """A term's effect on its predictor, at each region, level or grid point.

        Args:
            at: Chosen values of the term's column. For two columns, a dict of lists, or a table of points.
            reference: One such point, whose effect is taken away from the others'.
            scale: ``link``, or ``ratio`` for the exponential, such as a relative risk.

        >>> fit.effect("s(pollution)", at=[30, 40], reference=20, scale="ratio")[["q50", "p_exceed"]].round(1)
                   q50  p_exceed
        pollution
        30         1.7       1.0
        40         2.1       1.0
        """
        found = effects.find_term(self.specification, term)
        return effects.effect(self.specification, self.draws, found, at, reference, scale).reported(
            prob, draws
        )

    def effect_draws(
        self, term: str, at: object = None, reference: object = None, *, scale: str = "link"
    ) -> pd.DataFrame:
        """The draws behind ``effect``: one row a draw, one column a region, level or grid point.

        >>> fit.effect_draws("mrf(region)").shape
        (4000, 100)
        """
        return self.effect(term, at, reference, scale=scale, draws=True)

    def rate_ratios(
        self, per: Mapping[str, float] | None = None, *, prob: float = PROB, draws: bool = False
    ) -> pd.DataFrame:
        """exp of each linear slope, and ``p_exceed``, the probability that it is above 1.

        ``per`` gives some slopes a step other than one unit. Those of the zero part give odds ratios.

        >>> float(trial.rate_ratios(per={"dose": 0.5}).loc["dose", "q50"].round(1))
        1.1
        """
        return effects.rate_ratios(self.specification, self.draws, per).reported(prob, draws)

    def selection(self, *, rule: str = "interval", prob: float = PROB) -> pd.DataFrame:
        """The slopes with their intervals, their shrinkage and whether each is selected.

        >>> bool(trial.selection().loc["dose", "selected"])
        True
        """
        return selection(self.specification, self.draws, rule=rule, prob=prob)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return summary(self.specification, self.draws)
