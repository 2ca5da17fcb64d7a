import subprocess
import sys
from pathlib import Path

import numpy as np

from gcstan import read_graph

ROOT = Path(__file__).parents[2]
DATA = ROOT / "examples" / "data"


def test_the_script_gives_the_shipped_data(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/simulate.py", tmp_path], check=True)
    for name in ("districts.csv", "districts.graph", "districts.geojson"):
        assert (tmp_path / name).read_text() == (DATA / name).read_text()


def test_the_outlines_and_the_graph_are_one_map():
    # Districts 34 and 46 miss each other by two units of rounding, which the default tolerance bridges.
    listed = read_graph(DATA / "districts.graph")
    drawn = read_graph(DATA / "districts.geojson", id="region", snap=0)
    assert listed.ids == drawn.ids
    assert np.array_equal(listed.adjacency.toarray(), drawn.adjacency.toarray())
    assert len(set(listed.components)) == 1
