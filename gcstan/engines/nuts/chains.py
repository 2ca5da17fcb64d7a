"""Run a compiled program's chains as processes, and read what they write.

cmdstanpy's own runner cannot be used here: it does not stop its chains when interrupted, and it reads every
column, half of which are the whitened coordinates that nobody needs.
"""

import json
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gcstan.arrays import Floats
from gcstan.errors import FitError, ToolchainError
from gcstan.output import cause
from gcstan.scratch import scratch_folder

_DATA = "data.json"
_REPORT_EVERY = 25
_ELSEWHERE = "Free some space, or set TMPDIR to a folder on another disk."
# With fewer free bytes than this, a disk counts as full.
_LEAST_ROOM = 1 << 20
# Otherwise glibc hands memory back to the system after every gradient, and faults it in again for the next.
_ALLOCATOR = {"MALLOC_TOP_PAD_": str(1 << 26), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}


@dataclass(frozen=True, kw_only=True)
class Job:
    """One chain to run. With no warm-up, it keeps the step size and metric that it is given."""

    seed: int
    initial: Mapping[str, Any]
    warmup: int
    draws: int
    acceptance: float = 0.8
    step_size: float = 0.5
    # The diagonal of the inverse metric, which warm-up adapts; None for the unit metric, which it does not.
    metric: Floats | None = None


@dataclass(frozen=True)
class Chain:
    """Draws × elements of each variable asked for, and the state from which the chain can go on."""

    draws: dict[str, Floats]
    last: dict[str, Floats]
    metric: Floats | None


@contextmanager
def chain_folder() -> Iterator[Path]:
    """A private place for the chains' files, which hold the user's data."""
    with ExitStack() as cleanup:
        try:
            folder = cleanup.enter_context(scratch_folder())
        except OSError as error:
            raise FitError(
                f"Cannot make a temporary folder for Stan: {cause(error)}. {_ELSEWHERE}"
            ) from error
        yield folder


@dataclass(frozen=True)
class Runner:
    """A program with its data in ``folder``. ``advance`` is told of finished iterations."""

    executable: Path
    folder: Path
    cores: int
    advance: Callable[[int], object]

    def use(self, data: Mapping[str, Any]) -> None:
        _write_json(self.folder / _DATA, data)

    def run(self, jobs: Sequence[Job], variables: Sequence[str]) -> list[Chain]:
        """An interruption, or one chain's failure, leaves no process behind."""
        processes: list[subprocess.Popen[str]] = []
        lock, stopped = threading.Lock(), threading.Event()

        def run_one(number: int) -> Chain:
            job, stem = jobs[number], self.folder / f"chain{number}"
            command = [str(self.executable.absolute()), *_arguments(job, stem)]
            with lock:
                if stopped.is_set():
                    raise FitError("Sampling was stopped.")
                process = _start(command, self.folder)
                processes.append(process)
            with process:
                messages = _follow(process, self.advance)
            if process.returncode:
                raise _failure(f"Stan stopped with status {process.returncode}.", messages, self.folder)
            try:
                return _read(stem.with_suffix(".csv"), job, variables)
            except (FileNotFoundError, StopIteration, ValueError) as error:
                raise _failure(f"Stan did not write its {job.draws} draws.", messages, self.folder) from error

        with ThreadPoolExecutor(self.cores) as pool:
            try:
                return list(pool.map(run_one, range(len(jobs))))
            finally:
                with lock:
                    stopped.set()
                    for process in processes:
                        process.kill()


def _start(command: list[str], folder: Path) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=_ALLOCATOR | dict(os.environ),
        )
    except OSError as error:
        raise ToolchainError(
            f"Cannot run the compiled program {command[0]}: {error.strerror}. "
            "If its disk allows no programs, set GCSTAN_CACHE to a folder on another."
        ) from error


def _failure(what: str, messages: list[str], folder: Path) -> FitError:
    """Stan does not notice a failed write, and carries on as if all were well."""
    if shutil.disk_usage(folder).free < _LEAST_ROOM:
        return FitError(f"{what} The disk is full, in {folder.parent}. {_ELSEWHERE}")
    said = " ".join(dict.fromkeys(messages[-8:]))
    return FitError(
        f"{what} Its last words: {said} If they give no cause, is the disk of {folder.parent} full?"
    )


def _arguments(job: Job, stem: Path) -> list[str]:
    """Files go by their bare names, because CmdStan splits a path at its commas."""
    initial, metric = stem.with_suffix(".init.json"), stem.with_suffix(".metric.json")
    _write_json(initial, job.initial)
    geometry = ["metric=unit_e"]
    if job.metric is not None:
        _write_json(metric, {"inv_metric": job.metric})
        geometry = ["metric=diag_e", f"metric_file={metric.name}"]
    return [
        *("sample", f"num_warmup={job.warmup}", f"num_samples={job.draws}"),
        *("adapt", f"engaged={int(job.warmup > 0)}", f"delta={job.acceptance}"),
        *("algorithm=hmc", *geometry, f"stepsize={job.step_size}"),
        *("data", f"file={_DATA}", f"init={initial.name}", "random", f"seed={job.seed}"),
        *("output", f"file={stem.name}.csv", f"refresh={_REPORT_EVERY}", "sig_figs=10"),
    ]


def _write_json(path: Path, values: Mapping[str, Any]) -> None:
    members = ",".join(f'"{name}":{_json(np.asarray(value))}' for name, value in values.items())
    try:
        path.write_text(f"{{{members}}}", encoding="utf-8")
    except OSError as error:
        raise FitError(f"Cannot write Stan's input in {path.parent}: {cause(error)}. {_ELSEWHERE}") from error


def _json(array: NDArray[Any]) -> str:
    if array.size < 1000 or array.ndim > 2 or not np.isfinite(array).all():
        return json.dumps(array.tolist())
    # Arrow prints numbers, exactly, five times faster than Python does.
    limits = np.arange(0, array.size + 1, array.shape[-1])
    rows = pc.binary_join(pa.ListArray.from_arrays(limits, pc.cast(array.ravel(), pa.string())), ",")
    return "[" * array.ndim + "],[".join(rows.to_pylist()) + "]" * array.ndim


def _follow(process: subprocess.Popen[str], advance: Callable[[int], object]) -> list[str]:
    done, messages = 0, []
    for line in process.stdout or ():
        if iteration := re.match(r"Iteration: *(\d+)", line):
            advance(int(iteration[1]) - done)
            done = int(iteration[1])
        elif line.strip():
            messages.append(line.strip())
    return messages


def _read(path: Path, job: Job, variables: Sequence[str]) -> Chain:
    metric, last = job.metric, ""

    def rows() -> Any:
        nonlocal metric, last
        for line in stream:
            if line.startswith("# Diagonal elements"):
                metric = np.array(next(stream).lstrip("#").split(","), dtype=float)
            elif not line.startswith("#"):
                last = line
                yield line

    with path.open(encoding="utf-8", errors="replace") as stream:
        lines = rows()
        names = np.array([column.partition(".")[0] for column in next(lines).strip().split(",")])
        wanted = np.flatnonzero(np.isin(names, variables))
        table = np.loadtxt(lines, delimiter=",", usecols=wanted.tolist(), ndmin=2)
    # A last line without its end may have lost digits.
    if len(table) != job.draws or not last.endswith("\n"):
        raise ValueError(f"{path} is cut short.")
    path.unlink()
    final = np.array(last.split(","), dtype=float)
    return Chain(
        {name: table[:, names[wanted] == name] for name in variables},
        {
            name: final[names == name].reshape(np.shape(value), order="F")
            for name, value in job.initial.items()
        },
        metric,
    )
