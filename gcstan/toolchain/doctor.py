"""What is in use, and what is wrong: the facts behind ``gcstan doctor``."""

import os
import platform
import subprocess
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

from gcstan import __version__
from gcstan.toolchain.cache import SIZE_LIMIT, list_cache
from gcstan.toolchain.cmdstan import CmdStan, dotted, find_cmdstan, missing_sdk, own_prefix
from gcstan.toolchain.folders import cache_folder, folder_size

_LIBRARIES = ("numpy", "scipy", "pandas", "formulaic", "arviz", "cmdstanpy", "qdldl")
_EXTRAS = {"maps": ("shapely", "pyogrio"), "dask": ("distributed",)}


@dataclass(frozen=True)
class Check:
    """One finding. A ``note`` is something absent that gcstan can do without, or will install itself."""

    status: Literal["ok", "note", "problem"]
    subject: str
    detail: str

    def __str__(self) -> str:
        return f"{self.status:<8} {self.subject:<10} {self.detail}"


def examine() -> list[Check]:
    """Look the installation over, without installing or compiling anything."""
    python = f"{__version__} on Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    checks = [
        Check("ok", "gcstan", python),
        _packages("libraries", _LIBRARIES, "problem", "Reinstall gcstan."),
    ]
    for extra, names in _EXTRAS.items():
        checks.append(_packages(extra, names, "note", f"To add it: pip install {' '.join(names)}"))
    return [*checks, *_toolchain(find_cmdstan()), _cache()]


def _packages(
    subject: str, names: tuple[str, ...], absence: Literal["note", "problem"], remedy: str
) -> Check:
    try:
        return Check("ok", subject, ", ".join(f"{name} {metadata.version(name)}" for name in names))
    except metadata.PackageNotFoundError as error:
        return Check(absence, subject, f"{error.name} is not installed. {remedy}")


def _toolchain(cmdstan: CmdStan | None) -> list[Check]:
    if fault := missing_sdk():
        return [Check("problem", "compiler", fault)]
    if cmdstan is None:
        return [Check("note", "CmdStan", f"None yet. The first NUTS fit installs it in {own_prefix()}.")]
    if faults := cmdstan.faults():
        return [Check("problem", "CmdStan", fault) for fault in faults]
    found = Check("ok", "CmdStan", f"{dotted(cmdstan.version)} in {cmdstan.home} ({cmdstan.origin})")
    stanc = (
        _program("stanc", cmdstan.home / "bin" / "stanc")
        if cmdstan.is_built
        else Check("note", "stanc", "CmdStan is not built yet, so the first compile takes longer.")
    )
    tools = {"compiler": cmdstan.compiler, "make": cmdstan.make}
    return [found, stanc, *(_program(name, path) for name, path in tools.items() if path)]


def _program(subject: str, path: Path | None) -> Check:
    try:
        answer = subprocess.run(
            [str(path), "--version"], capture_output=True, errors="replace", timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        return Check("problem", subject, f"{path} does not run: {error}")
    return Check("ok", subject, answer.stdout.partition("\n")[0])


def _cache() -> Check:
    folder = cache_folder()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return Check("problem", "cache", f"Cannot write to {folder}. Set GCSTAN_CACHE to another folder.")
    sizes = [entry.size for entry in list_cache()]
    detail = f"{folder}: programs {len(sizes)} ({sum(sizes) / 1e6:.0f} of {SIZE_LIMIT / 1e6:.0f} MB)"
    if own_prefix().is_dir():
        detail += f", toolchain {folder_size(own_prefix()) / 1e6:.0f} MB"
    return Check("ok", "cache", detail)
