"""A file replaces only its own kind, and has no more readers than its data."""

import io
import os
import stat
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from matplotlib.image import imsave

import gcstan
from gcstan import output
from gcstan.cli import main
from gcstan.errors import DataError
from gcstan.output import ANYONE, FIGURES, FIT, REPORT, Readers, check_destination
from gcstan.studies.journal import RESULTS, Journal, open_journal
from tests.results.made import made_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")

KINDS = {"fit": FIT, "report": REPORT, "results": RESULTS, **FIGURES}
FITTING = ["fit", "y ~ z", "data.csv", "--method", "laplace", "--family", "poisson", "--draws", "200"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    table().to_csv("data.csv", index=False)
    yield tmp_path
    os.umask(before)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One of each kind, and some of other programs. No name has an ending to go by."""
    folder, fit = tmp_path_factory.mktemp("files"), made_fit("y ~ z")
    fit.save(folder / "fit")
    fit.report(folder / "report")
    for form in FIGURES:
        Figure().savefig(folder / form, format=form)
    with open_journal(folder / "results") as journal:
        journal.append({"gcstan_study": "a", "scenario": "b", "replication": 1, "priors": [], "rows": []})
    imsave(folder / "photograph", [[0]], format="png", metadata={"Software": "A camera"})
    others = {
        "table": b"y,z\n1,2\n",
        "netcdf": fit.to_idata().to_netcdf(engine="h5netcdf"),
        "page": b"<!DOCTYPE html><title>Notes on gcstan: a diary</title>",
        "manuscript": b"%PDF-1.5\n%\xd0\xd4\xc5\xd8\n" + (folder / "pdf").read_bytes(),
        "drawing": b'<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg"/>',
        "json": b'{"gcstan": 1}\n',
    }
    for name, content in others.items():
        (folder / name).write_bytes(content)
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_replaces_only_its_own_kind(files, tmp_path, kind):
    target = tmp_path / "target"
    for file in files:
        target.write_bytes(file.read_bytes())
        if file.name == kind:
            output.write(target, b"new", KINDS[kind], ANYONE)
            assert target.read_bytes() == b"new"
        else:
            with pytest.raises(DataError, match="would overwrite"):
                output.write(target, b"new", KINDS[kind], ANYONE)
            assert target.read_bytes() == file.read_bytes()
    assert list(tmp_path.iterdir()) == [target]


def test_the_library_spares_a_table(folder):
    before, fit = Path("data.csv").read_bytes(), made_fit("y ~ z")
    for write in (fit.save, fit.report, lambda path: open_journal(path).__enter__()):
        with pytest.raises(DataError, match="would overwrite"):
            write("data.csv")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"data.csv": before}


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ([*FITTING, "--out"], "other.nc"),
        (["report", "fit.nc", "--out"], "other.html"),
        (["plot", "fit.nc", "--out"], "other.png"),
        (["selection", "fit.nc", "--plot"], "other.pdf"),
        (["selection", "fit.nc", "--plot"], "other.svg"),
    ],
)
def test_commands_spare_other_files_and_can_be_run_again(folder, capsys, words, name):
    made_fit("y ~ z").save("fit.nc")
    Path(name).write_text("precious")
    assert main([*words, name]) == 2
    assert capsys.readouterr().out == ""
    assert Path(name).read_text() == "precious"
    Path(name).unlink()
    assert main([*words, name]) == main([*words, name]) == 0


def test_destinations_are_checked_without_a_trace(tmp_path):
    check_destination(tmp_path / "fit.nc", FIT)
    assert not list(tmp_path.iterdir())
    for path, words in {
        "missing/fit.nc": "does not exist",
        ".": "not a regular",
        "x" * 300: "too long",
    }.items():
        with pytest.raises(DataError, match=words):
            check_destination(tmp_path / path, FIT)


@pytest.mark.parametrize(
    ("table_mode", "umask", "expected"),
    [
        (0o644, 0o022, 0o644),
        (0o444, 0o002, 0o664),
        (0o777, 0o022, 0o644),
        (0o644, 0o077, 0o600),
        (0o640, 0o022, 0o640),
        (0o600, 0o000, 0o600),
        (0o400, 0o022, 0o600),
    ],
)
def test_a_saved_fit_is_no_more_readable_than_its_table(folder, table_mode, umask, expected):
    Path("data.csv").chmod(table_mode)
    os.umask(umask)
    assert main([*FITTING, "--out", "fit.nc"]) == 0
    assert mode("fit.nc") == expected
    assert b"data.csv" not in Path("fit.nc").read_bytes()


def test_privacy_passes_to_all_that_is_made_from_a_fit(folder):
    made_fit("y ~ z").save("fit.nc")
    assert mode("fit.nc") == 0o644
    Path("data.csv").chmod(0o600)
    gcstan.fit("y ~ z", "data.csv", method="laplace", seed=1, draws=200).save("fit.nc")
    gcstan.load("fit.nc").save("copy.nc")
    assert (
        main(["report", "fit.nc", "--out", "report.html"]) == main(["plot", "fit.nc", "--out", "a.svg"]) == 0
    )
    assert {mode(path) for path in folder.iterdir()} == {0o600}


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
@pytest.mark.parametrize("private", [0o600, 0o640])
def test_a_table_remembers_who_may_read_its_file(folder, name, private):
    table().to_parquet("data.parquet")
    Path(name).chmod(private)
    data = gcstan.read_table(name).assign(w=lambda rows: rows["z"] / 100).query("x > 0.1")
    gcstan.fit("y ~ w", data, method="laplace", seed=1, draws=200).save("fit.nc")
    assert mode("fit.nc") == private


def test_another_group_does_not_get_the_rights_of_the_tables():
    readers = Readers(group=True, others=False, group_id=7)
    assert (readers.narrow(0o664, 7), readers.narrow(0o664, 8)) == (0o660, 0o600)


def test_a_draft_is_private_and_made_in_the_destinations_own_folder(folder, monkeypatch):
    drafts = []
    monkeypatch.setattr(os, "fsync", lambda _: drafts.extend(p.stat().st_mode for p in folder.glob(".*")))
    output.write("fit.nc", b"data", FIT, ANYONE)
    assert drafts == [stat.S_IFREG | 0o600]


def test_a_full_disk_stops_a_study_by_name():
    class Full(io.BytesIO):
        name = "results.jsonl"

        def flush(self):
            raise OSError(28, "No space left on device")

    with pytest.raises(DataError, match="disk is full"):
        Journal(Full()).append({})
