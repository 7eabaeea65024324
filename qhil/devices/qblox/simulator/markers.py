"""A module's markers, which are the OR of its sequencers': the lines at the front panel, and shared RF switches.

Sequencers run ahead of each other, so their changes wait here until all have passed them.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qhil.artefacts.qblox import ClusterProgram
from qhil.artefacts.trace import EVENT, MARK, OUTPUT, Events, Source
from qhil.devices.qblox.routing import overridden_markers
from qhil.devices.qblox.simulator.cores.state import MARKERS_TAG
from qhil.devices.qblox.simulator.machine import Machine
from qhil.targets.qblox.hardware import MODULE_TYPES, connectors


class ModuleMarkers:
    def __init__(self, program: ClusterProgram, machine: Machine, first_source: int) -> None:
        records, routings = machine.sequencers, machine.routings
        self._program = program
        self._slots = {n: each.sequencer.slot for n, each in enumerate(routings) if records["reports_markers"][n]}
        self._bits = {source: int(records["marker"][source]) for source in self._slots}
        self._switched = {n: (routings[n].sequencer.slot, routings[n].switch_mask) for n in machine.shared_switches}
        self._playing: dict[int, Events] = {}
        self._waiting: Events = np.empty(0, EVENT)
        wired = [port.connector for port in program.ports if port.connector.direction == "marker"]
        reached = [c for s in self._slots.values() for c in connectors(MODULE_TYPES[program.modules[s]], s, "marker")]
        self._lines = dict(enumerate(dict.fromkeys([*wired, *reached]), first_source))
        channels = {(each.slot, each.marker): each.channel for each in program.sequencers}
        self.sources = [
            Source(
                channels.get((line.slot, line.numbers[0])),
                f"{program.instrument}.{line}",
                found_level=float(self._now(line.slot) >> line.numbers[0] & 1),
            )
            for line in self._lines.values()
        ]

    def apply(self, events: Events, horizon_ns: int) -> Events:
        if not self._slots:
            return events
        is_ours = (events["kind"] == MARK) & (events["tag"] == MARKERS_TAG)
        is_ours |= (events["kind"] == OUTPUT) & np.isin(events["source"], list(self._switched))
        waiting = np.concatenate([self._waiting, events[is_ours]], dtype=EVENT)
        waiting = waiting[np.argsort(waiting["time_ns"], kind="stable")]
        due, self._waiting = np.split(waiting, [np.searchsorted(waiting["time_ns"], horizon_ns)])
        return np.concatenate([events[~is_ours], *self._rows(due)], dtype=EVENT) if len(due) else events[~is_ours]

    def _now(self, slot: int) -> int:
        own = [self._bits[source] for source, each in self._slots.items() if each == slot]
        return int(np.bitwise_or.reduce([overridden_markers(self._program, slot), *own]))

    def _rows(self, due: Events) -> Iterator[Events]:
        # This holds each module's bits before these rows, and after each of them.
        bits = {slot: np.full(len(due) + 1, overridden_markers(self._program, slot)) for slot in self._slots.values()}
        for source, slot in self._slots.items():
            is_own = (due["source"] == source) & (due["kind"] == MARK)
            values = np.append(self._bits[source], due["level"].real[is_own].astype(int))
            bits[slot] |= values[np.append(0, np.cumsum(is_own))]
            self._bits[source] = int(values[-1])
        settled = np.flatnonzero(np.append(np.diff(due["time_ns"]) != 0, True))
        for source, line in self._lines.items():
            if line.slot in bits:
                levels = bits[line.slot][np.append(0, settled + 1)] >> line.numbers[0] & 1
                edges = np.flatnonzero(np.diff(levels))
                yield steady_rows(source, due["time_ns"][settled[edges]], levels[edges + 1])
        for source, (slot, mask) in self._switched.items():
            yield from self._through_switch(source, due, bits[slot] & mask != 0)

    def _through_switch(self, source: int, due: Events, is_closed: NDArray[np.bool_]) -> Iterator[Events]:
        is_own = (due["source"] == source) & (due["kind"] == OUTPUT)
        for place in np.flatnonzero(is_own | np.diff(is_closed)):
            if is_own[place]:
                self._playing[source] = due[place : place + 1]
            if source not in self._playing or not is_closed[place + 1]:
                yield steady_rows(source, due["time_ns"][place : place + 1], np.zeros(1, np.int64))
                continue
            row = self._playing[source].copy()
            row["phase_turns"] += row["frequency_hz"] * (due["time_ns"][place] - row["time_ns"]) / 1e9 % 1
            row["time_ns"] = due["time_ns"][place]
            yield row


def steady_rows(source: int, times_ns: NDArray[np.int64], levels: ArrayLike) -> Events:
    """Return the rows with which a source takes these levels, with no waveform or carrier."""
    rows = np.zeros(len(times_ns), EVENT)
    rows["source"], rows["kind"], rows["time_ns"], rows["level"] = source, OUTPUT, times_ns, levels
    rows["wave_i"], rows["wave_q"], rows["wave_start_ns"], rows["attenuation_db"] = -1, -1, times_ns, np.nan
    return rows
