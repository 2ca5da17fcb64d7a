"""Effects as people report them: terms and rate ratios."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats
from gcstan.engines.draws import Draws
from gcstan.errors import ModelError, some
from gcstan.results.rows import combine, stretches
from gcstan.results.summary import linear_draws
from gcstan.results.tables import estimates, noted, pooled, table
from gcstan.specification import Specification
from gcstan.terms.base import Term

EVENT_RATES = "ratios of event rates, not of expected counts"


def find_term(spec: Specification, label: str) -> Term:
    """By its label. Spaces and the brackets round a group term are optional."""
    wanted = str(label).replace(" ", "")
    exact = [term for term in spec.terms if term.label == label]
    near = [t for t in spec.terms if wanted in (bare := t.label.replace(" ", ""), f"({bare})")]
    if exact or len(near) == 1:
        return (exact or near)[0]
    known = f"Its terms are {some((t.label for t in spec.terms), 20)}" if spec.terms else "It has none"
    raise ModelError(f"The model has no term {label!r}. {known}; linear coefficients are in the summary.")


def maps_among(terms: Sequence[Term]) -> list[Term]:
    """The maps, or if there are none, the maps over time."""
    return [t for t in terms if t.layout == "map"] or [t for t in terms if t.layout == "map over time"]


def term_or_only_map(spec: Specification, label: str | None) -> Term:
    if label is not None:
        return find_term(spec, label)
    maps = maps_among(spec.predictors[0].terms)
    if len(maps) != 1:
        raise ModelError(
            f"The model has {len(maps) or 'no'} spatial terms. Name the term whose regions you want."
        )
    return maps[0]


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
    ratios = {label: np.exp(values) for label, values in slopes.items() if label != "Intercept"}
    if not ratios:
        raise ModelError("The model has no linear slopes, so it has no rate ratios.")
    found = estimates(ratios).assign(p_exceed=[np.mean(values > 1) for values in ratios.values()])
    return noted(found, EVENT_RATES if spec.likelihood.family.models_rate else "")
