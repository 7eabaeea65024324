"""Beams that fall on several ions can only reset them as a shot begins, and detect them together as it ends."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from xdsl.ir import Operation

from qhil.compile.circuits.dialects import rtio
from qhil.compile.circuits.ions.bench import Ion
from qhil.compile.circuits.ions.crate_timing import Play
from qhil.compile.circuits.partial_evaluation import Item, tasks_of
from qhil.compile.circuits.tasks import Task
from qhil.support.errors import InputError

_ACTIONS = (rtio.PulseOp, rtio.DetectOp, rtio.ResetOp)


def set_aside(
    items: Sequence[Item], shared: set[str], ion_of: Callable[[Operation], Ion]
) -> tuple[list[Task], list[Task]]:
    """Return the resets with a shared beam, which the shot's own serves, and the detections, which end the shot."""
    resets: list[Task] = []
    detections: dict[int, Task] = {}
    touched: set[int] = set()
    for item in items if shared else ():
        for task in tasks_of([item]):
            if not isinstance(task.op, _ACTIONS):
                continue
            ion = ion_of(task.op)
            if id(ion) in detections:
                raise _mid_circuit(detections[id(ion)], "detect")
            if isinstance(task.op, rtio.ResetOp) and any(pulse.channel in shared for pulse in ion.reset):
                if id(ion) in touched or task is not item:
                    raise _mid_circuit(task, "reset")
                resets.append(task)
                continue
            touched.add(id(ion))
            if isinstance(task.op, rtio.DetectOp) and any(pulse.channel in shared for pulse in ion.detect):
                if task is not item:
                    raise _mid_circuit(task, "detect")
                detections[id(ion)] = task
        if detections and not isinstance(item, Task):
            raise _mid_circuit(next(iter(detections.values())), "detect")
    return resets, list(detections.values())


def once_each(plays: Iterable[Play]) -> list[Play]:
    """Drop the copies that several ions ask of one beam."""
    kept: list[Play] = []
    for play in plays:
        kept += [] if any(replace(play, location=other.location) == other for other in kept) else [play]
    return kept


def _mid_circuit(task: Task, key: str) -> Exception:
    what, when = ("measurement", "ends") if key == "detect" else ("reset", "begins")
    cause = f"this {what} is in the middle of the circuit, but its `{key}` beam falls on other ions too"
    remedy = f"Move it to where the circuit {when}, outside any loop or `if`; or give each ion its own `{key}`."
    return InputError(cause, remedy, task.location)
