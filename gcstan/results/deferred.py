"""Arrays that xarray computes when they are first read, as it does with those in a file."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr


class Deferred:
    """As much of an array as xarray's cache asks for. Only `lazily` makes it fit to use."""

    def __init__(self, compute: Callable[[], Any], shape: tuple[int, ...], dtype: type = np.float64) -> None:
        self.compute, self.shape, self.ndim = compute, shape, len(shape)
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    @cached_property
    def computed(self) -> Any:
        return self.compute().astype(self.dtype, copy=False).reshape(self.shape)

    def __getitem__(self, key: Any) -> Any:
        return self.computed[key]

    def transpose(self, order: Any) -> Any:
        return self.computed.transpose(order)

    def __array_function__(self, *_: object) -> Any:
        """Its presence stops xarray from converting this to a NumPy array at once."""
        return NotImplemented


class _AsItIs(xr.backends.BackendEntrypoint):
    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> Any:
        return filename_or_obj


def lazily(dataset: Any) -> xr.Dataset:
    """Opening a dataset gives its arrays xarray's cache, which also lets them be assigned to."""
    return xr.open_dataset(dataset, engine=_AsItIs)
