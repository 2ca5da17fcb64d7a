"""Write a file: whole or not at all, over none but its own kind, and for no more readers than its data."""

import errno
import json
import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

from gcstan.errors import DataError
from gcstan.scratch import scratch_path

type PathName = str | os.PathLike[str]

_SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg")


@dataclass(frozen=True)
class Kind:
    """A kind of file that gcstan writes. It is known by its content, since a name proves nothing."""

    name: str
    recognises: Callable[[Path], bool]


def _starts(pattern: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(pattern, file.read(2048), re.DOTALL) is not None


def _is_fit(path: Path) -> bool:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            return "gcstan_format" in file.attrs
    except (OSError, KeyError, RuntimeError):
        return False


FIT = Kind("a saved gcstan fit", _is_fit)
REPORT = Kind("a gcstan report", partial(_starts, rb"<!DOCTYPE html>.*<title>gcstan: "))
# Matplotlib's own openings. A manuscript that only includes one of its figures starts otherwise.
FIGURES = {
    form: Kind(f"a Matplotlib figure in {form.upper()}", partial(_starts, opening))
    for form, opening in {
        "png": rb"\x89PNG.*Software\0Matplotlib",
        "pdf": rb"%PDF-1\.\d\n%\xac\xdc \xab\xba",
        "svg": rb"<\?xml[^>]*>\s*<!DOCTYPE svg.*<dc:title>Matplotlib",
    }.items()
}


@dataclass(frozen=True)
class Readers:
    """Who, apart from its owner, may read the file that some data came from."""

    group: bool = True
    others: bool = True
    group_id: int = -1

    @classmethod
    def of(cls, source: object) -> "Readers":
        """Of a file, or of a table that `read_table` read from one. Other data set no limit."""
        if not isinstance(source, str | os.PathLike):
            noted = getattr(source, "attrs", {}).get("gcstan", {}).get("readers")
            return cls(*json.loads(noted)) if noted else ANYONE
        path = Path(source).expanduser()
        try:
            status = path.stat()
        except OSError:
            return cls(group=False, others=False)
        group, others = bool(status.st_mode & stat.S_IRGRP), bool(status.st_mode & stat.S_IROTH)
        return cls(group and (others or not _has_access_list(path)), others, status.st_gid)

    @property
    def origin(self) -> dict[str, str]:
        """As an entry of a table's origin, where `of` finds it."""
        return {"readers": json.dumps(astuple(self))}

    def narrow(self, mode: int, group_id: int) -> int:
        """The part of ``mode`` that admits no further readers to a file of this group."""
        group, others = self.group, self.others
        if group_id != self.group_id:
            group = others = group and others
        return mode & (stat.S_IRWXU | stat.S_IRWXG * group | stat.S_IRWXO * others)


ANYONE = Readers()


def _has_access_list(path: Path) -> bool:
    """With one, the group's bits are only the most that any entry of the list may allow."""
    with suppress(OSError):
        return hasattr(os, "listxattr") and "system.posix_acl_access" in os.listxattr(path)
    return False


def refuse_inputs(path: PathName, inputs: Iterable[PathName]) -> None:
    """Raise DataError if ``path`` is one of ``inputs``, under any name."""
    for source in (Path(name).expanduser() for name in inputs):
        parts = map(source.with_suffix, _SHAPEFILE_PARTS) if source.suffix.lower() == ".shp" else ()
        for part in (source, *parts):
            with suppress(OSError):
                if Path(path).expanduser().samefile(part):
                    raise DataError(f"{path} is an input of this command. Write the result to another file.")


def check_destination(path: PathName, kind: Kind, inputs: Iterable[PathName] = ()) -> None:
    """Raise DataError unless a file of this kind can be written there. Nothing is changed."""
    refuse_inputs(path, inputs)
    try:
        target = Path(path).expanduser().resolve()
        if not target.parent.is_dir():
            raise DataError(f"Cannot save to {path}: the folder {target.parent} does not exist.")
        with suppress(FileNotFoundError):
            status = target.stat()
            if not stat.S_ISREG(status.st_mode):
                raise DataError(f"Cannot save to {path}: it is not a regular file.")
            if not os.access(target, os.W_OK):
                raise DataError(f"Cannot save to {path}: the file is read-only.")
            if status.st_size and not kind.recognises(target):
                raise DataError(
                    f"Cannot save to {path}: that would overwrite a file that is not {kind.name}. "
                    "Choose another name, or delete the file first."
                )
        with scratch_path(target.parent) as probe:
            probe.touch()
    except OSError as error:
        raise DataError(f"Cannot save to {path}: {cause(error)}.") from error


def write(path: PathName, content: bytes, kind: Kind, readers: Readers) -> None:
    """A file that is there already is replaced whole, or left as it is."""
    check_destination(path, kind)
    target = Path(path).expanduser().resolve()
    try:
        # Beside the target, because on Windows a file keeps the access list of the folder it was made in.
        with scratch_path(target.parent) as draft:
            ordinary = target.stat() if target.exists() else _as_created(draft)
            with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _share(draft, ordinary, readers)
            draft.replace(target)
    except OSError as error:
        raise DataError(f"Cannot save to {path}: {cause(error)}.") from error


def cause(error: OSError) -> str:
    """Why a write failed."""
    reason = error.strerror or str(error)
    return f"the disk is full ({reason})" if error.errno in (errno.ENOSPC, errno.EDQUOT) else reason


def _as_created(path: Path) -> os.stat_result:
    """What the umask and the folder give a new file. Python can read the umask only by changing it."""
    path.touch(exist_ok=False)
    status = path.stat()
    path.unlink()
    return status


def _share(draft: Path, ordinary: os.stat_result, readers: Readers) -> None:
    # The user may not be in that group, and some file systems have no permissions.
    if os.name != "nt":
        with suppress(OSError):
            os.chown(draft, -1, ordinary.st_gid if readers.group == readers.others else readers.group_id)
    with suppress(OSError):
        draft.chmod(readers.narrow(ordinary.st_mode, draft.stat().st_gid))
