"""Running kernels on threads, stoppable by Ctrl-C.

A pool lives for one `with` block, so forked children and concurrent fits share nothing.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Cells (rows × columns) below which starting threads costs more than it saves.
SMALL_JOB = 100_000

#: The most rows in a block. In much shorter ones, threads mostly wait for the interpreter lock.
_BLOCK_ROWS = 131_072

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


def fixed_blocks(n_rows: int) -> list[slice]:
    """Runs of rows that threads share evenly, and whose sums do not depend on how many do."""
    return even_slices(n_rows, 1 << (max(n_rows - 1, 0) // _BLOCK_ROWS).bit_length())


def checkpoint() -> None:
    """Call between kernels in a long task: ends it if its pool was interrupted or has failed."""
    for event in vars(_worker).get("abandoned", ()):
        if event.is_set():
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
            for item in items:
                checkpoint()
                yield task(item)
            return
        ahead: list[Future[Result]] = []
        for item in items:
            ahead.append(self.submit(task, item))
            if len(ahead) > 2 * self.threads:
                yield result_of(ahead.pop(0))
        while ahead:
            yield result_of(ahead.pop(0))

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`task(item)` for each item, in order. Of several errors, the earliest item's is raised.

        With items that are at hand, the caller is one of the threads, since it is already awake.
        """
        if self.threads == 1 or not isinstance(items, Sequence):
            return list(self.stream(task, items))
        turns = iter(range(len(items)))
        results: list[Any] = [None] * len(items)
        errors: dict[int, Exception] = {}

        def take_turns() -> None:
            while not errors and (i := next(turns, None)) is not None:
                try:
                    checkpoint()
                    results[i] = task(items[i])
                except Exception as error:
                    errors[i] = error

        helpers = [self.submit(take_turns) for _ in range(min(self.threads, len(items)) - 1)]
        take_turns()
        for helper in helpers:
            if not helper.cancel():
                result_of(helper)
        if errors:
            raise errors[min(errors)]
        return results


def run(task: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`task(item)` for each item, in order, on a pool of its own."""
    with Pool(threads) as pool:
        return pool.map(task, items)
