"""Files of every format version stay readable. saved/make.py and saved/release.py wrote them."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan.formula.build import describe
from gcstan.priors.spelling import spellable
from gcstan.record import Record
from gcstan.results.storage import FORMAT_VERSION
from gcstan.saved.schema import KINDS
from tests.results.saved import release
from tests.results.saved.make import FOLDER, figures, uncovered

ROOT = Path(__file__).parents[2]
RELEASED = json.loads(release.FIGURES.read_text())
CASES = [
    pytest.param(FOLDER / f"format{version}-{name}.nc", expected, id=f"{version}-{name}")
    for version in range(1, FORMAT_VERSION + 1)
    for name, expected in json.loads((FOLDER / f"format{version}.json").read_text()).items()
]


def assert_figures(found, expected):
    assert found.keys() == expected.keys()
    assert found.pop("labels") == expected["labels"]
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-5, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(("path", "expected"), CASES)
def test_a_stored_fit_gives_its_stored_figures(path, expected):
    fit = gcstan.load(path)
    assert_figures(figures(fit), expected)
    assert "Intercept" in describe(fit.specification)
    assert "Intercept" in repr(fit)


@pytest.mark.filterwarnings("ignore::gcstan.errors.GcstanWarning")
@pytest.mark.parametrize("name", RELEASED)
def test_format_1_gives_what_the_release_gave_also_when_saved_again(name, tmp_path):
    fit = gcstan.load(FOLDER / f"format1-{name}.nc")
    assert_figures(release.figures(name, fit), RELEASED[name])
    fit.save(tmp_path / "again.nc")
    assert gcstan.load(tmp_path / "again.nc").predict().equals(fit.predict())


@pytest.mark.filterwarnings("ignore::gcstan.errors.GcstanWarning")
@pytest.mark.parametrize("name", RELEASED)
def test_format_1_gives_a_report(name, tmp_path):
    gcstan.load(FOLDER / f"format1-{name}.nc").report(tmp_path / "report.html")
    assert "Intercept" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["bands", "zones"])
def test_format_1_keeps_its_row_labels_and_categories(name):
    data, given = gcstan.load(FOLDER / f"format1-{name}.nc").specification.data, release.models()[name][1]
    pd.testing.assert_index_equal(data.index, given.index)
    if name == "bands":
        pd.testing.assert_series_equal(data["band"], given["band"])


def test_the_stored_fits_hold_every_kind():
    assert not uncovered(map(gcstan.load, FOLDER.glob(f"format{FORMAT_VERSION}-*.nc")))


def test_the_schema_leaves_out_no_field_and_no_class():
    def leaves(base):
        own = [each for each in base.__subclasses__() if each.__module__.startswith("gcstan.")]
        # What results make of a model is never saved.
        own = [each for each in own if not each.__module__.startswith("gcstan.results.")]
        return set().union(*map(leaves, own)) or {base}

    for name, kind in KINDS.items():
        assert sorted([*kind.fields.values(), *kind.implied]) == sorted(
            f.name for f in fields(kind.record)
        ), name
    assert leaves(Record) <= {kind.record for kind in KINDS.values()}
    assert spellable().items() <= {name: kind.record for name, kind in KINDS.items()}.items()


def test_the_manual_lists_every_kind_with_its_entries():
    rows = (ROOT / "docs" / "file-format.md").read_text(encoding="utf-8").splitlines()
    shared = {"label", "blocks", "hyperparameters", "by", "expansion"}
    for name, kind in KINDS.items():
        own = " ".join(row for row in rows if row.startswith("|") and f"`{name}`" in row.split("|")[1])
        assert {name, *kind.fields} - shared <= set(re.findall(r"`(\w+)`", own)), name


def test_renaming_classes_and_fields_breaks_no_file(tmp_path):
    """In a copy of the package, every internal class and some fields get another name."""
    classes = {kind.record.__name__ for kind in KINDS.values()} - {*spellable(), *gcstan.__all__}
    names = [*classes, "log_determinant_of_penalty", "regions_with_rows", "day_of_month", "time_scaling"]
    package = shutil.copytree(ROOT / "gcstan", tmp_path / "gcstan", ignore=shutil.ignore_patterns("*.pyc"))
    for path in set(package.rglob("*.py")) - {package / "saved" / "format1.py"}:
        text = path.read_text(encoding="utf-8")
        path.write_text(re.sub(rf"\b({'|'.join(names)})\b", r"\1_renamed", text), encoding="utf-8")
    script = (
        "import json, sys, gcstan; fits = [gcstan.load(path) for path in sys.argv[1:]];"
        "assert type(fits[0].specification).__name__.endswith('_renamed');"
        "print(json.dumps([fit.predict(kind='link')['mean'].tolist() for fit in fits]))"
    )
    paths, stored = zip(*(case.values for case in CASES), strict=True)
    done = subprocess.run(
        [sys.executable, "-c", script, *paths], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    for found, expected in zip(json.loads(done.stdout), stored, strict=True):
        np.testing.assert_allclose(found, expected["fitted"], rtol=1e-5, atol=1e-5)
