"""Where the cache lives, and how processes take turns in it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from gcstan.errors import ToolchainError
from gcstan.output import cause


def cache_folder() -> Path:
    """The folder that GCSTAN_CACHE names, or else gcstan's place in the user's cache folder."""
    chosen = os.environ.get("GCSTAN_CACHE")
    return (Path(chosen).expanduser() if chosen else user_cache_path("gcstan", appauthor=False)).resolve()


def plain_folder(pattern: str, *choices: Path) -> Path:
    """The first of these folders, or else /tmp, that can be written to and whose path fits the pattern."""
    for folder in map(Path.resolve, (*choices, Path("/tmp"))):
        if re.fullmatch(pattern, folder.as_posix()) and os.access(folder, os.W_OK):
            return folder
    raise ToolchainError("CmdStan needs a folder whose path has no spaces or punctuation. Set TMPDIR to one.")


@contextmanager
def locked(name: str, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock that the system frees if the process dies. Without `wait`, a busy one is a TimeoutError."""
    from filelock import FileLock

    folder = cache_folder() / "locks"
    lock = FileLock(folder / name, blocking=wait)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except TimeoutError:
        raise
    except OSError as error:
        raise ToolchainError(
            f"Cannot write to the cache in {folder.parent}: {cause(error)}. "
            "Set GCSTAN_CACHE to a folder that you can write to."
        ) from error
    try:
        yield
    finally:
        lock.release()


def folder_size(folder: Path) -> int:
    """Bytes in a folder's files."""
    return sum((root / name).lstat().st_size for root, _, names in folder.walk() for name in names)
