"""Effects as people report them: terms, relative risks and rate ratios."""

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Draws
from gcstan.errors import ModelError, some
from gcstan.results.rows import Rows, combine, stretches
from gcstan.results.summary import linear_draws
from gcstan.results.tables import pooled, table
from gcstan.specification import Specification
from gcstan.terms.base import Term


def find_term(spec: Specification, label: str) -> Term:
    """By its label. Spaces and the brackets round a group term are optional."""
    wanted = str(label).replace(" ", "")
    exact = [term for term in spec.terms if term.label == label]
    near = [t for t in spec.terms if wanted in (bare := t.label.replace(" ", ""), f"({bare})")]
    if exact or len(near) == 1:
        return (exact or near)[0]
    known = f"Its terms are {some((t.label for t in spec.terms), 20)}" if spec.terms else "It has none"
    raise ModelError(f"The model has no term {label!r}. {known}; linear coefficients are in the summary.")


def effect_draws(spec: Specification, draws: Draws, term: Term) -> tuple[pd.Index, Floats]:
    """The term's regions, levels or grid points, and draws × those."""
    index, design = term.effect()
    return index, combine(sparse.csr_array(design), pooled(draws.coefficients)[:, spec.slices[term.label]])


def effect(spec: Specification, draws: Draws, term: Term) -> pd.DataFrame:
    index, design = term.effect()
    design, coefficients = sparse.csr_array(design), pooled(draws.coefficients)[:, spec.slices[term.label]]
    parts = []
    for where in stretches(len(index), len(coefficients)):
        values = combine(design[where], coefficients)
        parts.append(table(values, index[where]).assign(p_positive=np.mean(values > 0, axis=0)))
    return pd.concat(parts)


def rate_ratios(spec: Specification, draws: Draws) -> pd.DataFrame:
    slopes = linear_draws(spec, draws, spec.predictors[0])
    slopes.pop("Intercept", None)
    if not slopes:
        raise ModelError("The model has no linear slopes, so it has no rate ratios.")
    ratios = np.exp(pooled(np.stack(list(slopes.values()), axis=-1)))
    return table(ratios, pd.Index(list(slopes), name="parameter")).assign(
        p_exceed=np.mean(ratios > 1, axis=0)
    )


def relative_risk(
    rows: Rows, label: str | None, *, kind: str, threshold: float, baseline: float | None
) -> pd.DataFrame:
    if kind not in ("total", "residual"):
        raise ModelError(f"Unknown kind of relative risk {kind!r}. The kinds are total, residual.")
    if not (threshold > 0 and (baseline is None or baseline > 0)):
        raise ModelError("The threshold and the baseline of a relative risk must be positive.")
    if kind == "residual" and baseline is not None:
        raise ModelError("A baseline applies to the total relative risk only.")
    spec = rows.specification
    term = only_map(spec) if label is None else find_term(spec, label)
    if kind == "total":
        index, risks = _total_risks(rows, term, baseline)
    elif term in spec.predictors[0].terms:
        index, effects = effect_draws(spec, rows.draws, term)
        risks = np.exp(effects)
    else:
        raise ModelError(f"{term.label} is not part of the rate, so it has no residual relative risk.")
    exceedance = np.where(np.isnan(risks[0]), np.nan, np.mean(risks > threshold, axis=0))
    return table(risks, index).assign(p_exceed=exceedance)


def only_map(spec: Specification) -> Term:
    terms = spec.predictors[0].terms
    maps = [t for t in terms if t.layout == "map"] or [t for t in terms if t.layout == "map over time"]
    if len(maps) != 1:
        raise ModelError(
            f"The model has {len(maps) or 'no'} spatial terms. Name the term whose regions you want."
        )
    return maps[0]


def _total_risks(rows: Rows, term: Term, baseline: float | None) -> tuple[pd.Index, Floats]:
    """Each region's expected count per unit of exposure, over the baseline; NaN where it has no rows."""
    index, regions = _regions(term, rows.data)
    weights = rows.likelihood.weights
    positions, sets = rows.distinct
    members = sparse.csr_array((weights, (sets, regions)), (len(positions), len(index)))
    totals = np.zeros((len(index), len(rows.coefficients)))
    for where, likelihood, parameters in rows.chunks(positions):
        touched = np.unique(members[where].indices)
        totals[touched] += members[where][:, touched].T @ likelihood.mean(parameters).T
    exposure = np.bincount(regions, weights * np.exp(rows.offsets["mean"]), len(index))
    if baseline is None:
        baseline = float(totals.sum(axis=0).mean() / exposure.sum())
    return index, totals.T / np.where(exposure > 0, baseline * exposure, np.nan)


def _regions(term: Term, data: pd.DataFrame) -> tuple[pd.Index, Ints]:
    """The reported point that each row lies in: the one whose design is the row's."""
    index, points = term.effect()
    probe = np.random.default_rng(0).normal(size=term.size)
    signatures, found = points @ probe, term.design(data) @ probe
    order = np.argsort(signatures)
    ordered = signatures[order]
    regions = order[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, found)]
    if np.any(np.diff(ordered) == 0) or not np.allclose(signatures[regions], found, rtol=0, atol=1e-12):
        raise ModelError(
            f"{term.label} does not divide the rows into regions or levels; use kind='residual'."
        )
    return index, regions
