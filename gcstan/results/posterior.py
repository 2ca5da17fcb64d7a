"""A fitted model, and every table that can be asked of it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gcstan import limits
from gcstan.arrays import Floats
from gcstan.engines.draws import Draws, Pointwise, Settings
from gcstan.errors import ModelError, whole_number
from gcstan.formula import build
from gcstan.priors.grid import Choices
from gcstan.results import criteria, crossvalidation, display, effects, prediction, verdicts
from gcstan.results.influence import prior_influence
from gcstan.results.marginal import marginal_effects
from gcstan.results.misfit import misfit
from gcstan.results.pointwise import from_draws
from gcstan.results.risk import relative_risk
from gcstan.results.rows import RowDraws
from gcstan.results.selection import selection
from gcstan.results.sensitivity import sensitivity
from gcstan.results.summary import parameter_draws, summary
from gcstan.results.tables import pooled
from gcstan.specification import Specification

if TYPE_CHECKING:
    import xarray as xr

type Table = pd.DataFrame | str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """A model with its posterior draws. Every interval is a central 95% interval."""

    specification: Specification
    draws: Draws
    # Leave-one-out figures by whether they include the PIT, and whether flagged rows were refitted.
    _pointwise: dict[tuple[bool, bool], Pointwise] = field(default_factory=dict, init=False)

    def summary(self) -> pd.DataFrame:
        """Coefficients in the data's units, the family's parameter and each term's hyperparameters."""
        return self._summary.copy()

    def parameter_draws(self) -> pd.DataFrame:
        """The draws behind ``summary()``: one row a draw, one column a parameter."""
        parameters = parameter_draws(self.specification, self.draws)
        return pd.DataFrame({label: pooled(values) for label, values in parameters.items()})

    @cached_property
    def verdicts(self) -> verdicts.Verdicts:
        """Plain sentences on ``convergence``, ``dispersion``, and any fault of the ``fit`` or ``priors``."""
        spec, draws = self.specification, self.draws
        return verdicts.Verdicts(
            self._convergence[1],
            verdicts.dispersion(spec, draws),
            misfit(self._rows),
            prior_influence(spec, draws),
        )

    @property
    def trustworthy(self) -> bool:
        """Whether the engine's checks passed. ``verdicts.convergence`` says why not, and what to do."""
        return self._convergence[0]

    @property
    def stan_code(self) -> str | None:
        """The program that was run, or None for a method that runs none."""
        return self.draws.facts.get("stan_code")

    @property
    def terms(self) -> tuple[str, ...]:
        """The labels that ``effect`` accepts."""
        return tuple(term.label for term in self.specification.terms)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """ArviZ's DataTree. Its log_likelihood and posterior_predictive are computed when first read."""
        return self.to_idata()

    def to_idata(
        self, *, log_likelihood: bool | None = None, posterior_predictive: bool | None = None
    ) -> "xr.DataTree":
        """A fresh ``idata``, with or without the two groups that hold draws × observations values.

        By default it has them, unless weights make them huge.
        """
        from gcstan.results.inference_data import inference_data

        return inference_data(
            self._rows, log_likelihood=log_likelihood, posterior_predictive=posterior_predictive
        )

    def effect(self, term: str) -> pd.DataFrame:
        """A term's effect on its predictor, at each region, level or grid point."""
        return effects.effect(self.specification, self.draws, effects.find_term(self.specification, term))

    def effect_draws(self, term: str) -> pd.DataFrame:
        """The draws behind ``effect(term)``: one row a draw, one column a region, level or grid point."""
        found = effects.find_term(self.specification, term)
        index, values = effects.effect_draws(self.specification, self.draws, found)
        return pd.DataFrame(values, columns=index)

    def relative_risk(
        self,
        term: str | None = None,
        *,
        kind: str = "total",
        threshold: float = 1.0,
        baseline: float | None = None,
        adjust: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Each region's relative risk, and ``p_exceed``, the probability that it is above ``threshold``.

        ``"total"`` is the region's expected count per unit of exposure, over ``baseline``, by default
        that of all the rows with a count. It is standardised for the columns in ``adjust``: by default those
        that vary among the rows of one region at one time, and none for ``[]``. ``"residual"`` is exp of the
        term's effect: what the rest of the model leaves unexplained. ``term`` may be left out when the model
        has one map.
        """
        adjust = [adjust] if isinstance(adjust, str) else adjust
        return relative_risk(
            self._rows.exposed(), term, kind=kind, threshold=threshold, baseline=baseline, adjust=adjust
        )

    def rate_ratios(self) -> pd.DataFrame:
        """exp of each linear slope, and ``p_exceed``, the probability that it is above 1."""
        return effects.rate_ratios(self.specification, self.draws)

    def marginal_effects(self, columns: str | Sequence[str] | None = None) -> pd.DataFrame:
        """The change in E[Y], averaged over the fitted rows: per unit of a number, or between levels."""
        return marginal_effects(self._rows.exposed(), [columns] if isinstance(columns, str) else columns)

    def predict(self, new: Table | None = None, kind: str = "mean") -> pd.DataFrame:
        """Summaries for the fitted rows or for new ones.

        The kinds are ``mean`` (the exact E[Y]), ``rate`` (exp η), ``link`` (η) and ``count`` (a new count).
        A fitted row whose count was suppressed gets its mean and counts given its range; new rows do not.
        """
        return prediction.summarise(self._rows_of(new), kind)

    def predict_draws(self, new: Table | None = None, kind: str = "mean") -> pd.DataFrame:
        """The draws behind ``predict``: one row a draw, one column for each row of the table."""
        rows = self._rows_of(new)
        remedy = "Ask for some of the rows at a time, or use predict()."
        limits.require_draws(len(rows.coefficients), len(rows.data), "rows", remedy)
        values: Floats = prediction.all_draws(rows, kind, np.arange(len(rows.data)))
        return pd.DataFrame(values, columns=rows.data.index, copy=False)

    def criteria(self, *, refit: bool = False) -> pd.Series:
        """``dic, p_dic, waic, p_waic, elpd_loo, log_score``.

        ``refit=True`` refits the model without each row whose leave-one-out figures are flagged.
        """
        return criteria.criteria(self.specification, self.draws, self._checked(pit=False, refit=refit))

    def pointwise(self, *, refit: bool = False) -> pd.DataFrame:
        """Each row's share of the criteria, its CPO, PIT bounds, Pareto k and ``unreliable`` flag."""
        return criteria.by_row(self.specification, self.draws, self.leave_one_out(pit=True, refit=refit))

    def pit(self, *, seed: int | None = None, refit: bool = False) -> pd.Series:
        """Randomised leave-one-out PIT values, which are uniform when the model is right."""
        pointwise = self._checked(pit=True, refit=refit)
        return criteria.randomised_pit(self.specification, pointwise, self._seed(seed))

    def leave_one_out(self, *, pit: bool, refit: bool = False) -> Pointwise:
        """The arrays behind ``pointwise()``, computed once. Without ``pit``, its bounds may be NaN."""
        for known in ((True, refit), (pit, refit)):
            if known in self._pointwise:
                return self._pointwise[known]
        if refit:
            plain, draws = self.leave_one_out(pit=True), self.draws
            pointwise = crossvalidation.refit_unreliable(self.specification, plain, draws.method, draws.seed)
        else:
            pointwise = self.draws.pointwise or from_draws(self._rows, pit=pit)
        return self._pointwise.setdefault((pit or refit, refit), pointwise)

    def cross_validate(
        self,
        folds: int | None = None,
        *,
        by: str | ArrayLike | None = None,
        hold_out: ArrayLike | None = None,
        method: str | None = None,
        seed: int | None = None,
        draws: int | None = None,
        workers: int | None = None,
        cluster: Any = None,
    ) -> crossvalidation.CrossValidation:
        """Refit with some counts hidden, and predict them.

        By default, ten random folds. ``by`` is a column or one label a row, and keeps each group together: in
        a fold of its own, or in one of ``folds``. ``hold_out`` is one boolean a row, for a single split.
        """
        spec, seed, method = self.specification, self._seed(seed), method or self.draws.method
        made = crossvalidation.make_folds(spec, folds=folds, by=by, hold_out=hold_out, seed=seed)
        settings = Settings(seed=seed, **limits.run_sizes(draws=draws))
        return crossvalidation.cross_validate(spec, made, method, settings, workers, cluster)

    def sensitivity(self, priors: Choices | None = None) -> pd.DataFrame:
        """The posterior under other priors, with one row for each combination of them."""
        return sensitivity(self.specification, self.draws, priors)

    def selection(self, *, rule: str = "interval") -> pd.DataFrame:
        """The slopes with their intervals, their shrinkage and whether each is selected."""
        return selection(self.specification, self.draws, rule=rule)

    def __repr__(self) -> str:
        return f"{display.as_text(self.specification, self.draws, self._summary)}\n\n{self.verdicts}"

    def _repr_html_(self) -> str:
        return display.as_html(self.specification, self.draws, self._summary, self.verdicts)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return summary(self.specification, self.draws)

    @cached_property
    def _convergence(self) -> tuple[bool, str]:
        return verdicts.convergence(self.draws, self._summary)

    @cached_property
    def _rows(self) -> RowDraws:
        return RowDraws.fitted(self.specification, self.draws)

    def _seed(self, seed: int | None) -> int:
        return self.draws.seed if seed is None else whole_number("seed", seed, 0)

    def _rows_of(self, new: Table | None) -> RowDraws:
        if new is None:
            likelihood = self.specification.likelihood
            return replace(self._rows, likelihood=likelihood.within_range(likelihood.suppressed))
        if isinstance(new, str) and new in prediction.KINDS:
            raise ModelError(f"The first argument is the table of new rows. Write kind={new!r}.")
        data = build.new_rows(self.specification, new)
        return RowDraws.of(
            self.specification, self.draws, data, build.new_likelihood(self.specification, data)
        )

    def _checked(self, *, pit: bool, refit: bool) -> Pointwise:
        pointwise = self.leave_one_out(pit=pit, refit=refit)
        criteria.warn_if_unreliable(self.specification, pointwise)
        return pointwise
