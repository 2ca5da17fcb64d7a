"""A digest of a study's data and settings, by which a resumed study knows that it is the same one."""

import hashlib
import inspect
import json
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd

from gcstan.priors.base import Prior


def fingerprint(value: object) -> str:
    """Equal in any process for equal values."""
    return hashlib.sha256(json.dumps(value, default=_plain, skipkeys=True).encode()).hexdigest()[:16]


def definition(measure: Any) -> Any:
    """Its code and the values that it names. Unlike a simulator, it cannot be tried without a fit."""
    match measure:
        case partial():
            return definition(measure.func), measure.args, measure.keywords
        case FunctionType():
            used = inspect.getclosurevars(measure)
            return measure, measure.__defaults__, measure.__kwdefaults__, used.nonlocals, used.globals
        case MethodType():
            return definition(measure.__func__), getattr(measure.__self__, "__dict__", None)
        case object(__call__=MethodType() as call):
            return definition(call)
    return measure


def _plain(value: Any) -> Any:
    match value:
        case pd.DataFrame():
            return list(value.items())
        case np.ndarray() | pd.Series() | pd.Index():
            array = np.asarray(value).ravel()
            # In single precision, since exp and log differ in their last digit between processors.
            hashed = pd.util.hash_array(array.astype(np.float32) if array.dtype.kind == "f" else array)
            return hashlib.sha256(hashed).hexdigest()
        case FunctionType(__code__=code) | (CodeType() as code):
            return code.co_code.hex(), code.co_consts, code.co_names
        case set() | frozenset():
            return sorted(map(fingerprint, value))
    return repr(value if isinstance(value, Prior | PurePath | Number | np.generic) else type(value))
