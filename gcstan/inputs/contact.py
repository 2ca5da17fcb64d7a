"""Which polygons touch, allowing for the gaps and overlaps that rounding and digitising leave."""

from typing import Any

import numpy as np

from gcstan.arrays import Floats, Ints, Mask
from gcstan.errors import DataError

# The default tolerance, as a share of the median region's width. True gaps and borders on maps of counties
# and census tracts are ten times as long, or more.
SNAP = 5e-4
# Nor is it more than this share of the smaller region's width, or it could leap a city's tracts.
SMALL_REGION_SNAP = 1e-2


def touching_pairs(shapes: Any, contiguity: str, snap: float | None) -> Ints:
    """Positions of the shapes that share a point (queen) or a stretch of border (rook)."""
    import shapely

    widths = np.sqrt(shapely.area(shapes))
    typical = float(np.median(widths))
    if snap is not None and snap > typical:
        raise DataError(
            f"snap={snap:g} is wider than a typical region, which measures {typical:.3g}. "
            "It is a distance in the map's own units, which may be degrees."
        )
    reach = np.minimum(SNAP * typical, SMALL_REGION_SNAP * widths) if snap is None else snap + 0 * widths
    boxes = shapely.box(*(shapely.bounds(shapes) + reach[:, None] * [-1, -1, 1, 1]).T)
    pairs = shapely.STRtree(boxes).query(boxes).T
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    shapely.prepare(shapes)
    pairs = pairs[shapely.dwithin(*shapes[pairs.T], reach[pairs].min(axis=1))]
    if contiguity == "rook":
        pairs = pairs[_share_a_border(shapes, pairs, reach[pairs].min(axis=1))]
    return np.asarray(pairs)


def _share_a_border(shapes: Any, pairs: Ints, snap: Floats) -> Mask:
    """A corner that is off by ``snap`` each way is shared for twice that length, so a border is longer."""
    import shapely

    lines = shapely.boundary(shapes)[pairs.T]
    shared = shapely.length(shapely.intersection(*lines)) > 2 * snap

    # Snapping each line to the other also gives it the other's vertices, as a T-junction needs.
    (rest,) = np.nonzero(~shared)
    first, second = (_near(lines[side, rest], lines[1 - side, rest], snap[rest]) for side in (0, 1))
    first = shapely.snap(first, second, snap[rest])
    second = shapely.snap(second, first, snap[rest])
    shared[rest] = shapely.length(shapely.intersection(first, second)) > 2 * snap[rest]

    # Borders that cross by more than the tolerance are left apart by snapping.
    (rest,) = np.nonzero(~shared)
    rest = rest[shapely.relate_pattern(*shapes[pairs[rest].T], "T********")]
    overlaps = shapely.intersection(*shapes[pairs[rest].T])
    shared[rest] = shapely.minimum_bounding_radius(overlaps) > 2 * snap[rest]
    return np.asarray(shared)


def _near(lines: Any, others: Any, snap: Floats) -> Any:
    """The part of each line that matters, since snapping compares every vertex with every other."""
    import shapely

    windows = shapely.bounds(others) + 10 * snap[:, None] * [-1, -1, 1, 1]
    return shapely.intersection(lines, shapely.box(*windows.T))
