"""Install CmdStan with its own compiler and make, from conda-forge."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve
from rattler.install import InstallerReporter
from tqdm import tqdm

from gcstan.errors import ToolchainError

PACKAGE = "cmdstan >=2.37,<3"


def install_cmdstan(prefix: Path, *, progress: bool) -> None:
    """Make the empty folder `prefix` a conda environment with CmdStan."""
    print(
        f"No CmdStan was found. Installing it and a compiler from conda-forge in {prefix} (once, 1 GB).",
        file=sys.stderr,
    )
    loop = asyncio.new_event_loop()
    try:
        with (
            tempfile.TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as downloads,
            # A notebook's thread already runs an event loop, so ours needs a thread of its own.
            ThreadPoolExecutor(1) as thread,
        ):
            task = loop.create_task(_install(prefix, Path(downloads), progress))
            try:
                thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)
    except Exception as error:
        raise ToolchainError(
            f"Could not install CmdStan from conda-forge: {error}\n"
            "Check the network and the disk, or set CMDSTAN to an installation of your own."
        ) from error
    finally:
        loop.close()
    _drop_default_library_path(prefix)


class _Reporter(InstallerReporter):
    def __init__(self, advance: Callable[[], object]) -> None:
        self.advance = advance

    def on_transaction_operation_complete(self, operation: int) -> None:
        self.advance()


async def _install(prefix: Path, downloads: Path, progress: bool) -> None:
    records = await solve(
        ["conda-forge"],
        [PACKAGE],
        gateway=Gateway(cache_dir=downloads / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    with tqdm(desc="Installing CmdStan", total=len(records), unit="package", disable=not progress) as bar:
        await install(
            records,
            target_prefix=prefix,
            cache_dir=downloads / "packages",
            show_progress=False,
            reporter=_Reporter(bar.update),  # type: ignore[abstract]
        )


def _drop_default_library_path(prefix: Path) -> None:
    """Conda's gcc hands the linker its own folder unquoted, which fails on a space. The build passes it."""
    clause = b"-rpath " + os.fsencode(prefix / "lib")
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        specs.write_bytes(specs.read_bytes().replace(clause, b""))
