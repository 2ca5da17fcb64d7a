"""Bring a file's bytes or text into memory, within the size limit."""

import gzip
import io
import zlib
from pathlib import Path

import chardet

from gcstan.errors import DataError

MAX_BYTES = 1_000_000_000
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(
            f"{path.name} holds more than {MAX_BYTES / 1e9:g} GB, which is the limit. "
            "Save only what the model uses."
        )


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path, path.stat().st_size)
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    check_size(path, len(content))
    return content


def decode(content: bytes, path: Path, encoding: str | None) -> str:
    """The text of a file, with plain line ends."""
    encoding = (
        encoding
        or (chardet.detect(content, include_encodings=ENCODINGS, max_bytes=len(content) + 1)["encoding"])
    )
    if encoding is None:
        raise DataError(f"{path.name} is not a text file, nor of another kind that gcstan reads.")
    try:
        text = content.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"Cannot read {path.name} as {encoding} ({error}). Name its encoding with encoding= (--encoding)."
        ) from None
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text.removeprefix("\ufeff"), final=True)
