"""Alarms, for a card that changes its outputs on a clock of its own. Each RTIO channel may have one."""

from qhil.artefacts.trace import FOREVER
from qhil.devices.artiq.simulator.state import Record
from qhil.support.jit import jit_inner


@jit_inner
def set_alarm(crate: Record, slot: int, time: int) -> None:
    """Have the hook `ring` called at this time, before any event of that instant. `FOREVER` cancels the alarm."""
    index = 0
    while index < crate.alarm_count and crate.alarms[index].slot != slot:
        index += 1
    crate.alarm_count = max(crate.alarm_count, index + 1)
    crate.alarms[index].slot, crate.alarms[index].time = slot, time
    crate.next_alarm = FOREVER
    for index in range(crate.alarm_count):
        if crate.alarms[index].time < crate.next_alarm:
            crate.next_alarm, crate.next_ringer = crate.alarms[index].time, crate.alarms[index].slot
