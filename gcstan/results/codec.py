"""Records to JSON and flat arrays, and back. Decoding builds known classes, and runs nothing it reads."""

from dataclasses import fields
from hashlib import blake2b
from importlib import import_module
from pkgutil import walk_packages
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.record import Record

# The packages whose modules define records.
_HOMES = ("inputs", "formula", "priors", "terms", "families")


class Encoder:
    """Turns a value into JSON, and gathers its arrays into one pool for each number type."""

    def __init__(self) -> None:
        self._parts: dict[str, list[Any]] = {}
        self._sizes: dict[str, int] = {}
        self._starts: dict[tuple[str, bytes], int] = {}

    def pools(self) -> dict[str, Any]:
        return {name: np.concatenate(parts) for name, parts in self._parts.items()}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self.encode(value.item())
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.encode(item) for key, item in value.items()}}
        if isinstance(value, Record):
            content = {field.name: self.encode(getattr(value, field.name)) for field in fields(value)}  # type: ignore[arg-type]
            return {"record": type(value).__name__, "fields": content}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, sparse.csr_array):
            return {
                "csr": self.encode((value.data, value.indices, value.indptr)),
                "shape": self.encode(value.shape),
            }
        if isinstance(value, pd.DataFrame):
            return {"table": self._array(_to_arrow(value))}
        raise TypeError(f"A record cannot hold a {type(value).__name__}.")

    def _array(self, array: Any) -> Any:
        if array.dtype.kind in "OUT":
            items = [self.encode(item) for item in array.ravel().tolist()]
            return {"items": items, "dtype": "U" if array.dtype.kind == "U" else "O", "shape": array.shape}
        # netCDF has no booleans or dates.
        stored = {"b": "uint8", "M": "int64", "m": "int64"}.get(array.dtype.kind, array.dtype.name)
        flat = np.ascontiguousarray(array).ravel().view(stored)
        # Equal arrays, such as a graph that several terms hold, are stored once.
        key = (stored, blake2b(flat).digest())
        if key not in self._starts:
            self._starts[key] = self._sizes.get(stored, 0)
            self._sizes[stored] = self._starts[key] + flat.size
            self._parts.setdefault(stored, []).append(flat)
        return {"pool": stored, "start": self._starts[key], "dtype": array.dtype.name, "shape": array.shape}


def record_kinds() -> dict[str, type[Record]]:
    for home in _HOMES:
        package = import_module(f"gcstan.{home}")
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    return Record.kinds


def decode(node: Any, pools: dict[str, Any], kinds: dict[str, type[Record]]) -> Any:
    match node:
        case list():
            return tuple(decode(item, pools, kinds) for item in node)
        case {"dict": items}:
            return {key: decode(item, pools, kinds) for key, item in items.items()}
        case {"record": name, "fields": content}:
            return kinds[name](**{key: decode(item, pools, kinds) for key, item in content.items()})
        case {"pool": pool, "start": start, "dtype": dtype, "shape": shape}:
            # A copy, because equal arrays share their place and SciPy sorts indices in place.
            return pools[pool][start : start + int(np.prod(shape))].view(dtype).reshape(shape).copy()
        case {"items": items, "dtype": dtype, "shape": shape}:
            array = np.fromiter((decode(item, pools, kinds) for item in items), object, len(items))
            return array.astype(dtype).reshape(shape)
        case {"csr": parts, "shape": shape}:
            matrix = sparse.csr_array(decode(parts, pools, kinds), tuple(shape))
            # SciPy's compiled products trust their indices.
            matrix.check_format(full_check=True)
            return matrix
        case {"table": stream}:
            return _from_arrow(decode(stream, pools, kinds))
        case dict():
            raise ValueError(f"unknown entry with keys {list(node)}")
    return node


def _to_arrow(frame: pd.DataFrame) -> Any:
    """Arrow's stream format keeps pandas' indexes, categories and time zones."""
    import pyarrow as pa

    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    # Arrow has no column of mixed types, so such row labels are kept as text.
    if any(level.inferred_type.startswith("mixed") for level in levels):
        frame = frame.set_index(
            [lv.map(str) if lv.inferred_type.startswith("mixed") else lv for lv in levels]
        )
    table, sink = pa.Table.from_pandas(frame), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _from_arrow(stream: Any) -> pd.DataFrame:
    import pyarrow as pa

    table = pa.ipc.open_stream(pa.py_buffer(stream)).read_all()
    table.validate(full=True)
    return table.to_pandas()
