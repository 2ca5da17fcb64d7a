import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from gcstan.errors import GcstanWarning, ToolchainError
from gcstan.toolchain import cache
from gcstan.toolchain.cache import clear_cache, compiled, list_cache
from gcstan.toolchain.folders import locked

COMPILE = "import sys; from gcstan.toolchain.cache import compiled; print(compiled(sys.argv[1]))"


def start(source):
    return subprocess.Popen(
        [sys.executable, "-c", COMPILE, source],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test runner in the background ignores SIGINT, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def hanging_build(stand_in):
    """Start a build that never ends, and return it with the processes under it."""
    process, record = start("hang"), stand_in.log.with_suffix(".pids")
    while not record.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process, [psutil.Process(int(pid)) for pid in record.read_text().split()]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def age(path, days):
    then = time.time() - days * 86400
    os.utime(path, (then, then))


def test_a_hit_starts_no_process(stand_in, monkeypatch):
    first = compiled("α")
    monkeypatch.delattr(subprocess, "Popen")
    assert compiled("α") == first
    assert first.read_text() == list_cache()[0].source.read_text() == "α"


def test_whatever_changes_the_program_changes_its_key(stand_in, monkeypatch):
    changes = [
        lambda: None,
        lambda: (stand_in.home / "make/local").write_text("STAN_THREADS=true"),
        lambda: (stand_in.home / "makefile").write_text("CMDSTAN_VERSION := 2.40.0"),
        lambda: (stand_in.folder / "g++").write_text("#!/bin/sh\necho Upgraded\n"),
        lambda: monkeypatch.setenv("CXXFLAGS", "-O1"),
        lambda: monkeypatch.setattr(cache, "FLAGS", ("O=1",)),
        lambda: monkeypatch.setattr("platform.machine", lambda: "other"),
    ]
    seen = {compiled("another source")}
    for change in changes:
        change()
        seen.add(compiled("source"))
    assert len(seen) == len(stand_in.builds) == len(changes) + 1


def test_unrelated_variables_do_not_recompile(stand_in, monkeypatch):
    first = compiled("source")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.setenv("STAN_NUM_THREADS", "7")
    monkeypatch.setenv("MAKEFLAGS", "-j8")
    assert compiled("source") == first


def test_four_processes_on_an_empty_cache_compile_once(stand_in):
    processes = [start("slow") for _ in range(4)]
    outputs = {process.communicate()[0].strip() for process in processes}
    assert [process.returncode for process in processes] == [0] * 4
    assert outputs == {str(compiled("slow"))}
    assert len(stand_in.builds) == 1


@pytest.mark.parametrize("name", ["My Files (old)", "50% [a]; $HOME #1, 'x' é"])
def test_make_never_sees_an_awkward_path(stand_in, monkeypatch, name):
    awkward = stand_in.folder / name
    awkward.mkdir()
    monkeypatch.setenv("GCSTAN_CACHE", str(awkward))
    monkeypatch.setattr("tempfile.tempdir", str(awkward))
    assert compiled("source").is_relative_to(awkward)
    assert compiled("source").read_text() == "source"
    (target,) = stand_in.builds
    assert name not in str(target)
    assert not target.parent.exists()


def test_ctrl_c_leaves_no_process_and_no_file(stand_in):
    process, children = hanging_build(stand_in)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert all(map(is_gone, children))
    assert not list((stand_in.cache / "programs").iterdir())
    assert not stand_in.builds[0].parent.exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_build_stops_its_compiler_and_blocks_nobody(stand_in, number):
    process, children = hanging_build(stand_in)
    assert clear_cache() == []
    assert stand_in.builds[0].exists()
    process.send_signal(number)
    process.communicate()
    deadline = time.monotonic() + 60
    while not all(map(is_gone, children)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert list_cache() == []
    executable = compiled("source")
    assert {path.stem for path in executable.parent.iterdir()} == {executable.name}


def test_a_failed_build_shows_the_cause_and_is_not_cached(stand_in):
    with pytest.raises(ToolchainError, match="Semantic error"):
        compiled("wrong")
    assert not list((stand_in.cache / "programs").iterdir())


def test_eviction_takes_the_least_recently_used(stand_in, monkeypatch):
    monkeypatch.setattr(cache, "SIZE_LIMIT", 3)
    for days, source in zip((9, 8, 7), "abc", strict=True):
        age(compiled(source), days)
    compiled("a")
    compiled("d")
    assert [entry.source.read_text() for entry in list_cache()] == ["d", "a", "c"]
    assert len(list((stand_in.cache / "programs").iterdir())) == 9


def test_eviction_spares_programs_that_may_be_about_to_run(stand_in, monkeypatch):
    recent, being_claimed = compiled("a"), compiled("b")
    age(being_claimed, 9)
    monkeypatch.setattr(cache, "SIZE_LIMIT", 0)
    with locked(being_claimed.name):
        newest = compiled("c")
    assert all(path.exists() for path in (recent, being_claimed, newest))


def test_clearing_removes_only_what_gcstan_made(stand_in):
    assert clear_cache(toolchain=True) == []
    executable = compiled("a")
    others = [executable.with_name("notes.txt"), stand_in.cache / "toolchain" / "notes.txt"]
    for path in others:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert [entry.key for entry in clear_cache(toolchain=True)] == [executable.stem]
    assert list_cache() == []
    assert all(path.exists() for path in others)


def test_an_unusable_cache_folder_is_named(stand_in, monkeypatch):
    monkeypatch.setenv("GCSTAN_CACHE", str(stand_in.log))
    with pytest.raises(ToolchainError, match="Set GCSTAN_CACHE"):
        compiled("a")


def test_other_work_is_done_while_the_compiler_runs_and_its_error_stops_that(stand_in):
    def fail_once_it_runs():
        while not stand_in.log.with_suffix(".pids").exists():
            time.sleep(0.02)
        raise RuntimeError("its own")

    with pytest.raises(RuntimeError, match="its own"):
        compiled("hang", meanwhile=fail_once_it_runs)
    assert list_cache() == []
    assert compiled("a") == compiled("a", meanwhile=fail_once_it_runs)


def test_progress_goes_to_standard_error_and_only_on_request(stand_in, capsys):
    compiled("a")
    assert capsys.readouterr() == ("", "")
    compiled("b", progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "Compiling" in err


@pytest.mark.parametrize("days", [0, 9])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("sou"),
        lambda path: path.write_text("sourcE"),
        lambda path: path.chmod(0o644),
        lambda path: (path.write_text("sou"), path.with_suffix(".sha256").unlink()),
    ],
    ids=["emptied", "cut short", "altered", "not executable", "without a checksum"],
)
def test_a_damaged_program_is_named_and_rebuilt(stand_in, damage, days):
    executable = compiled("source")
    damage(executable)
    age(executable, days)
    with pytest.warns(GcstanWarning, match=f"{executable.name} is damaged"):
        assert compiled("source").read_text() == "source"
    compiled("source")
    assert len(stand_in.builds) == 2


def test_a_program_that_runs_is_not_rebuilt_for_want_of_a_checksum(stand_in):
    source = "#!/bin/sh\necho stan_version_major = 2"
    compiled(source).with_suffix(".sha256").unlink()
    compiled(source)
    assert len(stand_in.builds) == 1


def test_a_full_disk_is_named(stand_in):
    with pytest.raises(ToolchainError, match="The disk is full"):
        compiled("full")
