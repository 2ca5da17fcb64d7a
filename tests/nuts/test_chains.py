"""Chains through cmdstanpy: how they go on, how they fail, and that they leave nothing behind."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import gcstan
from gcstan.engines.nuts.chains import Job, running
from gcstan.errors import FitError, ToolchainError
from gcstan.toolchain.cache import compiled
from tests.toolchain.test_cache import is_gone

NORMAL = """
data { real precision; }
parameters { matrix[2, 3] z; vector[0] none; }
model { target += -precision * sum(square(z)) / 2; }
"""
JOB = Job(seed=1, initial={"z": np.arange(6.0).reshape(2, 3), "none": []}, warmup=0, draws=2, step_size=1.0)
ENDLESS = f"""
import signal
from gcstan.engines.nuts.chains import Job, running
from gcstan.toolchain.cache import compiled
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with running(compiled({NORMAL!r}), cores=2) as runner:
    runner.use({{"precision": 1}})
    runner.run([Job(seed=1, initial={{}}, warmup=0, draws=10**9, step_size=1e-9)] * 4, ["z"])
"""


@pytest.fixture(scope="module")
def program():
    return compiled(NORMAL)


def run(program, job, precision=1.0, **options):
    with running(program, **options) as runner:
        runner.use({"precision": precision})
        return runner.run([job], ["z", "none", "stepsize__"])[0]


def test_a_chain_goes_on_from_the_state_that_it_is_given(program):
    chain = run(program, replace(JOB, step_size=1e-14, metric=np.ones(6)))
    np.testing.assert_allclose(chain.last["z"], JOB.initial["z"], atol=1e-9)
    assert chain.draws["stepsize__"].tolist() == [[1e-14]] * 2
    assert chain.draws["none"].shape == (2, 0)


@pytest.mark.parametrize("warmup", [60, 149, 150])
def test_a_short_warm_up_adapts_the_metric(program, warmup):
    chain = run(program, replace(JOB, warmup=warmup, metric=np.ones(6)), precision=0.01)
    assert 30 < np.median(chain.adapted_metric) < 300


@pytest.mark.parametrize("warmup", [1, 7, 20])
def test_a_warm_up_too_short_for_all_its_phases_runs(program, warmup):
    chain = run(program, replace(JOB, warmup=warmup, metric=np.ones(6)))
    assert np.isfinite(chain.draws["z"]).all() and np.all(chain.adapted_metric > 0)


def test_stans_reason_for_finding_no_step_size_is_shown(program):
    with pytest.raises(FitError, match="Posterior is improper"):
        run(program, replace(JOB, warmup=10), precision=0)


def test_only_the_bar_is_shown_and_only_on_request(program, capfd):
    before = dict(os.environ)
    diverging = replace(JOB, draws=60, step_size=1e3)
    run(program, diverging)
    assert capfd.readouterr() == ("", "")
    run(program, diverging, progress=True)
    out, err = capfd.readouterr()
    assert not out and "60/60" in err and "cmdstanpy" not in err
    assert os.environ == before


@pytest.mark.parametrize(("free", "words"), [(0, "The disk is full"), (10**9, "Elapsed Time")])
def test_draws_that_are_cut_short_give_the_cause(program, tmp_path, monkeypatch, free, words):
    cutting = tmp_path / "cutting"
    cutting.write_text(
        f"""#!{sys.executable}
import pathlib, subprocess, sys
subprocess.run([{str(program)!r}, *sys.argv[1:]])
for table in pathlib.Path().rglob("*.csv"):
    table.write_text(table.read_text().partition("\\n# \\n#  Elapsed")[0][:-1])
"""
    )
    cutting.chmod(0o755)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(FitError, match=words):
        run(cutting, JOB)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_when_the_data_are_written(program):
    with running(program) as runner, pytest.raises(FitError, match=r"disk is full.*TMPDIR"):
        runner.data_file.symlink_to("/dev/full")
        runner.use({"y": [1]})


def test_a_program_that_cannot_start_is_named(tmp_path):
    (tmp_path / "program").touch()
    with pytest.raises(ToolchainError, match="Cannot run the compiled program"):
        run(tmp_path / "program", JOB)


@pytest.fixture
def sampling(program, tmp_path):
    """A Python with two chains running and two waiting, and the processes under it."""
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(Path(gcstan.__file__).parents[1])}
    with psutil.Popen([sys.executable, "-c", ENDLESS], env=environment, stderr=subprocess.PIPE) as python:
        try:
            while len(list(tmp_path.glob("*/*/*.csv"))) < 2:
                assert python.poll() is None, python.stderr.read()
                time.sleep(0.02)
            yield python, python.children(recursive=True)
        finally:
            with suppress(psutil.NoSuchProcess):
                python.kill()


def wait_until_gone(processes):
    deadline = time.monotonic() + 60
    while not all(map(is_gone, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_to_python_alone_leaves_no_process_and_no_data(sampling, tmp_path, number):
    python, children = sampling
    assert len(children) == 3
    python.send_signal(number)
    assert python.wait() == -number
    wait_until_gone(children)
    assert number == signal.SIGINT or not python.stderr.read()
    # The note of where the folder was, and its lock, wait for the next run.
    assert {path.suffix for path in tmp_path.iterdir()} <= (
        set() if number == signal.SIGINT else {".note", ".lock"}
    )


def test_the_death_of_cmdstanpys_process_is_named_and_stops_the_chains(sampling, tmp_path):
    python, children = sampling
    python.children()[0].kill()
    assert b"cmdstanpy died" in python.communicate()[1]
    wait_until_gone(children)
    assert not list(tmp_path.iterdir())
