"""Estimates and criteria under a grid of priors, at little more than the cost of one fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gcstan import engines
from gcstan.arrays import Floats
from gcstan.engines.draws import Draws, Settings
from gcstan.engines.laplace import Posteriors, checks, hyperpriors
from gcstan.engines.laplace.pool import resample
from gcstan.errors import FitError, ModelError
from gcstan.formula.build import with_priors
from gcstan.priors.base import Prior
from gcstan.priors.spelling import parse_prior
from gcstan.results.criteria import criteria
from gcstan.results.fit import Fit
from gcstan.results.pareto import smoothed_weights
from gcstan.results.summary import parameter_draws
from gcstan.results.tables import COLUMNS, describe, pooled
from gcstan.specification import Specification

# Table 2 of the GCSA paper.
PAPER_GRID = {
    "alpha": (
        "PCDispersion(1)",
        "PCDispersion(3)",
        "PCDispersion(5)",
        "Gamma(1, 1)",
        "Gamma(1, 0.005)",
        "Gamma(10, 10)",
    ),
    "sd": (
        "PCScale(1, 0.01)",
        "HalfCauchy(0.022)",
        "UniformPrecision(1, 1000)",
        "GammaPrecision(1, 0.005)",
        "GammaPrecision(0.01, 0.01)",
        "GammaPrecision(0.001, 0.001)",
    ),
}
MOST_COMBINATIONS = 1000
# Draws behind each row's estimates.
DRAWS = 2000
# Reweighted draws must keep this share of their effective number, and have a Pareto k below this.
LEAST_SHARE = 0.3
LARGEST_SHAPE = 0.5


class _Row(NamedTuple):
    parameters: dict[str, Floats]
    criteria: pd.Series
    log_marginal_likelihood: float
    source: str
    problems: tuple[str, ...]


def sensitivity(
    spec: Specification, draws: Draws, priors: Mapping[str, Sequence[Prior | str]] | None = None
) -> pd.DataFrame:
    """One row for each combination of ``priors``, indexed by their spellings.

    Each parameter has its mean under its own label, then ``LABEL.sd``, ``LABEL.q2.5``, ``LABEL.q50`` and
    ``LABEL.q97.5``. The criteria follow, then ``source``, which says how the row was obtained, and
    ``problems``, which is empty if the row can be trusted.
    """
    grid = _grid(spec, priors)
    combinations = list(product(*grid.values()))
    specs = [with_priors(spec, dict(zip(grid, chosen, strict=True))) for chosen in combinations]
    settings = Settings(seed=draws.seed)
    rows = {}
    if checks.refusal(spec) is None:
        rows = dict(_laplace_rows(specs, settings, exact_to_hand=draws.markov))
    table = [
        _flatten(rows.get(i) or _reweighted(spec, draws, other) or _refitted(other, draws.method, settings))
        for i, other in enumerate(specs)
    ]
    spellings = [tuple(map(repr, chosen)) for chosen in combinations]
    return pd.DataFrame(table, pd.MultiIndex.from_tuples(spellings, names=[f"prior({key})" for key in grid]))


def _grid(spec: Specification, priors: Mapping[str, Sequence[Prior | str]] | None) -> dict[str, list[Prior]]:
    if priors is None:
        roles = {own.role for term in spec.terms for own in term.hyperparameters}
        if spec.dispersion is not None and spec.dispersion.role == "alpha":
            roles.add("alpha")
        priors = {role: spellings for role, spellings in PAPER_GRID.items() if role in roles}
        if not priors:
            raise ModelError("This model has no α and no scale, so name the priors to vary.")
    if not isinstance(priors, Mapping) or not priors:
        raise ModelError(
            'Give the priors to vary by label, such as {"alpha": ["Gamma(1, 1)", "Gamma(10, 10)"]}.'
        )
    grid = {}
    for label, choices in priors.items():
        listed: list[Any] = (
            list(choices) if np.iterable(choices) and not isinstance(choices, str) else [choices]
        )
        if not listed:
            raise ModelError(f"The list of priors for {label!r} is empty.")
        grid[label] = [parse_prior(choice) for choice in listed]
    count = np.prod([len(choices) for choices in grid.values()], dtype=float)
    if count > MOST_COMBINATIONS:
        raise ModelError(f"That is {count:,.0f} combinations of priors; the most is {MOST_COMBINATIONS:,}.")
    return grid


def coefficient_priors(spec: Specification) -> str:
    return repr([(predictor.linear.priors, predictor.linear.shrinkage) for predictor in spec.predictors])


def _laplace_rows(
    specs: list[Specification], settings: Settings, *, exact_to_hand: bool
) -> Iterator[tuple[int, _Row]]:
    """One survey for each choice of the coefficients' priors. Doubtful rows are left to an exact engine."""
    groups: dict[str, list[int]] = {}
    for position, spec in enumerate(specs):
        if not exact_to_hand or checks.refusal(spec) is None:
            groups.setdefault(coefficient_priors(spec), []).append(position)
    for positions in groups.values():
        try:
            posteriors = Posteriors(specs[positions[0]], [hyperpriors(specs[i]) for i in positions], settings)
        except FitError:
            if exact_to_hand:
                continue
            raise
        for target, position in enumerate(positions):
            row = _laplace_row(posteriors, target)
            if not (exact_to_hand and row.problems):
                yield position, row


def _laplace_row(posteriors: Posteriors, target: int) -> _Row:
    """No joint draws are needed: the table holds only marginals, and the criteria only the means."""
    spec, averages, seed = posteriors.spec, posteriors.averages, posteriors.settings.seed
    rng = np.random.default_rng(seed)
    chosen = averages.resample(target, DRAWS, rng)
    means, sds = averages.linear_moments
    normals = rng.permutation(ndtri((np.arange(DRAWS) + 0.5) / DRAWS))
    reported = means[chosen] + sds[chosen] * normals[:, None]
    # The linear coefficients come first, so draws that end after them serve for the parameters.
    linear = np.linalg.solve(spec.predictors[0].linear.to_reported, reported.T).T
    marginals = Draws("laplace", seed, linear[None], averages.values[chosen][None], False, {}, {}, {})
    centre = replace(marginals, coefficients=averages.coefficient_means[target][None, None])
    return _Row(
        parameter_draws(spec, marginals),
        criteria(spec, centre, averages.pointwise(target, pit=False)),
        float(averages.survey.pool.log_evidence[target]),
        "laplace",
        checks.problems(posteriors.checks.measures(target)),
    )


def _reweighted(spec: Specification, draws: Draws, other: Specification) -> _Row | None:
    """The fit's own draws, resampled by the ratio of the priors, if they cover the other posterior."""
    if coefficient_priors(spec) != coefficient_priors(other):
        return None
    values = pooled(draws.hyperparameters)
    log_ratios = np.zeros(len(values))
    for column, old, new in zip(values.T, hyperpriors(spec), hyperpriors(other), strict=True):
        if new.support[0] < old.support[0] or new.support[1] > old.support[1]:
            return None
        log_ratios += new.logpdf(column) - old.logpdf(column)
    if not np.isfinite(log_ratios.max()):
        return None
    weights, shape = (array.ravel() for array in smoothed_weights(log_ratios[:, None]))
    if not (shape[0] < LARGEST_SHAPE and LEAST_SHARE * len(weights) * (weights @ weights) < 1):
        return None
    chosen = resample(weights, len(weights), np.random.default_rng(draws.seed))
    coefficients = pooled(draws.coefficients)[chosen][None]
    resampled = replace(
        draws, coefficients=coefficients, hyperparameters=values[chosen][None], pointwise=None
    )
    return _from_fit(Fit(other, resampled), "reweighted", Fit(spec, draws))


def _refitted(spec: Specification, method: str, settings: Settings) -> _Row:
    fit = Fit(spec, engines.run(spec, method, settings))
    return _from_fit(fit, "refitted", fit)


def _from_fit(fit: Fit, source: str, judged: Fit) -> _Row:
    problems = () if judged.trustworthy else (judged.verdicts.convergence,)
    return _Row(parameter_draws(fit.specification, fit.draws), fit.criteria(), np.nan, source, problems)


def _flatten(row: _Row) -> dict[str, float | str]:
    names = [label if name == "mean" else f"{label}.{name}" for label in row.parameters for name in COLUMNS]
    estimates = describe(pooled(np.stack(list(row.parameters.values()), axis=-1)))
    return {
        **dict(zip(names, estimates.ravel(), strict=True)),
        **row.criteria.to_dict(),
        "log_marginal_likelihood": row.log_marginal_likelihood,
        "source": row.source,
        "problems": " ".join(row.problems),
    }
