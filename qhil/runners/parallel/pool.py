"""The processes of `--jobs`, as an executor.

A `ProcessPoolExecutor` gives up all its work when one process dies, hangs if that one was sending its answer, and
leaves its processes behind when it is killed. Here each process has pipes of its own, and ends when they close.
"""

from __future__ import annotations

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

log = logging.getLogger("qhil")

_TRIES = 3
"""A call that has ended this many processes would end any."""


class ProcessPool(ThreadPoolExecutor):
    """Each thread hands its call to a process. `shutdown` ends them at once, whatever they are doing."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._changing = threading.Lock()
        self._is_closed = False
        self._processes = [_start() for _ in range(size)]
        self._idle: SimpleQueue[int] = SimpleQueue()
        for place in range(size):
            self._idle.put(place)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return super().submit(self._call, partial(function, *arguments, **keywords))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        with self._changing:
            self._is_closed = True
            for process in self._processes:
                process.kill()
        super().shutdown(cancel_futures=True)
        for process in self._processes:
            _end(process)

    def _call(self, call: Callable[[], Any]) -> Any:
        request, place = pickle.dumps(call), self._idle.get()
        try:
            for _ in range(_TRIES):
                with suppress(EOFError, OSError, pickle.UnpicklingError):
                    has_failed, answer = _ask(self._processes[place], request)
                    break
                code = self._replace(place)
            else:
                raise BrokenExecutor(f"{_TRIES} processes in a row ended at it, the last with exit code {code}")
        finally:
            self._idle.put(place)
        if has_failed:
            raise RuntimeError(answer)
        return answer

    def _replace(self, place: int) -> int:
        with self._changing:
            if self._is_closed:
                raise BrokenExecutor("the run is over")
            code, self._processes[place] = _end(self._processes[place]), _start()
        log.warning("a worker ended with exit code %d, and a new one takes its place", code)
        return code


def _start() -> subprocess.Popen[bytes]:
    """In a session of its own, a process does not get the terminal's Ctrl-C."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "qhil.runners.parallel.pool_process"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,
    )


def _ask(process: subprocess.Popen[bytes], request: bytes) -> Any:
    assert process.stdin and process.stdout
    pickle.dump(request, process.stdin)
    process.stdin.flush()
    return pickle.load(process.stdout)


def _end(process: subprocess.Popen[bytes]) -> int:
    with suppress(OSError), process:
        process.kill()
    return process.wait()
