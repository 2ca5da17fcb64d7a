"""Every call of cmdstanpy. This is the program that `supervisor` runs, in a private temporary folder."""

import io
import os
import pickle
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cmdstanpy

from gcstan.toolchain.supervisor import kill_group

_LAST_LINES = 8
# Otherwise glibc hands memory back to the system after every gradient, and faults it in again for the next.
_ALLOCATOR = {"MALLOC_TOP_PAD_": str(1 << 26), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
_replies, _replying = sys.stdout.buffer, threading.Lock()


def compile_program(source: Path, options: dict[str, str]) -> Iterator[str]:
    """Yields once it has started, and then each second, for the caller's clock."""
    compiling = ThreadPoolExecutor().submit(cmdstanpy.compile_stan_file, source, cpp_options=options)
    yield ""
    while not wait([compiling], timeout=1).done:
        yield ""
    yield compiling.result()


def sample(executable: Path, chains: list[dict[str, Any]], variables: list[str], cores: int) -> Iterator[Any]:
    """One call for each chain, so that no more than ``cores`` whole tables are in memory."""
    os.environ.update(_ALLOCATOR | dict(os.environ))
    model = cmdstanpy.CmdStanModel(exe_file=executable)
    return ThreadPoolExecutor(cores).map(partial(_chain, model, variables), chains)


def _chain(model: cmdstanpy.CmdStanModel, variables: list[str], options: dict[str, Any]) -> Any:
    """Draws × elements of each variable, the last draw of each parameter, and the adapted metric."""
    folder = Path(tempfile.mkdtemp())
    try:
        fit = model.sample(chains=1, output_dir=folder, show_console=True, **options)
        table, found = fit.draws()[:, 0], fit.metadata.method_vars | fit.metadata.stan_vars
    except (RuntimeError, ValueError) as error:
        # Stan can give up with status 0, and cmdstanpy then reports only a bad table.
        console = "".join(file.read_text(errors="replace") for file in folder.glob("*stdout.txt"))
        lines = [line.strip() for line in console.splitlines() if line.strip()]
        raise RuntimeError(" ".join(dict.fromkeys(lines[-_LAST_LINES:])) or str(error)) from error
    draws = {name: table[:, list(found[name].columns()) if name in found else []] for name in variables}
    last = {name: found[name].extract_reshape(table[-1]) for name in options["inits"] if name in found}
    metric = None if fit.inv_metric is None else fit.inv_metric[0]
    shutil.rmtree(folder)
    return draws, last, metric


def _reply(value: object) -> None:
    with _replying, suppress(BrokenPipeError):
        pickle.dump(value, _replies, pickle.HIGHEST_PROTOCOL)
        _replies.flush()


class _Console(io.TextIOBase):
    def write(self, text: str) -> int:
        if text.strip():
            _reply(text)
        return len(text)


def _answer(name: str, *arguments: object) -> None:
    try:
        for value in globals()[name](*arguments):
            _reply(value)
        _reply(None)
    except Exception as error:
        _reply(error if isinstance(error, OSError) else RuntimeError(str(error)))


def serve() -> None:
    """The pipe of requests closes when the caller dies, however it dies."""
    folder, sys.stdout = Path.cwd(), _Console()
    cmdstanpy.disable_logging()
    try:
        while True:
            threading.Thread(target=_answer, args=pickle.load(sys.stdin.buffer)).start()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        kill_group(os.getpid())
