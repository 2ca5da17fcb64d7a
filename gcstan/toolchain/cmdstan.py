"""Find the CmdStan to compile with: the user's own, or else the one in the cache."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from gcstan.errors import ToolchainError
from gcstan.toolchain.folders import cache_folder, locked

OLDEST = (2, 37, 0)  # What cmdstanpy 2 requires.
_INSTALLED = "complete"
_OURS = ".gcstan"
# Variables through which an environment changes what CmdStan's makefiles build.
_BUILD_VARIABLE = re.compile(
    r"(?!STAN_NUM_THREADS)(CC|CXX|CFLAGS|CXXFLAGS|CPPFLAGS|LDFLAGS|LDLIBS|O|INC|MATH|STAN|TBB)(_.*)?"
)
_PARENT_MAKE = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEFILES")


@dataclass(frozen=True)
class CmdStan:
    """One installation of CmdStan. Nothing here starts a process, so that a cache hit stays cheap."""

    home: Path
    origin: str

    @property
    def version(self) -> tuple[int, ...]:
        """The version that its makefile states, or () if this is no CmdStan."""
        stated = re.search(rb"^CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", self._read("makefile"), re.MULTILINE)
        return tuple(map(int, stated.groups())) if stated else ()

    @property
    def conda_compiler(self) -> Path | None:
        """The compiler that conda put beside CmdStan, and with which its libraries were built."""
        if not (self.home.parents[1:] and (self.home.parents[1] / "conda-meta").is_dir()):
            return None
        # Stan's makefiles tell compilers apart by name, and do not know the alias "c++".
        return min(self.home.parent.glob("*-clang++" if sys.platform == "darwin" else "*-g++"), default=None)

    @property
    def compiler(self) -> Path | None:
        """The C++ compiler that make will call, if it exists."""
        if conda := self.conda_compiler:
            return conda
        local = re.findall(rb"^\s*CXX\s*:?=([^#\r\n]+)", self._read("make/local"), re.MULTILINE)
        command = os.fsdecode(local[-1]) if local else os.environ.get("CXX", "")
        named = shlex.split(command, posix=os.name != "nt")
        # A wrapper such as ccache comes before the compiler, and options after it.
        programs = [word for word in named if not word.startswith("-")]
        return _which(programs[-1] if programs else "clang++" if sys.platform == "darwin" else "g++")

    @property
    def make(self) -> Path | None:
        """GNU make, if it exists."""
        beside = _which("make", self.home.parent) if self.conda_compiler else None
        return beside or _which(os.environ.get("MAKE") or "make")

    @property
    def is_built(self) -> bool:
        """Whether CmdStan's own parts exist, so that compiling a program writes nothing into it."""
        return any((self.home / "src/cmdstan").glob("main*.o")) and bool(_which("stanc", self.home / "bin"))

    @property
    def is_writable(self) -> bool:
        return os.access(self.home / "src/cmdstan", os.W_OK)

    @property
    def environment(self) -> dict[str, str]:
        """The environment for make. Conda's compiler gets none of the flags meant for another."""
        kept = {name: value for name, value in os.environ.items() if name not in _PARENT_MAKE}
        if not self.conda_compiler:
            return kept
        kept = {name: value for name, value in kept.items() if not _BUILD_VARIABLE.fullmatch(name)}
        return kept | {"PATH": os.pathsep.join([str(self.home.parent), os.environ.get("PATH", os.defpath)])}

    @property
    def identity(self) -> tuple[object, ...]:
        """All that a compiled program depends on, beside its source and flags."""
        compiler = self.compiler
        status = compiler.stat() if compiler else None
        return (
            str(self.home),
            self.version,
            self._read("make/local"),
            str(compiler),
            status and (status.st_size, int(status.st_mtime)),
            sorted(item for item in self.environment.items() if _BUILD_VARIABLE.fullmatch(item[0])),
            sys.platform,
            platform.machine(),
        )

    def faults(self) -> list[str]:
        """What stops this installation from compiling, each with its remedy."""
        other = "Set CMDSTAN to another installation, or unset it to let gcstan install one."
        if not self.version:
            return [f"There is no CmdStan in {self.home}. {other}"]
        found = []
        if self.version < OLDEST:
            found.append(
                f"CmdStan {dotted(self.version)} in {self.home} is older than {dotted(OLDEST)}. {other}"
            )
        # On Windows cmdstanpy finds both in RTools, which need not be on PATH.
        if not self.make and os.name != "nt":
            found.append(f"CmdStan in {self.home} needs GNU make, which was not found. Install it.")
        if not self.compiler and os.name != "nt":
            found.append(f"CmdStan in {self.home} needs a C++ compiler, which was not found. Install one.")
        if not self.is_built and not self.is_writable:
            found.append(self.read_only_message)
        return found

    @property
    def read_only_message(self) -> str:
        return (
            f"CmdStan in {self.home} is read-only and not fully built. Have its owner run 'make build' "
            "there, or set CMDSTAN to a copy that you can write to."
        )

    def _read(self, name: str) -> bytes:
        file = self.home / name
        return file.read_bytes() if file.is_file() else b""


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def missing_sdk() -> str:
    """Every compiler on macOS, conda's included, needs Apple's headers. Empty if all is well."""
    if platform.system() == "Darwin" and subprocess.getstatusoutput("xcrun --show-sdk-path")[0]:
        return "Compiling needs Apple's SDK, which was not found. Run 'xcode-select --install'."
    return ""


def own_prefix() -> Path:
    """The conda environment that gcstan installs when the user has no CmdStan."""
    return cache_folder() / "toolchain"


def find_cmdstan() -> CmdStan | None:
    """The installation that CMDSTAN names, a working one where cmdstanpy or conda put it, or gcstan's own."""
    if named := os.environ.get("CMDSTAN"):
        return CmdStan(Path(named).expanduser().resolve(), "named by CMDSTAN")
    homes = [*(Path.home() / ".cmdstan").glob("cmdstan-*"), Path(sys.prefix, "bin", "cmdstan")]
    theirs = [CmdStan(home.resolve(), "your installation") for home in homes]
    if working := [cmdstan for cmdstan in theirs if not cmdstan.faults()]:
        return max(working, key=lambda cmdstan: cmdstan.version)
    return _own_cmdstan() if (own_prefix() / _INSTALLED).exists() else None


def require_cmdstan(*, progress: bool = False) -> CmdStan:
    """The CmdStan in use, installed from conda-forge first if there is none."""
    if found := find_cmdstan():
        return found
    from gcstan.toolchain.install import install_cmdstan

    with locked("toolchain"):
        mark = own_prefix() / _INSTALLED
        if not mark.exists():
            if os.name == "nt":
                raise ToolchainError(
                    "No CmdStan was found. Install it with 'install_cmdstan --compiler', or use WSL."
                )
            if fault := missing_sdk():
                raise ToolchainError(fault)
            _remove_own()
            own_prefix().mkdir(exist_ok=True)
            if any(own_prefix().iterdir()):
                raise ToolchainError(f"{own_prefix()} holds other files. Set GCSTAN_CACHE to another folder.")
            (own_prefix() / _OURS).touch()
            try:
                install_cmdstan(own_prefix(), progress=progress)
            except BaseException:
                _remove_own()
                raise
            mark.touch()
    return _own_cmdstan()


def uninstall_cmdstan() -> None:
    """Remove the CmdStan that gcstan installed, if it did."""
    with locked("toolchain"):
        _remove_own()


def _remove_own() -> None:
    """The marks go first and last, so that a half-removed one is neither used nor taken for a stranger."""
    prefix = own_prefix()
    if (prefix / _OURS).exists():
        (prefix / _INSTALLED).unlink(missing_ok=True)
        for folder in filter(Path.is_dir, prefix.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(prefix, ignore_errors=True)


def _own_cmdstan() -> CmdStan:
    return CmdStan((own_prefix() / "bin" / "cmdstan").resolve(), "installed by gcstan")


def _which(program: str, folder: Path | None = None) -> Path | None:
    found = shutil.which(folder / program if folder else program)
    return Path(found) if found else None
