"""Running a player on threads, while the calling thread stays free to hear Ctrl-C."""

import collections
import concurrent.futures
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from eluderjax.kernels.player import Outcome, Player

POLL_SECONDS = 0.1


def core_count() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def chunks(instances: int, block: int, most: int, threads: int) -> Iterator[tuple[int, int]]:
    """Each chunk's first instance and size. They shrink, so that the threads finish together."""
    first = 0
    while first < instances:
        share = min((instances - first) // (4 * threads), most)
        count = min(max(share // block, 1) * block, instances - first)
        yield first, count
        first += count


def run(
    player: Player,
    plan: Iterator[tuple[int, int]],
    threads: int,
    take: Callable[[int, Outcome], None],
    report: Callable[[int], None],
) -> tuple[float, float]:
    """Compile, play the chunks, and hand their outcomes to `take` in order.

    Returns the seconds spent compiling and playing.
    """

    def wait(future: concurrent.futures.Future) -> Any:
        while not concurrent.futures.wait([future], POLL_SECONDS).done:
            report(player.steps_done())
        report(player.steps_done())
        return future.result()

    pool = concurrent.futures.ThreadPoolExecutor(threads, "eluderjax")
    try:
        began = time.perf_counter()
        wait(pool.submit(player.compile))
        compiled = time.perf_counter()
        line: collections.deque = collections.deque()
        for first, count in plan:
            line.append((first, pool.submit(player.play, first, count)))
            if len(line) > 2 * threads:  # bounds the memory of outcomes that wait their turn
                first, future = line.popleft()
                take(first, wait(future))
        for first, future in line:
            take(first, wait(future))
        return compiled - began, time.perf_counter() - compiled
    finally:
        player.stop()
        pool.shutdown(wait=False, cancel_futures=True)
