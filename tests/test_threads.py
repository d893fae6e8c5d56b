import signal
import threading

import polars  # noqa: F401  (its handler of Ctrl-C restarts system calls)
import pytest

from chaidcart import threads


@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_does_not_wait_for_a_detached_kernel(n_threads):
    release, finished = threading.Event(), threading.Event()

    def kernel():
        release.wait(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if not any(release.wait(0.01) for _ in range(1000)):
            finished.set()

    with pytest.raises(KeyboardInterrupt):
        threads.run(lambda _: threads.detached(kernel), [0], n_threads)
    assert not finished.is_set()
    release.set()


def test_a_detached_kernel_returns_and_raises():
    assert threads.detached(divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        threads.detached(divmod, 7, 0)


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_results_come_back_in_order(count):
    with threads.Pool(3) as pool:
        assert pool.map(str, range(count)) == list(map(str, range(count)))


def test_the_earliest_items_error_is_raised_though_a_later_one_fails_first():
    later_failed = threading.Event()

    def fail(item):
        if item == 0:
            later_failed.wait(10)
        later_failed.set()
        raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match="item 0"):
        threads.run(fail, range(50), 2)


def test_tasks_may_map_on_their_own_pool():
    with threads.Pool(2) as pool:
        sums = pool.map(lambda n: sum(pool.map(abs, range(n))), range(20))
    assert sums == [n * (n - 1) // 2 for n in range(20)]


def test_a_slow_task_holds_up_no_later_one():
    last_began = threading.Event()
    tasks = [lambda: last_began.wait(10), *[bool] * 20, last_began.set]
    assert threads.run(lambda task: task(), tasks, 2)[0]
