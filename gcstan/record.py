"""The base of everything that a saved fit holds."""

from dataclasses import dataclass
from typing import dataclass_transform


@dataclass_transform(frozen_default=True, eq_default=False)
class Record:
    """A frozen dataclass of plain data, which can be saved and rebuilt without running a file's code.

    Fields hold None, booleans, numbers, text, NumPy arrays, CSR arrays, DataFrames, other records, and
    tuples or text-keyed dicts of these. ``saved/schema.py`` says what a file calls each class and field.
    Whatever can be derived belongs in a ``functools.cached_property``.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)
