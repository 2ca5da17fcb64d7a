"""Each region's relative risk, crude or directly standardised."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Mask
from gcstan.errors import ModelError
from gcstan.results.covariates import covariates, partners
from gcstan.results.effects import EVENT_RATES, effect_draws, maps_among, term_or_only_map
from gcstan.results.estimate import Chance, Estimate
from gcstan.results.quantities import is_log_linear
from gcstan.results.rows import RowDraws
from gcstan.results.strata import place_columns, standard_population, strata_columns
from gcstan.results.subgroups import By, Subgroups, combinations_of, listed, names_in, subgroups
from gcstan.results.tables import number
from gcstan.results.totals import Weighted, totals
from gcstan.terms.base import Term
from gcstan.terms.linear import NotEstimable

# Standardising predicts every region in every stratum, up to about this many rows or four times the table's.
# Beyond that the strata are sampled, which changes nothing unless they interact with the regions.
_MOST_ROWS, _FEWEST_STRATA = 20_000, 8


def relative_risk(
    rows: RowDraws,
    label: str | None,
    *,
    by: By | None,
    kind: str,
    threshold: float,
    baseline: float | None,
    adjust: str | Sequence[str] | None,
) -> Estimate:
    if kind not in ("total", "residual"):
        raise ModelError(f"Unknown kind of relative risk {kind!r}. The kinds are total, residual.")
    chance = Chance("p_exceed", number("The threshold", threshold, positive=True))
    baseline = None if baseline is None else number("The baseline", baseline, positive=True)
    spec, exposed = rows.specification, rows.exposed()
    if kind == "residual":
        if not (baseline is None and adjust is None and by is None):
            raise ModelError("A baseline, adjust and by apply to the total relative risk only.")
        return _residual(exposed, term_or_only_map(spec, label), chance)
    if by is None:
        term = term_or_only_map(spec, label)
        groups, own = _regions(term, exposed.data), list(place_columns(term))
        if groups is None:
            raise ModelError(
                f"{term.label} does not divide the rows into regions or levels; use by= or kind='residual'."
            )
        places = groups.codes
    else:
        # What belongs to a region is part of its risk, also in a table by year.
        maps = maps_among(spec.predictors[0].terms) if label is None else [term_or_only_map(spec, label)]
        regions = [column for term in maps for column in place_columns(term)]
        groups, own = subgroups(rows.data, by).of_rows(~rows.empty), [*names_in(by), *regions]
        places = combinations_of([groups.codes, *(exposed.data[c] for c in regions)], len(groups.codes))[1]
    strata = strata_columns(spec, exposed.data, own, places, None if adjust is None else listed(adjust))
    fitted = totals([Weighted(exposed, _weights(exposed, groups))], groups)
    risks = _total_risks(exposed, groups, fitted, strata, baseline)
    note = f"standardised for {', '.join(strata)}" if strata else ""
    return Estimate.of(
        risks, groups.labels, chance=chance, note=note, beside=_counts(exposed, groups, fitted, risks)
    )


def _residual(rows: RowDraws, term: Term, chance: Chance) -> Estimate:
    spec = rows.specification
    if term not in spec.predictors[0].terms:
        raise ModelError(f"{term.label} is not part of the rate, so it has no residual relative risk.")
    index, effects = effect_draws(spec, rows.draws, term)
    risks, groups, beside = np.exp(effects, out=effects), _regions(term, rows.data), {}
    if groups is not None:
        beside = _counts(rows, groups, totals([Weighted(rows, _weights(rows, groups))], groups), risks)
    note = EVENT_RATES if spec.likelihood.family.models_rate else ""
    return Estimate.of(risks, index, chance=chance, note=note, beside=beside)


def _has_counts(rows: RowDraws, groups: Subgroups) -> Mask:
    return groups.sums(rows.likelihood.weights * rows.likelihood.observed) > 0


def _weights(rows: RowDraws, groups: Subgroups) -> Floats:
    """Rows that are only to be predicted count just in a region that has no others."""
    return rows.likelihood.weights * (rows.likelihood.observed | ~_has_counts(rows, groups)[groups.codes])


def _counts(rows: RowDraws, groups: Subgroups, fitted: Floats, risks: Floats) -> dict[str, Floats]:
    """The cases seen, unless some are censored, and those expected at a risk of 1. It spoils ``fitted``."""
    likelihood = rows.likelihood
    counts = np.where(likelihood.censored, np.nan, likelihood.low)
    seen = groups.sums(
        np.where(likelihood.observed & (likelihood.weights > 0), likelihood.weights * counts, 0)
    )
    expected = np.divide(fitted, risks, out=fitted).mean(axis=0)
    return {
        "observed": np.where(_has_counts(rows, groups), seen, np.nan),
        "expected": np.where(expected > 0, expected, np.nan),
    }


def _total_risks(
    rows: RowDraws, groups: Subgroups, fitted: Floats, strata: list[str], baseline: float | None
) -> Floats:
    """Draws × regions of the expected count per unit of exposure, over the baseline; NaN without rows."""
    has_counts, weights = _has_counts(rows, groups), _weights(rows, groups)
    exposure, overall = groups.divisors(weights * np.exp(rows.offsets["mean"])), fitted @ has_counts
    if strata:
        fitted = _standardised_totals(rows, groups, weights, strata)
        # The regions together keep their fitted total, so a baseline means what it does for crude risks.
        fitted *= (overall / (fitted @ has_counts))[:, None]
    if baseline is None:
        baseline = float(overall.mean() / exposure[has_counts].sum())
    return fitted / (baseline * exposure)


def _standardised_totals(rows: RowDraws, groups: Subgroups, weights: Floats, strata: list[str]) -> Floats:
    """In proportion to each region's total, had it the strata's shares of all the counts' exposure."""
    spec, exposure = rows.specification, weights * np.exp(rows.offsets["mean"])
    read = [*(e.columns for e in covariates(spec)), *(term.columns for term in spec.terms)]
    others = sorted({column for columns in read for column in columns} - set(strata))
    firsts, cells = combinations_of([groups.codes, *(rows.data[c] for c in others)], len(weights))
    replicates = np.bincount(cells, weights)
    most = max(max(_MOST_ROWS, 4 * len(cells)) // len(firsts), _FEWEST_STRATA)
    if is_log_linear(rows, "mean") and not partners(spec, strata):
        # A stratum multiplies all the regions alike, so any one gives their proportions.
        most = 1
    examples, shares = standard_population(rows.data[strata], exposure * rows.likelihood.observed, most)
    kept = np.flatnonzero(replicates > 0)
    cell, stratum = np.repeat(kept, len(shares)), np.tile(np.arange(len(shares)), len(kept))
    try:
        crossed = rows.take(firsts[cell]).changed(
            {c: rows.data[c].array.take(examples[stratum]) for c in strata}
        )
    except NotEstimable:
        raise NotEstimable(
            f"Standardising for {', '.join(strata)} needs cells that the fit did not see. "
            "For crude risks, pass adjust=[], or --adjust alone."
        ) from None
    typical = np.log(np.bincount(cells, exposure)[cell] / replicates[cell])
    crossed = replace(crossed, offsets=crossed.offsets | {"mean": typical})
    return totals([Weighted(crossed, replicates[cell] * shares[stratum])], groups.of_rows(firsts[cell]))


def _regions(term: Term, data: pd.DataFrame) -> Subgroups | None:
    """The reported point that each row lies in, if there is one whose design is the row's."""
    index, points = term.effect()
    probe = np.random.default_rng(0).normal(size=term.size)
    signatures, found = points @ probe, term.design(data) @ probe
    order = np.argsort(signatures)
    ordered = signatures[order]
    regions = order[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, found)]
    if np.any(np.diff(ordered) == 0) or not np.allclose(signatures[regions], found, rtol=0, atol=1e-12):
        return None
    return Subgroups(index, regions)
