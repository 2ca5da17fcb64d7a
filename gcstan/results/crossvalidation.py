"""Cross-validation by refitting. The terms, graph and priors stay as they are; only responses are hidden."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gcstan import engines
from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Pointwise, Settings
from gcstan.errors import DataError, GcstanWarning, ModelError, some
from gcstan.inputs.table import require_column
from gcstan.results.criteria import standard_error, unreliable_rows
from gcstan.results.pareto import log_sum_exp
from gcstan.results.prediction import simulated_counts
from gcstan.results.rows import Rows
from gcstan.results.summary import summary
from gcstan.results.tables import COLUMNS, describe
from gcstan.results.verdicts import convergence
from gcstan.specification import Specification


@dataclass(frozen=True)
class Fold:
    label: object
    positions: Ints
    # How many of each row's observations are held out.
    weights: Floats


@dataclass(frozen=True)
class Refits:
    """How the folds are fitted."""

    method: str
    settings: Settings
    workers: int | None = None
    cluster: Any = None


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """``rows`` has each held-out row's fold, count, predictive distribution and log predictive density."""

    rows: pd.DataFrame

    def summary(self) -> pd.Series:
        """``elpd`` and its ``se``, the 95% intervals' ``coverage`` and length, ``rmse`` and ``mae``."""
        weights, log_density = self.rows["weight"].to_numpy(), self.rows["log_density"].to_numpy()
        # A censored count has no value to compare with a prediction.
        exact = self.rows[self.rows["observed"].notna()]
        errors = exact["observed"] - exact["mean"]

        def average(values: pd.Series) -> float:
            return float(np.average(values, weights=exact["weight"])) if len(exact) else np.nan

        figures = {
            "observations": weights.sum(),
            "elpd": weights @ log_density,
            "se": standard_error(log_density, weights),
            "coverage": average(exact["observed"].between(exact["q2.5"], exact["q97.5"])),
            "interval_length": average(exact["q97.5"] - exact["q2.5"]),
            "rmse": np.sqrt(average(errors**2)),
            "mae": average(errors.abs()),
        }
        return pd.Series(figures, name="value")

    def __repr__(self) -> str:
        return (
            f"Cross-validation, {self.rows['fold'].nunique()} fold(s)\n{self.summary().round(3).to_string()}"
        )


def make_folds(
    spec: Specification,
    *,
    folds: int | None,
    by: str | ArrayLike | None,
    hold_out: ArrayLike | None,
    seed: int,
) -> list[Fold]:
    weights = np.where(spec.likelihood.observed, spec.likelihood.weights, 0)
    if hold_out is not None:
        if folds is not None or by is not None:
            raise ModelError("Give either hold_out, or folds and by.")
        mask = _per_row(spec, hold_out, "hold_out")
        if not pd.api.types.is_bool_dtype(mask):
            raise DataError("hold_out must be True or False for each row, such as data['year'] > 2020.")
        made = [_fold("hold-out", weights * mask.to_numpy(dtype=bool))]
    elif by is not None:
        made = _grouped(_per_row(spec, by, "by"), weights, folds, np.random.default_rng(seed))
    else:
        made = _random(weights, 10 if folds is None else folds, np.random.default_rng(seed))
    if not all(0 < fold.weights.sum() < weights.sum() for fold in made):
        raise DataError("Cross-validation must hold out some of the observed counts, and not all of them.")
    return made


def cross_validate(spec: Specification, folds: list[Fold], refits: Refits) -> CrossValidation:
    tables = dict(_refit_all(spec, folds, refits))
    rows = pd.concat([tables[i] for i in range(len(folds))]).sort_index(kind="stable")
    return CrossValidation(rows.set_axis(spec.data.index[rows.index]))


def refit_unreliable(spec: Specification, pointwise: Pointwise, refits: Refits) -> Pointwise:
    """Replace the flagged rows' leave-one-out figures by those of fits that leave each row out."""
    flagged = np.flatnonzero(unreliable_rows(spec, pointwise))
    one = np.minimum(spec.likelihood.weights, 1)
    folds = [Fold(spec.data.index[i], np.array([i]), one[[i]]) for i in flagged]
    log_cpo, low, high = (np.array(v) for v in (pointwise.log_cpo, pointwise.pit_low, pointwise.pit_high))
    unreliable = unreliable_rows(spec, pointwise)
    for _, held in _refit_all(spec, folds, refits):
        for values, column in ((log_cpo, "log_density"), (low, "pit_low"), (high, "pit_high")):
            values[held.index] = held[column]
        unreliable[held.index] = ~held["trustworthy"]
    return replace(pointwise, log_cpo=log_cpo, pit_low=low, pit_high=high, unreliable=unreliable)


def _per_row(spec: Specification, source: str | ArrayLike, name: str) -> pd.Series:
    if isinstance(source, str):
        require_column(spec.data, source)
        return spec.data[source]
    if np.shape(source) != (len(spec.data),):
        raise DataError(f"{name} needs one value for each of the {len(spec.data)} fitted rows.")
    if isinstance(source, pd.Series) and not source.index.equals(spec.data.index):
        raise DataError(f"{name} is not indexed like the fitted rows. Reorder it, or pass a plain array.")
    values = pd.Series(source)
    if values.isna().any():
        raise DataError(f"{name} is missing in rows {some(spec.data.index[values.isna().to_numpy()])}.")
    return values


def _fold(label: object, held: Floats) -> Fold:
    return Fold(label, np.flatnonzero(held), held[held > 0])


def _check_count(folds: int, units: int, name: str) -> None:
    if not (isinstance(folds, int | np.integer) and 2 <= folds <= units):
        raise ModelError(
            f"folds must be a whole number from 2 to the number of {name}, {units}; got {folds}."
        )


def _grouped(groups: pd.Series, weights: Floats, folds: int | None, rng: np.random.Generator) -> list[Fold]:
    codes, levels = pd.factorize(groups.where(weights > 0), sort=True)
    if folds is None:
        return [_fold(level, weights * (codes == i)) for i, level in enumerate(groups.iloc[_firsts(codes)])]
    _check_count(folds, len(levels), "groups")
    assigned = rng.permutation(len(levels))[codes] % folds
    return [_fold(i + 1, weights * (assigned == i)) for i in range(folds)]


def _firsts(codes: Ints) -> Ints:
    distinct, firsts = np.unique(codes, return_index=True)
    return firsts[distinct >= 0]


def _random(weights: Floats, folds: int, rng: np.random.Generator) -> list[Fold]:
    """A weighted row's observations go to folds one by one, as repeated rows would."""
    copies = np.ceil(weights).astype(int)
    rows = np.repeat(np.arange(len(weights)), copies)
    _check_count(folds, len(rows), "observations")
    assigned = rng.permutation(len(rows)) % folds
    held = (np.bincount(rows[assigned == i], minlength=len(weights)) for i in range(folds))
    return [_fold(i + 1, weights * (count / np.maximum(copies, 1))) for i, count in enumerate(held)]


def _refit_all(spec: Specification, folds: list[Fold], refits: Refits) -> Iterator[tuple[int, pd.DataFrame]]:
    from gcstan.studies.execute import run_tasks

    function: Callable[[int], pd.DataFrame] = _Refit(spec, folds, refits.method, refits.settings)
    doubtful = []
    for i, held in run_tasks(function, range(len(folds)), workers=refits.workers, cluster=refits.cluster):
        if not held["trustworthy"].all():
            doubtful.append(folds[i].label)
        yield i, held
    if doubtful:
        message = (
            f"The refits without {some(doubtful)} failed their checks. Ask for more draws, or use 'nuts'."
        )
        warnings.warn(message, GcstanWarning, stacklevel=4)


@dataclass(frozen=True)
class _Refit:
    spec: Specification
    folds: list[Fold]
    method: str
    settings: Settings

    def __call__(self, number: int) -> pd.DataFrame:
        """The held-out rows' predictions, indexed by position."""
        spec, fold = self.spec, self.folds[number]
        kept = np.array(spec.likelihood.weights, dtype=float)
        kept[fold.positions] -= fold.weights
        training = replace(spec, likelihood=spec.likelihood.reweighted(np.where(kept > 0, kept, 1)))
        settings = replace(self.settings, seed=(self.settings.seed + number + 1) % 2**31)
        draws = engines.run(training.without(kept <= 0), self.method, settings)
        rows, parts = Rows.fitted(spec, draws), []
        for where, likelihood, parameters in rows.chunks(fold.positions):
            counts = simulated_counts(
                rows, fold.positions[where], parameters, np.zeros(len(likelihood.counts), int)
            )
            low, high = likelihood.cdf_bounds(parameters)
            predicted = pd.DataFrame(describe(counts, discrete=True), fold.positions[where], COLUMNS).assign(
                mean=likelihood.mean(parameters).mean(axis=0),
                log_density=log_sum_exp(likelihood.log_likelihood(parameters)) - np.log(len(counts)),
                pit_low=low.mean(axis=0),
                pit_high=high.mean(axis=0),
            )
            predicted.insert(0, "observed", np.where(likelihood.censored, np.nan, likelihood.low))
            parts.append(predicted)
        held = pd.concat(parts).assign(
            weight=fold.weights, trustworthy=convergence(draws, summary(spec, draws))[0]
        )
        held.insert(0, "fold", [fold.label] * len(held))
        return held
