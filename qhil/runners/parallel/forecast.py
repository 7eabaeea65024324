"""Goes through the rest of a run on a twin of its rig, to tell the conditions that each batch should meet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from qhil.runners.playing import Conditions
from qhil.runners.rig import Rig
from qhil.runners.timetable import Timetable
from qhil.runners.upkeep.keeper import Keeper


def forecast(rig: Rig, timetable: Timetable, keeper: Keeper, later: Iterable[int], seed: int) -> Iterator[Conditions]:
    """It ends where an experiment is due between batches, as that may change the programs of those after it."""
    rig, programs = rig.twin(), keeper.programs
    timetable = timetable.twin(rig.clock)

    def going_on() -> Iterator[Conditions]:  # Apart, as a generator would make the twins only when first asked.
        for index in later:
            batch = programs.if_compiled(index)
            if batch is None or keeper.is_any_due(timetable.wait_for_turn(batch)):
                return
            rig.hosts.step(programs.scan, batch.box)
            yield rig.pass_over(batch, seed)

    return going_on()
