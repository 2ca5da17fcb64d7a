"""Neighbours and outlines from polygons. The ``maps`` extra is imported only when it is used."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcstan.errors import DataError, some
from gcstan.inputs.contact import touching_pairs
from gcstan.inputs.layers import read_layer
from gcstan.inputs.links import Links, distinct_ids
from gcstan.inputs.outlines import Outlines
from gcstan.inputs.spelling import clean_name


@dataclass(frozen=True)
class Polygons:
    ids: list[str]
    shapes: Any
    has_crs: bool

    def links(self, contiguity: str, snap: float | None) -> Links:
        return Links(self.ids, touching_pairs(self.shapes, contiguity, snap))

    def outlines(self) -> Outlines:
        import shapely

        parts, owners = shapely.get_parts(shapely.orient_polygons(self.shapes), return_index=True)
        rings, of_part = shapely.get_rings(parts, return_index=True)
        points = shapely.get_coordinates(rings)
        starts = np.concatenate([[0], np.cumsum(shapely.get_num_coordinates(rings))])
        geographic = self.has_crs and bool((np.abs(points) <= (360, 90)).all())
        return Outlines(tuple(self.ids), points, starts, owners[of_part], geographic)


def read_polygons(
    source: Any, id: str | Iterable[object] | None, hint: str | None, layer: str | None, encoding: str | None
) -> Polygons:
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
    return Polygons(ids, shapes, found.has_crs)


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
