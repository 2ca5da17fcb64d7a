"""Ids keep their meaning from the files to the results."""

import geopandas
import pandas as pd
import pytest
import shapely

import gcstan
from gcstan.errors import DataError, GcstanWarning
from gcstan.formula.build import build_specification, new_rows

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


def grouped(ids, formula="y ~ (1|g)", **others):
    data = pd.DataFrame({"g": ids * 2, "y": range(3, 3 + 2 * len(ids)), **others})
    return build_specification(formula, data, family="poisson")


@pytest.mark.parametrize(
    ("fitted_ids", "new_ids"),
    [
        (["01001", "01003"], [1001, 1003]),
        (["01001", "01003"], [1001.0, 1003.0]),
        ([1001, 1003], ["01001", "001003"]),
        (["Kent", "York"], ["KENT", "york\u200b"]),
        (["250.10", "401.90"], [250.1, 401.9]),
        (["12345678901234567891", "92345678901234567891"], [12345678901234567891.0, 92345678901234567891.0]),
        (["TRUE", "FALSE"], [1, 0]),
        (["31/01/2024", "01/02/2024"], pd.to_datetime(["2024-01-31", "2024-02-01"])),
    ],
)
def test_an_id_spelt_otherwise_is_no_new_group(fitted_ids, new_ids):
    spec = grouped(fitted_ids)
    with pytest.warns(GcstanWarning, match="leading zeros, case or type, and were matched") as caught:
        assert new_rows(spec, {"g": new_ids})["g"].tolist() == spec.data["g"].tolist()[:2]
    assert len(caught) == 1


def test_an_id_like_two_fitted_ones_is_refused():
    with pytest.warns(GcstanWarning, match="two levels"):
        spec = grouped(["01", "001", "2"])
    with pytest.raises(DataError, match=r"'1' .* '01', '001' only by leading zeros"):
        new_rows(spec, {"g": [1]})
    assert new_rows(spec, {"g": ["001"]})["g"].tolist() == ["001"]


def test_new_groups_are_counted():
    spec = grouped(["12345678901234567891", "10"])
    with pytest.warns(GcstanWarning, match="2 of the 3 groups of g in the new rows are new"):
        new_rows(spec, {"g": ["10", "100", "100", "12345678901234567892"]})
    crossed = grouped(["a", "b"], "y ~ (1|g:h)", h=["u", "v", "u", "u"])
    with pytest.warns(GcstanWarning, match="1 of the 2 groups of g:h .*'a:v'"):
        new_rows(crossed, {"g": ["a", "a"], "h": ["u", "v"]})
