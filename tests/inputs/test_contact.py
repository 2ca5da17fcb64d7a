"""Neighbours survive the gaps and overlaps of a real map, at any scale."""

from itertools import pairwise

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from gcstan.errors import DataError
from gcstan.inputs.graph import read_graph


def edges(shapes, contiguity="queen", **options):
    frame = geopandas.GeoDataFrame(geometry=list(shapes))
    return read_graph(frame, id="index", contiguity=contiguity, **options).edges.tolist()


def tiling(kind, rng):
    if kind == "squares":
        return [shapely.box(x, y, x + 1, y + 1) for x in range(4) for y in range(4)]
    if kind == "bricks":
        return [shapely.box(x + y / 3, y, x + y / 3 + 1, y + 1) for x in range(4) for y in range(4)]
    if kind == "slices":
        rim = 4 * np.exp(2j * np.pi * np.arange(25) / 24)
        return [shapely.Polygon([(0, 0), (a.real, a.imag), (b.real, b.imag)]) for a, b in pairwise(rim)]
    points = shapely.multipoints(np.unique(rng.integers(0, 7, (25, 2)), axis=0))
    return shapely.get_parts(shapely.voronoi_polygons(points)) & shapely.box(-0.7, -0.7, 6.7, 6.7)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    kind=st.sampled_from(["squares", "bricks", "slices", "cells"]),
    error=st.sampled_from([1e-13, 1e-8, 1e-5, 1e-4]),
    scale=st.sampled_from([1e-3, 1, 5e4]),
    seed=st.integers(0, 1000),
)
def test_a_map_digitised_region_by_region_keeps_its_neighbours(kind, error, scale, seed):
    rng = np.random.default_rng(seed)
    clean = np.array(tiling(kind, rng))
    angle = rng.uniform(0, np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])

    def digitised(shape):
        points = shapely.get_coordinates(shapely.segmentize(shape, rng.uniform(0.1, 2)))[:-1]
        return shapely.Polygon(scale * (100 + points @ turn + rng.uniform(-error, error, points.shape)))

    drawn = [digitised(shape) for shape in clean]
    exact = shapely.set_precision(clean, 1e-9)
    pairs = np.column_stack(np.triu_indices(len(clean), 1))
    common = shapely.intersection(exact[pairs[:, 0]], shapely.buffer(exact[pairs[:, 1]], 1e-7))
    assert edges(drawn) == pairs[~shapely.is_empty(common)].tolist()
    assert edges(drawn, "rook") == pairs[shapely.length(common) > 1e-3].tolist()


@pytest.mark.parametrize("contiguity", ["queen", "rook"])
def test_the_tolerance_follows_the_regions_and_not_the_extent(contiguity):
    banks = [shapely.box(0, 0, 1, 1), shapely.box(1.01, 0, 2, 1), shapely.box(2.0001, 0, 3, 1)]
    assert edges(banks, contiguity) == [[1, 2]]
    assert edges([*banks, shapely.box(1e9, 0, 1e9 + 1, 1)], contiguity) == [[1, 2]]
    assert edges(banks, contiguity, snap=0.02) == [[0, 1], [1, 2]]
    assert edges(banks, contiguity, snap=0) == []


def test_small_regions_among_large_ones_are_not_leapt():
    city = [shapely.box(x, 0, x + 1, 1) for x in range(3)]
    country = [shapely.box(x * 1e5, 1e5, (x + 1) * 1e5, 2e5) for x in range(4)]
    assert edges(city + country) == [[0, 1], [1, 2], [3, 4], [4, 5], [5, 6]]


@pytest.mark.parametrize("gap", [0.08, -0.04])
def test_a_wide_snap_makes_no_border_of_a_corner(gap):
    cells = [shapely.box(x, y, x + 1 - gap, y + 1 - gap) for x in range(2) for y in range(2)]
    assert len(edges(cells, snap=0.12)) == 6
    assert edges(cells, "rook", snap=0.12) == [[0, 1], [0, 2], [1, 3], [2, 3]]


def test_overlaps_and_enclaves_are_borders_but_two_corners_are_not():
    square, core = shapely.box(0, 0, 3, 3), shapely.box(1, 1, 2, 2)
    assert edges([square, shapely.box(2.9, 1, 5, 2)], "rook") == [[0, 1]]
    assert edges([square - core, core], "rook") == [[0, 1]]
    claw = shapely.Polygon([(3, 0), (6, 0), (6, 3), (3, 3), (4, 1.5)])
    assert (edges([square, claw]), edges([square, claw], "rook")) == ([[0, 1]], [])


def test_the_users_shapes_are_left_as_they_were():
    cells = tiling("squares", None)
    edges(cells)
    assert not shapely.is_prepared(cells).any()


@pytest.mark.parametrize("snap", [-1, float("nan"), float("inf"), "1m", True])
def test_snap_is_a_distance(snap):
    with pytest.raises(DataError, match="distance of 0 or more"):
        edges(tiling("squares", None), snap=snap)


def test_a_snap_that_cannot_be_meant_is_refused():
    with pytest.raises(DataError, match=r"wider than a typical region.*degrees"):
        edges(tiling("squares", None), snap=50)
    with pytest.raises(DataError, match="applies to polygons"):
        read_graph({"a": []}, snap=1)
