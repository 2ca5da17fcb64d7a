"""Ids keep their meaning from the files to the results."""

import geopandas
import pandas as pd
import pytest
import shapely

import gcstan

CHAIN = ["10", "06037", "NA", "1"]
TABLE = "region,y\n1,60\n10,5\n06037,9\n1,70\n10,4\n06037,12\n"


def fitted(table, graph):
    return gcstan.fit(
        "y ~ mrf(region)", table, graph=graph, family="poisson", method="laplace", seed=1, progress=False
    )


@pytest.mark.filterwarnings("ignore:.*kept as a label")
def test_a_region_without_rows_links_its_neighbours_in_any_order(tmp_path):
    (tmp_path / "counts.csv").write_text(TABLE)
    (tmp_path / "new.csv").write_text("region\nNA\n06037\n")
    boxes = [shapely.box(place, 0, place + 1, 1) for place in range(4)]
    polygons = geopandas.GeoDataFrame({"region": CHAIN}, geometry=boxes)
    fit = fitted(tmp_path / "counts.csv", polygons)
    effect = fit.effect("mrf(region)")
    assert effect["mean"][CHAIN].is_monotonic_increasing
    pd.testing.assert_frame_equal(
        fitted(tmp_path / "counts.csv", polygons.iloc[[2, 0, 3, 1]]).effect("mrf(region)"), effect
    )
    assert fit.predict(tmp_path / "new.csv")["mean"].is_monotonic_decreasing
