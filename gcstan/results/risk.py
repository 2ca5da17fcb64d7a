"""Each region's relative risk, crude or directly standardised."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints
from gcstan.errors import ModelError
from gcstan.results.covariates import covariates
from gcstan.results.effects import EVENT_RATES, effect_draws, term_or_only_map
from gcstan.results.rows import RowDraws
from gcstan.results.strata import standard_population, strata_columns
from gcstan.results.tables import noted, table
from gcstan.terms.base import Term
from gcstan.terms.linear import NotEstimable

# Standardising predicts every region in every stratum, up to about this many rows or four times the table's.
# Beyond that the strata are sampled, which changes nothing unless they interact with the regions.
_MOST_ROWS, _FEWEST_STRATA = 20_000, 8


def relative_risk(
    rows: RowDraws,
    label: str | None,
    *,
    kind: str,
    threshold: float,
    baseline: float | None,
    adjust: Sequence[str] | None,
) -> pd.DataFrame:
    if kind not in ("total", "residual"):
        raise ModelError(f"Unknown kind of relative risk {kind!r}. The kinds are total, residual.")
    if not (threshold > 0 and (baseline is None or baseline > 0)):
        raise ModelError("The threshold and the baseline of a relative risk must be positive.")
    if kind == "residual" and (baseline is not None or adjust is not None):
        raise ModelError("A baseline and adjust apply to the total relative risk only.")
    spec = rows.specification
    term = term_or_only_map(spec, label)
    if kind == "total":
        index, regions = _regions(term, rows.data)
        strata = strata_columns(spec, rows.data, term, regions, adjust)
        risks = _total_risks(rows, regions, len(index), strata, baseline)
        note = f"standardised for {', '.join(strata)}" if strata else ""
    elif term in spec.predictors[0].terms:
        index, effects = effect_draws(spec, rows.draws, term)
        risks, note = np.exp(effects), EVENT_RATES if spec.likelihood.family.models_rate else ""
    else:
        raise ModelError(f"{term.label} is not part of the rate, so it has no residual relative risk.")
    exceedance = np.where(np.isnan(risks[0]), np.nan, np.mean(risks > threshold, axis=0))
    return noted(table(risks, index).assign(p_exceed=exceedance), note)


def _total_risks(
    rows: RowDraws, regions: Ints, size: int, strata: list[str], baseline: float | None
) -> Floats:
    """Draws × regions of the expected count per unit of exposure, over the baseline; NaN without rows."""
    observed = rows.likelihood.observed
    # Rows that are only to be predicted count just in a region that has no others.
    has_counts = np.bincount(regions, rows.likelihood.weights * observed, size) > 0
    weights = rows.likelihood.weights * (observed | ~has_counts[regions])
    exposure = np.bincount(regions, weights * np.exp(rows.offsets["mean"]), size)
    totals = rows.totals(weights, regions, size)
    overall = totals[:, has_counts].sum(axis=1, keepdims=True)
    if strata:
        totals = _standardised_totals(rows, regions, weights, size, strata)
        # The regions together keep their fitted total, so a baseline means what it does for crude risks.
        totals *= overall / totals[:, has_counts].sum(axis=1, keepdims=True)
    if baseline is None:
        baseline = float(overall.mean() / exposure[has_counts].sum())
    return np.asarray(totals / np.where(exposure > 0, baseline * exposure, np.nan))


def _standardised_totals(
    rows: RowDraws, regions: Ints, weights: Floats, size: int, strata: list[str]
) -> Floats:
    """Each region's total, if its exposure were shared among the strata as that of all the counts is."""
    spec, exposure = rows.specification, weights * np.exp(rows.offsets["mean"])
    read = [*(e.columns for e in covariates(spec)), *(term.columns for term in spec.terms)]
    others = sorted({column for columns in read for column in columns} - set(strata))
    cells = rows.data.groupby(others, sort=False).ngroup().to_numpy()
    firsts, replicates = np.unique(cells, return_index=True)[1], np.bincount(cells, weights)
    most = max(max(_MOST_ROWS, 4 * len(cells)) // len(firsts), _FEWEST_STRATA)
    examples, shares = standard_population(rows.data[strata], exposure * rows.likelihood.observed, most)
    kept = np.flatnonzero(replicates > 0)
    cell, stratum = np.repeat(kept, len(shares)), np.tile(np.arange(len(shares)), len(kept))
    data = rows.data.iloc[firsts[cell]].copy()
    for column in strata:
        data[column] = rows.data[column].array.take(examples[stratum])
    try:
        crossed = RowDraws.of(spec, rows.draws, data, rows.likelihood.take(firsts[cell]))
    except NotEstimable:
        raise NotEstimable(
            f"Standardising for {', '.join(strata)} needs cells that the fit did not see. "
            "For crude risks, pass adjust=[], or --adjust alone."
        ) from None
    typical = np.log(np.bincount(cells, exposure)[cell] / replicates[cell])
    crossed = replace(crossed, offsets=crossed.offsets | {"mean": typical})
    return crossed.totals(replicates[cell] * shares[stratum], regions[firsts[cell]], size)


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
