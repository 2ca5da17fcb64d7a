"""Cross-validation by refitting. The terms, graph and priors stay as they are; only responses are hidden."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gcstan import engines, limits
from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Pointwise, Settings
from gcstan.errors import DataError, FitError, GcstanWarning, ModelError, some
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.latent.rows import merge_rows
from gcstan.results.criteria import MOST_REPEATED, standard_error, unreliable_rows
from gcstan.results.integrated import Integrator
from gcstan.results.pareto import log_mean_exp
from gcstan.results.prediction import simulated_counts
from gcstan.results.rows import RowDraws
from gcstan.results.summary import summary
from gcstan.results.tables import COLUMNS, describe
from gcstan.results.verdicts import convergence
from gcstan.specification import Specification
from gcstan.tasks import Failure, run_tasks

# A log density that rests on fewer effective draws is integrated, and on still fewer it is flagged.
_ENOUGH_DRAWS, _TOO_FEW_DRAWS = 100, 5


@dataclass(frozen=True)
class Fold:
    label: object
    positions: Ints
    # How many of each row's observations are held out.
    weights: Floats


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


def cross_validate(
    spec: Specification, folds: list[Fold], method: str, settings: Settings, workers: int | None, cluster: Any
) -> CrossValidation:
    rows = _refit_all(spec, folds, method, settings, workers, cluster)
    rows = rows.set_axis(spec.data.index[rows.index])
    if len(labels := rows.index[rows["unreliable"]]):
        warnings.warn(
            f"The counts of {len(labels)} rows ({some(labels)}) lie so far from their predictions that their "
            "log densities rest on a few draws, and elpd may be too low.",
            GcstanWarning,
            stacklevel=3,
        )
    return CrossValidation(rows)


def refit_unreliable(spec: Specification, pointwise: Pointwise, method: str, seed: int) -> Pointwise:
    """Replace the flagged rows' leave-one-out figures by those of fits that leave each row out."""
    flagged = np.flatnonzero(unreliable_rows(spec, pointwise))
    if not len(flagged):
        return pointwise
    one = np.minimum(spec.likelihood.weights, 1)
    folds = [Fold(spec.data.index[i], np.array([i]), one[[i]]) for i in flagged]
    held = _refit_all(spec, folds, method, Settings(seed=seed), workers=None, cluster=None)
    held = held.assign(log_cpo=held["log_density"], unreliable=held["unreliable"] | ~held["trustworthy"])
    changes = {
        name: np.array(getattr(pointwise, name)) for name in ("log_cpo", "pit_low", "pit_high", "unreliable")
    }
    for name, values in changes.items():
        values[flagged] = held[name]
    return replace(pointwise, **changes)


def _per_row(spec: Specification, source: str | ArrayLike, name: str) -> pd.Series:
    if isinstance(source, str):
        if source not in spec.data:
            raise DataError(
                f"The model reads no column {source!r}. Pass its values: {name}=data[{source!r}]."
            )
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
    limits.require(
        int(folds), limits.FOLDS, "folds", "To leave out one observation at a time, use criteria()."
    )


def _grouped(groups: pd.Series, weights: Floats, folds: int | None, rng: np.random.Generator) -> list[Fold]:
    codes = np.full(len(weights), -1)
    codes[weights > 0], levels = pd.factorize(groups[weights > 0], sort=True)
    if folds is None:
        limits.require(len(levels), limits.FOLDS, "folds, at one for each group", "Give folds as well as by.")
        return [_fold(level, weights * (codes == i)) for i, level in enumerate(levels)]
    _check_count(folds, len(levels), "groups")
    assigned = rng.permutation(len(levels))[codes] % folds
    return [_fold(i + 1, weights * (assigned == i)) for i in range(folds)]


def _random(weights: Floats, folds: int, rng: np.random.Generator) -> list[Fold]:
    """A weighted row's observations go to folds one by one, as repeated rows would."""
    copies = np.ceil(weights).astype(np.int64)
    _check_count(folds, int(copies.sum()), "observations")
    held = _dealt(copies, folds, rng)
    return [_fold(i + 1, weights * (count / np.maximum(copies, 1))) for i, count in enumerate(held)]


def _dealt(copies: Ints, folds: int, rng: np.random.Generator) -> Iterator[Ints]:
    """How many of each row's observations each fold gets."""
    if copies.sum() <= max(MOST_REPEATED, len(copies), 100 * folds):
        rows = np.repeat(np.arange(len(copies)), copies)
        assigned = rng.permutation(len(rows)) % folds
        yield from (np.bincount(rows[assigned == i], minlength=len(copies)) for i in range(folds))
        return
    # Too many to shuffle. Each picks its fold independently, which leaves so large folds nearly equal.
    for remaining in range(folds, 0, -1):
        held = rng.binomial(copies, 1 / remaining)
        copies = copies - held
        yield held


def _refit_all(
    spec: Specification, folds: list[Fold], method: str, settings: Settings, workers: int | None, cluster: Any
) -> pd.DataFrame:
    """Every fold's held-out rows, indexed and sorted by position."""
    engines.check(spec, method, settings)
    engine = engines.named(method)
    if workers is None and cluster is None and len(spec.data) < engine.quick_rows:
        workers = 1
    settings = replace(settings, cores=None if workers == 1 or len(folds) == 1 else 1)
    refit = partial(_refit, spec, folds, method, settings)
    tables = {}
    with closing(run_tasks(refit, range(len(folds)), workers=workers, cluster=cluster)) as results:
        for number, held in results:
            if isinstance(held, Failure):
                raise FitError(f"The refit without {some([folds[number].label])} failed. {held.message}")
            tables[number] = held
    if doubtful := [fold.label for i, fold in enumerate(folds) if not tables[i]["trustworthy"].all()]:
        message = f"The refits without {some(doubtful)} failed their checks. {engine.remedy}"
        warnings.warn(message, GcstanWarning, 4)
    return pd.concat(tables[i] for i in range(len(folds))).sort_index(kind="stable")


def _refit(
    spec: Specification, folds: list[Fold], method: str, settings: Settings, number: int
) -> pd.DataFrame:
    fold, kept = folds[number], np.array(spec.likelihood.weights)
    kept[fold.positions] -= fold.weights
    weighted = replace(spec, likelihood=spec.likelihood.reweighted(kept))
    seeded = replace(settings, seed=(settings.seed + number + 1) % 2**31)
    draws = engines.run(weighted.without(kept <= 0), method, seeded)
    rows = RowDraws.fitted(weighted, draws)
    held = pd.concat(
        _predicted(rows, fold.positions[where], likelihood, parameters)
        for where, likelihood, parameters in rows.chunks(fold.positions)
    )
    held.insert(0, "fold", [fold.label] * len(held))
    log_density, effective = _log_densities(rows, fold.positions)
    return held.assign(
        log_density=log_density,
        pit_high=np.minimum(held["pit_low"] + np.exp(log_density), 1),
        weight=fold.weights,
        unreliable=~(effective >= _TOO_FEW_DRAWS),
        trustworthy=convergence(draws, summary(spec, draws))[0],
    )


def _predicted(
    rows: RowDraws, positions: Ints, likelihood: Likelihood, parameters: Parameters
) -> pd.DataFrame:
    counts = simulated_counts(rows, positions, parameters, np.zeros(len(positions), int))
    table = pd.DataFrame(describe(counts, discrete=True), positions, COLUMNS)
    table.insert(0, "observed", np.where(likelihood.censored, np.nan, likelihood.low))
    return table.assign(
        mean=likelihood.mean(parameters).mean(axis=0),
        pit_low=likelihood.cdf_bounds(parameters)[0].mean(axis=0),
    )


def _log_densities(rows: RowDraws, held: Ints) -> Floats:
    """Each held-out count's log predictive density, and the effective number of draws behind it.

    The mean over draws misses a count whose likelihood peaks where few draws fall. There η is integrated out.
    """
    figures = np.hstack(
        [log_mean_exp(likelihood.log_likelihood_many(values)) for _, likelihood, values in rows.chunks(held)]
    )
    doubtful = np.flatnonzero(~(figures[1] >= min(_ENOUGH_DRAWS, len(rows.coefficients) / 4)))
    if len(doubtful):
        positions, sets = merge_rows(rows.specification)
        own = sets[np.searchsorted(np.flatnonzero(rows.likelihood.observed), held[doubtful])]
        distinct, copies = np.unique(own, return_inverse=True)
        integrated, plain = Integrator(rows, positions).predict(distinct)[:, copies], figures[1, doubtful]
        better = np.isfinite(integrated[0]) & ~(plain > np.maximum(integrated[1], _TOO_FEW_DRAWS))
        figures[:, doubtful[better]] = integrated[:, better]
    return figures
