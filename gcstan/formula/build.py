"""Assemble a specification from formulas, a table, graphs and priors, and read new rows for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from gcstan.arrays import Floats
from gcstan.errors import DataError, FormulaError, ModelError
from gcstan.expressions.expression import Expression
from gcstan.families.likelihood import Likelihood
from gcstan.families.registry import Family, get_family
from gcstan.families.response import make_likelihood
from gcstan.formula.assignment import Priors, read_priors, with_priors
from gcstan.formula.columns import (
    censoring_columns,
    dot_terms,
    id_columns,
    model_table,
    table_like,
    text_columns,
)
from gcstan.formula.description import describe
from gcstan.formula.exposure import check_offset
from gcstan.formula.maps import Maps
from gcstan.formula.pilot import Pilot
from gcstan.formula.reader import GroupTerm, Response, Side, Terms, read_formula, read_predictor
from gcstan.formula.standardise import FittedRows, code_terms, standardise, without_intercept
from gcstan.formula.suppression import Suppressed, read_words, without_words
from gcstan.inputs.origin import where
from gcstan.inputs.table import TableSource, read_table
from gcstan.priors import PCDispersion
from gcstan.priors.base import Prior
from gcstan.priors.shrinkage import Shrinkage
from gcstan.specification import Predictor, PredictorName, Specification
from gcstan.terms.base import Term
from gcstan.terms.linear import Linear, total_offset, unexposed
from gcstan.terms.registry import Context, build_terms
from gcstan.terms.request import Call
from gcstan.terms.saturation import terms_for_each_row
from gcstan.terms.sizes import check_group_effects

__all__ = [
    "build_specification",
    "describe",
    "has_bounds",
    "new_counts",
    "new_likelihood",
    "new_rows",
    "with_priors",
]

_BOUNDS = ("lb", "ub")
# Where a term has an effect for each row, the data can hardly tell its variance from α. Under the usual prior
# α then drifts above 1, and the effects' intervals come out too short.
_ALPHA_BESIDE_ROW_EFFECTS = PCDispersion(5)
# For a step of one spread in a column. The dispersion's is tight, so that it shrinks towards a constant.
_SLOPE_SDS = {"mean": 2.5, "dispersion": 1.0, "zero": 1.25}
# Under the rate link the narrow one is needed: small counts have a false mode with α near 0 and the intercept
# near −0.7 / α.
_WIDE_INTERCEPT, _NARROW_INTERCEPT = 5.0, 2.5


def build_specification(
    formula: str,
    data: TableSource,
    *,
    graph: Any = None,
    family: str = "gammacount",
    link: str = "mean",
    priors: Priors | None = None,
    dispersion: str | None = None,
    zero: str | None = None,
    suppressed: Suppressed | None = None,
) -> Specification:
    """Check everything that can be checked without fitting, and learn what prediction will need."""
    response, mean = read_formula(formula)
    chosen_family, stated, maps = get_family(family, link), read_priors(priors), Maps(graph)
    further = _further_formulas(chosen_family, dispersion, zero)
    sides: dict[PredictorName, Side] = {"mean": mean}
    sides.update((name, read_predictor(text, name)) for name, text in further.items())

    ids = id_columns(response, sides.values())
    source, ranges = _read(data, ids, response, suppressed)
    own = mean.terms(dot_terms(source, response, mean, sides.values()))
    # In a further formula, a dot repeats the terms of the counts.
    repeated = [*filter(None, own.linear), *((atom,) for atom in own.structured)] or [()]
    terms = {name: own if name == "mean" else side.terms(repeated) for name, side in sides.items()}
    table = model_table(source, response, sides.values(), terms.values(), ids)
    exposures = [offset.learn(table) for offset in terms["mean"].offsets]
    likelihood = _likelihood(chosen_family, response, table, ranges, exposures)
    # Rows without exposure have no part in any coding, basis or prior.
    kept = ~unexposed(exposures, table)
    exposed = likelihood.take(kept)
    rows = FittedRows(
        table if kept.all() else table[kept], exposed.weights, exposed.weights * exposed.observed
    )

    predictors = []
    for name, own in terms.items():
        linear, pilot = _linear(name, own, rows, exposed, stated)
        predictor = Predictor(name, linear, _structured_terms(name, own, linear, rows, maps, pilot))
        if linear.size or predictor.terms or (name == "dispersion" and linear.offsets):
            predictors.append(predictor)
        elif name != "dispersion":
            raise FormulaError(f"The formula for the {name} has no intercept and no terms to estimate.")
    maps.refuse_unused()
    table.attrs = {}

    parameter = chosen_family.kind.parameter
    if (
        parameter
        and parameter.role == "alpha"
        and terms_for_each_row(predictors[0].terms, rows.data, exposed)
    ):
        parameter = replace(parameter, prior=_ALPHA_BESIDE_ROW_EFFECTS)
    spec = Specification(
        formulas={"mean": formula} | {p.name: further[p.name] for p in predictors[1:]},
        data=table,
        likelihood=likelihood,
        predictors=tuple(predictors),
        dispersion=parameter,
        graphs={t.label: t.graph for p in predictors for t in p.terms if hasattr(t, "graph")},
    )
    return with_priors(spec, stated)


def new_rows(spec: Specification, new: TableSource, keep: Sequence[str] = ()) -> pd.DataFrame:
    """Rows to predict, checked and typed like the fitted ones. Their counts, if any, are not read.

    The columns in ``keep`` come too, even if the model reads none of them.
    """
    parts: list[Linear | Term] = [*(predictor.linear for predictor in spec.predictors), *spec.terms]
    groups = dict.fromkeys(term.factors for term in spec.terms if hasattr(term, "factors"))
    required = {column for part in parts for column in part.columns}
    response = read_formula(spec.formulas["mean"])[0]
    needed = required.union(*(option.columns for key, option in response.options.items() if key in _BOUNDS))
    return table_like(spec.data[[c for c in spec.data if c in needed]], new, required, groups, keep)


def new_counts(
    spec: Specification, new: TableSource, suppressed: Suppressed | None
) -> tuple[pd.DataFrame, Likelihood]:
    """New rows with their counts, censoring and weights, read as the fitted ones were."""
    response = read_formula(spec.formulas["mean"])[0]
    source, ranges = _read(new, text_columns(spec.data), response, suppressed)
    rows, table = new_rows(spec, source), model_table(source, response, [], [], ())
    for column in table.columns.difference(rows.columns):
        rows[column] = table[column].array
    exposures = list(spec.predictors[0].linear.offsets)
    return rows, _likelihood(spec.likelihood.family, response, rows, ranges, exposures, fitting=False)


def has_bounds(spec: Specification) -> bool:
    """Whether the response is under trunc()."""
    return any(key in _BOUNDS for key in read_formula(spec.formulas["mean"])[0].options)


def new_likelihood(spec: Specification, rows: pd.DataFrame) -> Likelihood:
    """For new rows: no counts, censoring or weights, but their own bounds of truncation."""
    options = read_formula(spec.formulas["mean"])[0].options
    bounds = {key: options[key].learn(spec.data) for key in _BOUNDS if key in options}
    return make_likelihood(
        spec.likelihood.family,
        np.full(len(rows), np.nan),
        where=partial(where, rows),
        **{key: bound.numbers(rows, finite=False) for key, bound in bounds.items()},  # type: ignore[arg-type]
    )


def _read(
    data: TableSource, ids: set[str], response: Response, suppressed: Suppressed | None
) -> tuple[pd.DataFrame, Floats | None]:
    """The table, and the range of each suppressed count."""
    ids = ids | censoring_columns(response)
    if not (words := read_words(suppressed, response.counts)):
        return read_table(data, text=ids), None
    column = str(response.counts.column)
    # As text, or words such as ".." would be read as missing.
    return without_words(read_table(data, text={*ids, column}), column, words)


def _further_formulas(family: Family, dispersion: str | None, zero: str | None) -> dict[PredictorName, str]:
    formulas: dict[PredictorName, str] = {}
    if dispersion is not None:
        if family.dispersion is None or family.kind.is_regression_on_logs:
            raise ModelError(f"dispersion= needs a family like gammacount, not {family.name}.")
        formulas["dispersion"] = dispersion
    if family.has_zero:
        formulas["zero"] = "~ 1" if zero is None else zero
    elif zero is not None:
        raise ModelError(f"zero= needs a hurdle_ or zero_inflated_ family, not {family.name}.")
    return formulas


def _likelihood(
    family: Family,
    response: Response,
    table: pd.DataFrame,
    ranges: Floats | None,
    exposures: list[Expression],
    *,
    fitting: bool = True,
) -> Likelihood:
    name = response.counts.name
    counts = response.counts.learn(table).numbers(table, finite=False)
    if np.isnan(counts).all() and (ranges is None or np.isnan(ranges).all()):
        raise DataError(f"The response {name!r} is missing in every row.")
    values: dict[str, Any] = {
        key: table[option.column].to_numpy(dtype=object)
        if key == "kind" and option.column is not None
        else option.learn(table).numbers(table, finite=False)
        for key, option in response.options.items()
    }
    censoring, weights = values.pop("kind", None), values.pop("n", None)
    return make_likelihood(
        family,
        counts,
        censoring=censoring,
        weights=weights,
        weighting=response.weighting,
        ranges=ranges,
        unexposed={offset.text: unexposed([offset], table) for offset in exposures},
        fitting=fitting,
        name=name,
        where=partial(where, table),
        **values,
    )


def _linear(
    name: PredictorName, terms: Terms, rows: FittedRows, likelihood: Likelihood, stated: Mapping[str, Prior]
) -> tuple[Linear, Pilot | None]:
    if name == "dispersion" and () not in terms.linear:
        raise FormulaError(
            f"The dispersion's intercept is the log of {likelihood.family.dispersion} and cannot be removed."
        )
    offsets = tuple(map(rows.learn, terms.offsets))
    offset, slopes = total_offset(offsets, rows.data), stated.get("slopes")
    for own in offsets:
        counts = likelihood.typical if name == "mean" else None
        check_offset(own, own.numbers(rows.data), counts, rows.observed_weights)
    pilot = _pilot(name, likelihood, rows, offset)
    shrinkage = slopes if name == "mean" and isinstance(slopes, Shrinkage) else None
    linear = standardise(
        code_terms(terms.linear, rows),
        rows,
        offsets=offsets,
        prefix=_prefix(name),
        reserved=[likelihood.family.dispersion or ""] if name == "mean" else [],
        level=_crude_log_rate(likelihood, rows, offset) if name == "mean" else 0.0,
        intercept_sd=_NARROW_INTERCEPT
        if name != "mean" or likelihood.family.models_rate
        else _WIDE_INTERCEPT,
        pilot=pilot,
        slope_sd=_SLOPE_SDS[name],
        shrinkage=shrinkage,
        alias=shrinkage is None,
    )
    return without_intercept(linear) if name == "dispersion" else linear, pilot


def _pilot(name: PredictorName, likelihood: Likelihood, rows: FittedRows, offset: Floats) -> Pilot | None:
    """A plain regression that resembles this predictor's part of the likelihood."""
    counts, weights = likelihood.typical, rows.observed_weights
    if name == "mean":
        least = np.maximum(likelihood.lb, likelihood.family.zeros == "hurdle")
        return Pilot(np.maximum(counts - least, 0), weights * (counts >= least), offset)
    return Pilot(1.0 * (counts == 0), weights, offset, logistic=True) if name == "zero" else None


def _crude_log_rate(likelihood: Likelihood, rows: FittedRows, offset: Floats) -> float:
    counted = rows.observed_weights > 0
    weights = rows.observed_weights[counted]
    return float(np.log(weights @ likelihood.typical[counted]) - logsumexp(offset[counted] + np.log(weights)))


def _prefix(name: PredictorName) -> str:
    return "" if name == "mean" else f"{name}:"


def _structured_terms(
    name: PredictorName, terms: Terms, linear: Linear, rows: FittedRows, maps: Maps, pilot: Pilot | None
) -> tuple[Term, ...]:
    # By their text, since (1|a) and (1|a/b) state one term twice.
    calls = {
        call.text: call for atom in terms.structured for call in _calls(atom, _prefix(name), rows, pilot)
    }
    if not calls:
        return ()
    context = Context(
        data=rows.data,
        graph_for=maps.graph_for,
        weights=rows.weights,
        linear_design=linear.design(rows.data),
        calls=tuple(calls.values()),
    )
    for call in calls.values():
        context = replace(context, earlier=context.earlier + build_terms(call, context))
    return context.earlier


def _calls(atom: Call | GroupTerm, prefix: str, rows: FittedRows, pilot: Pilot | None) -> Iterator[Call]:
    if isinstance(atom, Call):
        options = {k: rows.learn(v) if isinstance(v, Expression) else v for k, v in atom.options.items()}
        arguments = tuple(map(rows.learn, atom.arguments))
        yield Call(atom.name, arguments, options, prefix + atom.label, atom.text, prefix)
        return
    terms = atom.slopes.terms().linear
    left = " + ".join(["1" if () in terms else "0", *(":".join(e.text for e in t) for t in terms if t)])
    products = code_terms(terms, rows)
    check_group_effects(f"({left}|...)", sum(len(p.names) for p in products), correlated=atom.correlated)
    slopes = standardise(products, rows, centre=atom.correlated, pilot=pilot if () in terms else None)
    for levels in filter(None, atom.levels.terms().linear):
        label = f"{left}{'|' if atom.correlated else '||'}{':'.join(e.text for e in levels)}"
        arguments, options = tuple(map(rows.learn, levels)), {"correlated": atom.correlated}
        yield Call("group", arguments, options, prefix + label, f"({label})", prefix, slopes)
