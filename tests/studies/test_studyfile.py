import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gcstan import GcstanError, gammacount, read_study
from gcstan.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
LINE = """
replications = 2
method = "laplace"
[scenarios.one]
formula = "y ~ x"
rows = 50
covariates.x = { normal = [10, 2] }
truth = { Intercept = 0, x = 0.1, alpha = 2 }
"""


def study_of(text, folder):
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return read_study(folder / "study.toml")


def test_counts_follow_the_stated_truth(tmp_path):
    text = """
    replications = 1
    [scenarios.one]
    formula = "y ~ x + arm + s(z) + (1|clinic) + offset(log(years))"
    dispersion = "~ x"
    rows = 20000
    [scenarios.one.covariates]
    x = { normal = [10, 2] }
    z = { uniform = [-3, 3] }
    arm = { choice = ["a", "b"] }
    years = { lognormal = [0, 0.3] }
    clinic = { groups = 40 }
    u = { normal = [0, 0.5], per = "clinic" }
    [scenarios.one.truth]
    Intercept = 0.5
    x = 0.1
    "arm[T.b]" = -0.4
    "s(z)" = "sin(z)"
    "1|clinic" = "u"
    "dispersion:Intercept" = -1
    "dispersion:x" = 0.2
    """
    scenario = study_of(text, tmp_path).scenarios["one"]
    data = scenario.simulate(np.random.default_rng(1))
    assert set(data.groupby("clinic")["u"].agg(["size", "nunique"]).itertuples(index=False)) == {(500, 1)}
    mean = data["years"] * np.exp(
        0.5 + 0.1 * data["x"] - 0.4 * (data["arm"] == "b") + np.sin(data["z"]) + data["u"]
    )
    alpha = np.exp(-1 + 0.2 * data["x"])
    residuals = (data["y"] - mean) / np.sqrt(gammacount.var(alpha, gammacount.rate(alpha, mean)))
    # Four standard errors, in each half of the covariate that α depends on.
    for _, half in residuals.groupby(data["x"] > 10):
        assert half.mean() == pytest.approx(0, abs=0.04)
        assert half.var() == pytest.approx(1, abs=0.06)
    assert "Intercept" not in scenario.truth
    assert scenario.truth["x"] == 0.1


def test_a_map_from_files_is_fitted_by_the_true_model_and_by_another(tmp_path):
    shutil.copytree(EXAMPLES / "data", tmp_path / "data")
    text = """
    replications = 1
    method = "laplace"
    [defaults]
    formula = "cases ~ mrf(region) + offset(log(expected))"
    data = "data/districts.csv"
    graph = "data/districts.graph"
    truth = { Intercept = 0, alpha = 1, "mrf(region)" = "0.3 * sin(region / 20)" }
    [scenarios.right]
    [scenarios.wrong]
    fit = { formula = "cases ~ offset(log(expected))", family = "poisson" }
    """
    study = study_of(text, tmp_path)
    first, second = (scenario.simulate(np.random.default_rng(1)) for scenario in study.scenarios.values())
    assert first["cases"].equals(second["cases"])
    table = study.run(workers=1, progress=False).set_index("scenario")
    assert table.loc["right", "dic"] < table.loc["wrong", "dic"] - 10
    assert table.loc["right", "mrf(region).mse"] < 0.02


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("replications", "replication", "Did you mean 'replications'"),
        ("replications = 2", "replications = 0", "at least 1"),
        ("replications = 2", "replications = ", "not valid TOML"),
        ("laplace", "inla", "Unknown method"),
        ("rows = 50", 'rows = "50"', "rows must be a whole number"),
        ("rows = 50", "rows = 50000000000", "at most"),
        ("rows = 50", "", "either 'rows'"),
        ("rows = 50", 'data = "absent.csv"', "absent.csv"),
        ("normal", "cauchy", "The distributions are"),
        ("[10, 2]", "[10, -2]", r"Write normal = \[mean, sd\]"),
        ("[10, 2]", "[[1, 2], 2]", "Write normal"),
        (", alpha = 2", "", "needs a truth for 'alpha'"),
        ("alpha = 2", "alpha = -2", "must be positive"),
        ("x = 0.1", "x = nan", "must be a number"),
        ("x = 0.1", 'x = "0.1"', "must be a number"),
        ("y ~ x", "y | cens(x) ~ x", "plain column"),
    ],
)
def test_mistakes_are_named(old, new, cause, tmp_path):
    with pytest.raises(GcstanError, match=cause):
        study_of(LINE.replace(old, new), tmp_path).run(workers=1, progress=False)


def test_a_file_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = LINE.replace("y ~ x", "y ~ s(x)").replace("x = 0.1", """"s(x)" = "open('made', 'w')" """)
    with pytest.raises(GcstanError, match="cannot be used"):
        study_of(text, tmp_path).run(workers=1, progress=False)
    assert not (tmp_path / "made").exists()


def test_the_command_prints_the_librarys_table_and_keeps_its_results(tmp_path, capsys):
    text = (
        (EXAMPLES / "study.toml").read_text(encoding="utf-8").replace("replications = 20", "replications = 1")
    )
    expected = study_of(text, tmp_path).run(workers=1, progress=False)
    assert main(["study", str(tmp_path / "study.toml"), "--workers", "1"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out), keep_default_na=False)
    pd.testing.assert_frame_equal(printed, expected)
    assert len((tmp_path / "study.jsonl").read_text().splitlines()) == 2
    assert main(["study", str(tmp_path / "study.toml"), "--results", str(tmp_path / "study.toml")]) == 2
    assert (tmp_path / "study.toml").read_text(encoding="utf-8") == text
