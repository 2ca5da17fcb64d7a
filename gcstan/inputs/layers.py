"""Shapes and their columns, from a file or an object. The ``maps`` extra is imported only when it is used."""

import io
import json
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from gcstan.errors import DataError, some
from gcstan.inputs.files import check_size, decode, read_bytes

JSON_SUFFIXES = (".geojson", ".json")
POLYGON_SUFFIXES = (*JSON_SUFFIXES, ".shp", ".gpkg", ".fgb", ".zip")
SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")


@dataclass(frozen=True)
class Layer:
    columns: dict[str, Any]
    shapes: Any
    has_crs: bool


def is_polygons(source: Any) -> bool:
    if isinstance(source, Path):
        return source.suffix.lower() in POLYGON_SUFFIXES or source.is_dir()
    if isinstance(source, Mapping):
        return source.get("type") == "FeatureCollection"
    return hasattr(type(source), "__geo_interface__")


def declares_encoding(path: Path) -> bool:
    """Whether a map's file says how its text is encoded: by its format, or in a shapefile's .cpg."""
    suffixes = {part.suffix.lower() for part in _parts(path)}
    if path.suffix.lower() == ".zip":
        # Reading the map reports a broken archive.
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            suffixes = {PurePosixPath(name).suffix.lower() for name in archive.namelist()}
    return ".cpg" in suffixes or (is_polygons(path) and ".shp" not in suffixes)


def read_layer(source: Any, layer: str | None, encoding: str | None) -> Layer:
    _require("shapely", "polygons")
    if isinstance(source, pd.DataFrame | pd.Series):
        return _from_geopandas(source)
    if not isinstance(source, Path):
        return _from_features(getattr(source, "__geo_interface__", source))
    if not source.exists():
        raise DataError(f"Cannot read {source}: No such file or directory.")
    if source.suffix.lower() in JSON_SUFFIXES and not source.is_dir():
        return _from_json(read_bytes(source), source, layer, encoding)
    if source.suffix.lower() == ".zip":
        return _from_archive(source, layer, encoding)
    check_size(source, source.stat().st_size)
    # pyogrio takes a path for a URL, and cuts it at these.
    if not set(str(source.absolute())) & set("!;?"):
        return _from_gdal(source.absolute(), source, layer, encoding)
    parts = {part.name: read_bytes(part) for part in _parts(source)}
    return _from_gdal(parts.get(source.name) if len(parts) == 1 else _zipped(parts), source, layer, encoding)


def _require(library: str, subject: str) -> Any:
    try:
        return import_module(library)
    except ImportError:
        raise DataError(
            f"Reading {subject} needs the library {library}. Install it with: pip install shapely pyogrio"
        ) from None


def _parts(path: Path) -> list[Path]:
    """The files that make up a shapefile or a folder of them; any other map is one file."""
    if path.is_dir():
        return [part for part in path.iterdir() if part.suffix.lower() in SHAPEFILE_PARTS]
    if path.suffix.lower() == ".shp" and path.exists():
        return [part for part in _parts(path.parent) if part.stem == path.stem]
    return [path]


def _zipped(parts: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _from_archive(path: Path, layer: str | None, encoding: str | None) -> Layer:
    """The map in a zip file, in whichever folder it lies."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
            # macOS adds a hidden twin of each file.
            names = [name for name in archive.namelist() if not PurePosixPath(name).name.startswith("._")]
            for suffixes in (SHAPEFILE_PARTS, (".gpkg", ".fgb"), (".geojson",), (".json",)):
                if found := [name for name in names if name.lower().endswith(suffixes)]:
                    break
            parts = {PurePosixPath(name).name: archive.read(name) for name in found}
    except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"Cannot read {path.name} as a zip file: {error}.") from None
    if not parts:
        raise DataError(f"{path.name} holds no shapefile, GeoPackage or GeoJSON, but {some(names)}.")
    if suffixes == SHAPEFILE_PARTS and len(parts) == len(found):
        return _from_gdal(_zipped(parts), path, layer, encoding)
    if len(found) > 1:
        raise DataError(f"{path.name} holds several maps: {some(found)}. Unpack the one to use.")
    (content,) = parts.values()
    return (_from_json if suffixes[0] in JSON_SUFFIXES else _from_gdal)(content, path, layer, encoding)


def _from_json(content: bytes, path: Path, layer: str | None, encoding: str | None) -> Layer:
    """GeoJSON is read without GDAL, which renumbers repeated ids and rewrites those that look like dates."""
    text = decode(content, path, encoding)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"Cannot read {path.name} as polygons, since it is not JSON: {error}.") from None
    if isinstance(document, dict) and {"arcs", "geometryType"} & set(document):
        # TopoJSON, or Esri's JSON.
        return _from_gdal(json.dumps(document).encode(), path, layer, None)
    return _from_features(document)


def _from_gdal(source: Any, path: Path, layer: str | None, encoding: str | None) -> Layer:
    import shapely

    pyogrio = _require("pyogrio", path.name)
    try:
        with warnings.catch_warnings():
            # A file in memory has no name.
            warnings.filterwarnings("ignore", ".*non conformant file extension")
            layers = [name for name, kind in pyogrio.list_layers(source) if kind]
            if layer not in layers and (layer is not None or len(layers) != 1):
                raise DataError(
                    f"{path.name} has the layers {some(layers, 20)}. Choose one with layer= (--layer)."
                    if layers
                    else f"{path.name} holds no shapes."
                )
            layer = layer or layers[0]
            kind = pyogrio.read_info(source, layer=layer)
            about, keys, shapes, values = pyogrio.raw.read(
                source,
                layer=layer,
                encoding=encoding if kind["driver"] == "ESRI Shapefile" else None,
                force_2d=True,
                return_fids=True,
                datetime_as_string=True,
            )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise DataError(f"Cannot read {path.name} as polygons: {str(error).split(';')[0]}") from None
    except (UnicodeError, LookupError) as error:
        fix = "Name its encoding with encoding= (--graph-encoding)."
        raise DataError(f"Cannot read the text in {path.name} ({error}). {fix}") from None
    columns = dict(zip(about["fields"], values, strict=True))
    # A GeoPackage's key is kept apart from its other columns. Other formats' keys are GDAL's own invention.
    if kind["driver"] == "GPKG":
        columns = columns | {name: keys for name in (kind["fid_column"], "fid") if name not in columns}
    return Layer(columns, shapely.from_wkb(shapes, on_invalid="fix"), about["crs"] is not None)


def _from_geopandas(frame: Any) -> Layer:
    import shapely

    columns = {
        str(name): values for name, values in pd.DataFrame(frame).items() if values.dtype != "geometry"
    }
    columns.setdefault(str(frame.index.name or "index"), frame.index)
    # Copies, because preparing a shape changes it.
    return Layer(columns, shapely.force_2d(frame.geometry.to_numpy()), frame.crs is not None)


def _from_features(collection: Any) -> Layer:
    import shapely

    features = collection.get("features") if isinstance(collection, Mapping) else None
    if not isinstance(features, list | tuple):
        raise DataError("The polygons are not a GeoJSON FeatureCollection: they have no list of 'features'.")
    shapes, rows = np.full(len(features), None), []
    for place, feature in enumerate(features):
        try:
            rows.append({"id": feature.get("id")} | (feature.get("properties") or {}))
            # Coordinates that are not finite are reported later, with the region's id.
            with np.errstate(invalid="ignore"):
                shapes[place] = shapely.geometry.shape(feature["geometry"]) if feature["geometry"] else None
        except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
            raise DataError(
                f"Feature {place + 1} of the GeoJSON lacks a geometry of a known type with numbers for "
                f"coordinates, or has malformed properties ({type(error).__name__}: {error})."
            ) from None
    table = pd.DataFrame(rows, dtype=object).dropna(axis=1, how="all")
    return Layer({str(name): values for name, values in table.items()}, shapely.force_2d(shapes), True)
