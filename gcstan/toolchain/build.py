"""Compile one Stan program with CmdStan's make."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from gcstan.errors import ToolchainError
from gcstan.scratch import scratch_folder
from gcstan.toolchain.cmdstan import CmdStan
from gcstan.toolchain.folders import locked

SUFFIX = ".exe" if os.name == "nt" else ""
# CXXFLAGS_PROGRAM reaches the program alone. Setting STAN_NO_RANGE_CHECKS in make would rebuild CmdStan's
# main object as well, and a precompiled header would cost 900 MB inside CmdStan.
# None of these flags changes a floating-point result or ties the program to one processor.
# stanc --O1 is left off: it pastes arguments into inlined functions, which made gradients five times slower.
FLAGS = (
    "STANCFLAGS=--filename-in-msg=model.stan",
    "CXXFLAGS_PROGRAM=-DSTAN_NO_RANGE_CHECKS -DNDEBUG -fno-math-errno -pipe -w",
    "PRECOMPILED_HEADERS=false",
)
_SAFE_FOR_MAKE = re.compile(r"([A-Za-z]:)?[\w./+-]+")


def build(source: str, cmdstan: CmdStan, executable: Path, *, progress: bool) -> None:
    """Compile `source` to `executable`. An interruption leaves neither a process nor a file behind."""
    if faults := cmdstan.faults():
        raise ToolchainError(" ".join(faults))
    with (
        # The first build also compiles CmdStan's own parts, which two makes must not do at once.
        nullcontext() if cmdstan.is_built else locked("toolchain"),
        scratch_folder(_safe_folder(executable.parent)) as folder,
    ):
        target = Path(folder, "model" + SUFFIX)
        target.with_suffix(".stan").write_text(source, encoding="utf-8")
        command = [str(cmdstan.make), "--silent", *FLAGS, *_conda_settings(cmdstan), target.as_posix()]
        environment = cmdstan.environment | {
            "TMPDIR": str(folder),
            "CONDA_LIBRARIES": str(cmdstan.home.parent.parent / "lib"),
        }
        status, output = _run(command, cmdstan.home, environment, progress)
        if status != 0 or not target.exists():
            raise ToolchainError(_explain(output, cmdstan, folder.parent))
        shutil.move(target, executable)


def _safe_folder(preferred: Path) -> Path:
    """A place to build in. Make cannot name a target whose path has a space, bracket or the like."""
    for folder in (preferred, Path(tempfile.gettempdir()), Path(preferred.anchor, "tmp")):
        if _SAFE_FOR_MAKE.fullmatch(folder.as_posix()) and os.access(folder, os.W_OK):
            return folder
    raise ToolchainError(
        "Make needs a folder whose path has no spaces or punctuation. Set TMPDIR to such a folder."
    )


def _conda_settings(cmdstan: CmdStan) -> list[str]:
    """Select conda's compiler and libraries, without make or its shell ever parsing their folder's name."""
    compiler = cmdstan.conda_compiler
    if not compiler:
        return []
    return [
        f"CXX={compiler.name}",
        "TBB_INC=../../include",
        "TBB_LIB=../../lib",
        'LDFLAGS_TBB=-L../../lib -Xlinker -rpath -Xlinker "$$CONDA_LIBRARIES" $(LDFLAGS_TBB_DTAGS)',
    ]


def _run(command: list[str], folder: Path, environment: dict[str, str], progress: bool) -> tuple[int, str]:
    from tqdm import tqdm

    with (
        tqdm(
            desc="Compiling the Stan program (once for each shape of model)",
            bar_format="{desc}: {elapsed}",
            disable=not progress,
        ) as clock,
        _process_group() as group,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=group,
        ) as make,
    ):
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    output, _ = make.communicate(timeout=1 if sys.stderr.isatty() else 10)
                    return make.returncode, output
                clock.refresh()
        except BaseException:
            _stop(make, group)
            raise


@contextmanager
def _process_group() -> Iterator[int | None]:
    """A group for make and its compilers. Its leader ends it once this process has gone, even by SIGKILL."""
    if os.name == "nt":
        yield None
        return
    with subprocess.Popen("read _; kill -9 0", shell=True, stdin=subprocess.PIPE, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            leader.kill()


def _stop(make: subprocess.Popen[str], group: int | None) -> None:
    """End make and the compilers under it, which outlive a make that is killed alone."""
    if group is None:
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(make.pid)], capture_output=True, check=False)
    else:
        os.killpg(group, signal.SIGKILL)
    # The pipe closes when the last of them has gone, after which their folder can be removed.
    make.communicate()


def _explain(output: str, cmdstan: CmdStan, folder: Path) -> str:
    if re.search("No space left on device|Disk quota exceeded", output):
        return f"The disk is full, so the program could not be compiled in {folder}. Free some space."
    if not cmdstan.is_writable and re.search("Permission denied|Read-only file system", output):
        return cmdstan.read_only_message
    lines = [line[:300] for line in output.splitlines() if line.strip() and not line.startswith("--- ")]
    # A C++ error is buried in pages of template notes; Stan's own errors are short.
    shown = [line for line in lines if " error: " in line][:5] or lines[-20:]
    advice = "'gcstan doctor' checks the installation."
    return "\n".join([f"CmdStan in {cmdstan.home} could not compile the program:", *shown, advice])
