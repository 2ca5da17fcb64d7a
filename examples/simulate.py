"""Simulate examples/data: under-dispersed counts on the map of an imaginary island, and in a field trial.

python examples/simulate.py [FOLDER]
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.spatial import Voronoi

SEED = 2
DISTRICTS = 100
ALPHA = 3.0  # The counts vary about a third as much as Poisson counts would.


def pollution_effect(pollution):
    """The true log relative rate: level at low pollution, then a steep rise to a plateau."""
    return 0.4 * np.tanh((pollution - 28) / 5)


def spatial_effect(centres, rng):
    """The true spatial field: a hot spot in the north-east, a west-east slope, and local roughness."""
    field = 0.55 * np.exp(-((centres - [0.45, 0.3]) ** 2).sum(axis=1) / 0.15) + 0.12 * centres[:, 0]
    field += rng.normal(0, 0.09, len(centres))
    return field - field.mean()


def draw_island(rng):
    """Return the districts' centres, outlines and neighbours: the inland cells of a Voronoi diagram."""
    grid = np.stack(np.meshgrid(np.arange(-12, 13), np.arange(-12, 13)), axis=-1).reshape(-1, 2)
    points = 0.16 * (grid + rng.uniform(-0.45, 0.45, grid.shape))
    angle = np.arctan2(points[:, 1], points[:, 0])
    coast = 1 + 0.2 * np.cos(2 * angle - 0.6) + 0.13 * np.sin(3 * angle) + 0.08 * np.cos(5 * angle)
    land = np.sort(np.argsort(np.hypot(*points.T) / coast)[:DISTRICTS])
    diagram = Voronoi(points)

    outlines = []
    for cell in land:
        corners = diagram.vertices[diagram.regions[diagram.point_region[cell]]]
        east, north = (corners - points[cell]).T
        ring = corners[np.argsort(np.arctan2(north, east))].round(5).tolist()
        outlines.append([*ring, ring[0]])

    number = {cell: district for district, cell in enumerate(land, start=1)}
    neighbours = {district: [] for district in number.values()}
    for first, second in diagram.ridge_points:
        if first in number and second in number:
            neighbours[number[first]].append(number[second])
            neighbours[number[second]].append(number[first])
    return points[land], outlines, neighbours


def draw_counts(rate, rng):
    """Count the events within unit time when the waits between them are gamma with mean 1 / rate."""
    waits = rng.gamma(ALPHA, 1 / (ALPHA * rate[:, None]), (len(rate), int(3 * rate.max()) + 50))
    return (waits.cumsum(axis=1) <= 1).sum(axis=1)


def draw_trial(rng):
    """Lines of a table of pods on plants of three varieties, at five doses of a fertiliser, in six blocks."""
    block, variety, dose = np.indices((6, 3, 5)).reshape(3, -1)
    effect = np.array([0.1, 0.2, 0.35])[variety] * dose / 2 + rng.normal(0, 0.1, 6)[block]
    rows = zip(
        block + 1,
        np.array(list("abc"))[variety],
        dose / 2,
        draw_counts(10 * np.exp(effect), rng),
        strict=True,
    )
    return ["block,variety,dose,pods", *(",".join(map(str, row)) for row in rows)]


def main(folder):
    rng = np.random.default_rng(SEED)
    centres, outlines, neighbours = draw_island(rng)
    expected = rng.lognormal(np.log(12), 0.4, DISTRICTS).round(2)
    pollution = rng.uniform(5, 50, DISTRICTS).round(1)
    cases = draw_counts(expected * np.exp(pollution_effect(pollution) + spatial_effect(centres, rng)), rng)

    table = ["region,cases,expected,pollution"]
    table += [",".join(map(str, row)) for row in zip(neighbours, cases, expected, pollution, strict=True)]
    graph = [str(DISTRICTS)]
    graph += [" ".join(map(str, [region, len(near), *sorted(near)])) for region, near in neighbours.items()]
    features = [
        {
            "type": "Feature",
            "properties": {"region": region},
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }
        for region, ring in zip(neighbours, outlines, strict=True)
    ]
    collection = {"type": "FeatureCollection", "name": "simulated districts", "features": features}

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "districts.csv").write_text("\n".join(table) + "\n")
    (folder / "plants.csv").write_text("\n".join(draw_trial(rng)) + "\n")
    (folder / "districts.graph").write_text("\n".join(graph) + "\n")
    (folder / "districts.geojson").write_text(json.dumps(collection, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "data")
