"""The examples of the README and of each page of the docs run, top to bottom, in a scratch folder."""

import json
import re
import shlex
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gcstan.cli import build_parser, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These compile a program of their own, or fit many models.
LONG = {"disease-mapping.md", "shrinkage.md", "studies.md"}
# This one reads public data sets, which the project does not hold.
PUBLIC_DATA = "analyses.md"
# These act on the user's installation, so only their spelling is checked.
NOT_RUN = {"cache", "doctor"}


def examples(page):
    """Python sources and the words of gcstan commands, in the page's order."""
    text = page.read_text(encoding="utf-8")
    for fence in FENCE.finditer(text):
        language, body = fence.groups()
        if language == "python":
            # Padded, so that a traceback gives the page's own line numbers.
            yield "\n" * text.count("\n", 0, fence.start(2)) + body
        elif language in ("sh", "console"):
            for line in body.replace("\\\n", " ").splitlines():
                if command := re.match(r"(?:\$ )?(?:\./run )?gcstan (.*)", line):
                    yield shlex.split(command[1], comments=True)


def run_command(words):
    output = "output.txt"
    if ">" in words:
        *words, _, output = words
    if words[0] in NOT_RUN:
        build_parser().parse_args(words)
        return
    with Path(output).open("w", encoding="utf-8") as file, redirect_stdout(file):
        assert main(words) == 0, f"gcstan {shlex.join(words)}"


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.long] if page.name in LONG else [])
        for page in PAGES
        if any(examples(page)) and page.name != PUBLIC_DATA
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def run_examples(page):
    names = {"__name__": "__main__"}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page, "exec"), names)
        else:
            run_command(example)
    return names


def test_the_short_analyses_give_their_answers_both_ways(shared, tmp_path, monkeypatch):
    for name in ("pennsylvania", "glasgow", "cotton", "chicago"):
        shutil.copytree(shared / "data" / name, tmp_path, dirs_exist_ok=True)
    # Other outlines stand in for the counties', which are not among the data.
    outlines = json.loads((ROOT / "examples/data/districts.geojson").read_text(encoding="utf-8"))
    (tmp_path / "counties.geojson").write_text(json.dumps(outlines | {"features": outlines["features"][:67]}))
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / PUBLIC_DATA
    found = run_examples(page)
    assert all(len(code.strip().splitlines()) <= 10 for code in examples(page) if isinstance(code, str))
    assert {path.name for path in tmp_path.glob("*.png")} == {"risk.png", "curves.png"}
    for name in ("risks", "admissions", "stages", "heat"):
        printed = pd.read_csv(f"{name}.csv")[list(found[name])]
        np.testing.assert_allclose(printed, found[name], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(
        r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)", re.sub(r"`[^`\n]*`", "", prose)
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor
