"""Running kernels on threads, stoppable by Ctrl-C.

A pool lives for one `with` block, so forked children and concurrent fits share nothing.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from itertools import chain
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Cells (rows × columns) below which starting threads costs more than it saves.
SMALL_JOB = 100_000

_worker = threading.local()


def thread_count(n_jobs: int | None, cells: float = float("inf")) -> int:
    """Threads for a job of this size. None and -1 mean all available cores, -2 all but one."""
    if cells < SMALL_JOB:
        return 1
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    from joblib import cpu_count

    return max(1, cpu_count() + 1 + (n_jobs or -1))


def even_slices(stop: int, count: int, start: int = 0) -> list[slice]:
    ends = [start + (stop - start) * k // max(count, 1) for k in range(count + 1)]
    return list(map(slice, ends, ends[1:]))


def checkpoint() -> None:
    """Call between kernels in a long task: ends it if its pool was interrupted or has failed."""
    if any(event.is_set() for event in getattr(_worker, "abandoned", ())):
        raise CancelledError


def result_of(future: Future[Result]) -> Result:
    """Wait in short spells: once polars is imported, Ctrl-C does not end a wait without limit."""
    while not (future.done() or wait([future], timeout=0.1).done):
        checkpoint()
    return future.result()


def detached(kernel: Callable[..., Result], *arguments: Any) -> Result:
    """Call a kernel that may take seconds. Ctrl-C returns at once, and leaves it to run out."""
    outcome: Future[Result] = Future()

    def call() -> None:
        try:
            outcome.set_result(kernel(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return result_of(outcome)


class Pool:
    """Threads for one job. With one thread, `map` runs in the caller."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._executor: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._executor is not None:
            self._abandoned.set()
            self._executor.shutdown(cancel_futures=True)

    def submit(self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if self._executor is None:
            self._abandoned = threading.Event()
            events = (*getattr(_worker, "abandoned", ()), self._abandoned)
            self._executor = ThreadPoolExecutor(
                self.threads, initializer=setattr, initargs=(_worker, "abandoned", events)
            )
        return self._executor.submit(task, *arguments)

    def stream(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `task(item)` in order, working only a little ahead of the consumer."""
        if self.threads == 1:
            yield from map(task, items)
            return
        ahead: list[Future[Result]] = []
        for item in items:
            ahead.append(self.submit(task, item))
            if len(ahead) > 2 * self.threads:
                yield result_of(ahead.pop(0))
        while ahead:
            yield result_of(ahead.pop(0))

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Items that are at hand are all queued at once, so that a slow one holds up no other."""
        if self.threads > 1 and isinstance(items, Sequence):
            return list(map(result_of, [self.submit(task, item) for item in items]))
        return list(self.stream(task, items))

    def map_in_runs(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`map` for many brief tasks of like length: each thread takes one run of them."""

        def in_turn(run: slice) -> list[Result]:
            results = []
            for item in items[run]:
                checkpoint()
                results.append(task(item))
            return results

        if min(self.threads, len(items)) <= 1:
            return in_turn(slice(None))
        return list(chain(*self.map(in_turn, even_slices(len(items), self.threads))))


def run(task: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`task(item)` for each item, in order, on a pool of its own."""
    with Pool(threads) as pool:
        return pool.map(task, items)
