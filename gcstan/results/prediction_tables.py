"""What a posterior says of the counts: predictions for rows, and the numbers that are made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from gcstan.inputs.table import TableSource
from gcstan.results.attributable import attributable
from gcstan.results.marginal import marginal_effects
from gcstan.results.means import At, contrasts, means
from gcstan.results.parameter_tables import ParameterTables
from gcstan.results.prediction import predict
from gcstan.results.risk import relative_risk
from gcstan.results.rows import RowDraws
from gcstan.results.scope import rows_for
from gcstan.results.subgroups import By, listed, names_in
from gcstan.results.tables import PROB


@dataclass(frozen=True, eq=False, repr=False)
class PredictionTables(ParameterTables):
    """``by`` takes columns' names, or Series with a value for each row."""

    def predict(
        self,
        new: TableSource | None = None,
        kind: str = "mean",
        by: By | None = None,
        per: float | None = None,
        threshold: float | None = None,
        exclude: str | Sequence[str] = (),
        groups: str = "own",
        *,
        prob: float = PROB,
        draws: bool = False,
    ) -> pd.DataFrame:
        """Summaries for the fitted rows or for new ones, which need only the columns that are used.

        A fitted row whose count was suppressed gets its mean and counts given its range; new rows do not.

        Args:
            kind: ``mean`` (the exact E[Y]), ``rate`` (exp η), ``link`` (η), ``count`` (a new count), ``zero``
                (the probability of a hurdle's or an inflation's zero) or ``dispersion``.
            by: Gives each subgroup's total, and ``[]`` that of all the rows. The kinds that do not add up,
                ``link``, ``zero`` and ``dispersion``, are averaged.
            per: Gives rates for so much exposure, such as 1e5.
            threshold: Adds ``p_exceed``, the probability of being above it.
            exclude: Terms to leave out.
            groups: For terms such as ``(1|g)``: each row's ``own`` group, the ``average`` over the population
                of groups, or a group whose effects are ``zero``.

        >>> trial.predict({"variety": ["a", "c"], "dose": [2, 2]}, groups="average")["q50"].round().tolist()
        [12.0, 17.0]
        >>> trial.predict(by="variety", per=1)["mean"].round().to_dict()
        {'a': 11.0, 'b': 12.0, 'c': 13.0}
        """
        rows = rows_for(self._rows, new, kind, exclude=exclude, groups=groups, keep=names_in(by))
        if new is None and not listed(exclude) and groups == "own":
            rows = replace(rows, likelihood=rows.likelihood.within_range(rows.likelihood.suppressed))
        return predict(rows, kind, by, per, threshold).reported(prob, draws)

    def predict_draws(
        self,
        new: TableSource | None = None,
        kind: str = "mean",
        by: By | None = None,
        per: float | None = None,
        *,
        exclude: str | Sequence[str] = (),
        groups: str = "own",
    ) -> pd.DataFrame:
        """The draws behind ``predict``: one row a draw, one column for each row of the table.

        >>> fit.predict_draws(districts.head(3), kind="count").shape
        (4000, 3)
        """
        return self.predict(new, kind, by, per, exclude=exclude, groups=groups, draws=True)

    def means(
        self,
        columns: str | Sequence[str] = (),
        by: By | None = None,
        at: At | None = None,
        *,
        per: float | None = None,
        exclude: str | Sequence[str] = (),
        groups: str = "own",
        prob: float = PROB,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The expected count at each level or value of some columns, averaged over the other covariates.

        The columns are set to each combination of values in all the fitted rows, or in those of each subgroup
        of ``by``. ``at`` gives values for them or for other columns. By default they take all their levels,
        and a number with many values takes five quantiles. ``per``, ``exclude`` and ``groups`` are as in
        ``predict``.

        >>> trial.means("dose", by="variety", at={"dose": [1, 2]})["q50"].unstack().round()
        dose        1     2
        variety
        a        11.0  12.0
        b        12.0  15.0
        c        13.0  17.0
        """
        rows = rows_for(self._rows, None, exclude=exclude, groups=groups)
        return means(rows, columns, by, at, per).reported(prob, draws)

    def contrasts(
        self,
        column: str,
        by: By | None = None,
        at: At | None = None,
        kind: str = "reference",
        scale: str = "ratio",
        *,
        per: float | None = None,
        exclude: str | Sequence[str] = (),
        groups: str = "own",
        prob: float = PROB,
        draws: bool = False,
    ) -> pd.DataFrame:
        """Comparisons among the ``means`` of one column, labelled ``b / a`` or ``b - a``.

        Args:
            kind: ``reference`` compares each value with the first, and ``pairwise`` with each other one.
            scale: ``ratio``, with ``p_exceed`` for being above 1, or ``difference``, with ``p_positive``.

        >>> trial.contrasts("variety", at={"dose": 2}, kind="pairwise")["q50"].round(1).to_dict()
        {'b / a': 1.2, 'c / a': 1.4, 'c / b': 1.1}
        """
        rows = rows_for(self._rows, None, exclude=exclude, groups=groups)
        return contrasts(rows, column, by, at, kind, scale, per).reported(prob, draws)

    def marginal_effects(
        self, columns: str | Sequence[str] | None = None, *, prob: float = PROB, draws: bool = False
    ) -> pd.DataFrame:
        """The change in E[Y], averaged over the fitted rows: per unit of a number, or between levels.

        >>> trial.marginal_effects("dose")["q50"].round().to_dict()
        {('dose', 'per unit'): 3.0}
        """
        return marginal_effects(self._rows.exposed(), listed(columns)).reported(prob, draws)

    def attributable(
        self,
        caps: Mapping[str, object],
        by: By | None = None,
        *,
        new: TableSource | None = None,
        kind: str = "cases",
        prob: float = PROB,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The expected cases that go if each column is capped at its value. A factor is set to its level.

        It is one row for all the fitted rows or the ``new`` ones, or one for each subgroup of ``by``.
        ``kind="fraction"`` gives their share of the expected cases.

        >>> fit.attributable({"pollution": 20}).loc["all", ["q2.5", "q97.5"]].round(-2).tolist()
        [400.0, 500.0]
        """
        rows = rows_for(self._rows, new, keep=names_in(by))
        return attributable(rows, caps, by, kind).reported(prob, draws)

    def relative_risk(
        self,
        term: str | None = None,
        *,
        by: By | None = None,
        kind: str = "total",
        threshold: float = 1.0,
        baseline: float | None = None,
        adjust: str | Sequence[str] | None = None,
        prob: float = PROB,
        draws: bool = False,
    ) -> pd.DataFrame:
        """Each region's relative risk, with its ``observed`` cases and those ``expected`` at a risk of 1.

        Args:
            term: The map. It may be left out when the model has one.
            by: Gives each combination of these in place of each region, such as ``["region", "year"]``.
            kind: ``total`` is the expected count per unit of exposure, over the baseline. ``residual`` is exp
                of the term's effect: what the rest of the model leaves unexplained.
            threshold: ``p_exceed`` is the probability of being above it.
            baseline: The rate that counts as a risk of 1; by default that of all the rows with a count.
            adjust: The columns to standardise for: by default those that vary among the rows of one region
                at one time, and none for ``[]``.

        >>> fit.relative_risk().loc["1", ["q50", "observed"]].round(1).tolist()
        [1.1, 14.0]
        """
        risks = relative_risk(
            self._rows, term, by=by, kind=kind, threshold=threshold, baseline=baseline, adjust=adjust
        )
        return risks.reported(prob, draws)

    @cached_property
    def _rows(self) -> RowDraws:
        return RowDraws.fitted(self.specification, self.draws)
