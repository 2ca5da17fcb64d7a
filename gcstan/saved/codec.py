"""Records to JSON and flat arrays, and back. Decoding builds known kinds, and runs nothing it reads."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.errors import GcstanError, ModelError, some
from gcstan.priors.base import Prior
from gcstan.record import Record
from gcstan.saved import Unknown
from gcstan.saved.pools import Pools, PoolWriter, read_array
from gcstan.saved.schema import KINDS
from gcstan.saved.tables import read_table, write_table


def encode(value: Any, writer: PoolWriter) -> Any:
    match value:
        case np.generic():
            return encode(value.item(), writer)
        case float() if not math.isfinite(value):
            return {"kind": "number", "text": str(value)}
        case None | str() | int() | float():
            return value
        case tuple():
            return [encode(item, writer) for item in value]
        case dict():
            return {"kind": "named", "items": {key: encode(item, writer) for key, item in value.items()}}
        case Record():
            name = kind_of(value)
            entries = KINDS[name].fields.items()
            return {"kind": name} | {key: encode(getattr(value, field), writer) for key, field in entries}
        case np.ndarray():
            return writer.add(value)
        case sparse.csr_array():
            parts = {"values": value.data, "columns": value.indices, "row_starts": value.indptr}
            shape = encode(value.shape, writer)
            return {"kind": "sparse", "shape": shape} | {key: writer.add(part) for key, part in parts.items()}
        case pd.DataFrame():
            return write_table(value, writer)
    raise TypeError(f"A record cannot hold a {type(value).__name__}.")


def kind_of(record: Record) -> str:
    """By its exact class: a subclass may behave otherwise, and the file cannot hold how."""
    for name, kind in KINDS.items():
        if type(record) is kind.record and all(
            np.array_equal(getattr(record, field), value) for field, value in kind.implied.items()
        ):
            return name
    culprit = f"{type(record).__module__}.{type(record).__qualname__}"
    remedy = " Use one of gcstan.priors, or keep the draws with fit.idata.to_netcdf()."
    raise ModelError(
        f"This fit cannot be saved: a file holds no code, and {culprit} is not gcstan's own."
        + remedy * isinstance(record, Prior)
    )


def decode(node: Any, pools: Pools) -> Any:
    if isinstance(node, list):
        return tuple(decode(item, pools) for item in node)
    if not isinstance(node, dict):
        return node
    match node["kind"]:
        case "array":
            return read_array(node, pools)
        case "number":
            return float(node["text"])
        case "named":
            return {key: decode(item, pools) for key, item in node["items"].items()}
        case "sparse":
            parts = tuple(read_array(node[key], pools) for key in ("values", "columns", "row_starts"))
            matrix = sparse.csr_array(parts, tuple(node["shape"]))
            # SciPy's compiled products trust their indices.
            matrix.check_format(full_check=True)
            return matrix
        case "table":
            return read_table(node, pools)
    return _record(node, pools)


def _record(node: dict[str, Any], pools: Pools) -> Record:
    name = node["kind"]
    if name not in KINDS:
        raise Unknown(f"the kind {name!r}")
    kind = KINDS[name]
    # An entry that was passed over could change what the others mean.
    if others := node.keys() ^ {"kind", *kind.fields}:
        raise Unknown(f"a form of {name!r} that differs in {some(sorted(others))}")
    values = {field: decode(node[key], pools) for key, field in kind.fields.items()}
    try:
        record = kind.record(**values, **kind.implied)
        if kind.check:
            kind.check(record)
    except GcstanError as error:
        plain = (value for value in values.values() if isinstance(value, str | int | float))
        raise Unknown(f"the {name} {some(plain)}") from error
    return record
