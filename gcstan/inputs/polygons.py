"""Neighbours and outlines from polygons. The ``maps`` extra is imported only when it is used."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gcstan.arrays import Floats, Ints
from gcstan.errors import DataError, some
from gcstan.inputs.layers import read_layer
from gcstan.inputs.links import distinct_ids
from gcstan.inputs.spelling import clean_name
from gcstan.record import Record


class Outlines(Record):
    """Closed rings, which a saved fit draws without shapely: shells anticlockwise and holes clockwise.

    Ring r is ``points[starts[r]:starts[r + 1]]`` and belongs to ``ids[regions[r]]``.
    ``geographic`` says that the points are longitudes and latitudes.
    """

    ids: tuple[str, ...]
    points: Floats
    starts: Ints
    regions: Ints
    geographic: bool


def read_polygons(
    source: Any, id: str | Iterable[object] | None, hint: str | None, layer: str | None, encoding: str | None
) -> tuple[Any, Outlines]:
    """The valid shapes, and their outlines."""
    found = read_layer(source, layer, encoding)
    import shapely

    shapes = found.shapes
    ids = distinct_ids(
        _id_values(found.columns, id, hint),
        " Choose another id column, or dissolve the parts of each region.",
    )
    if len(ids) != len(shapes) or not ids:
        raise DataError(f"There are {len(ids)} ids for {len(shapes)} polygons.")
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    if len(lost := np.unique(owners[~np.isfinite(points).all(axis=1)])):
        raise DataError(f"The polygons of {some(np.array(ids)[lost])} have missing or infinite coordinates.")
    kinds = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    broken = np.isin(shapely.get_type_id(shapes), kinds) & ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    if (other := ~np.isin(shapely.get_type_id(shapes), kinds) | shapely.is_empty(shapes)).any():
        raise DataError(
            f"The map has no polygon for {some(np.array(ids)[other])}. "
            "For points, use te(x, y) instead of mrf()."
        )
    parts, owners = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, of_part = shapely.get_rings(parts, return_index=True)
    points = shapely.get_coordinates(rings)
    starts = np.concatenate([[0], np.cumsum(shapely.get_num_coordinates(rings))])
    geographic = found.has_crs and bool((np.abs(points) <= (360, 90)).all())
    return shapes, Outlines(tuple(ids), points, starts, owners[of_part], geographic)


def _id_values(columns: dict[str, Any], id: str | Iterable[object] | None, hint: str | None) -> Any:
    if id is not None and not isinstance(id, str):
        return id
    wanted = clean_name(id or hint or "")
    names = [name for name in columns if clean_name(name) == wanted]
    # Shapefiles often hold names in capitals, and cut them at ten letters.
    names = names or [
        name for name in columns if name.casefold() in (wanted.casefold(), wanted[:10].casefold())
    ]
    if len(names) == 1:
        return columns[names[0]]
    problem = f"The polygons have no column {wanted!r}." if wanted else "The polygons need ids."
    raise DataError(
        f"{problem} Name the column that holds the regions' ids with gcstan.read_graph(..., id=) (--id). "
        f"They have {some(columns, 20) or 'no columns'}."
    )
