"""When an ARTIQ crate can start the next pulses, given its CPU, its SPI buses and what each DDS already holds."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from qhil.compile.circuits.ions.bench import IonBench
from qhil.compile.circuits.times import Time, as_time, later, plus
from qhil.model import steps
from qhil.targets.artiq import rules

_EVENTS_AHEAD = rules.LANE_DEPTH // 2
"""The CPU is counted on to run this many events ahead of the outputs. A full lane would stall it."""

Play = steps.Pulse | steps.Count


@dataclass(slots=True)
class CrateState:
    """This is what the DDS channels hold on every path to here, with the counts that may be unread."""

    tones: dict[str, tuple[object, ...]] = field(default_factory=dict)
    used: frozenset[str] = frozenset()
    """A channel's first retune also clears its phase, which takes two more writes."""
    unread: int = 0
    shifts: int = 0
    """The CPU may still have this many phase shifts to add up before its next pulse."""

    def fork(self) -> CrateState:
        return replace(self, tones=copy(self.tones))

    def join(self, other: CrateState) -> CrateState:
        tones = {name: tone for name, tone in self.tones.items() if other.tones.get(name) == tone}
        return CrateState(tones, self.used & other.used, max(self.unread, other.unread), max(self.shifts, other.shifts))


class CrateTiming:
    """This follows the CPU and the buses through a basic block, at whose start both are free."""

    def __init__(self, bench: IonBench, state: CrateState) -> None:
        self._cpu: Time = 0
        self._origin: Time = 0
        self._free: dict[str, Time] = {}
        self._bench = bench
        self._state = state
        self._buses: dict[str, Time] = {}
        self._last_start: Time = 0
        self._ahead: deque[tuple[Time, int]] = deque()
        self._events_ahead = 0
        self._edges_ns = bench.crate.feedback_gap_ns(0, edges=2)
        self._shift_ns = self._edges_ns - bench.crate.feedback_gap_ns(0, edges=1)
        self._retune_ns = bench.crate.retune_gap_ns(1, 0)

    @property
    def retune_bus_ns(self) -> int:
        return self._bench.crate.retune_bus_ns

    def begin_at(self, origin: Time) -> None:
        """Move the basic block's start, before anything is played."""
        self._cpu = self._origin = self._last_start = origin

    def fork(self) -> CrateTiming:
        """Return a copy to try groups on."""
        other = copy(self)
        other._state, other._ahead = self._state.fork(), copy(self._ahead)
        other._free, other._buses = copy(self._free), copy(self._buses)
        return other

    def ready_after(self, played: Time) -> Time:
        """Return when another basic block can begin, if this one's last pulse ends at `played`."""
        return plus(later(played, self._cpu), self._bench.skew_ns)

    def play(self, plays: Sequence[Play], ready: Time) -> Time:
        """Return the start of steps that begin together."""
        bench, free, origin = self._bench, self._free, self._origin
        writes: dict[str, int] = {}
        cpu_ns = early_ns = 0
        # Groups start in different coarse cycles, so that few events share one and the lanes suffice.
        start = later(ready, self._last_start + rules.COARSE_MU)
        for play in plays:
            (on_ns, off_ns), ended = bench.leads[play.channel], free.get(play.channel, origin)
            if on_ns or off_ns:
                early_ns = max(early_ns, on_ns, off_ns)
            start = later(start, ended + rules.COARSE_MU + (on_ns - off_ns if on_ns > off_ns else 0))
            if retunes := self._retunes(play):
                card = bench.crate.buses[play.channel]
                writes[card] = writes.get(card, 0) + retunes
                self._buses[card] = later(self._buses.get(card, origin), ended)
            cpu_ns += retunes * self._retune_ns or self._edges_ns * (1 + isinstance(play, steps.Count))
        events = 2 * len(plays) + bench.crate.retune_events * sum(writes.values())
        self._submit(events, cpu_ns + self._state.shifts * self._shift_ns)
        self._state.shifts = 0
        longest_ns = 0
        for card, count in writes.items():
            # With a long enough pulse to hide the CPU's share, the gap is the bus's alone.
            bus_ns = bench.crate.retune_gap_ns(count, pulse_ns=cpu_ns) + bench.tone_skew_ns
            start, longest_ns = later(start, self._buses[card] + bus_ns), max(longest_ns, bus_ns)
        start = later(start, self._cpu + (longest_ns + bench.tone_skew_ns + early_ns + rules.UNDERFLOW_MARGIN_MU))
        for card in writes:
            self._buses[card] = start - bench.crate.settle_ns
        self._ahead.append((start, events))
        self._last_start = start
        for play in plays:
            free[play.channel] = plus(start, as_time(play.duration_ns))
            if isinstance(play, steps.Count):
                self._count(play, free[play.channel])
        return start

    def _retunes(self, play: Play) -> int:
        if play.channel not in self._bench.crate.buses or not isinstance(play, steps.Pulse):
            return 0
        state, tone = self._state, (play.frequency_hz, play.amplitude, play.phase_turns)
        changes = state.tones.pop(play.channel, None) != tone
        # A pulse that lasts 0 ns at some point of the sweep is not tuned for there.
        if play.duration_ns.minimum > 0:
            state.tones[play.channel] = tone
        if play.channel in state.used:
            return changes
        if play.channel in state.tones:
            state.used |= {play.channel}
        return 2

    def _submit(self, events: int, cpu_ns: int) -> None:
        self._events_ahead += events
        while self._ahead and self._events_ahead > _EVENTS_AHEAD:
            start, gone = self._ahead.popleft()
            self._cpu, self._events_ahead = later(self._cpu, start), self._events_ahead - gone
        self._cpu += cpu_ns

    def _count(self, count: steps.Count, end: Time) -> None:
        """A counter keeps its counts until they are needed. Single edges must be read as their gate closes."""
        if count.channel in self._bench.crate.edge_inputs:
            reading_ns = self._bench.crate.feedback_gap_ns(rules.INPUT_DEPTH + 1) + self._bench.skew_ns
            self._cpu = plus(later(self._cpu, end), reading_ns)
        else:
            self._state.unread = min(self._state.unread + 1, rules.INPUT_DEPTH * len(self._bench.ions))
