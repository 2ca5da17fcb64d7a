"""The report, and the commands that write figures."""

import base64
import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import gcstan
from gcstan.cli import main
from gcstan.errors import DataError
from tests.plots.looking import strip, svg_texts
from tests.results.made import REGIONS, made_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")

MARKUP = 'z<img src="x" onerror="document.title=1"></td>$a$ 北京'
PROGRAM = "array[N] int<lower=0> y;"
SAVED = sorted((Path(__file__).parents[1] / "results" / "saved").glob("*.nc"))


@pytest.fixture(scope="module")
def fit():
    data = table().replace({"kind": {"b": MARKUP}, "clinic": {"p": MARKUP}})
    return made_fit("y ~ kind + mrf(region) + (1|clinic)", data)


@pytest.fixture(scope="module")
def report(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    fit.report(path, shapes=strip(REGIONS), labels=True)
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gcstan.fit("y ~ z + (1|clinic)", table(), method="laplace", seed=1, draws=200).save("fit.nc")
    Path("clinics.geojson").write_text(json.dumps(strip("pqrst", "code")))
    table().to_csv("table.csv")
    return tmp_path


def images(page):
    return [
        base64.b64decode(found) for found in re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    ]


def test_the_report_holds_every_part(fit, report):
    page = unescape(report.read_text(encoding="utf-8"))
    sections = [
        "Model",
        "Estimates",
        "Effects",
        "Risk",
        "Checks",
        "Priors",
        "Convergence",
        "Program",
        "Versions",
    ]
    assert re.findall(r"<h2[^>]*>(.*?)</h2>", page) == sections
    numbers = (f"{fit.summary().at['alpha', 'mean']:.4g}", f"{fit.criteria()['waic']:,.1f}")
    for part in (*fit.verdicts, *numbers, PROGRAM, "PCScale(1, 0.01)", f"gcstan\xa0{gcstan.__version__}"):
        assert part in page


def test_the_report_shows_curves_trends_and_residuals_and_rounds_priors(tmp_path):
    formula = "y ~ kind * x + mrf(region, model='bym2') + spacetime(region, year) + log(z - exposure)"
    made_fit(formula).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    shown = [text for image in images(page) for text in svg_texts(image)]
    assert {"Raw against smoothed risk", "Risk of each region", "Residuals against year"} <= set(shown)
    assert [text for text in shown if text.startswith("Expected count, with 95")] == [
        "Expected count, with 95% bands"
    ]
    assert "PCMix(0.5, 0.6667)" in page
    assert "PCMix(0.5, 0.6667)" in shown


def test_the_report_refers_to_nothing_outside_itself(report):
    page = report.read_text(encoding="utf-8")
    for source in (page, *(image.decode() for image in images(page))):
        assert all(
            link.startswith(("data:", "#")) for link in re.findall(r'<[^<>]*(?:src|href)="([^"]*)"', source)
        )
    assert "<script" not in page
    assert MARKUP in svg_texts(images(page)[0])


def test_chromium_shows_the_figures_and_keeps_names_as_text(report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("needs chromium on PATH")
    command = [
        browser,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        f"--user-data-dir={tmp_path / 'profile'}",
        *("--window-size=1000,3000", f"--screenshot={tmp_path / 'page.png'}", "--dump-dom"),
        report.as_uri(),
    ]
    document = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    assert "<title>gcstan: y ~ kind + mrf(region) + (1|clinic)</title>" in document
    assert document.count("<img") == len(images(document)) == 7
    assert f"kind[T.{MARKUP}]" in [unescape(cell) for cell in re.findall(r'"row">([^<]*)</th>', document)]
    red, green, blue = np.moveaxis(imread(tmp_path / "page.png")[..., :3], -1, 0)
    # Only the maps have so much strong colour.
    assert np.sum((red > green + 0.3) | (blue > red + 0.3)) > 5000


@pytest.mark.long
@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_every_saved_kind_of_fit_has_a_report(path, tmp_path):
    gcstan.load(path).report(tmp_path / "report.html")
    assert len(images((tmp_path / "report.html").read_text(encoding="utf-8"))) >= 3


def test_a_failed_write_keeps_the_old_file(folder, monkeypatch, capsys):
    def full(_):
        raise OSError(28, "No space left on device")

    old = "<!DOCTYPE html><title>gcstan: y ~ 1</title>"
    Path("report.html").write_text(old)
    monkeypatch.setattr(os, "fsync", full)
    assert main(["report", "fit.nc", "--out", "report.html"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert Path("report.html").read_text() == old
    assert sorted(path.name for path in folder.iterdir()) == [
        "clinics.geojson",
        "fit.nc",
        "report.html",
        "table.csv",
    ]


def test_the_destination_is_checked_first(fit, tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        fit.report(tmp_path / "missing" / "report.html")


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ("plot fit.nc --out out.png", b"\x89PNG"),
        ("plot fit.nc risk --term 1|clinic --shapes clinics.geojson --id code --out out.pdf", b"%PDF"),
        ("plot fit.nc z --by clinic --at z=80,120 --prob 0.8 --no-points --out out.png", b"\x89PNG"),
        ("plot fit.nc means --column z --groups average --out out.png", b"\x89PNG"),
        ("plot fit.nc residuals --against x --data table.csv --out out.png", b"\x89PNG"),
        (
            "plot fit.nc residuals --against clinic --shapes clinics.geojson --id code --out out.png",
            b"\x89PNG",
        ),
        ("plot fit.nc smoothing --by clinic --shapes clinics.geojson --id code --out out.png", b"\x89PNG"),
        ("plot fit.nc trends --time z --regions p q --out out.png", b"\x89PNG"),
        ("selection fit.nc --prob 0.9 --plot out.svg", b"<?xml"),
        ("sensitivity fit.nc --prior alpha=Gamma(1,1) --prob 0.9 --plot out.png", b"\x89PNG"),
        ("report fit.nc --shapes clinic=clinics.geojson --id clinic=code --out out.html", b"<!DOCTYPE html>"),
    ],
)
def test_commands_write_their_files(folder, command, start):
    assert main(command.split()) == 0
    assert Path(command.split()[-1]).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("plot fit.nc --out out.docx", ".png, .pdf or .svg"),
        ("plot fit.nc pit --threshold 2 --out out.png", "no option 'threshold'"),
        ("plot fit.nc --id code --out out.png", "--shapes"),
        ("report fit.nc --out fit.nc", "is an input"),
        ("report fit.nc --shapes clinics.geojson --out clinics.geojson", "is an input"),
        ("selection fit.nc --plot missing/out.png", "does not exist"),
    ],
)
def test_mistakes_end_in_one_message_and_no_file(folder, capsys, command, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(command.split()) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
