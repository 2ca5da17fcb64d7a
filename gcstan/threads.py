"""Share large array operations among the cores. NumPy and SciPy release the interpreter's lock for them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache

from threadpoolctl import ThreadpoolController

# Work on fewer rows than this gains nothing from threads.
ROWS_EACH = 32_768

_cores: ContextVar[int | None] = ContextVar("cores", default=None)


@contextmanager
def limited(cores: int | None, *, blas: int | None) -> Iterator[None]:
    """At most so many threads for `in_threads`, and for BLAS. None is one for each core."""
    token = _cores.set(cores)
    try:
        with _controller().limit(limits=blas, user_api="blas"):
            yield
    finally:
        _cores.reset(token)


def in_threads[T, R](function: Callable[[T], R], items: Sequence[T], *, rows: int) -> list[R]:
    """``function`` of each item, in order, for work on so many rows in all."""
    if rows <= ROWS_EACH or (count := min(len(items), _cores.get() or _available())) < 2:
        return list(map(function, items))
    # A copy of the context carries NumPy's handling of overflow into each thread.
    with limited(1, blas=1), ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(copy_context().run, function, item) for item in items]
        return [future.result() for future in futures]


def row_ranges(count: int) -> list[slice]:
    """An even number of equal ones, or just one. They ignore the cores, so that results do too."""
    parts = 1 if count <= ROWS_EACH else 2 * -(-count // (2 * ROWS_EACH))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


@cache
def _available() -> int:
    import loky

    return int(loky.cpu_count())


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
