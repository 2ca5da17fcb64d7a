"""How well a posterior predicts counts that it has not seen."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import DataError, GcstanWarning, some
from gcstan.results import many_counts
from gcstan.results.criteria import standard_error
from gcstan.results.pareto import log_mean_exp
from gcstan.results.quantities import all_draws
from gcstan.results.rows import RowDraws
from gcstan.results.tables import PROB, columns, describe

# A log density that rests on fewer effective draws is flagged.
TOO_FEW_DRAWS = 5
# A few points stand for the draws only if the log-likelihood has no larger sd over them.
_STEEPEST = 0.8


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """``rows`` has each held-out row's fold, count, predictive distribution and log predictive density."""

    rows: pd.DataFrame
    prob: float = PROB

    def summary(self) -> pd.Series:
        """``elpd`` and its ``se``, the intervals' ``coverage`` and length, ``rmse`` and ``mae``."""
        weights, log_density = self.rows["weight"].to_numpy(), self.rows["log_density"].to_numpy()
        # A censored count has no value to compare with a prediction.
        exact = self.rows[self.rows["observed"].notna()]
        errors, (low, _, high) = exact["observed"] - exact["mean"], columns(self.prob)[2:]

        def average(values: pd.Series) -> float:
            return float(np.average(values, weights=exact["weight"])) if len(exact) else np.nan

        figures = {
            "observations": weights.sum(),
            "elpd": weights @ log_density,
            "se": standard_error(log_density, weights),
            "coverage": average(exact["observed"].between(exact[low], exact[high])),
            "interval_length": average(exact[high] - exact[low]),
            "rmse": np.sqrt(average(errors**2)),
            "mae": average(errors.abs()),
        }
        return pd.Series(figures, name="value")

    def __repr__(self) -> str:
        return (
            f"Cross-validation, {self.rows['fold'].nunique()} fold(s)\n{self.summary().round(3).to_string()}"
        )


def score(rows: RowDraws, prob: float) -> pd.Series:
    rows = rows.take(rows.likelihood.observed & (rows.likelihood.weights > 0))
    if not len(rows.data):
        raise DataError("The new rows have no counts to score.")
    table, effective = held_out(rows, prob, len(rows.data))
    warn_of_outliers(rows.data.index[~(effective >= TOO_FEW_DRAWS)])
    return CrossValidation(table.assign(weight=rows.likelihood.weights), prob).summary()


def held_out(rows: RowDraws, prob: float, among: int) -> tuple[pd.DataFrame, Floats]:
    """Each row's count, prediction, P(Y < y) and log density; and the effective draws behind the last.

    ``among`` counts all the rows that are being scored, which decides whether each is simulated.
    """
    likelihood, count = rows.likelihood, len(rows.coefficients)
    found = np.full((len(rows.data), 8), np.nan)
    if among * count > many_counts.SIMULATED_VALUES:
        spread = many_counts.Spread.of(rows)
        found[:, :5] = many_counts.figures(spread, prob)[:, :5]
        usual = ~np.isnan(found[:, 0])
        found[usual, 5:] = _by_points(spread.take(usual), count)
    left = np.flatnonzero(np.isnan(found).any(axis=1))
    simulated = np.isnan(found[left, 0])
    for where, own, parameters in rows.chunks(left):
        if len(positions := left[where][simulated[where]]):
            found[positions, :5] = describe(all_draws(rows, "count", positions), prob, discrete=True)
        found[left[where], 0] = own.mean(parameters).mean(axis=0)
        found[left[where], 5] = own.below(parameters).mean(axis=0)
        found[left[where], 6:] = log_mean_exp(own.log_likelihood_many(parameters)).T
    table = pd.DataFrame(found[:, :7], columns=[*columns(prob), "pit_low", "log_density"])
    table.insert(0, "observed", np.where(likelihood.censored, np.nan, likelihood.low))
    return table, found[:, 7]


def warn_of_outliers(labels: pd.Index) -> None:
    if len(labels):
        warnings.warn(
            f"The counts of {len(labels)} rows ({some(labels)}) lie so far from their predictions that their "
            "log densities rest on a few draws, and elpd may be too low.",
            GcstanWarning,
            stacklevel=4,
        )


@np.errstate(all="ignore")
def _by_points(spread: many_counts.Spread, count: int) -> Floats:
    """P(Y < y), the log density and the draws that it stands for; NaN where the points are too few."""
    below = spread.average(spread.at_points(spread.likelihood.below))
    values = spread.at_points(spread.likelihood.log_likelihood_many)
    centre = spread.average(values)
    variance = spread.average((values - centre) ** 2)
    log_density = np.where(
        variance <= _STEEPEST**2, centre + np.log(spread.average(np.exp(values - centre))), np.nan
    )
    return np.column_stack([below, log_density, count * np.exp(-variance)])
