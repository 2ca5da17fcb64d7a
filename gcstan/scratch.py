"""Temporary files and folders that do not outlast the run after a killed one.

Each has a note in the system's temporary folder, which says where it is, and a lock beside the note. The
system frees the lock when its process dies, however it dies, so a free lock marks what may be removed.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_NOTES = f"gcstan-{'[0-9a-f]' * 16}.note"


@contextmanager
def scratch_path(parent: Path) -> Iterator[Path]:
    """An unused name in ``parent``. Whatever has that name is removed at the end."""
    remove_abandoned()
    name = f"gcstan-{secrets.token_hex(8)}"
    path = parent.absolute() / f".{name}"
    with ExitStack() as cleanup:
        # A full temporary folder must not stop a fit from being saved on another disk.
        with suppress(OSError):
            note = Path(tempfile.gettempdir(), f"{name}.note")
            cleanup.enter_context(_locked(note))
            cleanup.callback(_remove, note)
            note.touch(0o600, exist_ok=False)
            note.write_bytes(os.fsencode(path))
        cleanup.callback(_remove, path)
        yield path


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new private folder in ``parent``."""
    with scratch_path(parent) as folder:
        folder.mkdir(0o700)
        yield folder


def remove_abandoned() -> None:
    """Remove what this user's dead processes left. A live process holds its lock, and is passed over."""
    with suppress(OSError):
        for note in Path(tempfile.gettempdir()).glob(_NOTES):
            with suppress(OSError):
                _remove_noted(note)


def _remove_noted(note: Path) -> None:
    if os.name != "nt" and note.lstat().st_uid != os.getuid():
        return
    with _locked(note):
        path = Path(os.fsdecode(note.read_bytes()))
        # A note that was cut short names one of the folders above.
        if path.name == f".{note.stem}":
            _remove(path)
            if path.exists():
                return
        note.unlink()


@contextmanager
def _locked(note: Path) -> Iterator[None]:
    """Raises TimeoutError, an OSError, if the lock is taken."""
    from filelock import FileLock

    file = note.with_suffix(".lock")
    lock = FileLock(file, blocking=False, mode=0o600)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        _remove(file)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
