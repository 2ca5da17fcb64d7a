"""Contiguity and outlines from polygons."""

import sys

import geopandas
import numpy as np
import pytest
import shapely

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


def test_without_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "gcstan.inputs.polygons", raising=False)
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(DataError, match=r"gcstan\[maps\]"):
        read_graph("map.geojson")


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
