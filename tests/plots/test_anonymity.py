"""A report names no group and no row unless it is asked to."""

import warnings
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

import gcstan
from gcstan.cli import main
from tests.plots.test_report import images
from tests.results.made import GRAPH, made_fit, table


def patients(count, rows=96):
    # Long enough for a figure to shorten them.
    names = [f"Secret]{i}{'x' * 60}" for i in range(count)]
    data = table(rows).assign(patient=np.resize(names, rows))
    return names, data.set_axis([f"Private{i}" for i in range(rows)])


def words(path):
    page = path.read_text(encoding="utf-8")
    return unescape(page) + "".join(image.decode() for image in images(page))


@pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")
@pytest.mark.parametrize(
    ("formula", "count", "options"),
    [
        ("y ~ (1|patient) + (1 + x|clinic:patient)", 48, {}),
        ("y ~ x:patient + s(z, k=5, by=patient) + (1|patient) + (0 + patient||clinic)", 2, {}),
        ("y ~ mrf(patient) + spacetime(patient, year) + (1|patient)", 9, {}),
        ("y ~ spacetime(patient, year)", 9, {"dispersion": "~ (1|patient)"}),
    ],
)
def test_groups_are_named_nowhere(tmp_path, formula, count, options):
    names, data = patients(count)
    graph = {"graph": replace(GRAPH, ids=tuple(names))} if "spacetime" in formula else {}
    made_fit(formula, data, **graph, **options).report(tmp_path / "report.html")
    text = words(tmp_path / "report.html")
    assert "Secret" not in text
    assert "xxxxxxxxxx" not in text
    assert ("s(z):patient[#2]" in text) == ("by=" in formula)


@pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")
def test_groups_that_pass_for_times_are_not_drawn_as_times(tmp_path):
    fit = made_fit("y ~ x + (1|visit)", table().assign(visit=np.arange(60) % 6 + 770_010))
    fit.report(tmp_path / "report.html")
    assert "Residuals against visit" not in words(tmp_path / "report.html")
    assert fit.plot("residuals").axes[-1].get_xlim() == pytest.approx((770_010, 770_015), abs=1)


def test_labels_are_shown_on_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = gcstan.fit("y ~ kind + (1|patient)", patients(4)[1], method="laplace", seed=1, draws=200)
    flagged = replace(fit.draws.pointwise, unreliable=np.arange(96) == 5)
    fit = gcstan.Fit(fit.specification, replace(fit.draws, pointwise=flagged))
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit.report("plain.html")
    plain = words(tmp_path / "plain.html") + "".join(str(warning.message) for warning in caught)
    assert "unreliable for 1 of the rows" in plain
    assert "kind[T.b]" in plain
    fit.save("fit.nc")
    assert main(["report", "fit.nc", "--labels", "--out", "named.html"]) == 0
    for label in ("Secret]3", "Private5"):
        assert label not in plain
        assert label in words(tmp_path / "named.html")
