"""Whether the residuals of successive times or adjoining regions are alike: Moran's I, and its null.

Leave-one-out residuals are not independent under a right model. A high count raises its neighbours'
predictions, so beside a map or a walk they are negatively correlated, and the usual null does not hold.

Under one posterior draw, the quantile residuals e are independent standard normals, and the terms' effects u
follow their prior. So z = Zu + e/√w is a Gaussian mixed model with a known law, whatever the family. Its
residuals, each cell left out in turn, are those that are tested, and simulating z gives their null.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtr

from gcstan.arrays import Floats, Ints
from gcstan.errors import ModelError, some
from gcstan.inputs.table import TableSource
from gcstan.latent.pattern import Pattern
from gcstan.latent.prior import LatentPrior
from gcstan.latent.system import System
from gcstan.results import neighbours
from gcstan.results.neighbours import Neighbours
from gcstan.results.residuals import Column, normal_scores, transforms
from gcstan.results.rows import RowDraws, stretches

_MOST_OBSERVATIONS, _SIMULATIONS, _FEWEST_PAIRS = 40_000, 300, 8
# Counts simulated for each row's information, and the least share of the mean information that a row has.
_REPLICATES, _LEAST_INFORMATION = 4, 1e-4
# The verdict looks at fewer observations, under a few draws. It speaks at so many standard errors, of a
# correlation that is large enough to matter.
_VERDICT_OBSERVATIONS, _VERDICT_DRAWS, _CLEAR, _MATTERS = 10_000, 4, 3.0, 0.1


def autocorrelation(
    rows: RowDraws,
    *,
    time: Column | None = None,
    region: Column | None = None,
    graph: Any = None,
    by: Column | None = None,
    data: TableSource | None = None,
    seed: int,
) -> pd.DataFrame:
    """For each check, Moran's I of the fitted rows' residuals, its null mean and sd, and a two-sided p-value.

    Without ``time``, ``region`` and ``graph``, it checks along every time and map that the model reads. Each
    is checked over all the rows, and within each level of ``by`` or else of the model's regions, groups and
    times. Columns that the model does not read are values, or names in ``data``, the fitted table.
    """
    checks = neighbours.requested(rows.specification, time, region, graph, by, data)
    weights, found = rows.likelihood.weights * rows.likelihood.observed, {}
    for check in checks:
        rng = np.random.default_rng([seed, *b"autocorrelation"])
        drawn = replace(rows, draws=rows.draws.take(rng.integers(len(rows.coefficients), size=1)))
        positions = check.sample(weights, _MOST_OBSERVATIONS, rng)
        cells, pairs = check.cells(positions)
        if pairs.shape[1] < _FEWEST_PAIRS:
            continue
        sums = _left_out(drawn, positions, cells, rng)
        values = _products(sums / np.sqrt(np.mean(sums**2, axis=0)), pairs).mean(axis=1)
        moran, mean, sd = values[0], values[1:].mean(), values[1:].std(ddof=1)
        p_value = 2 * stdtr(_SIMULATIONS - 1, -abs(moran - mean) / sd)
        found[check.kind, check.label] = moran, mean, sd, p_value, pairs.shape[1]
    if not found:
        raise ModelError(
            f"A check needs {_FEWEST_PAIRS} pairs of successive times or adjoining regions with counts, and "
            f"there are fewer along {some(check.label for check in checks)}."
        )
    index = pd.MultiIndex.from_tuples(found, names=["kind", "along"])
    return pd.DataFrame(found.values(), index, ["moran", "expected", "sd", "p_value", "pairs"])


def correlated(rows: RowDraws) -> Iterator[str]:
    """The verdict on the model's own times and maps: the first clear finding in time, and in space.

    It takes the residuals under a few draws, which are independent, so nothing is factorised or simulated.
    """
    rng = np.random.default_rng([rows.draws.seed, *b"correlated"])
    weights, told = rows.likelihood.weights * rows.likelihood.observed, set()
    if not (checks := neighbours.of_model(rows.specification)):
        return
    samples = [check.sample(weights, _VERDICT_OBSERVATIONS, rng) for check in checks]
    together = normal_scores(transforms(rows.thinned(_VERDICT_DRAWS), np.concatenate(samples), rng))
    each = np.split(together, np.cumsum([len(positions) for positions in samples])[:-1], axis=1)
    for check, positions, scores in zip(checks, samples, each, strict=True):
        cells, pairs = check.cells(positions)
        if check.kind in told or pairs.shape[1] < _FEWEST_PAIRS:
            continue
        sums = np.array([np.bincount(cells, own - own.mean()) for own in scores])
        products = _products(sums / np.sqrt(np.bincount(cells)), pairs)
        # Scaled by the products themselves, so that a wrong dispersion or an outlier raises no alarm.
        score = np.mean(products.sum(axis=1) / np.linalg.norm(products, axis=1))
        if score > _CLEAR and products.mean() > _MATTERS:
            told.add(check.kind)
            yield _finding(check, float(products.mean()))


def _finding(check: Neighbours, moran: float) -> str:
    own, strata = check.units.name, check.strata
    if check.kind == "space":
        remedy = f'mrf({own}, model="bym2")' if strata is None else f"spacetime({own}, {strata.name})"
        measure = f"spatially autocorrelated over {check.label} (Moran's I is about {moran:.2f})"
    else:
        measure = f"autocorrelated in time along {check.label} (about {moran:.2f} at lag 1)"
        if strata is None:
            remedy = f"ar1({own})"
        elif strata.graph is None:
            remedy = f"(1 + {own}|{strata.name})"
        else:
            remedy = f"spacetime({strata.name}, {own})"
    return f"The residuals are {measure}, so intervals may be too narrow. Try a term such as {remedy}."


def _products(values: Floats, pairs: Ints) -> Floats:
    """For each row of values by cell, the pairs' products over the variance. Their mean is Moran's I."""
    centred = values - values.mean(axis=1, keepdims=True)
    centred /= centred.std(axis=1, keepdims=True)
    return np.asarray(centred[:, pairs[0]] * centred[:, pairs[1]])


def _left_out(drawn: RowDraws, positions: Ints, cells: Ints, rng: np.random.Generator) -> Floats:
    """Each cell's sum of weighted residuals, for the data and then for each simulation.

    Over its own sd, such a sum is the cell's residual from a fit without it.
    """
    spec, weights = drawn.specification, _information(drawn, positions, rng)
    prior = LatentPrior(spec, None)
    pattern = Pattern(drawn.designs["mean"][positions], prior.linear_positions, prior.penalties)
    system, penalty = System(pattern, prior), prior.weights(drawn.values[0])
    before, after = (system.factorise(penalty, share * weights) for share in (0, 1))
    # Slopes and trends are left at zero. The fit removes them, and their wide priors are not meant literally.
    random = np.zeros((spec.size, 1))
    for _, where, hyperparameters in spec.blocks:
        random[where] = bool(hyperparameters)
    members = sparse.csr_array((weights, (cells, np.arange(len(cells)))))

    def sums(effects: Floats, noise: Floats) -> Floats:
        working = pattern.times(random * effects) + noise / np.sqrt(weights)[:, None]
        gradients = pattern.transposed_times(weights[:, None] * working)
        fitted = np.column_stack([after.solve(gradient) for gradient in gradients.T])
        return np.asarray(members @ (working - pattern.times(fitted))).T

    found = [sums(drawn.coefficients.T, normal_scores(transforms(drawn, positions, rng)).T)]
    for where in stretches(_SIMULATIONS, max(spec.size, len(positions))):
        count = len(range(_SIMULATIONS)[where])
        effects = before.deviations(rng.standard_normal((spec.size, count)))
        found.append(sums(effects, rng.standard_normal((len(positions), count))))
    return np.vstack(found)


def _information(drawn: RowDraws, positions: Ints, rng: np.random.Generator) -> Floats:
    """What each observation tells of its η. It comes from simulated counts, to be independent of e."""
    repeated = np.tile(positions, _REPLICATES)
    likelihood, parameters = drawn.likelihood.take(repeated), drawn.parameters(repeated)
    (counts,) = likelihood.rvs(parameters, rng)
    curvature = replace(likelihood, counts=counts, low=counts, high=counts).derivatives(parameters)[2]
    information = np.abs(curvature).reshape(_REPLICATES, -1).mean(axis=0)
    return np.asarray(information + _LEAST_INFORMATION * information.mean())
