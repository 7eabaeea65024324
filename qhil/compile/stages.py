"""Records the IR after each stage of the compiler, for `qhil compile --emit-ir`.

The compiler calls `attempt` and `record` whether or not anyone listens. Outside `recording` they print nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

from xdsl.ir import Operation

from qhil.compile.ir_text import mlir_text

Pipeline = Literal["circuit", "pulse", "q1", "kernel"]


class Stage(NamedTuple):
    name: str
    text: str


Recording = dict[Pipeline, dict[Hashable, list[Stage]]]
"""Each pipeline's attempts that succeeded are kept under their keys, in the order in which they began."""

_recording: ContextVar[Recording | None] = ContextVar("recording", default=None)
_stages: ContextVar[list[Stage] | None] = ContextVar("stages", default=None)


@contextmanager
def recording() -> Iterator[Recording]:
    recorded: Recording = {"circuit": {}, "pulse": {}, "q1": {}, "kernel": {}}
    token = _recording.set(recorded)
    try:
        yield recorded
    finally:
        _recording.reset(token)


@contextmanager
def attempt(pipeline: Pipeline, key: Callable[[], Hashable] = tuple) -> Iterator[None]:
    """Gather what is recorded inside, and file it under `key()` at the end.

    The back ends search and retry, so an attempt that raises is forgotten, and one with an earlier key replaces it.
    """
    if (recorded := _recording.get()) is None:
        yield
        return
    stages: list[Stage] = []
    token = _stages.set(stages)
    try:
        yield
    finally:
        _stages.reset(token)
    recorded[pipeline][key()] = stages


def record(name: str, *ops: Operation | Callable[[], Operation]) -> None:
    """Print the ops at once, as the next stage changes them. Pass a function where an op must be made for this."""
    if (stages := _stages.get()) is not None:
        stages.append(Stage(name, "".join(mlir_text(op if isinstance(op, Operation) else op()) for op in ops)))
