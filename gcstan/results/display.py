"""A fit as text and as HTML."""

from collections.abc import Sequence
from html import escape

import pandas as pd

from gcstan.engines.catalogue import ENGINES
from gcstan.engines.draws import Draws
from gcstan.errors import some
from gcstan.results.verdicts import Verdicts
from gcstan.specification import Specification

_MOST_SLOPES, _SLOPES_SHOWN = 30, 15


def heading(spec: Specification, draws: Draws) -> list[str]:
    """The formulas, then one line on the family, the rows, any islands and the draws."""
    formulas = [text if name == "mean" else f"{name} {text}" for name, text in spec.formulas.items()]
    chains, length = draws.coefficients.shape[:2]
    size = f"{chains} × {length:,} draws" if draws.markov else f"{chains * length:,} draws"
    kinds = {
        "with no count": ~spec.likelihood.observed & ~spec.empty,
        "with no exposure": spec.empty,
        "suppressed": spec.likelihood.suppressed,
    }
    notes = ", ".join(f"{marked.sum():,} {kind}" for kind, marked in kinds.items() if marked.any())
    rows = f"{len(spec.data):,} rows" + (f" ({notes})" if notes else "")
    family = spec.likelihood.family.name
    if spec.likelihood.family.models_rate:
        family += " with the rate link"
    method = ENGINES[draws.method].title if draws.method in ENGINES else draws.method
    # An island borrows nothing from the map, and is often a fault in it.
    islands = "".join(
        f"{len(lone)} island{'s' * (len(lone) > 1)} without neighbours ({some(lone)}); "
        for lone in dict.fromkeys(graph.islands for graph in spec.graphs.values())
        if lone
    )
    return [*formulas, f"{family}, {rows}; {islands}{method}, {size}, seed {draws.seed}"]


def rounded(summary: pd.DataFrame) -> pd.DataFrame:
    """The summary as text, without the columns on chains where there are none."""
    formats = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
    shown = summary.dropna(axis="columns", how="all").rename_axis(index=None)
    return shown.apply(lambda column: column.map(formats.get(column.name, "{:.4g}").format))


def brief(spec: Specification, summary: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Of many slopes only the clearest, and then a line that says so."""
    labels = [label for p in spec.predictors for label in p.linear.labels if not label.endswith("Intercept")]
    if len(labels) <= _MOST_SLOPES:
        return summary, []
    slopes = summary.loc[labels]
    hidden = (slopes["mean"] / slopes["sd"]).abs().sort_values(ascending=False).index[_SLOPES_SHOWN:]
    note = f"The {_SLOPES_SHOWN} of {len(labels):,} slopes that are most sds from 0. summary() has them all."
    return summary.drop(hidden), [note]


def as_text(spec: Specification, draws: Draws, summary: pd.DataFrame, notes: Sequence[str] = ()) -> str:
    return "\n".join([*heading(spec, draws), "", rounded(summary).to_string(), *notes])


def as_html(spec: Specification, draws: Draws, summary: pd.DataFrame, verdicts: Verdicts) -> str:
    *formulas, facts = map(escape, heading(spec, draws))
    head = "".join(f"<code>{formula}</code><br>" for formula in formulas)
    summary, notes = brief(spec, summary)
    foot = "<br>".join(map(escape, filter(None, [*notes, *verdicts])))
    # The classes keep a notebook's MathJax from reading dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{head}{facts}</p>'
        f"{rounded(summary).to_html(border=0)}<p>{foot}</p></div>"
    )
