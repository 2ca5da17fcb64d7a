"""A digest of what decides a study's results, by which a resumed study knows that it is the same one."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd


def fingerprint(value: object) -> str:
    """Equal in any process for equal values. A function is its code and the values it refers to."""
    return hashlib.sha256("\0".join(_words(value, frozenset())).encode(errors="replace")).hexdigest()[:16]


def _words(value: Any, within: frozenset[int]) -> Iterator[str]:
    if id(value) in within:
        return
    if value is None or isinstance(value, str | bytes | int | float | PurePath | np.generic):
        yield repr(value)
    elif isinstance(value, np.ndarray | pd.Series | pd.Index):
        array = np.asarray(value).ravel()
        # In single precision, since exp and log differ in their last digit between processors.
        hashed = pd.util.hash_array(array.astype(np.float32) if array.dtype.kind == "f" else array)
        yield hashlib.sha256(hashed).hexdigest()
    elif isinstance(value, set | frozenset):
        yield from sorted(map(fingerprint, value))
    else:
        yield "("
        for part in _parts(value):
            yield from _words(part, within | {id(value)})
        yield ")"


def _parts(value: Any) -> list[Any]:
    match value:
        case list() | tuple():
            return list(value)
        case Mapping() | pd.DataFrame():
            return list(value.items())
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case FunctionType():
            named = [value.__globals__.get(name) for name in _names(value.__code__)]
            # Other modules' functions are taken on trust: following them would cover whole libraries.
            own = [v for v in named if not isinstance(v, FunctionType) or v.__module__ == value.__module__]
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, closure, own]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
    kind = type(value)
    call = vars(kind).get("__call__")
    parts = [kind.__qualname__, call if isinstance(call, FunctionType) else None]
    if is_dataclass(value) and not isinstance(value, type):
        return [*parts, *(getattr(value, field.name) for field in fields(value))]
    return [*parts, getattr(value, "__dict__", None) if isinstance(call, FunctionType) else None]


def _names(code: CodeType) -> list[str]:
    inner = [
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)
    ]
    return [*code.co_names, *inner]
