"""A table in the manifest, with whatever types pandas allows in its columns and index."""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from gcstan.saved import Unknown
from gcstan.saved.pools import Pools, PoolWriter, read_array

# Labels that are kept as their `str`, with what reads each back. A subclass comes before its base.
_SPELT: dict[str, tuple[type, Callable[[str], object]]] = {
    "number": (float, float),
    "missing": (type(pd.NA), lambda _: pd.NA),
    "missing_time": (type(pd.NaT), lambda _: pd.NaT),
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time_of_day": (datetime.time, datetime.time.fromisoformat),
    "decimal": (Decimal, Decimal),
    "complex": (complex, complex),
    "uuid": (UUID, UUID),
}
_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def write_table(table: pd.DataFrame, writer: PoolWriter) -> dict[str, Any]:
    return {
        "kind": "table",
        "columns": {name: _write_values(column, writer) for name, column in table.items()},
        "index": _write_values(table.index, writer),
        "index_names": [_write_label(name, writer) for name in table.index.names],
    }


def read_table(node: dict[str, Any], pools: Pools) -> pd.DataFrame:
    names = [_read_label(name, pools) for name in node["index_names"]]
    table = pd.DataFrame({name: _read_values(column, pools) for name, column in node["columns"].items()})
    return table.set_axis(_read_values(node["index"], pools).set_names(names))


def read_arrow(stream: Any) -> pa.Table:
    table = pa.ipc.open_stream(pa.py_buffer(stream)).read_all()
    # Arrow's compiled code trusts its offsets.
    table.validate(full=True)
    return table


def _write_values(values: Any, writer: PoolWriter) -> dict[str, Any]:
    def node(kind: str, **entries: Any) -> dict[str, Any]:
        return {"kind": kind, **entries}

    def inner(part: Any) -> dict[str, Any]:
        return _write_values(part, writer)

    if isinstance(values, pd.RangeIndex):
        return node("range", start=values.start, stop=values.stop, step=values.step)
    if isinstance(values, pd.MultiIndex):
        return node(
            "levels", levels=list(map(inner, values.levels)), codes=list(map(writer.add, values.codes))
        )
    array = values.array
    match values.dtype:
        case np.dtype(kind=kind) if kind in "biufcmM":
            return writer.add(values.to_numpy())
        case pd.CategoricalDtype(categories=categories, ordered=ordered):
            codes = writer.add(array.codes)
            return node("categorical", categories=inner(categories), codes=codes, ordered=bool(ordered))
        case pd.IntervalDtype():
            return node("intervals", left=inner(array.left), right=inner(array.right), closed=array.closed)
        case pd.PeriodDtype():
            return node("periods", ordinals=writer.add(array.asi8), frequency=array.freqstr)
        case pd.DatetimeTZDtype():
            return node("zoned", utc=writer.add(array.tz_convert(None).to_numpy()), zone=_zone_name(array))
        case pd.StringDtype(storage="pyarrow", na_value=missing):
            return node("text", stream=_write_arrow(array, writer), nullable=missing is pd.NA)
        case pd.ArrowDtype():
            return node("arrow", stream=_write_arrow(array, writer))
        case dtype if isinstance(array, _NULLABLE):
            filled = array.to_numpy(dtype.numpy_dtype, na_value=0)
            return node("nullable", values=writer.add(filled), missing=writer.add(array.isna()))
    return node("labels", items=[_write_label(label, writer) for label in values.tolist()])


def _read_values(node: dict[str, Any], pools: Pools) -> Any:
    """An Index, because it can hold every type, and a table takes that type as it is."""

    def array(key: str) -> Any:
        return read_array(node[key], pools)

    def inner(key: str) -> Any:
        return _read_values(node[key], pools)

    match node["kind"]:
        case "array":
            return pd.Index(read_array(node, pools), copy=False)
        case "range":
            return pd.RangeIndex(node["start"], node["stop"], node["step"])
        case "levels":
            levels = [_read_values(level, pools) for level in node["levels"]]
            return pd.MultiIndex(levels, [read_array(codes, pools) for codes in node["codes"]])
        case "categorical":
            return pd.Index(pd.Categorical.from_codes(array("codes"), inner("categories"), node["ordered"]))
        case "intervals":
            return pd.IntervalIndex.from_arrays(inner("left"), inner("right"), node["closed"])
        case "periods":
            return pd.PeriodIndex.from_ordinals(array("ordinals"), freq=node["frequency"])
        case "zoned":
            # Through Arrow, since pandas would open the file that a zone such as "dateutil/PATH" names.
            utc = pa.array(array("utc"), from_pandas=True)
            return pd.Index(utc.cast(pa.timestamp(utc.type.unit, node["zone"])).to_pandas())
        case "text":
            return pd.Index(read_arrow(array("stream"))[0], "string" if node["nullable"] else "str")
        case "arrow":
            return pd.Index(pd.arrays.ArrowExtensionArray(read_arrow(array("stream"))[0]))
        case "nullable":
            nullable = pd.array(array("values"))
            nullable[array("missing")] = pd.NA
            return pd.Index(nullable)
        case "labels":
            labels = (_read_label(item, pools) for item in node["items"])
            return pd.Index(np.fromiter(labels, object), object, tupleize_cols=False)
    raise Unknown(f"a column of the kind {node['kind']!r}")


def _write_label(label: Any, writer: PoolWriter) -> Any:
    match label:
        case None | str() | int():
            return label
        case float() if math.isfinite(label):
            return label
        case tuple():
            return [_write_label(part, writer) for part in label]
        case bytes():
            return {"kind": "bytes", "text": label.hex()}
        case pd.Interval() | pd.Period() | datetime.timedelta() | np.timedelta64() | np.datetime64():
            return {"kind": "single", "of": _write_values(pd.Index([label]), writer)}
        case np.integer() | np.bool_():
            return label.item()
        case np.floating():
            return _write_label(float(label), writer)
    for kind, (spelt, _) in _SPELT.items():
        if isinstance(label, spelt):
            return {"kind": kind, "text": str(label)}
    # Rebuilding any other object would run its class's code.
    return str(label)


def _read_label(node: Any, pools: Pools) -> Any:
    if isinstance(node, list):
        return tuple(_read_label(part, pools) for part in node)
    if not isinstance(node, dict):
        return node
    match node["kind"]:
        case "bytes":
            return bytes.fromhex(node["text"])
        case "single":
            return _read_values(node["of"], pools)[0]
        case kind if kind in _SPELT:
            return _SPELT[kind][1](node["text"])
    raise Unknown(f"a label of the kind {node['kind']!r}")


def _write_arrow(array: Any, writer: PoolWriter) -> dict[str, Any]:
    table, sink = pa.table({"values": array}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return writer.add(np.frombuffer(sink.getvalue(), np.uint8))


def _zone_name(times: Any) -> str:
    """A zone with no name that others could look up, such as dateutil's local one, gives way to UTC."""
    try:
        zone = str(pa.array(times[:0]).type.tz)
        pa.scalar(0, pa.timestamp("s", zone)).as_py()
    except (ValueError, KeyError):
        return "UTC"
    return zone
