"""Timing a call, and the peer that shows the host's own speed: a bare SimPy event loop."""

import time
from collections.abc import Callable, Iterator
from statistics import median

import simpy

EVENTS = 200_000

Clock = Callable[[], float]


def seconds(work: Callable[[], object], clock: Clock = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def best_seconds(work: Callable[[], object], repeats: int, clock: Clock = time.perf_counter) -> float:
    """The first call compiles, and doesn't count."""
    work()
    return min(seconds(work, clock) for _ in range(repeats))


def bare_events() -> None:
    def ticks(env: simpy.Environment) -> Iterator[simpy.Event]:
        for _ in range(EVENTS):
            yield env.timeout(1)

    env = simpy.Environment()
    env.run(env.process(ticks(env)))


def events_per_second(clock: Clock = time.perf_counter) -> float:
    return EVENTS / median(seconds(bare_events, clock) for _ in range(5))
