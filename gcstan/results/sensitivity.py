"""Estimates and criteria under a grid of priors, at little more than the cost of one fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gcstan import engines
from gcstan.engines.draws import Draws, Settings, resample
from gcstan.errors import ModelError
from gcstan.formula.build import with_priors
from gcstan.priors.grid import Choices, PriorGrid, spelt
from gcstan.results.criteria import criteria, warn_if_unreliable
from gcstan.results.pareto import smoothed_weights
from gcstan.results.pointwise import from_draws
from gcstan.results.rows import RowDraws
from gcstan.results.summary import parameter_draws, summary
from gcstan.results.tables import PROB, estimates, pooled
from gcstan.results.verdicts import convergence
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
# For a family's own parameter, by its role.
_FAMILY_GRIDS = {
    "alpha": PAPER_GRID["alpha"],
    "excess": ("PCExcess(1)", "PCExcess(3)", "PCExcess(0.3)", "Gamma(1, 1)", "Gamma(1, 0.005)"),
}
MOST_COMBINATIONS = 1000
# Draws behind each row's estimates.
DRAWS = 2000
# Reweighted draws must keep this share of their effective number, and have a Pareto k below this.
LEAST_SHARE = 0.3
LARGEST_SHAPE = 0.5


type _Row = dict[str, float | str]


def sensitivity(
    spec: Specification, draws: Draws, priors: Choices | None = None, prob: float = PROB
) -> pd.DataFrame:
    """One row for each combination of ``priors``, indexed by their spellings.

    Each parameter has its mean under its own label, then ``LABEL.sd``, ``LABEL.q2.5``, ``LABEL.q50`` and
    ``LABEL.q97.5``. The criteria follow, then ``source``, which says how the row was obtained, and
    ``problems``, which is empty if the row can be trusted.
    """
    index, specs = variants(spec, priors)
    rows = {}
    for position, marginals, means in engines.quick_marginals(spec, specs, Settings(seed=draws.seed), DRAWS):
        # Doubtful rows are left to Markov chains, if those are to hand.
        if not (draws.markov and marginals.problems):
            assert marginals.pointwise is not None
            scores = criteria(spec, replace(marginals, coefficients=means[None, None]), marginals.pointwise)
            rows[position] = _row(
                spec, marginals, scores, marginals.method, " ".join(marginals.problems), prob
            )
    return pd.DataFrame(
        [rows.get(i) or _from_draws(spec, draws, other, prob) for i, other in enumerate(specs)], index
    )


def variants(spec: Specification, priors: Choices | None) -> tuple[pd.MultiIndex, list[Specification]]:
    """The spellings of each combination of priors, by default the paper's, and the model under it."""
    if priors is None:
        own = spec.dispersion
        priors = {own.label: _FAMILY_GRIDS[own.role]} if own and own.role in _FAMILY_GRIDS else {}
        if any(each.role == "sd" for term in spec.terms for each in term.hyperparameters):
            priors = {**priors, "sd": PAPER_GRID["sd"]}
        if not priors:
            raise ModelError("This model has no α and no scale, so name the priors to vary.")
    grid = PriorGrid(priors)
    if not priors:
        raise ModelError('Give the priors to vary by label, such as {"alpha": ["Gamma(1, 1)"]}.')
    if grid.size > MOST_COMBINATIONS:
        raise ModelError(f"That is {grid.size:,} combinations of priors; the most is {MOST_COMBINATIONS:,}.")
    combinations = grid.combinations()
    index = pd.MultiIndex.from_frame(pd.DataFrame(map(spelt, combinations)))
    return index, [with_priors(spec, combination) for combination in combinations]


def _from_draws(spec: Specification, draws: Draws, other: Specification, prob: float) -> _Row:
    """By reweighting the fit's draws, which then answer for the row, or else by fitting again."""
    source, own = "reweighted", _reweighted(spec, draws, other)
    if own is None:
        source, own = "refitted", engines.run(other, draws.method, Settings(seed=draws.seed))
        draws = own
    trustworthy, verdict = convergence(draws, summary(spec, draws))
    pointwise = own.pointwise or from_draws(RowDraws.fitted(other, own), pit=False)
    warn_if_unreliable(other, pointwise)
    return _row(other, own, criteria(other, own, pointwise), source, "" if trustworthy else verdict, prob)


def _reweighted(spec: Specification, draws: Draws, other: Specification) -> Draws | None:
    """The fit's own draws, resampled by the ratio of the priors, if they cover the other posterior."""
    if _coefficient_priors(spec) != _coefficient_priors(other):
        return None
    values = pooled(draws.hyperparameters)
    log_ratios = np.zeros(len(values))
    for column, old, new in zip(values.T, spec.hyperparameters, other.hyperparameters, strict=True):
        if new.prior.support[0] < old.prior.support[0] or new.prior.support[1] > old.prior.support[1]:
            return None
        log_ratios += new.prior.logpdf(column) - old.prior.logpdf(column)
    if not np.isfinite(log_ratios.max()):
        return None
    weights, shape = (array.ravel() for array in smoothed_weights(log_ratios[:, None]))
    if not (shape[0] < LARGEST_SHAPE and LEAST_SHARE * len(weights) * (weights @ weights) < 1):
        return None
    return draws.take(resample(weights, len(weights), np.random.default_rng(draws.seed)))


def _coefficient_priors(spec: Specification) -> str:
    return repr([(predictor.linear.priors, predictor.linear.shrinkage) for predictor in spec.predictors])


def _row(
    spec: Specification, draws: Draws, scores: pd.Series, source: str, problems: str, prob: float
) -> _Row:
    found = estimates(parameter_draws(spec, draws), prob)
    names = [label if name == "mean" else f"{label}.{name}" for label in found.index for name in found]
    return {
        **dict(zip(names, found.to_numpy().ravel(), strict=True)),
        **scores.to_dict(),
        "log_marginal_likelihood": draws.facts.get("log_marginal_likelihood", np.nan),
        "source": source,
        "problems": problems,
    }
