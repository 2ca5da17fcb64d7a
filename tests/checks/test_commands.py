"""The commands print what the methods return, from a saved fit."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from gcstan.cli import main
from tests.checks.cases import GRAPH, REGIONS
from tests.defaults.cases import laplace


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"region": np.tile(REGIONS, 3), "kind": np.repeat(list("abc"), 64)})
    data = data.assign(day=pd.date_range("2020", periods=192), x=rng.normal(size=192), y=rng.poisson(5, 192))
    data.to_csv("table.csv", index=False)
    pd.DataFrame(REGIONS[GRAPH.edges], columns=["from", "to"]).to_csv("edges.csv", index=False)
    fit = laplace("y ~ kind * x + s(x, k=5)", "table.csv", draws=400)
    fit.save("fit.nc")
    return fit


def printed(capsys, command):
    assert main(command.split()) == 0
    return capsys.readouterr()


def test_residuals(fit, capsys):
    found = pd.read_csv(io.StringIO(printed(capsys, "residuals fit.nc --seed 3 --format csv").out))
    np.testing.assert_allclose(found["residual"], fit.residuals(seed=3))


def test_autocorrelation_along_columns_that_the_model_does_not_read(fit, capsys):
    command = "autocorrelation fit.nc --time day --region region --graph edges.csv --data table.csv"
    found = pd.read_csv(io.StringIO(printed(capsys, f"{command} --format csv").out), index_col=[0, 1])
    wanted = fit.autocorrelation(time="day", region="region", graph=GRAPH, data="table.csv")
    pd.testing.assert_frame_equal(found, wanted)
    assert list(found.index) == [("time", "day"), ("time", "day within region"), ("space", "region")]


@pytest.mark.parametrize("terms", [["kind"], ["s(x)", "kind:x"]])
def test_tests(fit, capsys, terms):
    out, err = printed(capsys, f"test fit.nc {' '.join(terms)} --format json")
    assert json.loads(out) == pytest.approx(fit.test(terms).to_dict())
    assert fit.test(terms).name in err
