"""A fit as one netCDF file: ArviZ's groups, and a group ``gcstan`` with all else that a fit needs."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gcstan import __version__, output
from gcstan.arrays import Ints
from gcstan.engines.draws import Draws
from gcstan.errors import DataError
from gcstan.saved import Unknown, format1
from gcstan.saved.codec import decode, encode
from gcstan.saved.pools import PoolWriter
from gcstan.specification import Specification
from gcstan.terms.base import Term

FORMAT_VERSION = 2
# An effect that has to be computed from its coefficients is stored as well only up to this many points.
_SMALL_EFFECT = 200
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_EARLIEST, _LATEST = np.datetime64("1850"), np.datetime64("2140")
_NOT_IN_HDF5_TEXT = re.compile("[\0\ud800-\udfff]")


def save(spec: Specification, draws: Draws, path: str | os.PathLike[str], readers: output.Readers) -> None:
    output.check_destination(path, output.FIT)
    # Built in memory, because HDF5 does not survive a failed write, as on a full disk.
    output.write(path, _tree(spec, draws).to_netcdf(engine="h5netcdf"), output.FIT, readers)


def load(path: str | os.PathLike[str]) -> tuple[Specification, Draws]:
    import h5py

    source = Path(path).expanduser()
    try:
        with source.open("rb") as file:
            start = file.read(len(_HDF5_SIGNATURE))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    if not _HDF5_SIGNATURE.startswith(start):
        raise DataError(f"{path} is not a saved gcstan fit: it is not a netCDF-4 file.")
    try:
        with h5py.File(source, "r", locking=False) as file:
            return _read(file, path)
    except DataError:
        raise
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise DataError(f"{path} is truncated or damaged. Copy it again, or refit and save.") from error


def _tree(spec: Specification, draws: Draws) -> Any:
    import xarray as xr

    from gcstan.results.inference_data import SAMPLE_DIMENSIONS, groups

    selections = {term.label: _selection(term) for term in spec.terms}
    shown = [t for t in spec.terms if selections[t.label] is not None or len(t.effect()[0]) <= _SMALL_EFFECT]
    made, names = groups(spec, draws, shown)
    # An effect that is a plain choice of coefficients is their only copy.
    places = {
        names[label]: spec.slices[label].start + columns
        for label, columns in selections.items()
        if columns is not None
    }
    rest = np.setdiff1d(np.arange(spec.size), np.concatenate([np.empty(0, int), *places.values()]))
    writer = PoolWriter()
    content = {
        "model": spec,
        "run": replace(draws, coefficients=None),  # type: ignore[arg-type]
        "in_posterior": places,
        "in_coefficients": rest,
    }
    text = json.dumps({key: encode(value, writer) for key, value in content.items()}, allow_nan=False)
    pools = {"manifest": np.frombuffer(text.encode(), np.uint8), **writer.pools()}
    variables = {name: (f"{name}_size", pool) for name, pool in pools.items()}
    made["observed_data"]["row"] = _storable(made["observed_data"]["row"].to_numpy())
    made["gcstan"] = xr.Dataset(
        {**variables, "coefficients": ((*SAMPLE_DIMENSIONS, "coefficient"), draws.coefficients[..., rest])}
    )
    for variable in [*made["gcstan"].values(), *(made["posterior"][name] for name in places)]:
        variable.encoding["fletcher32"] = variable.size > 0
    root = xr.Dataset(attrs={"gcstan_format": FORMAT_VERSION, "gcstan_version": __version__})
    return xr.DataTree.from_dict({"/": root, **made})


def _storable(labels: Any) -> Any:
    """Row labels for ArviZ's eyes; the manifest has the exact ones."""
    # xarray needs dates, and the 292 years at most between them, to fit in nanoseconds.
    remote = labels.dtype.kind == "M" and np.any((labels < _EARLIEST) | (labels >= _LATEST))
    if labels.dtype.kind == "O" or remote:
        return np.array([_NOT_IN_HDF5_TEXT.sub("\ufffd", str(label)) for label in labels], dtype=object)
    return labels


def _selection(term: Term) -> Ints | None:
    """The coefficient that each point of the effect equals, if it is that simple."""
    design = sparse.csr_array(term.effect()[1])
    is_choice = np.all(np.diff(design.indptr) == 1) and np.all(design.data == 1)
    return np.asarray(design.indices, dtype=np.int64) if is_choice else None


def _read(file: Any, path: object) -> tuple[Specification, Draws]:
    if "gcstan_format" not in file.attrs:
        raise DataError(f"{path} is not a saved gcstan fit: Fit.save did not write it.")
    version = np.asarray(file.attrs["gcstan_format"]).item()
    if version > FORMAT_VERSION:
        raise DataError(
            f"{path} was saved by a newer gcstan, in format {version}. "
            f"This version, {__version__}, reads up to format {FORMAT_VERSION}: upgrade gcstan."
        )
    arrays = {name: variable[...] for name, variable in file["gcstan"].items() if not name.endswith("_size")}
    manifest = json.loads(arrays["manifest"].tobytes())
    if version == 1:
        manifest = format1.upgrade(manifest, arrays)
    try:
        content = {key: decode(node, arrays) for key, node in manifest.items()}
    except Unknown as error:
        raise DataError(
            f"{path} holds {error}, which this gcstan, {__version__}, does not know. It was saved by "
            f"version {file.attrs['gcstan_version']}: open it with that one or a newer one."
        ) from error
    spec, rest = content["model"], arrays["coefficients"]
    coefficients = np.empty((*rest.shape[:2], spec.size))
    coefficients[..., content["in_coefficients"]] = rest
    for name, columns in content["in_posterior"].items():
        coefficients[..., columns] = file["posterior"][name][...]
    return spec, replace(content["run"], coefficients=coefficients)
