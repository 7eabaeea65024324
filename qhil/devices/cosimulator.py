"""Runs simulators, and whatever listens to them, together on one clock.

Each simulator runs until it needs an input. Events are held back until every simulator has passed their time, so that
listeners hear one trace in time order, and the readings that they give go back to the simulator that is waiting.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.found import idle_sources, rows_as_found
from qhil.artefacts.trace import (
    CLOSE,
    EVENT,
    FOREVER,
    OUTPUT,
    START,
    Events,
    Foreteller,
    Listener,
    Response,
    Source,
    Waves,
)
from qhil.devices.digital_lines import DigitalLines
from qhil.devices.protocol import AwaitsEdges, Simulator
from qhil.devices.time_order import Numbers, count_before, in_time_order
from qhil.model.bench_state import Output
from qhil.model.wiring import Link
from qhil.support.jit import jit

_BACKLOG_ROWS = 1 << 16
"""A simulator this far ahead waits for the others, which bounds the memory held."""


class _Unknown:
    def next_edge_ns(self, port: str, after_ns: int, edges: int) -> None:
        return None


_UNKNOWN = _Unknown()


class _Member:
    """This knows where one simulator's sources and waves stand among everyone's."""

    def __init__(self, simulator: Simulator, first_source: int, first_wave: int) -> None:
        self.simulator = simulator
        self.sources = range(first_source, first_source + len(simulator.sources))
        self.first_wave = first_wave
        self.is_triggered = False
        self.waiting = simulator if isinstance(simulator, AwaitsEdges) else None

    def advance(self) -> Events:
        events = self.simulator.advance()
        if self.sources.start or self.first_wave:
            _renumber(events, self.sources.start, self.first_wave)
        return events[events["kind"] != START] if self.is_triggered else events


class _Cable:
    """Carries a link's rising edges to the Cluster, each late by the latency and a draw of the jitter."""

    def __init__(self, link: Link, sender: _Member, receiver: _Member, random: np.random.Generator | None) -> None:
        self.sender = sender
        self._link = link
        self._receiver = receiver
        self._random = random
        ports = [source.output for source in sender.simulator.sources]
        self._source = sender.sources[ports.index(str(link.source))]
        self._is_high = False
        receiver.is_triggered = True

    def carry(self, events: Events) -> None:
        arrivals = []
        for row in events[(events["source"] == self._source) & (events["kind"] == OUTPUT)]:
            was_high, self._is_high = self._is_high, bool(row["level"])
            if self._is_high and not was_high:
                jitter_ns = 0 if self._random is None else int(self._random.integers(self._link.jitter_ns + 1))
                arrivals.append(int(row["time_ns"]) + self._link.latency_ns + jitter_ns)
        known_until_ns = min(self.sender.simulator.horizon_ns + self._link.latency_ns, FOREVER)
        self._receiver.simulator.trigger(arrivals, known_until_ns)


class Cosimulator:
    """`links` are those in use. Without `jitter`, a random generator, triggers arrive exactly on time.

    Listeners hear `outputs` as their devices do: see `DigitalLines`. Those of an instrument that has no simulator
    stay idle.
    """

    def __init__(
        self,
        simulators: Mapping[str, Simulator],
        links: Sequence[Link] = (),
        jitter: np.random.Generator | None = None,
        outputs: Sequence[Output] = (),
    ) -> None:
        self.sources: list[Source] = []
        self.start_ns: int | None = None
        """This is the time of `START`, as soon as a simulator has given it."""
        waveforms: list[NDArray[np.float64]] = []
        members = {}
        for name, simulator in simulators.items():
            members[name] = _Member(simulator, len(self.sources), len(waveforms))
            self.sources += simulator.sources
            waveforms += np.split(simulator.waves.samples, simulator.waves.starts[1:])[:-1]
        self.waves = Waves.of(waveforms)
        self._members = list(members.values())
        self._cables = [
            _Cable(link, members[link.source.instrument], members[link.target.instrument], jitter) for link in links
        ]
        for member in self._members:
            if not member.is_triggered:
                member.simulator.trigger([], FOREVER)
        self.sources += [s for each in outputs if each.port.instrument not in simulators for s in idle_sources(each)]
        self._lines = DigitalLines(self.sources, outputs)
        found = rows_as_found(self.sources, outputs)
        self._held: Events = found[found["level"] != 0]

    def run(self, listeners: Sequence[Listener]) -> None:
        """Play the batch to its end. Raises what a simulator or a listener raises."""
        horizons = [member.simulator.horizon_ns for member in self._members]
        stalls, edges = 0, next((each for each in listeners if isinstance(each, Foreteller)), None)
        while min(horizons) < FOREVER or len(self._held):
            held, before = len(self._held), horizons
            for member, horizon_ns in zip(self._members, before, strict=True):
                if horizon_ns < FOREVER and (horizon_ns == min(before) or held < _BACKLOG_ROWS):
                    if member.waiting:
                        member.waiting.foresee(edges or _UNKNOWN)
                    self._advance(member)
            horizons = [member.simulator.horizon_ns for member in self._members]
            grew = len(self._held) > held
            released = self._release(min(horizons), listeners)
            stalls = 0 if grew or released or horizons != before else stalls + 1
            if stalls > len(self._members) + 1:
                raise ProgramFault(f"at {min(horizons)} ns every instrument waits for another", "Please report this.")

    def _advance(self, member: _Member) -> None:
        events = member.advance()
        for cable in self._cables:
            if cable.sender is member:
                cable.carry(events)
        if self.start_ns is None and len(starts := events["time_ns"][events["kind"] == START]):
            self.start_ns = int(starts[0])
        if len(events):
            self._lines.apply(events)
            self._held = in_time_order(self._held, events)

    def _release(self, horizon_ns: int, listeners: Sequence[Listener]) -> int:
        count, closes = count_before(self._held, horizon_ns)
        if not count:
            return 0
        events, self._held = self._held[:count], self._held[count:]
        response = Response(np.zeros(count, np.complex128))
        for listener in listeners:
            listener.respond(events, response)
        if closes and len(self._members) == 1:
            self._members[0].simulator.supply(events, response)
        elif closes:
            for member in self._members:
                _supply_own(member, events, response)
        return count


def _supply_own(member: _Member, events: Events, response: Response) -> None:
    rows, own = np.empty(len(events), np.int64), np.empty(len(events), EVENT)
    if count := _pick_windows(events, member.sources.start, member.sources.stop, rows, own):
        rows, own = rows[:count], own[:count]
        places = enumerate(rows.tolist()) if response.samples else ()
        samples = {place: response.samples[row] for place, row in places if row in response.samples}
        member.simulator.supply(own, Response(response.readings[rows], samples))


# Python allocates for these loops: machine code that allocates is slower to compile, and to load.
@jit
def _pick_windows(events: Events, first_source: int, last_source: int, rows: Numbers, own: Events) -> int:
    count = 0
    for row in range(len(events)):
        if events[row]["kind"] == CLOSE and first_source <= events[row]["source"] < last_source:
            rows[count], own[count] = row, events[row]
            own[count]["source"] -= first_source
            count += 1
    return count


@jit
def _renumber(events: Events, first_source: int, first_wave: int) -> None:
    for event in events:
        event["source"] += first_source if event["source"] >= 0 else 0
        event["wave_i"] += first_wave if event["wave_i"] >= 0 else 0
        event["wave_q"] += first_wave if event["wave_q"] >= 0 else 0
