"""Run a compiled program's chains through cmdstanpy, in a private folder that holds the user's data."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from stanio import write_stan_json
from tqdm.auto import tqdm

from gcstan.arrays import Floats
from gcstan.errors import FitError, ToolchainError
from gcstan.output import cause
from gcstan.scratch import scratch_folder
from gcstan.toolchain.cmdstan import require_cmdstan
from gcstan.toolchain.folders import cache_folder, plain_folder
from gcstan.toolchain.supervisor import Call, progress_bar, supervised

_REFRESH = 25
# Stan's three phases of warm-up need this many iterations. With fewer it announces that the first and the
# last get these shares, but then never adapts the metric.
_FULL_WARMUP, _FIRST_SHARE, _LAST_SHARE = 150, 0.15, 0.1
_ELSEWHERE = "Free some space, or set TMPDIR to a folder on another disk."
# With fewer free bytes than this, a disk counts as full.
_LEAST_ROOM = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Job:
    """One chain to run. With no warm-up, it keeps the step size and metric that it is given."""

    seed: int
    initial: Mapping[str, Any]
    warmup: int
    draws: int
    step_size: float
    adapt_delta: float | None = None
    # The diagonal of the inverse metric, which warm-up adapts; None for the unit metric, which it does not.
    metric: Floats | None = None
    max_depth: int | None = None

    def after(self, chain: "Chain") -> "Job":
        """The job that goes on from where this one's chain ended."""
        step_size = float(chain.draws["stepsize__"][-1, 0])
        metric = self.metric if chain.adapted_metric is None else chain.adapted_metric
        initial = {**self.initial, **chain.last}
        return replace(self, initial=initial, warmup=0, step_size=step_size, metric=metric)


class Chain(NamedTuple):
    """Draws × elements of each variable asked for, and the state from which the chain can go on."""

    draws: dict[str, Floats]
    last: dict[str, Floats]
    adapted_metric: Floats | None


@dataclass(frozen=True)
class Runner:
    executable: Path
    data_file: Path
    cores: int
    call: Call
    bar: tqdm

    def use(self, data: Mapping[str, Any]) -> None:
        """Write the data for all the runs that follow, with cmdstanpy's writer, as its process starts."""
        with self._explained():
            write_stan_json(str(self.data_file), data)

    def expect(self, iterations: int) -> None:
        """Make room on the bar for the iterations of the next runs."""
        self.bar.total = max(self.bar.total, self.bar.n + iterations)

    def run(self, jobs: Sequence[Job], variables: Sequence[str]) -> list[Chain]:
        start, iterations = self.bar.n, sum(job.warmup + job.draws for job in jobs)
        self.expect(iterations)
        options, chains = [_options(job, self.data_file) for job in jobs], []
        with self._explained():
            for reply in self.call("sample", self.executable, options, variables, self.cores):
                if not isinstance(reply, str):
                    chains.append(Chain(*reply))
                elif iteration := re.search(r"Iteration: *(\d+)", reply):
                    self.bar.update(0 if int(iteration[1]) % _REFRESH else _REFRESH)
        self.bar.update(start + iterations - self.bar.n)
        return chains

    @contextmanager
    def _explained(self) -> Iterator[None]:
        place = self.data_file.parents[1]
        try:
            yield
        except OSError as error:
            raise FitError(f"Cannot write Stan's files in {place}: {cause(error)}. {_ELSEWHERE}") from error
        except RuntimeError as error:
            # Stan does not notice a failed write, and carries on as if all were well.
            if shutil.disk_usage(place).free < _LEAST_ROOM:
                raise FitError(f"Stan stopped. The disk is full, in {place}. {_ELSEWHERE}") from error
            raise FitError(
                f"Stan did not write its draws: {error} If that gives no cause, is the disk of {place} full?"
            ) from error


@contextmanager
def running(executable: Path, *, cores: int = 1, progress: bool = False) -> Iterator[Runner]:
    """However the block ends, it leaves neither a process nor a file."""
    if not os.access(executable, os.X_OK):
        raise ToolchainError(
            f"Cannot run the compiled program {executable}. "
            "If its disk allows no programs, set GCSTAN_CACHE to a folder on another."
        )
    environment = {**os.environ, "CMDSTAN": str(require_cmdstan().home)}
    with ExitStack() as stack:
        try:
            # CmdStan splits a path at its commas.
            place = plain_folder("[^,]+", Path(tempfile.gettempdir()), cache_folder())
            folder = stack.enter_context(scratch_folder(place))
        except OSError as error:
            raise FitError(f"Cannot make a folder for Stan's files: {cause(error)}. {_ELSEWHERE}") from error
        call = stack.enter_context(supervised(folder, environment))
        bar = stack.enter_context(progress_bar("Sampling", shown=progress))
        yield Runner(executable, folder / "data.json", cores, call, bar)


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


def _options(job: Job, data_file: Path) -> dict[str, Any]:
    """The arguments of ``CmdStanModel.sample``."""
    first, last = int(_FIRST_SHARE * job.warmup), int(_LAST_SHARE * job.warmup)
    phases = {
        "adapt_init_phase": first,
        "adapt_metric_window": job.warmup - first - last,
        "adapt_step_size": last,
    }
    return {
        "data": data_file,
        "seed": job.seed,
        "inits": job.initial,
        "iter_warmup": job.warmup,
        "iter_sampling": job.draws,
        "step_size": job.step_size,
        "metric": "unit_e" if job.metric is None else "diag_e",
        "inv_metric": job.metric,
        "max_treedepth": job.max_depth,
        "adapt_engaged": job.warmup > 0,
        "adapt_delta": job.adapt_delta if job.warmup else None,
        **(phases if 0 < job.warmup < _FULL_WARMUP else {}),
        "refresh": _REFRESH,
        "sig_figs": 10,
    }
