"""Contiguity and outlines from polygons."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from gcstan.cli import main
from gcstan.errors import DataError
from gcstan.inputs.graph import read_graph, read_outlines

ROOK = [[0, 1], [0, 2], [1, 3], [2, 3]]
QUEEN = [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]


def squares(gap=0.0):
    """Four squares and an island with a lake, out of order."""
    island = shapely.box(5, 5, 8, 8, ccw=False) - shapely.box(6, 6, 7, 7)
    shapes = [shapely.box(x + gap, y + gap, x + 1, y + 1) for x, y in ((1, 1), (1, 0), (0, 0), (0, 1))]
    columns = {"region": ["10", "2", "01", "3", "NA"], "state": ["a", "a", "a", "a", "b"]}
    return geopandas.GeoDataFrame(columns, geometry=[*shapes, island], crs=4326)


@pytest.mark.parametrize("kind", ["frame", "index", "features", "geojson", "shp", "gpkg"])
def test_every_source_gives_the_same_graph(tmp_path, kind):
    frame = squares()
    source = {"frame": frame, "index": frame.set_index("region"), "features": frame.__geo_interface__}.get(
        kind
    )
    if source is None:
        frame.to_file(source := tmp_path / f"my map.{kind}")
    graph = read_graph(source, hint="region")
    assert graph.ids == ("01", "2", "3", "10", "NA")
    assert graph.edges.tolist() == QUEEN
    assert read_graph(source, id="region", hint="state", contiguity="rook").edges.tolist() == ROOK


def test_rounding_does_not_part_neighbours():
    assert read_graph(squares(1e-12), id="region").edges.tolist() == QUEEN
    assert read_graph(squares(1e-12), id="region", contiguity="rook").edges.tolist() == ROOK
    assert len(read_graph(squares(1e-3), id="region").edges) == 0


def test_outlines_enclose_each_region_with_holes_reversed():
    outlines = read_outlines(squares(), hint="region")
    areas = dict.fromkeys(outlines.ids, 0.0)
    for ring, region in zip(np.split(outlines.points, outlines.starts[1:-1]), outlines.regions, strict=True):
        areas[outlines.ids[region]] += (ring[:-1, 0] @ ring[1:, 1] - ring[1:, 0] @ ring[:-1, 1]) / 2
    assert areas == {"10": 1, "2": 1, "01": 1, "3": 1, "NA": 8}
    assert outlines.geographic
    assert not read_outlines(squares().to_crs(3857), id="region").geographic


def test_mistakes_are_named(tmp_path):
    frame = squares()
    frame.to_file(tmp_path / "two.gpkg", layer="towns")
    frame.to_file(tmp_path / "two.gpkg", layer="states")
    (tmp_path / "broken.geojson").write_text("{")
    for source, options, message in (
        (frame, {"hint": "town"}, "no column 'town'.*--id.*'region', 'state'"),
        (frame, {}, "need ids"),
        (frame, {"id": "state"}, "more than one region with the id 'a'"),
        (frame, {"id": "region", "contiguity": "king"}, "'queen' or 'rook'"),
        (frame.set_geometry(frame.representative_point()), {"id": "region"}, "no polygon for"),
        (tmp_path / "two.gpkg", {"id": "region"}, "layers 'towns', 'states'.*--layer"),
        (tmp_path / "broken.geojson", {}, "as polygons"),
        (tmp_path / "absent.shp", {}, "No such file"),
    ):
        with pytest.raises(DataError, match=message):
            read_graph(source, **options)
    assert len(read_graph(tmp_path / "two.gpkg", id="region", layer="towns").ids) == 5


@pytest.mark.parametrize(("library", "name"), [("shapely", "map.geojson"), ("pyogrio", "map.gpkg")])
def test_without_the_extra(tmp_path, monkeypatch, library, name):
    squares().to_file(tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(DataError, match=f"library {library}.*pip install shapely pyogrio"):
        read_graph(tmp_path / name)


def test_every_module_imports_without_the_extras():
    program = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(["shapely", "pyogrio", "geopandas", "dask", "distributed"]))
import gcstan
for module in pkgutil.walk_packages(gcstan.__path__, "gcstan."):
    if module.name != "gcstan.__main__":
        print(importlib.import_module(module.name).__name__)
"""
    assert "gcstan.inputs.polygons" in subprocess.check_output([sys.executable, "-c", program], text=True)


def geojson(path, ids, key):
    features = [
        {"type": "Feature", "geometry": shapely.box(x, 0, x + 1, 1).__geo_interface__}
        | ({"id": name} if key == "id" else {"properties": {key: name}})
        for x, name in enumerate(ids)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize("key", ["id", "code"])
@pytest.mark.parametrize(
    "ids",
    [
        [0, 1, 2],
        [-5, 2, 2**62 + 1],
        ["2001/01/02", "2001/01/03", "2001/1/4"],
        ["10:11:12", "10:11:13.0"],
        [1, "01x"],
    ],
)
def test_geojson_ids_stay_as_written(tmp_path, ids, key):
    outlines = read_outlines(geojson(tmp_path / "map.geojson", ids, key), id=key)
    assert outlines.ids == tuple(map(str, ids))


@pytest.mark.parametrize(
    ("ids", "message"), [([1, 1, 2], "more than one region"), ([1, None, 2], "has no id")]
)
@pytest.mark.parametrize("zipped", [False, True])
def test_geojson_ids_are_never_made_up(tmp_path, ids, message, zipped):
    path = geojson(tmp_path / "map.geojson", ids, "id")
    if zipped:
        with zipfile.ZipFile(tmp_path / "map.zip", "w") as archive:
            archive.write(path, path.name)
    with pytest.raises(DataError, match=message):
        read_graph(tmp_path / "map.zip" if zipped else path, id="id")


def test_a_geopackage_key_serves_as_ids(tmp_path):
    squares().assign(code=[3, 5, 7, 8, 9]).to_file(tmp_path / "map.gpkg", FID="code")
    assert read_graph(tmp_path / "map.gpkg", id="code").ids == tuple("35789")


def test_topojson(tmp_path):
    arcs = [[[x, 0], [x + 1, 0], [x + 1, 1], [x, 1], [x, 0]] for x in range(2)]
    shapes = [{"type": "Polygon", "arcs": [[x]], "properties": {"name": "ab"[x]}} for x in range(2)]
    objects = {"map": {"type": "GeometryCollection", "geometries": shapes}}
    (tmp_path / "map.json").write_text(json.dumps({"type": "Topology", "objects": objects, "arcs": arcs}))
    assert read_graph(tmp_path / "map.json", id="name").edges.tolist() == [[0, 1]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("folder", ["plain", "new! maps", "a;b"])
@pytest.mark.parametrize("kind", ["geojson", "shp", "gpkg", "fgb", "zip", "folder"])
def test_any_path(tmp_path, folder, kind):
    (made := tmp_path / "made" / "inner").mkdir(parents=True)
    name = f"map.{'shp' if kind in ('zip', 'folder') else kind}"
    squares().to_file(made / name)
    if kind == "zip":
        (made / "._map.shp").write_text("macOS")
        Path(shutil.make_archive(tmp_path / "map", "zip", made.parent)).rename(made / (name := "map.zip"))
    path = made.rename(tmp_path / folder)
    assert read_graph(path if kind == "folder" else path / name, id="region").edges.tolist() == QUEEN


NAMES = ["Омск", "Орёл", "Тверь", "Тула", "Уфа"]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8"])
def test_a_shapefile_that_does_not_name_its_encoding(tmp_path, encoding):
    squares().assign(region=NAMES).to_file(tmp_path / "map.shp", encoding=encoding)
    (tmp_path / "map.cpg").unlink()
    assert read_graph(tmp_path / "map.shp", id="region", encoding=encoding).ids == tuple(NAMES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1251"])
def test_geojson_is_decoded_as_any_text(tmp_path, encoding):
    path = tmp_path / "map.geojson"
    path.write_text(squares().assign(region=NAMES).to_json(ensure_ascii=False), encoding=encoding)
    assert read_graph(path, id="region", encoding=None if "utf" in encoding else encoding).ids == tuple(NAMES)
    with pytest.raises(DataError, match="--graph-encoding"):
        read_graph(path, id="region", encoding="ascii")


def test_map_options_on_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    squares(0.01).assign(region=NAMES).to_file("map.shp", encoding="utf-8")
    pd.DataFrame({"region": NAMES, "y": 3}).to_csv("d.csv", index=False, encoding="cp1251")
    command = [
        "code",
        "y ~ mrf(region)",
        "d.csv",
        "--graph",
        "map.shp",
        "--encoding",
        "cp1251",
        "--stan-data",
    ]

    def data(*options):
        assert main([*command, *options]) == 0
        return capsys.readouterr().out

    # The table's encoding does not overrule the one that the shapefile names.
    snapped = data("--snap", "0.02")
    assert snapped != data("--snap", "0.02", "--contiguity", "rook")
    Path("map.cpg").unlink()
    assert data("--snap", "0.02", "--graph-encoding", "utf-8") == snapped
    assert main([*command, "--snap", "2m"]) != 0
    assert "--snap takes a number, not '2m'" in capsys.readouterr().err


@pytest.mark.parametrize("contiguity", ["queen", "rook"])
def test_agrees_with_libpysal(contiguity):
    libpysal = pytest.importorskip("libpysal")
    # Points on a coarse grid give cells that meet at a corner only.
    points = np.unique(np.random.default_rng(1).integers(0, 12, (80, 2)), axis=0)
    cells = geopandas.GeoDataFrame(
        geometry=shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(points)))
    )
    expected = libpysal.graph.Graph.build_contiguity(cells, rook=contiguity == "rook")
    found = read_graph(cells, id="index", contiguity=contiguity)
    np.testing.assert_array_equal(found.edges, read_graph(expected).edges)


@pytest.mark.parametrize(
    ("polygons", "graph"),
    [
        ("nc_sids/nc_counties.geojson", "nc_sids/nc_queen.graph"),
        ("nyc_pedestrians/nyc_tracts.geojson", "nyc_pedestrians/nyc_tracts.graph"),
    ],
)
def test_real_maps(shared, polygons, graph):
    found, expected = (read_graph(shared / "data" / name, hint="region") for name in (polygons, graph))
    assert found.ids == expected.ids
    np.testing.assert_array_equal(found.edges, expected.edges)


@pytest.mark.parametrize(
    ("name", "queen", "rook"),
    [("larynx/germany.geojson", 1449, 1416), ("nc_sids/nc_counties.geojson", 245, 231)],
)
def test_real_maps_keep_their_corners_apart_from_their_borders(shared, name, queen, rook):
    for contiguity, edges in (("queen", queen), ("rook", rook)):
        assert len(read_graph(shared / "data" / name, id="region", contiguity=contiguity).edges) == edges
