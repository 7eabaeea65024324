"""A task is one playing of an op. A table's rows give the tasks that an op for each would."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation, SSAValue

from qhil.compile.circuits.dialects import rtio, table
from qhil.compile.circuits.ir import location_of
from qhil.support.errors import Location


@dataclass(eq=False, slots=True)
class Task:
    """A task is an op with its operands' values. An event is the task that gives it, or None if it has happened."""

    op: Operation
    operands: list[Any]
    row_location: Location | None = None
    result: str = ""
    """A measurement gives its result under this name."""

    @property
    def location(self) -> Location:
        return self.row_location or location_of(self.op)


class Kind:
    """This is a `table.kind` in `rtio`. Its ops' operands are places in a list of values, to which each op adds one."""

    def __init__(self, op: table.KindOp, values: Mapping[SSAValue, Any]) -> None:
        body = op.body.block
        outer = [each for inner in body.ops for each in inner.operands if not op.is_ancestor(each.owner)]
        places = {each: place for place, each in enumerate([*outer, *body.args, *(i.results[0] for i in body.ops)])}
        self.ions = op.ions.get_values()
        self.constants = [values.get(each) for each in outer]
        self.ops = [(inner, [places[each] for each in inner.operands]) for inner in body.ops]
        self.takes_time = not isinstance(body.last_op, rtio.ShiftPhaseOp)


_JOIN = rtio.SyncOp.create(result_types=[rtio.EVENT])


def play_table(op: table.PlayOp, kinds: Mapping[int, Kind], values: dict[SSAValue, Any]) -> list[Task]:
    """Return the tasks of the rows, and give the table's results their values."""
    tasks: list[Task] = []
    swept = [values[each] for each in op.swept]
    # Each event is kept with what tells it from the others, since all that have happened are None.
    events: dict[int, tuple[object, Task | None]] = {
        ion: (each, values.get(each)) for ion, each in zip(op.ions.get_values(), op.taken, strict=True)
    }
    for number, entries, location in op.rows.data:
        kind, numbers = kinds[number], entries
        if swept:
            numbers = tuple(swept[each.place] if isinstance(each, table.Swept) else each for each in entries)
        event = events[kind.ions[0]]
        if len(kind.ions) > 1 and len(distinct := dict([events[ion] for ion in kind.ions])) > 1:
            tasks.append(task := Task(_JOIN, list(distinct.values()), location))
            event = task, task
        known: list[Any] = [*kind.constants, *numbers, event[1]]
        for inner, places in kind.ops:
            tasks.append(task := Task(inner, [known[place] for place in places], location))
            known.append(task)
            event = task, task if kind.takes_time else event[1]
        for ion in kind.ions:
            events[ion] = event
    values.update(zip(op.given, (task for _, task in events.values()), strict=True))
    return tasks
