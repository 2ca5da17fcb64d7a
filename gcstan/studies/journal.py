"""A study's results on disk: one line of JSON for each finished task, appended as it arrives."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypedDict

from filelock import FileLock, Timeout

from gcstan.errors import DataError
from gcstan.output import Kind, cause, check_destination

_OPENING = b'{"gcstan_study": "'


def _is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        # A crash may have cut the first line short, or left zeros in it.
        start = file.read(len(_OPENING)).partition(b"\0")[0]
    return bool(start) and _OPENING.startswith(start)


RESULTS = Kind("a study's results", _is_journal)


class Result(TypedDict):
    # The fingerprint of the settings and the scenario that gave these rows.
    gcstan_study: str
    scenario: str
    replication: int
    # The positions of its priors among the study's, one for each row.
    priors: list[int]
    rows: list[dict[str, Any]]


class Journal:
    """An open file of results. It only ever grows, apart from losing a line that a crash cut short."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.results: list[Result] = []
        self._end = 0
        file.seek(0)
        for number, line in enumerate(file, start=1):
            # After a power cut, the lost part of a file may read as zeros.
            start = line.partition(b"\0")[0][: len(_OPENING)]
            if not line.endswith(b"\n") and _OPENING.startswith(start) and (start or self.results):
                break
            try:
                result = json.loads(line)
                if not line.endswith(b"\n") or result.keys() != Result.__required_keys__:
                    raise ValueError
            except (ValueError, AttributeError):
                raise DataError(
                    f"Line {number} of {file.name} is not a study's result. Choose another file."
                ) from None
            self.results.append(result)
            self._end += len(line)

    def append(self, result: Result) -> None:
        line = json.dumps(result).encode() + b"\n"
        try:
            self._file.truncate(self._end)
            self._file.write(line)
            self._file.flush()
        except OSError as error:
            # Closing tries the write once more, and its error would hide this one.
            with suppress(OSError):
                self._file.close()
            raise DataError(
                f"Cannot write results to {self._file.name}: {cause(error)}. "
                "The earlier ones are kept, and the study can resume from them."
            ) from error
        self._end += len(line)


@contextmanager
def open_journal(path: str | os.PathLike[str]) -> Iterator[Journal]:
    """Open or create the file, for this process alone."""
    check_destination(path, RESULTS)
    path = Path(path).expanduser()
    with ExitStack() as cleanup:
        try:
            file = cleanup.enter_context(path.open("a+b"))
            real = path.resolve()
            cleanup.enter_context(FileLock(real.with_name(f".{real.name}.lock"), blocking=False))
        except Timeout:
            raise DataError(f"Another run of a study is writing to {path}.") from None
        except OSError as error:
            raise DataError(f"Cannot write results to {path}: {cause(error)}.") from error
        yield Journal(file)
