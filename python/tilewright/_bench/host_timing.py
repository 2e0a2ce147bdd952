"""Times contenders that return with their result complete, in bursts, taken in turn."""

import statistics
import time
from collections.abc import Callable, Mapping

ROUNDS = 9
# Each library's idle threads spin for a while after a call, and would take cores from the next.
SETTLE_SECONDS = 0.15
BURST_SECONDS = 0.05
# A call this long has no need of warming up.
LONG_SECONDS = 1.0
FAR_BEHIND = 10


def burst(call: Callable[[], object]) -> float:
    """The median seconds of a call, in a run of at least three unless one is long."""
    time.sleep(SETTLE_SECONDS)
    times: list[float] = []
    while len(times) < 3 or sum(times) < BURST_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if min(times) > LONG_SECONDS:
            break
    return statistics.median(times)


def microseconds(calls: Mapping[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    """A contender that is slow and far behind runs just two rounds: a library's fallback can take minutes."""
    bursts: dict[str, list[float]] = {name: [] for name in calls}
    for done in range(rounds):
        if done == 2:
            limit = max(LONG_SECONDS, FAR_BEHIND * min(map(min, bursts.values())))
            calls = {name: call for name, call in calls.items() if min(bursts[name]) <= limit}
        for name, call in calls.items():
            bursts[name].append(burst(call))
    return {name: statistics.median(times) * 1e6 for name, times in bursts.items()}
