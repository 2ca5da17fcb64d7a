"""Cross-validation by refitting. The terms, graph and priors stay as they are; only responses are hidden."""

import time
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
from gcstan.latent.rows import merge_rows
from gcstan.results.criteria import MOST_REPEATED, unreliable_rows
from gcstan.results.integrated import Integrator
from gcstan.results.rows import RowDraws
from gcstan.results.scores import TOO_FEW_DRAWS, CrossValidation, held_out, warn_of_outliers
from gcstan.results.subgroups import per_row
from gcstan.results.summary import summary
from gcstan.results.tables import PROB
from gcstan.results.verdicts import convergence
from gcstan.specification import Specification
from gcstan.tasks import Failure, run_tasks

# A log density that rests on fewer effective draws is integrated.
_ENOUGH_DRAWS = 100
# Starting processes and sending them the model pays only if the folds take longer than this.
_QUICK_SECONDS = 5.0


@dataclass(frozen=True)
class Fold:
    label: object
    positions: Ints
    # How many of each row's observations are held out.
    weights: Floats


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
        mask = per_row(spec.data, hold_out, "hold_out")
        if not pd.api.types.is_bool_dtype(mask):
            raise DataError("hold_out must be True or False for each row, such as data['year'] > 2020.")
        made = [_fold("hold-out", weights * mask.to_numpy(dtype=bool))]
    elif by is not None:
        made = _grouped(per_row(spec.data, by, "by"), weights, folds, np.random.default_rng(seed))
    else:
        made = _random(weights, 10 if folds is None else folds, np.random.default_rng(seed))
    if not all(0 < fold.weights.sum() < weights.sum() for fold in made):
        raise DataError("Cross-validation must hold out some of the observed counts, and not all of them.")
    return made


def cross_validate(
    spec: Specification,
    folds: list[Fold],
    method: str,
    settings: Settings,
    workers: int | None,
    cluster: Any,
    prob: float,
) -> CrossValidation:
    rows = _refit_all(spec, folds, method, settings, workers, cluster, prob)
    rows = rows.set_axis(spec.data.index[rows.index])
    warn_of_outliers(rows.index[rows["unreliable"]])
    return CrossValidation(rows, prob)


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
    spec: Specification,
    folds: list[Fold],
    method: str,
    settings: Settings,
    workers: int | None,
    cluster: Any,
    prob: float = PROB,
) -> pd.DataFrame:
    """Every fold's held-out rows, indexed and sorted by position."""
    engines.check(spec, method, settings)
    engine, tables = engines.named(method), {}

    def run(numbers: range, workers: int | None) -> None:
        own = replace(settings, cores=None if workers == 1 or len(folds) == 1 else 1)
        refit = partial(_refit, spec, folds, method, own, prob)
        with closing(run_tasks(refit, numbers, workers=workers, cluster=cluster)) as results:
            for number, held in results:
                if isinstance(held, Failure):
                    raise FitError(f"The refit without {some([folds[number].label])} failed. {held.message}")
                tables[number] = held

    if workers is None and cluster is None and engine.can_be_quick:
        # An engine that can be quick shows with the first fold whether it is. The results are the same.
        start = time.perf_counter()
        run(range(1), 1)
        workers = 1 if (time.perf_counter() - start) * (len(folds) - 1) < _QUICK_SECONDS else None
    run(range(len(tables), len(folds)), workers)
    if doubtful := [fold.label for i, fold in enumerate(folds) if not tables[i]["trustworthy"].all()]:
        message = f"The refits without {some(doubtful)} failed their checks. {engine.remedy}"
        warnings.warn(message, GcstanWarning, 4)
    return pd.concat(tables[i] for i in range(len(folds))).sort_index(kind="stable")


def _refit(
    spec: Specification, folds: list[Fold], method: str, settings: Settings, prob: float, number: int
) -> pd.DataFrame:
    fold, kept = folds[number], np.array(spec.likelihood.weights)
    kept[fold.positions] -= fold.weights
    weighted = spec.with_likelihood(spec.likelihood.reweighted(kept))
    seeded = replace(settings, seed=(settings.seed + number + 1) % 2**31)
    draws = engines.run(weighted.without(kept <= 0), method, seeded)
    rows = RowDraws.fitted(weighted, draws)
    held, effective = held_out(rows.take(fold.positions), prob, sum(len(own.positions) for own in folds))
    log_density, effective = _integrated(rows, fold.positions, np.array([held["log_density"], effective]))
    held.insert(0, "fold", [fold.label] * len(held))
    return held.set_axis(fold.positions).assign(
        log_density=log_density,
        pit_high=np.minimum(held["pit_low"].to_numpy() + np.exp(log_density), 1),
        weight=fold.weights,
        unreliable=~(effective >= TOO_FEW_DRAWS),
        trustworthy=convergence(draws, summary(spec, draws))[0],
    )


def _integrated(rows: RowDraws, held: Ints, figures: Floats) -> Floats:
    """Improve on the held-out counts' log predictive densities, and the effective draws behind them.

    The mean over draws misses a count whose likelihood peaks where few draws fall. There η is integrated out.
    """
    doubtful = np.flatnonzero(~(figures[1] >= min(_ENOUGH_DRAWS, len(rows.coefficients) / 4)))
    if len(doubtful):
        positions, sets = merge_rows(rows.specification)
        own = sets[np.searchsorted(np.flatnonzero(rows.likelihood.observed), held[doubtful])]
        distinct, copies = np.unique(own, return_inverse=True)
        integrated, plain = Integrator(rows, positions).predict(distinct)[:, copies], figures[1, doubtful]
        better = np.isfinite(integrated[0]) & ~(plain > np.maximum(integrated[1], TOO_FEW_DRAWS))
        figures[:, doubtful[better]] = integrated[:, better]
    return figures
