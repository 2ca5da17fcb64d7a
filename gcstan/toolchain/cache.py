"""The cache of compiled programs: keyed on all that affects them, locked, atomic and bounded.

An entry is an executable named by its key, with its source and its checksum beside it. The executable appears
by one rename, and is checked before each use. Its modification time is the time of its last use.
"""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from gcstan.errors import GcstanWarning, ToolchainError
from gcstan.output import cause
from gcstan.toolchain.build import FLAGS, SUFFIX, build
from gcstan.toolchain.cmdstan import require_cmdstan, uninstall_cmdstan
from gcstan.toolchain.folders import cache_folder, locked

SIZE_LIMIT = 500_000_000
# A program used within the last day may be about to run, so the size limit spares it.
_SPARED_SECONDS = 24 * 3600
_FRESH_SECONDS = 60
_KEY = re.compile("[0-9a-f]{24}")


@dataclass(frozen=True)
class Entry:
    """One compiled program. `size` is in bytes."""

    key: str
    size: int
    last_used: datetime
    source: Path


def compiled(source: str, *, progress: bool = False, meanwhile: Callable[[], object] | None = None) -> Path:
    """The executable of a self-contained Stan program, compiled now unless it is intact in the cache.

    ``meanwhile`` is called while the compiler runs, and not at all if it does not.
    """
    cmdstan = require_cmdstan(progress=progress)
    key = hashlib.sha256(repr((source, FLAGS, cmdstan.identity)).encode()).hexdigest()[:24]
    executable = _programs() / (key + SUFFIX)
    with suppress(FileNotFoundError, NotADirectoryError):
        # Neither a program in use nor one in a read-only cache can be evicted, so neither needs the lock.
        needs_no_lock = _age(executable) < _FRESH_SECONDS or not os.access(executable, os.W_OK)
        if needs_no_lock and _is_intact(executable):
            return executable
    with locked(key):
        if executable.exists():
            if _is_intact(executable):
                os.utime(executable)
                return executable
            message = f"The cached program {executable} is damaged, so it is being compiled again."
            warnings.warn(message, GcstanWarning, stacklevel=2)
        try:
            _programs().mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=key + ".", dir=_programs()) as staging:
                staged = Path(staging, executable.name)
                build(source, cmdstan, staged, progress=progress, meanwhile=meanwhile)
                _flush(staged)
                executable.with_suffix(".stan").write_text(source, encoding="utf-8")
                executable.with_suffix(".sha256").write_bytes(_checksum(staged))
                staged.replace(executable)
        except OSError as error:
            raise ToolchainError(
                f"Could not compile into the cache in {cache_folder()}: {cause(error)}."
            ) from error
    _evict()
    return executable


def list_cache() -> list[Entry]:
    """The compiled programs, most recently used first."""
    entries = []
    for key in _keys():
        executable = _programs() / (key + SUFFIX)
        with suppress(FileNotFoundError):
            status = executable.stat()
            used = datetime.fromtimestamp(status.st_mtime)
            entries.append(Entry(key, status.st_size, used, executable.with_suffix(".stan")))
    return sorted(entries, key=lambda entry: entry.last_used, reverse=True)


def clear_cache(*, toolchain: bool = False) -> list[Entry]:
    """Remove the compiled programs and return them; with `toolchain`, also the CmdStan that gcstan installed.

    A program that another process is compiling stays.
    """
    entries = list_cache()
    removed = {key for key in _keys() if _remove(key, unused_for=None)}
    if toolchain:
        uninstall_cmdstan()
    return [entry for entry in entries if entry.key in removed]


def _programs() -> Path:
    return cache_folder() / "programs"


def _keys() -> set[str]:
    """The keys of entries, and of what killed builds left. Files that are not ours are never touched."""
    return set(filter(_KEY.fullmatch, (path.name.partition(".")[0] for path in _programs().glob("*"))))


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _checksum(executable: Path) -> bytes:
    return hashlib.sha256(executable.read_bytes()).hexdigest().encode()


def _is_intact(executable: Path) -> bool:
    """Whether it is as it was compiled. One that has no checksum must at least answer when run."""
    recorded = executable.with_suffix(".sha256")
    try:
        if recorded.exists():
            return os.access(executable, os.X_OK) and recorded.read_bytes() == _checksum(executable)
        answer = subprocess.run([executable, "info"], capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return False
    return b"stan_version" in answer.stdout


def _flush(file: Path) -> None:
    """Put the contents on disk before the name, so that a power cut cannot leave an empty program."""
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())


def _evict() -> None:
    total = 0
    kept = set()
    for entry in list_cache():
        total += entry.size
        if total <= SIZE_LIMIT:
            kept.add(entry.key)
    for key in _keys() - kept:
        _remove(key, unused_for=_SPARED_SECONDS)


def _remove(key: str, *, unused_for: float | None) -> bool:
    executable = _programs() / (key + SUFFIX)
    # Windows refuses to delete a running program.
    with suppress(TimeoutError, PermissionError), locked(key, wait=False):
        if unused_for is not None and executable.exists() and _age(executable) < unused_for:
            return False
        executable.unlink(missing_ok=True)
        for suffix in (".stan", ".sha256"):
            executable.with_suffix(suffix).unlink(missing_ok=True)
        for staging in _programs().glob(key + ".*"):
            shutil.rmtree(staging, ignore_errors=True)
        return True
    return False
