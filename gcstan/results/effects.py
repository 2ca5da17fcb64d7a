"""Effects as people report them: terms and rate ratios."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Sparse
from gcstan.engines.draws import Draws
from gcstan.errors import ModelError, some, suggestion
from gcstan.inputs.table import labels
from gcstan.results.covariates import predictor_columns, splines_of
from gcstan.results.estimate import ABOVE_ONE, POSITIVE, Estimate
from gcstan.results.rows import combine
from gcstan.results.settings import typed_values
from gcstan.results.summary import linear_draws
from gcstan.results.tables import number, pooled, stacked
from gcstan.specification import Specification
from gcstan.terms.base import Term
from gcstan.terms.basis import BasisTerm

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


def effect(
    spec: Specification, draws: Draws, term: Term, at: object, reference: object, scale: str
) -> Estimate:
    if scale not in ("link", "ratio"):
        raise ModelError(f"Unknown scale {scale!r}. The scales of an effect are link, ratio.")
    index, design = term.effect() if at is None else _points(spec, term, at)
    design, coefficients = sparse.csr_array(design), pooled(draws.coefficients)[:, spec.slices[term.label]]
    if reference is not None:
        base = sparse.csr_array(_points(spec, term, reference)[1])
        if base.shape[0] != 1:
            raise ModelError(f"The reference must be one point, and {reference!r} makes {base.shape[0]}.")
        design = design - base[np.zeros(len(index), int)]
    if scale == "link":
        return Estimate(
            index, len(coefficients), lambda where: combine(design[where], coefficients), POSITIVE
        )
    own = next(predictor.name for predictor in spec.predictors if term in predictor.terms)
    notes = {"mean": EVENT_RATES * spec.likelihood.family.models_rate, "zero": "odds ratios of a zero"}
    return Estimate(
        index,
        len(coefficients),
        lambda where: np.exp(combine(design[where], coefficients)),
        ABOVE_ONE,
        note=notes.get(own, "ratios of the dispersion"),
    )


def _points(spec: Specification, term: Term, at: object) -> tuple[pd.Index, Sparse]:
    """A smooth at any values of its columns, and another term at some of its levels, regions or times."""
    if isinstance(term, BasisTerm) and splines_of(term):
        points = _grid(spec, term, list(dict.fromkeys(term.own_columns)), at)
        # As in the term's own table, a varying slope is for one unit.
        return _index(points), replace(term, by=None).design(points) / (term.by.spread if term.by else 1)
    index, design = term.effect()
    points, known = _grid(spec, term, list(index.names), at), index.to_frame(index=False)
    spelt = [pd.MultiIndex.from_arrays([labels(own, name) for name in points]) for own in (known, points)]
    if (missing := ~spelt[1].isin(spelt[0])).any():
        raise ModelError(
            f"{term.label} has no effect at {some(_index(points)[missing])}. It has {some(index)}."
        )
    positions = spelt[0].get_indexer(spelt[1])
    return index[positions], sparse.csr_array(design)[positions]


def _grid(spec: Specification, term: Term, names: list[str], at: object) -> pd.DataFrame:
    """A table's rows, or every combination of a dict's values, or the values of a term's only column."""
    given: Any = at if isinstance(at, Mapping | pd.DataFrame) else {names[0]: at}
    if set(given) != set(names):
        raise ModelError(f"A point of {term.label} needs a value by name for {some(names)}, and no others.")
    values = [
        typed_values(spec, name, given[name])
        if name in predictor_columns(spec)
        else pd.Series(np.atleast_1d(given[name]), name=name)
        for name in names
    ]
    if isinstance(at, pd.DataFrame):
        return pd.concat(values, axis=1)
    return pd.MultiIndex.from_product(values).to_frame(index=False)


def _index(points: pd.DataFrame) -> pd.Index:
    return points.set_index(list(points)).index


def rate_ratios(spec: Specification, draws: Draws, per: Mapping[str, float] | None) -> Estimate:
    """Of the mean's slopes; and of the zero part's, whose exponentials are odds ratios."""
    slopes = {
        label: values
        for predictor in spec.predictors
        for label, values in linear_draws(spec, draws, predictor).items()
        if predictor.name != "dispersion" and label not in ("Intercept", "zero:Intercept")
    }
    if not slopes:
        raise ModelError("The model has no linear slopes, so it has no rate ratios.")
    if not isinstance(per := {} if per is None else per, Mapping):
        raise ModelError(f"per must be a dict of steps by slope, such as {{'age': 10}}, not {per!r}.")
    steps: dict[str, float] = {}
    # A column's step serves both parts, unless the zero part has one of its own.
    for name, step in sorted(per.items(), key=lambda item: str(item[0]).startswith("zero:")):
        if not (own := [label for label in (name, f"zero:{name}") if label in slopes]):
            advice = suggestion(str(name), slopes) or f" It has {some(slopes, 20)}."
            raise ModelError(f"The model has no slope {name!r}.{advice}")
        steps |= dict.fromkeys(own, number(f"The step of {name!r}", step))
    notes = [EVENT_RATES] * spec.likelihood.family.models_rate
    if any(label in slopes for p in spec.predictors if p.name == "zero" for label in p.linear.labels):
        notes = [*(notes or ["ratios of expected counts"]), "for zero: odds ratios of a zero"]
    notes += [f"{name} per {step:g}" for name, step in per.items()]
    ratios = np.exp(pooled(stacked(slopes)) * [steps.get(label, 1) for label in slopes])
    return Estimate.of(
        ratios, pd.Index(list(slopes), name="parameter"), chance=ABOVE_ONE, note="; ".join(notes)
    )
