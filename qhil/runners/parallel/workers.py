"""The workers that a command or a caller gives a run: the processes of `--jobs`, or any executor."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

from qhil.runners.parallel.pool import ProcessPool
from qhil.support.errors import InputError
from qhil.support.garbage import collecting_seldom

log = logging.getLogger("qhil")

_MOST_JOBS_PER_CORE = 4


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int | None = None
    """A caller's executor does not tell how many it has."""


@contextmanager
def local_workers(jobs: int) -> Iterator[Workers | None]:
    """They start at once, and load their libraries while the experiment is checked."""
    if jobs == 1:
        yield None
        return
    if jobs > (most := _MOST_JOBS_PER_CORE * (os.cpu_count() or 1)):
        log.info("starting only %d jobs, as more would take memory and gain nothing on this computer", jobs := most)
    with ProcessPool(jobs) as pool:
        for _ in range(jobs):
            pool.submit(_load_libraries)
        yield Workers(pool, jobs)


def workers_of(executor: Executor | None) -> Workers | None:
    """Call this first. An executor that forks does so now, before there are locks and signal handlers to inherit."""
    if executor is None:
        return None
    if not isinstance(executor, Executor):
        raise InputError(
            f"`executor` must be a concurrent.futures.Executor, and this is of type {type(executor).__name__}",
            "Give `ProcessPoolExecutor(4)`, say, or a Dask client's `get_executor()`.",
        )
    try:
        executor.submit(_load_libraries)
    except Exception as error:
        remedy = 'Give one that is running. In a script, start it under `if __name__ == "__main__":`.'
        raise InputError(f"the executor takes no work: {error}", remedy) from None
    return Workers(executor)


def check_all_simulated(workers: Workers | None, backends: Mapping[str, str]) -> None:
    for name, backend in backends.items() if workers else ():
        if backend != "sim":
            option = "--jobs" if workers and workers.count else "`executor`"
            raise InputError(
                f"'{name}' has the backend `{backend}`, which plays one batch at a time",
                f"Leave out {option}, which is for runs in which every instrument has the backend `sim`.",
            )


def _load_libraries() -> None:
    with collecting_seldom():
        import_module("qhil.runners.parallel.tasks").software()
