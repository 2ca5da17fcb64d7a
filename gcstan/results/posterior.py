"""A fitted model: its estimates, and every check of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike

from gcstan import limits
from gcstan.engines.draws import Pointwise, Settings
from gcstan.errors import whole_number
from gcstan.formula import build
from gcstan.formula.suppression import Suppressed
from gcstan.inputs.table import TableSource
from gcstan.priors.grid import Choices
from gcstan.results import criteria, crossvalidation, display, scores, verdicts
from gcstan.results.autocorrelation import autocorrelation
from gcstan.results.evidence import evidence
from gcstan.results.influence import prior_influence
from gcstan.results.misfit import misfit
from gcstan.results.pointwise import from_draws
from gcstan.results.prediction_tables import PredictionTables
from gcstan.results.residuals import Column, residuals
from gcstan.results.rows import RowDraws
from gcstan.results.sensitivity import sensitivity
from gcstan.results.tables import PROB, levels

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(PredictionTables):
    """A model with its posterior draws."""

    # Leave-one-out figures by whether they include the PIT, and whether flagged rows were refitted.
    _pointwise: dict[tuple[bool, bool], Pointwise] = field(default_factory=dict, init=False)

    @cached_property
    def verdicts(self) -> verdicts.Verdicts:
        """Plain sentences on ``convergence``, ``dispersion``, and any fault of the ``fit`` or ``priors``.

        >>> trial.verdicts.dispersion
        'The counts are under-dispersed, ...'
        """
        spec, draws = self.specification, self.draws
        return verdicts.Verdicts(
            self._convergence[1],
            verdicts.dispersion(spec, draws),
            misfit(self._rows),
            prior_influence(spec, draws),
        )

    @property
    def trustworthy(self) -> bool:
        """Whether the engine's checks passed. ``verdicts.convergence`` says why not, and what to do.

        >>> trial.trustworthy
        True
        """
        return self._convergence[0]

    @property
    def stan_code(self) -> str | None:
        """The program that was run, or None for a method that runs none.

        >>> trial.stan_code is None
        True
        """
        return self.draws.facts.get("stan_code")

    @cached_property
    def idata(self) -> "xr.DataTree":
        """ArviZ's DataTree. Its log_likelihood and posterior_predictive are computed when first read.

        >>> trial.idata["posterior"]["alpha"].shape
        (1, 4000)
        """
        return self.to_idata()

    def to_idata(
        self, *, log_likelihood: bool | None = None, posterior_predictive: bool | None = None
    ) -> "xr.DataTree":
        """A fresh ``idata``, with or without the two groups that hold draws × observations values.

        By default it has them, unless weights make them huge.

        >>> "log_likelihood" in trial.to_idata(log_likelihood=False)
        False
        """
        from gcstan.results.inference_data import inference_data

        return inference_data(
            self._rows, log_likelihood=log_likelihood, posterior_predictive=posterior_predictive
        )

    def criteria(self, *, refit: bool = False) -> pd.Series:
        """``dic, p_dic, waic, p_waic, elpd_loo, log_score``.

        ``refit=True`` refits the model without each row whose leave-one-out figures are flagged.

        >>> float(trial.criteria()["log_score"].round(-2))
        200.0
        """
        return criteria.criteria(self.specification, self.draws, self._checked(pit=False, refit=refit))

    def pointwise(self, *, refit: bool = False) -> pd.DataFrame:
        """Each row's share of the criteria, its CPO, PIT bounds, Pareto k and ``unreliable`` flag.

        >>> worst = trial.pointwise().nsmallest(3, "cpo")
        >>> worst["unreliable"].tolist()
        [False, False, False]
        """
        return criteria.by_row(self.specification, self.draws, self.leave_one_out(pit=True, refit=refit))

    def pit(self, *, seed: int | None = None, refit: bool = False) -> pd.Series:
        """Randomised leave-one-out PIT values, which are uniform when the model is right.

        >>> float(trial.pit().mean().round(1))
        0.5
        """
        pointwise = self._checked(pit=True, refit=refit)
        return criteria.randomised_pit(self.specification, pointwise, self._seed(seed))

    def residuals(self, *, seed: int | None = None, refit: bool = False) -> pd.Series:
        """Randomised leave-one-out quantile residuals, which are standard normal when the model is right.

        >>> float(trial.residuals().std().round())
        1.0
        """
        return residuals(self.specification, self._checked(pit=True, refit=refit), self._seed(seed))

    def autocorrelation(
        self,
        *,
        time: Column | None = None,
        region: Column | None = None,
        graph: Any = None,
        by: Column | None = None,
        data: TableSource | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Moran's I of the residuals in time and space, its null mean and sd, and a two-sided ``p_value``.

        By default it checks along every time and map that the model reads: over all the rows, and within each
        level of ``by`` or else of the model's regions, groups and times. A column that the model does not
        read is given as values, or by its name in ``data``, the fitted table.

        >>> formula = "cases ~ s(pollution) + offset(log(expected))"
        >>> no_map = gcstan.fit(formula, districts, method="laplace", seed=1)
        >>> checks = no_map.autocorrelation(region=districts["region"], graph="examples/data/districts.graph")
        >>> (checks["p_value"] < 0.01).tolist()
        [True]
        """
        return autocorrelation(
            self._rows, time=time, region=region, graph=graph, by=by, data=data, seed=self._seed(seed)
        )

    def test(self, term: str | Sequence[str]) -> pd.Series:
        """The joint evidence that a factor, interaction or term is not zero: ``statistic, df, p_value``.

        Several are tested together.

        >>> evidence = trial.test("variety:dose")
        >>> float(evidence["df"]), bool(evidence["p_value"] < 0.05)
        (2.0, True)
        """
        return evidence(self.specification, self.draws, term)

    def leave_one_out(self, *, pit: bool, refit: bool = False) -> Pointwise:
        """The arrays behind ``pointwise()``, computed once. Without ``pit``, its bounds may be NaN.

        >>> trial.leave_one_out(pit=False).log_cpo.shape
        (90,)
        """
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
        prob: float = PROB,
    ) -> scores.CrossValidation:
        """Refit with some counts hidden, and predict them.

        By default, ten random folds. ``by`` is a column or one label a row, and keeps each group together: in
        a fold of its own, or in one of ``folds``. ``hold_out`` is one boolean a row, for a single split.

        >>> checked = trial.cross_validate(2, by="block", draws=400)
        >>> checked.rows["fold"].value_counts().tolist(), float(checked.summary()["observations"])
        ([45, 45], 90.0)
        """
        levels(prob)
        spec, seed, method = self.specification, self._seed(seed), method or self.draws.method
        made = crossvalidation.make_folds(spec, folds=folds, by=by, hold_out=hold_out, seed=seed)
        settings = Settings(seed=seed, **limits.run_sizes(draws=draws))
        return crossvalidation.cross_validate(spec, made, method, settings, workers, cluster, prob)

    def score(
        self, new: TableSource, *, suppressed: Suppressed | None = None, prob: float = PROB
    ) -> pd.Series:
        """How well the fit predicts the counts of rows that it has not seen, as a cross-validation's summary.

        Their censoring and weights are read as in the fit. ``suppressed`` explains words among their counts.

        >>> lower = gcstan.fit("pods ~ dose", plants[plants["block"] <= 4], method="laplace", seed=1)
        >>> lower.score(plants[plants["block"] > 4]).index.tolist()
        ['observations', 'elpd', 'se', 'coverage', 'interval_length', 'rmse', 'mae']
        """
        data, likelihood = build.new_counts(self.specification, new, suppressed)
        return scores.score(RowDraws.of(self.specification, self.draws, data, likelihood), prob)

    def sensitivity(self, priors: Choices | None = None, *, prob: float = PROB) -> pd.DataFrame:
        """The posterior under other priors, with one row for each combination of them.

        >>> tried = trial.sensitivity({"alpha": ["PCDispersion(1)", "Gamma(1, 0.1)"]})
        >>> (tried["alpha.q2.5"] > 1).tolist()
        [True, True]
        """
        return sensitivity(self.specification, self.draws, priors, prob)

    def __repr__(self) -> str:
        shown = display.brief(self.specification, self._summary)
        return f"{display.as_text(self.specification, self.draws, *shown)}\n\n{self.verdicts}"

    def _repr_html_(self) -> str:
        return display.as_html(self.specification, self.draws, self._summary, self.verdicts)

    @cached_property
    def _convergence(self) -> tuple[bool, str]:
        return verdicts.convergence(self.draws, self._summary)

    def _seed(self, seed: int | None) -> int:
        return self.draws.seed if seed is None else whole_number("seed", seed, 0)

    def _checked(self, *, pit: bool, refit: bool) -> Pointwise:
        pointwise = self.leave_one_out(pit=pit, refit=refit)
        criteria.warn_if_unreliable(self.specification, pointwise)
        return pointwise
