"""Compile one Stan program through cmdstanpy."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

from gcstan.errors import ToolchainError
from gcstan.scratch import scratch_folder
from gcstan.toolchain.cmdstan import CmdStan
from gcstan.toolchain.folders import locked, plain_folder
from gcstan.toolchain.supervisor import progress_bar, supervised

SUFFIX = ".exe" if os.name == "nt" else ""
# With their include guards set, Stan's Runge-Kutta solvers are left out. They are a fifth of all the headers.
_UNUSED = " ".join(
    f"-DSTAN_MATH_PRIM_FUNCTOR_{name}_HPP" for name in ("ODE_RK45", "ODE_CKRK", "INTEGRATE_ODE_RK45")
)
# CXXFLAGS_PROGRAM reaches the program alone. Setting STAN_NO_RANGE_CHECKS in make would rebuild CmdStan's
# main object as well, and a precompiled header would cost 900 MB inside CmdStan.
# None of these flags changes a floating-point result or ties the program to one processor.
# stanc --O1 is left off: it pastes arguments into inlined functions, which made gradients five times slower.
FLAGS = (
    "STANCFLAGS=--filename-in-msg=model.stan",
    f"CXXFLAGS_PROGRAM=-DSTAN_NO_RANGE_CHECKS -DNDEBUG -fno-math-errno -pipe -w {_UNUSED}",
    "PRECOMPILED_HEADERS=false",
)
# For conda's g++, whose linker is known to take them: generate code on every core, keep no record of where
# macros came from, and collect no garbage below 2 GB, since there is little.
_GCC_FLAGS = " -flto=auto -ftrack-macro-expansion=0 --param=ggc-min-heapsize=1000000"
_DISTRIBUTIONS = "stan/math/prim/prob"
_DISTRIBUTION_SUFFIX = re.compile(r"_(lu?p[dm]f|l?c?cdf|rng)$")
# Make cannot name a target whose path has a space, bracket or the like. On Windows cmdstanpy removes spaces.
_SAFE_FOR_MAKE = r"[\w./+:~ -]+" if os.name == "nt" else r"[\w./+-]+"
# These select conda's libraries, without make or its shell ever parsing their folder's name.
_CONDA_OPTIONS = {
    "TBB_INC": "../../include",
    "TBB_LIB": "../../lib",
    "LDFLAGS_TBB": '-L../../lib -Xlinker -rpath -Xlinker "$$CONDA_LIBRARIES" $(LDFLAGS_TBB_DTAGS)',
}


def build(
    source: str,
    cmdstan: CmdStan,
    executable: Path,
    *,
    progress: bool,
    meanwhile: Callable[[], object] | None = None,
) -> None:
    """Compile `source` to `executable`. An interruption leaves neither a process nor a file behind."""
    if faults := cmdstan.faults():
        raise ToolchainError(" ".join(faults))
    options = dict(flag.split("=", 1) for flag in FLAGS)
    options["CXXFLAGS_PROGRAM"] += _only_its_distributions(source, cmdstan)
    environment = cmdstan.environment | {"CMDSTAN": str(cmdstan.home), "MAKEFLAGS": "--silent"}
    if compiler := cmdstan.conda_compiler:
        options |= {"CXX": compiler.name, **_CONDA_OPTIONS}
        options["CXXFLAGS_PROGRAM"] += _GCC_FLAGS if compiler.name.endswith("-g++") else ""
        environment |= {"MAKE": str(cmdstan.make), "CONDA_LIBRARIES": str(cmdstan.home.parents[1] / "lib")}
    place = plain_folder(_SAFE_FOR_MAKE, executable.parent, Path(tempfile.gettempdir()))
    title = 'Compiling, once for each shape of model (method="laplace" needs no compiler)'
    with (
        # The first build also compiles CmdStan's own parts, which two makes must not do at once.
        nullcontext() if cmdstan.is_built else locked("toolchain"),
        scratch_folder(place) as folder,
        supervised(folder, environment) as call,
        progress_bar(title, shown=progress, bar_format="{desc}: {elapsed}") as clock,
    ):
        (folder / "model.stan").write_text(source, encoding="utf-8")
        ticks = _explained(call("compile_program", folder / "model.stan", options), cmdstan, place)
        next(ticks)
        if meanwhile:
            meanwhile()
        for _ in ticks:
            clock.update(0)
        shutil.move(folder / f"model{SUFFIX}", executable)


def _only_its_distributions(source: str, cmdstan: CmdStan) -> str:
    """Flags that put the headers of the distributions that the program calls in place of all Stan's."""
    called = {_DISTRIBUTION_SUFFIX.sub("", name) for name in re.findall(r"(\w+)\s*\(", source)}
    headers = sorted((cmdstan.home / "stan/lib/stan_math" / _DISTRIBUTIONS).glob("*.hpp"))
    needed = [header.name for header in headers if _DISTRIBUTION_SUFFIX.sub("", header.stem) in called]
    includes = "".join(f" -include {_DISTRIBUTIONS}/{name}" for name in needed)
    return f" -DSTAN_MATH_PRIM_PROB_HPP -include stan/model/model_header.hpp{includes}" if headers else ""


def _explained(ticks: Iterator[object], cmdstan: CmdStan, folder: Path) -> Iterator[object]:
    try:
        yield from ticks
    except RuntimeError as error:
        raise ToolchainError(_explain(str(error), cmdstan, folder)) from None


def _explain(output: str, cmdstan: CmdStan, folder: Path) -> str:
    if re.search("No space left on device|Disk quota exceeded", output):
        return f"The disk is full, so the program could not be compiled in {folder}. Free some space."
    if not cmdstan.is_writable and re.search("Permission denied|Read-only file system", output):
        return cmdstan.read_only_message
    console = output.split("Console:\n", 1)[-1].split("\nCommand [")[0]
    lines = [line[:300] for line in console.splitlines() if line.strip() and not line.startswith("--- ")]
    # A C++ error is buried in pages of template notes; Stan's own errors are short.
    shown = [line for line in lines if " error: " in line][:5] or lines[-20:]
    advice = "'gcstan doctor' checks the installation."
    return "\n".join([f"CmdStan in {cmdstan.home} could not compile the program:", *shown, advice])
