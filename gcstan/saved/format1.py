"""Rewrite a manifest of format 1, which spelt out the classes of release 0.1.0, as one of format 2.

Nothing else knows format 1. Every name here is a name in a file, so none follows a renaming in the code.
"""

import ast
import json
from typing import Any

import pandas as pd
import pyarrow as pa

from gcstan.expressions.functions import function_name, is_condition
from gcstan.expressions.syntax import parse
from gcstan.saved.pools import Pools, read_array
from gcstan.saved.tables import read_arrow

_DETERMINANT = {"log_determinant_of_penalty": "log_determinant"}
_IN_TIME = {"timeline": "times", "scaling": "penalty_scale"}
_ON_MAP = {"model": "structure", "regions_with_rows": "observed_regions"}
# Each class's kind, and the entries that have another name. Priors keep their own.
_RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    "Specification": (
        "model",
        {"likelihood": "response", "dispersion": "family_parameter", "graphs": "maps"},
    ),
    "Likelihood": ("response", {"low": "least", "high": "most", "lb": "lower_bound", "ub": "upper_bound"}),
    "Family": ("family", {}),
    "Predictor": ("predictor", {"name": "of", "linear": "fixed"}),
    "Hyperparameter": ("hyperparameter", {"default": "default_prior"}),
    "Linear": ("fixed_effects", {"intercepts": "intercept_columns", "stated": "prior_is_stated"}),
    "Product": ("product", {"reduced": "drops_reference"}),
    "Covariate": ("factor", {}),
    "Expression": ("expression", {"state": "constants"}),
    "GroupEffects": ("groups", {"factors": "columns", "slopes": "effects", "names": "effect_names"}),
    "Smooth": ("s", {"spline": "basis"}),
    "TensorSmooth": ("te", {"margins": "bases"}),
    "RandomWalk": ("rw", _IN_TIME),
    "Autoregression": ("ar1", _IN_TIME),
    "Seasonal": ("seasonal", _IN_TIME | {"seasons": "period"}),
    "MarkovField": ("mrf", _ON_MAP),
    "SpaceTime": (
        "spacetime",
        _ON_MAP
        | _IN_TIME
        | {"spatial": "icar_in_space", "temporal": "walk_in_time"}
        | {"scale": "scaled", "time_scaling": "walk_penalty_scale"},
    ),
    "Modifier": ("by_level", {}),
    "Spline": ("bspline", {"low": "lower", "high": "upper", "size": "functions"}),
    "Timeline": ("time_grid", {}),
    "Axis": ("month_axis", {"day_of_month": "day"}),
    "Graph": ("graph", {}),
    "Outlines": ("outlines", {"starts": "ring_starts", "regions": "ring_regions"}),
    "Block": ("block", {"roots": "penalty_roots", "covariance": "precision"}),
    "Known": ("known_precision", _DETERMINANT),
    "Scaled": ("scaled_precision", _DETERMINANT),
    "VarianceShare": ("bym2_precision", _DETERMINANT),
    "KroneckerSum": ("tensor_precision", {"log_determinant_shift": "log_determinant"}),
    "Autoregressive": ("ar1_precision", {"size": "times"}),
    "Correlated": ("correlated_precision", {}),
    "PCMix": ("PCMix", {"variances": "eigenvalues", "weights": "multiplicities"}),
    "Draws": ("run", {"markov": "markov_chains", "extras": "other_parameters"}),
    "Pointwise": ("pointwise", {}),
}
# Arrow cannot read back categories of intervals or periods while this key marks them as such.
_EXTENSION, _HIDDEN = b"ARROW:extension:name", b"arrow:extension:name"


def upgrade(manifest: Any, pools: Pools) -> dict[str, Any]:
    """All is JSON but the table, which is read here, because its stream needs mending."""
    names = {"specification": "model", "draws": "run", "places": "in_posterior", "rest": "in_coefficients"}
    return {names[key]: _rewritten(node, pools) for key, node in manifest["dict"].items()}


def _rewritten(node: Any, pools: Pools) -> Any:
    if isinstance(node, list):
        return [_rewritten(item, pools) for item in node]
    if not isinstance(node, dict):
        return node
    match node:
        case {"record": name, "fields": fields}:
            kind, names = _RENAMED.get(name, (name, {}))
            entries = {names.get(key, key): _rewritten(item, pools) for key, item in fields.items()}
            return _with_old_meaning({"kind": kind} | entries)
        case {"pool": pool, "start": start, "dtype": dtype, "shape": shape}:
            return {"kind": "array", "pool": pool, "start": start, "type": dtype, "shape": shape}
        case {"dict": items}:
            return {"kind": "named", "items": {key: _rewritten(item, pools) for key, item in items.items()}}
        case {"csr": parts, "shape": shape}:
            arrays = zip(("values", "columns", "row_starts"), _rewritten(parts, pools), strict=True)
            return {"kind": "sparse", "shape": shape, **dict(arrays)}
    return _table(read_array(_rewritten(node["table"], pools), pools).tobytes())


def _with_old_meaning(node: dict[str, Any]) -> dict[str, Any]:
    """Say outright what format 1 took for granted."""
    match node:
        case {"kind": "family"}:
            return {"link": "rate"} | node
        case {"kind": "fixed_effects"}:
            return {"left_out": [], "aliased": [], "relations": None} | node
        case {"kind": "bspline"}:
            return {"knots": None} | node
        # Logicals were numbers too.
        case {"kind": "factor", "expression": expression, "levels": None}:
            return {"kind": "numeric", "expression": expression}
        case {"kind": "factor", "expression": expression, "levels": levels}:
            return node | {"levels": _spelt(levels, expression)}
        case {"kind": "by_level", "expression": expression, "level": None, "spread": spread}:
            return {"kind": "by_number", "expression": expression, "divisor": spread}
        case {"kind": "by_level", "expression": expression, "level": level, "levels": levels}:
            level, *levels = _spelt([level, *levels], expression)
            return {"kind": "by_level", "expression": expression, "level": level, "levels": levels}
        case {"kind": "month_axis", "expression": expression, "dated": False}:
            return {"kind": "number_axis", "expression": expression}
        # Times had lost their zones.
        case {"kind": "month_axis", "expression": expression, "day": None}:
            return {"kind": "day_axis", "expression": expression, "zone": None}
        case {"kind": "month_axis", "expression": expression, "day": day}:
            return {"kind": "month_axis", "expression": expression, "zone": None, "day": day}
        case {"kind": "run"}:
            return {key: entry for key, entry in node.items() if key != "coefficients"}
    return node


def _spelt(levels: list[str], expression: dict[str, Any]) -> list[str]:
    """The levels of C(I(x > 0)) were 0 and 1."""
    tree = parse(expression["text"])
    if isinstance(tree, ast.Call) and function_name(tree) == "C" and is_condition(tree.args[0]):
        return [{"0": "False", "1": "True"}.get(level, level) for level in levels]
    return levels


def _table(stream: bytes) -> pd.DataFrame:
    """From one Arrow stream, with pandas' notes on which of its columns are the index."""
    header = 8 + int.from_bytes(stream[4:8], "little")
    table = read_arrow(stream[:header].replace(_EXTENSION, _HIDDEN) + stream[header:])
    columns = {
        field.name: _values(column.combine_chunks(), field.metadata or {})
        for field, column in zip(table.schema, table.columns, strict=True)
    }
    notes = table.schema.pandas_metadata
    names = {column["field_name"]: column["name"] for column in notes["columns"]}
    levels = [
        pd.Index(columns.pop(level), name=names[level])
        if isinstance(level, str)
        else pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
        for level in notes["index_columns"]
    ]
    return pd.DataFrame(columns).set_axis(pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0])


def _values(array: pa.Array, notes: dict[bytes, bytes]) -> Any:
    if pa.types.is_dictionary(array.type):
        codes = array.indices.fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, _values(array.dictionary, notes), array.type.ordered)
    options = notes.get(b"ARROW:extension:metadata", b"")
    match notes.get(_HIDDEN):
        case b"pandas.interval":
            left, right = (end.to_pandas() for end in array.flatten())
            return pd.IntervalIndex.from_arrays(left, right, json.loads(options)["closed"])
        case b"pandas.period":
            ordinals = array.fill_null(pd.NaT.value).to_numpy()
            return pd.PeriodIndex.from_ordinals(ordinals, freq=json.loads(options)["freq"])
    return array.to_pandas()
