"""The options that describe the polygons of a figure."""

import geopandas
import pytest
import shapely

from gcstan.cli import main
from tests.results.made import made_fit, table

TOWNS = dict(zip("pqrst", ["Łódź", "Płock", "Ełk", "Łomża", "Słupsk"], strict=True))


@pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")
def test_shapes_are_read_in_the_named_encoding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_fit("y ~ (1|clinic)", table().replace({"clinic": TOWNS})).save("fit.nc")
    squares = [shapely.box(i, 0, i + 1, 1) for i in range(5)]
    towns = geopandas.GeoDataFrame({"clinic": list(TOWNS.values())}, geometry=squares, crs=2180)
    towns.to_file("towns.shp", encoding="cp1250")
    (tmp_path / "towns.cpg").unlink()
    command = [
        "plot",
        "fit.nc",
        "risk",
        "--term",
        "1|clinic",
        "--shapes",
        "clinic=towns.shp",
        "--out",
        "a.png",
    ]
    assert main(command) == 2
    assert main([*command, "--graph-encoding", "clinic=cp1250"]) == 0
