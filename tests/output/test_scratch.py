"""No data stay in temporary files, however a process ends."""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import gcstan
from gcstan.cli import main
from gcstan.engines.nuts.chains import running
from gcstan.errors import FitError
from gcstan.scratch import remove_abandoned, scratch_folder
from gcstan.tasks import run_tasks
from tests.results.made import made_fit, table

# Each stops for good at the point where its temporary files hold data.
PAUSE = "import os, sys, time\ndef pause(*_, **__):\n    print(flush=True)\n    time.sleep(300)\n"
SAVING = f"""{PAUSE}
from gcstan import output
os.fsync = pause
output.write("fit.nc", b"data", output.FIT, output.ANYONE)
"""
SAMPLING = f"""{PAUSE}
from gcstan.cli import main
from gcstan.engines.nuts import chains, sampler
sampler.compiled, chains.Runner.run = lambda *_, **__: sys.executable, pause
sys.exit(main(["fit", "y ~ z", "data.csv", "--quiet"]))
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(Path(gcstan.__file__).parents[1]))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.chdir(tmp_path)
    table().to_csv("data.csv", index=False)
    return folder


@pytest.fixture
def paused(temporary):
    started = []

    def start(script, hangup=signal.SIG_DFL):
        process = subprocess.Popen(
            [sys.executable, "-c", script],
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, hangup),
        )
        started.append(process)
        assert process.stdout.readline() == b"\n"
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def everything():
    return {path for path in Path().rglob("*") if path.name not in ("temporary", "data.csv")}


@pytest.mark.parametrize("script", [SAVING, SAMPLING], ids=["saving", "sampling"])
def test_the_next_run_removes_a_dead_processs_files_and_not_a_live_ones(paused, script):
    process = paused(script)
    made = everything()
    assert any(path.name == "data.json" or (path.is_file() and path.read_bytes() == b"data") for path in made)
    main(["--version"])
    assert everything() == made
    process.kill()
    process.wait()
    main(["--version"])
    assert not everything()


def test_the_library_clears_up_too(paused, tmp_path_factory):
    saved = tmp_path_factory.mktemp("saved") / "fit.nc"
    made_fit("y ~ z").save(saved)
    for run in (lambda: gcstan.load(saved), lambda: gcstan.fit("y ~ z", table(), method="laplace", seed=1)):
        process = paused(SAVING)
        process.kill()
        process.wait()
        run()
        assert not everything()


def test_a_closed_terminal_leaves_nothing(paused):
    process = paused(SAMPLING)
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 128 + signal.SIGHUP
    assert not everything()


def test_under_nohup_a_closed_terminal_stops_nothing(paused):
    process = paused(SAMPLING, hangup=signal.SIG_IGN)
    process.send_signal(signal.SIGHUP)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)


def test_a_killed_workers_folder_is_removed(temporary):
    def work(task):
        with scratch_folder(Path(tempfile.gettempdir())) as folder:
            (folder / "data.json").touch()
            Path(f"started{task}").touch()
            while task or not Path("started1").exists():
                time.sleep(0.02)

    results = run_tasks(work, [0, 1], workers=2)
    assert next(results)[0] == 0
    assert list(temporary.rglob("data.json"))
    results.close()
    assert not list(temporary.glob("*gcstan*"))


def test_a_process_spares_its_own_folder(temporary):
    with scratch_folder(Path(tempfile.gettempdir())) as folder:
        remove_abandoned()
        assert folder.stat().st_mode & 0o777 == 0o700
    assert not everything()


def test_a_note_removes_only_what_bears_its_name(temporary):
    (temporary / "gcstan-0123456789abcdef.note").write_text(str(Path("data.csv").absolute()))
    remove_abandoned()
    assert Path("data.csv").exists()
    assert not everything()


def test_a_fit_is_saved_without_a_usable_temporary_folder(temporary, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "data.csv")
    made_fit("y ~ z").save("fit.nc")
    assert everything() == {Path("fit.nc")}
    with pytest.raises(FitError, match="TMPDIR"), running(Path(sys.executable)):
        pass
