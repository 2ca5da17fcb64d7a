"""Call cmdstanpy in a process of its own, so that whatever it starts can be stopped.

cmdstanpy gives no handle on make or the chains, and changes its process's environment and working folder.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

# Takes the name of a function of `worker` and its arguments. Yields what that yields, and prints, as text.
type Call = Callable[..., Iterator[Any]]
# cmdstanpy and pandas load these two if they can, which would be a third of the worker's start.
_START = (
    "import sys; sys.modules.update(xarray=None, pyarrow=None); "
    "from gcstan.toolchain.worker import serve; serve()"
)


@contextmanager
def supervised(folder: Path, environment: Mapping[str, str]) -> Iterator[Call]:
    """A worker whose temporary files are all in ``folder``. It ends with this block, or with this process."""
    imports = os.pathsep.join(map(os.path.abspath, sys.path))
    with subprocess.Popen(
        [sys.executable, "-X", "utf8", "-c", _START],
        cwd=folder,
        env={**environment, "TMPDIR": str(folder), "PYTHONPATH": imports},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        process_group=0,
    ) as worker:
        try:
            yield partial(_call, worker)
        finally:
            kill_group(worker.pid)
            # An interrupted request may have left bytes that nobody will read.
            with suppress(OSError):
                worker.communicate()


def progress_bar(title: str, *, shown: bool, **options: Any) -> tqdm:
    """Each redrawing adds a line to a log file, so there it is rare."""
    pause = 0.1 if sys.stderr.isatty() else 10
    return tqdm(desc=title, total=0, disable=not shown, mininterval=pause, miniters=0, **options)


def kill_group(leader: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(leader)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _call(worker: subprocess.Popen[bytes], *request: object) -> Iterator[Any]:
    assert worker.stdin and worker.stdout
    try:
        pickle.dump(request, worker.stdin)
        worker.stdin.flush()
        while (reply := pickle.load(worker.stdout)) is not None:
            if isinstance(reply, Exception):
                raise reply
            yield reply
    except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
        raise RuntimeError("The process that runs cmdstanpy died; memory may have run out.") from error
