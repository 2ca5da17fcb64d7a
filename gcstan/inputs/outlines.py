"""The shapes of a map as plain arrays, which a saved fit can draw without the polygon libraries."""

from gcstan.arrays import Floats, Ints
from gcstan.record import Record


class Outlines(Record):
    """Closed rings: shells anticlockwise and holes clockwise.

    Ring r is ``points[starts[r]:starts[r + 1]]`` and belongs to ``ids[regions[r]]``.
    ``geographic`` says that the points are longitudes and latitudes.
    """

    ids: tuple[str, ...]
    points: Floats
    starts: Ints
    regions: Ints
    geographic: bool
