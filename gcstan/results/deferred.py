"""An array that xarray computes when it is first read, as it does with those in a file."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from gcstan.arrays import Floats


class _Deferred(BackendArray):
    def __init__(self, compute: Callable[[], Floats], shape: tuple[int, ...], dtype: type) -> None:
        self.compute, self.shape = compute, shape
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    @cached_property
    def values(self) -> Any:
        return self.compute().astype(self.dtype, copy=False).reshape(self.shape)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, basic, self.values.__getitem__)


def deferred(compute: Callable[[], Floats], shape: tuple[int, ...], dtype: type) -> Any:
    """Data for an xarray variable. It is wrapped as ``open_dataset`` wraps them, so it can be assigned to."""
    lazy: Any = indexing.LazilyIndexedArray(_Deferred(compute, shape, dtype))
    return indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))  # type: ignore[no-untyped-call]
