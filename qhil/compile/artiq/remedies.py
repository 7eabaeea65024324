"""Tries a refusal's remedy before it is given, as a wait can part two pulses and so need more room than it makes."""

from collections.abc import Callable
from dataclasses import replace

from qhil.compile.artiq.refusals import GapError, Room
from qhil.model import steps
from qhil.model.quantities.values import Value
from qhil.model.scan import Scan
from qhil.support.errors import InputError

_MOST_TRIALS = 5


def tried(error: GapError, scan: Scan, grid_ns: int, compile_scan: Callable[[Scan], object]) -> GapError:
    """Return the refusal, with a time on the grid that is enough, at the first of its places where one is."""

    def refusal(room: Room) -> GapError | None:
        try:
            compile_scan(replace(scan, steps=_with_room(scan, room)))
        except GapError as again:
            return again
        except InputError:  # This is another fault, which has a remedy of its own.
            pass
        return None

    places = {room[:2] for room in error.rooms}
    for room in error.rooms:
        for _ in range(_MOST_TRIALS):
            room = room._replace(time_ns=room.time_ns + -room.time_ns % grid_ns)
            again = refusal(room)
            if again is None or not (again.rooms[0][:2] == room[:2] or places >= {r[:2] for r in again.rooms}):
                return error.with_rooms(room)
            more_ns = next((each.time_ns for each in again.rooms if each[:2] == room[:2]), 0)
            if not more_ns:
                break
            room = room._replace(time_ns=room.time_ns + more_ns)
    return error


def _with_room(scan: Scan, room: Room) -> steps.Steps:
    wait = steps.Wait(Value(room.time_ns), room.location)

    def edited(block: steps.Steps) -> steps.Steps:
        done: list[steps.Step] = []
        for step in block:
            if step.location == room.location and room.way == "wait":
                done += [wait, step]
            elif step.location == room.location and isinstance(step, steps.WaitFor):
                done.append(step.with_reaction(step.reaction_ns + room.time_ns))
            elif step.location == room.location and isinstance(step, steps.Pulse):
                done.append(replace(step, duration_ns=step.duration_ns + room.time_ns))
            else:
                done.append(_with_blocks(step, tuple(map(edited, steps.blocks_of(step)))))
        return tuple(done)

    return (*scan.steps, wait) if room.way == "end" else edited(scan.steps)


def _with_blocks(step: steps.Step, blocks: tuple[steps.Steps, ...]) -> steps.Step:
    match step:
        case steps.Parallel():
            return replace(step, branches=blocks)
        case steps.Repeat():
            return replace(step, body=blocks[0])
        case steps.If():
            return replace(step, then=blocks[0], otherwise=blocks[1])
        case steps.Choose():
            return replace(step, cases=blocks)
    return step
