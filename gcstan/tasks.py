"""Run one function on many tasks: here, on local processes or on a Dask cluster."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from gcstan.errors import GcstanError, ModelError, whole_number
from gcstan.scratch import remove_abandoned

# A task whose process dies this often is taken to be the cause.
_ATTEMPTS = 3
# Enough to keep a large cluster busy, without burying its scheduler under a whole study.
_CLUSTER_BACKLOG = 5000
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a task that raised an exception, or whose processes kept dying."""

    kind: str
    message: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(type(error).__name__, str(error))

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def run_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    workers: int | None = None,
    cluster: Any = None,
) -> Generator[tuple[Task, Result | Failure]]:
    """Yield each task with ``function(task)`` or a `Failure`, once each, in the order they finish.

    Every task gets one BLAS thread wherever it runs, so that its result does not depend on where.
    Closing the generator stops the work.

    Args:
        function: May be a lambda, a closure or a function of a script or notebook.
        tasks: The arguments to call it with.
        workers: The number of local processes; by default one for each core. With 1, tasks run right here.
        cluster: A Dask client, a Dask cluster or a scheduler's address, to use instead of local processes.
    """
    if workers is not None:
        whole_number("workers", workers, 1)
    if workers is not None and cluster is not None:
        raise ModelError("Give workers or cluster, not both: a cluster has workers of its own.")
    remove_abandoned()
    tasks = list(tasks)
    if cluster is not None:
        return _on_cluster(_pack(function), tasks, cluster)
    if workers is None:
        import loky

        # The cores that this process may use, within a container's or a batch job's allowance.
        workers = loky.cpu_count()
    workers = min(workers, len(tasks))
    if workers > 1:
        return _on_processes(_pack(function), tasks, workers)
    return ((task, _attempt(function, task)) for task in tasks)


def _pack(function: Callable[..., object]) -> bytes:
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise ModelError(f"The work cannot be sent to other processes ({error}). Use workers=1.") from error


def _attempt[Task, Result](function: Callable[[Task], Result], task: Task) -> Result | Failure:
    try:
        with threadpool_limits(1):
            return function(task)
    except Exception as error:
        return Failure.of(error)


def _attempt_packed(function: bytes, task: bytes) -> Any:
    # Unpacked inside the task, so that a module that the worker lacks is a failure and not a crash.
    return _attempt(cloudpickle.loads(function), cloudpickle.loads(task))


def _prepare() -> None:
    """tqdm's default lock is a semaphore, which Python warns of as leaked when the worker is stopped."""
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())


class _Process:
    """A pool of one. A larger pool fails every running task when one process dies, hiding which it was."""

    def __init__(self) -> None:
        self._pool: Any = None

    def submit(self, function: bytes, task: object) -> Future[Any]:
        import loky

        # The timeout ends a worker whose parent was killed.
        self._pool = self._pool or loky.ProcessPoolExecutor(
            1, initializer=_prepare, env=_ONE_THREAD, timeout=60
        )
        try:
            future: Future[Any] = self._pool.submit(_attempt_packed, function, cloudpickle.dumps(task))
        except BrokenExecutor:
            self.stop()
            return self.submit(function, task)
        return future

    def stop(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            # A killed worker cannot remove its chains' files.
            remove_abandoned()
        self._pool = None


def _on_processes[Task](function: bytes, tasks: list[Task], workers: int) -> Generator[tuple[Task, Any]]:
    waiting = iter(tasks)
    running: dict[Future[Any], tuple[_Process, Task, int]] = {}
    with ExitStack() as cleanup:
        for task in islice(waiting, workers):
            process = _Process()
            cleanup.callback(process.stop)
            running[process.submit(function, task)] = (process, task, 1)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                process, task, attempt = running.pop(future)
                error = future.exception()
                if isinstance(error, BrokenExecutor):
                    process.stop()
                    if attempt < _ATTEMPTS:
                        running[process.submit(function, task)] = (process, task, attempt + 1)
                        continue
                    error = ChildProcessError(f"Its process died {attempt} times; memory may have run out.")
                for following in islice(waiting, 1):
                    running[process.submit(function, following)] = (process, following, 1)
                yield task, future.result() if error is None else Failure.of(error)


def _on_cluster[Task](function: bytes, tasks: list[Task], cluster: Any) -> Generator[tuple[Task, Any]]:
    try:
        distributed = import_module("distributed")
    except ImportError as error:
        raise GcstanError('A cluster needs Dask. Install it with: pip install "dask[distributed]"') from error

    waiting = iter(tasks)
    running: dict[Any, Task] = {}
    with ExitStack() as cleanup:
        client = cluster
        if not isinstance(cluster, distributed.Client):
            try:
                client = cleanup.enter_context(distributed.Client(cluster, set_as_default=False))
            except (OSError, TypeError, ValueError) as error:
                raise GcstanError(f"Cannot reach a Dask scheduler at {cluster}: {error}") from error
        # Sent once. Unlike scattered data, a task's result is made again when its worker dies.
        shared = client.submit(bytes, function, pure=False)
        cleanup.callback(lambda: client.status == "running" and client.cancel([shared, *running]))
        finishing = distributed.as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for task in islice(waiting, count):
                future = client.submit(_attempt_packed, shared, cloudpickle.dumps(task), pure=False)
                running[future] = task
                finishing.add(future)

        submit(_CLUSTER_BACKLOG)
        for future in finishing:
            try:
                result = future.result()
            except Exception as error:
                # Only what happened to the task is its failure. Losing the scheduler stops the run.
                if future.status != "error":
                    raise GcstanError(
                        f"The Dask cluster stopped before the work was done: {error}"
                    ) from error
                result = Failure.of(error)
            submit(1)
            yield running.pop(future), result
