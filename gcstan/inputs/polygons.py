"""Neighbours and outlines from polygons. Needs the ``maps`` extra."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gcstan.errors import DataError, some
from gcstan.inputs.files import check_size
from gcstan.inputs.links import Links, distinct_ids
from gcstan.inputs.outlines import Outlines
from gcstan.inputs.spelling import clean_name

try:
    import shapely
except ImportError:
    raise DataError("Reading polygons needs the maps extra: pip install 'gcstan[maps]'.") from None

# Borders closer than this share of the map's extent differ only by rounding.
SNAP = 1e-9


@dataclass(frozen=True)
class Polygons:
    ids: list[str]
    shapes: Any
    has_crs: bool

    def links(self, contiguity: str) -> Links:
        """Queen neighbours share a point, and rook neighbours a stretch of border."""
        bounds = shapely.bounds(self.shapes)
        gap = SNAP * np.max(bounds[:, 2:].max(axis=0) - bounds[:, :2].min(axis=0))
        boxes = shapely.box(*(bounds + gap * np.array([-1, -1, 1, 1])).T)
        pairs = shapely.STRtree(boxes).query(boxes).T
        pairs = pairs[pairs[:, 0] < pairs[:, 1]]
        shapely.prepare(self.shapes)
        pairs = pairs[shapely.dwithin(*self.shapes[pairs.T], gap)]
        if contiguity == "rook":
            first, second = self.shapes[pairs.T]
            shared = shapely.relate_pattern(first, second, "****1****")
            near = shapely.intersection(first[~shared], shapely.buffer(second[~shared], gap, quad_segs=1))
            shared[~shared] = shapely.length(near) > 1000 * gap
            pairs = pairs[shared]
        return Links(self.ids, pairs)

    def outlines(self) -> Outlines:
        parts, owners = shapely.get_parts(shapely.orient_polygons(self.shapes), return_index=True)
        rings, of_part = shapely.get_rings(parts, return_index=True)
        points = shapely.get_coordinates(rings)
        starts = np.concatenate([[0], np.cumsum(shapely.get_num_coordinates(rings))])
        geographic = self.has_crs and bool((np.abs(points) <= (360, 90)).all())
        return Outlines(tuple(self.ids), points, starts, owners[of_part], geographic)


def read_polygons(
    source: Any, id: str | Iterable[object] | None, hint: str | None, layer: str | None
) -> Polygons:
    if isinstance(source, Path):
        columns, shapes, has_crs = _read_layer(source, layer)
    elif isinstance(source, pd.DataFrame | pd.Series):
        columns, shapes, has_crs = _from_geopandas(source)
    else:
        columns, shapes, has_crs = _from_features(getattr(source, "__geo_interface__", source))
    ids = distinct_ids(
        _id_values(columns, id, hint), " Choose another id column, or dissolve the parts of each region."
    )
    if len(ids) != len(shapes) or not ids:
        raise DataError(f"There are {len(ids)} ids for {len(shapes)} polygons.")
    kinds = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    broken = np.isin(shapely.get_type_id(shapes), kinds) & ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    if (other := ~np.isin(shapely.get_type_id(shapes), kinds) | shapely.is_empty(shapes)).any():
        raise DataError(
            f"The map has no polygon for {some(np.array(ids)[other])}. "
            "For points, use te(x, y) instead of mrf()."
        )
    return Polygons(ids, shapes, has_crs)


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


def _read_layer(path: Path, layer: str | None) -> tuple[dict[str, Any], Any, bool]:
    try:
        import pyogrio
    except ImportError:
        raise DataError(f"Reading {path.name} needs the maps extra: pip install 'gcstan[maps]'.") from None
    if not path.exists():
        raise DataError(f"Cannot read {path}: No such file or directory.")
    check_size(path, path.stat().st_size)
    try:
        layers = [name for name, kind in pyogrio.list_layers(path.absolute()) if kind]
        if layer not in layers and (layer is not None or len(layers) != 1):
            raise DataError(
                f"{path.name} has the layers {some(layers, 20)}. Choose one with layer= (--layer)."
                if layers
                else f"{path.name} holds no shapes."
            )
        about, numbers, shapes, values = pyogrio.raw.read(
            path.absolute(),
            layer=layer or layers[0],
            force_2d=True,
            return_fids=True,
            datetime_as_string=True,
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise DataError(f"Cannot read {path.name} as polygons: {str(error).split(';')[0]}") from None
    columns = dict(zip(about["fields"], values, strict=True))
    # GDAL keeps whole-number GeoJSON ids, and a GeoPackage's key, apart from the other columns.
    if not np.array_equal(numbers, np.arange(len(numbers))):
        columns.setdefault("fid" if path.suffix.lower() == ".gpkg" else "id", numbers)
    return columns, shapely.from_wkb(shapes, on_invalid="fix"), about["crs"] is not None


def _from_geopandas(frame: Any) -> tuple[dict[str, Any], Any, bool]:
    columns = {
        str(name): values for name, values in pd.DataFrame(frame).items() if values.dtype != "geometry"
    }
    columns.setdefault(str(frame.index.name or "index"), frame.index)
    # Copies, because preparing a shape changes it.
    return columns, shapely.from_wkb(shapely.to_wkb(frame.geometry.to_numpy())), frame.crs is not None


def _from_features(collection: Mapping[str, Any]) -> tuple[dict[str, Any], Any, bool]:
    try:
        features = collection["features"]
        shapes = [item["geometry"] and shapely.geometry.shape(item["geometry"]) for item in features]
        table = pd.DataFrame([{"id": item.get("id")} | (item.get("properties") or {}) for item in features])
    except (KeyError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise DataError(f"The polygons are not a GeoJSON FeatureCollection: {error!r}.") from None
    return dict(table.dropna(axis=1, how="all").items()), np.array(shapes, dtype=object), True
