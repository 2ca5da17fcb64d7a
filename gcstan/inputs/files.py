"""Bring a file into memory, within the limits of size: as bytes, as text, or as the table that it stores."""

import gzip
import io
import re
import zipfile
import zlib
from pathlib import Path

import chardet
import pandas as pd
import pyarrow as pa

from gcstan.errors import DataError, some
from gcstan.inputs.origin import warn
from gcstan.inputs.spelling import NUMBER, spell

MAX_BYTES = 1_000_000_000
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
PARQUET = b"PAR1\x15"
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_OPTION = "encoding= (--encoding, or --graph-encoding for a map)"
# By the name of pyreadstat's reader.
STATISTICAL = re.compile(
    rb"(?P<dta><stata_dta>|[\x68-\x73][\x01\x02]\x01)|(?P<sav>\$FL[23])|(?P<sas7bdat>\0{12}\xc2\xea\x81\x60)"
    rb"|(?P<xport>HEADER RECORD\*{7}LIB)"
)


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{path.name} is beyond the limit of {MAX_BYTES / 1e9:g} GB. Save only what is used.")


def check_shape(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise DataError(f"{path.name} is beyond the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns.")


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path, path.stat().st_size)
        file = _only_member(path) if path.suffix.lower() == ".zip" else path
        with gzip.open(path) if path.suffix.lower() == ".gz" else file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    check_size(path, len(content))
    return content


def _only_member(path: Path) -> zipfile.Path:
    archive = zipfile.ZipFile(path)
    # macOS adds hidden files to an archive.
    names = [name for name in archive.namelist() if not name.endswith("/") and "/." not in f"/{name}"]
    if len(names) != 1:
        raise DataError(f"{path.name} must hold one file, but holds {some(names) or 'none'}. Unpack it.")
    return zipfile.Path(archive, names[0])


def decode(content: bytes, path: Path, encoding: str | None) -> str:
    """The text of a file, with plain line ends."""
    name = encoding or chardet.detect(content, include_encodings=ENCODINGS, max_bytes=MAX_BYTES)["encoding"]
    if name is None:
        raise DataError(f"{path.name} is not a text file, nor of another kind that gcstan reads.")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), name).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise DataError(f"Cannot read {path.name} as {name} ({error}). Use {_OPTION}.") from None
    # Any bytes pass for Windows-1252, so only the user can tell whether the letters are right.
    if not (encoding or name.lower().startswith("utf") or text.isascii()):
        warn(f"{path.name} is not Unicode, and was read as Windows-1252. If that is wrong, use {_OPTION}.")
    return text


def read_parquet(content: bytes, path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        check_shape(path, file.metadata.num_rows, file.metadata.num_columns)
        data = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {path.name} as Parquet: {error}") from None
    # pandas stores its index as a column, and other programs show it as one.
    return data.reset_index([name for name in data.index.names if name is not None and name not in data])


def read_statistical(content: bytes, path: Path, kind: str, encoding: str | None) -> pd.DataFrame:
    """A column whose values all have words for labels is a factor, in the order of its codes."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{kind}")
    try:
        data, about = read(io.BytesIO(content), encoding=encoding, row_limit=MAX_ROWS + 1)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise DataError(f"Cannot read {path.name} as a Stata, SPSS or SAS file: {error}.") from None
    check_shape(path, *data.shape)
    for name, labels in about.variable_value_labels.items():
        words = [labels.get(code, "0") for code in sorted(data[name].dropna().unique())]
        if not any(re.fullmatch(NUMBER, word) for word in words):
            data[name] = pd.Categorical(data[name].map(labels), dict.fromkeys(words))
        elif coded := [f"{spell(code)} = {labels[code]}" for code in data[name].unique() if code in labels]:
            warn(f"Column {name!r} of {path.name} was read as numbers, its codes included: {some(coded)}.")
    return data
