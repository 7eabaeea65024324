"""A simulated ARTIQ crate, driven by raw RTIO calls: the gateware, the cards, and the trace of what they play.

A call that pauses needs the trace to be taken, and perhaps readings to be supplied, before it is made again.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.faults import Slack
from qhil.artefacts.trace import EVENT, FOREVER, Events, Foreteller, Response, Source
from qhil.devices.artiq.simulator import firmware
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.dispatch import CARD_OF_CLASS, CRATE, MODELS
from qhil.devices.artiq.simulator.faults import FaultWording, Finding
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.playback import play_through
from qhil.devices.artiq.simulator.prior import PriorState, bench_prior
from qhil.devices.artiq.simulator.state import (
    DONE,
    EDGES,
    LIVE,
    PAUSED,
    QUEUE_SIZE,
    QUEUED,
    RAISED,
    ErrorKind,
    Record,
    States,
)
from qhil.model.bench_state import Output
from qhil.model.wiring import CoreDevice
from qhil.support.errors import Location
from qhil.support.jit import jit

_NO_OFFSETS, _NO_STARTS = np.zeros(0, np.complex128), np.zeros(0, np.int64)
_UNTOUCHED = PriorState()


@jit
def _submit_rows(states: States, rows: NDArray[np.int64], first: int) -> tuple[int, int]:
    for index in range(first, len(rows)):
        if states[0].clock >= states[0].stop_at:
            return PAUSED, index
        status = firmware.output(states[0], rows[index, 0], rows[index, 1], rows[index, 2], rows[index, 3])
        if status != DONE:
            return status, index
        rows[index, 3] = states[0].clock
    return DONE, len(rows)


@jit
def _read(states: States, channel: int, deadline: int) -> int:
    return firmware.read(states[0], channel, deadline, False)


@jit
def _reset(states: States) -> int:
    return firmware.reset(states[0])


@jit
def _finish(states: States) -> int:
    return firmware.finish(states[0])


def _occupied(layout: CrateLayout) -> PriorState:
    """Return a state in which every output is on, of the cards that the kernel asks for."""
    prior = _UNTOUCHED
    for name in map(layout.resolve, layout.devices or ()):
        if (card := CARD_OF_CLASS.get(layout.driver(name))) and card.occupied:
            prior = card.occupied(layout, name).over(prior)
    return prior


class Crate:
    """It starts with `outputs`, which may be of any instrument, idle or `astray`, and with `prior` on top of that."""

    def __init__(
        self,
        layout: CrateLayout,
        core: CoreDevice,
        prior: PriorState = _UNTOUCHED,
        slack_marks: bool = False,
        origins: Mapping[int, Location] | None = None,
        outputs: Sequence[Output] = (),
        astray: bool = False,
    ) -> None:
        own = [output for output in outputs if output.port.instrument == core.name]
        layout = replace(layout, bench_ports=tuple(output.port.name for output in own))
        prior = prior.over(bench_prior(layout, own, _occupied(layout) if astray else None))
        self.costs = layout.costs(core)
        self.states: States = np.zeros(1, CRATE)
        crate = self._crate = self.states[0]
        crate["cycle"], crate["lane_count"], crate["input_cost"] = layout.cycle_ns, core.lanes, self.costs.input
        crate["forgiving"], crate["slack_marks"] = core.underflow == "warn", slack_marks
        crate["tightest"]["slack"] = crate["next_alarm"] = crate["stop_at"] = FOREVER
        assembly = self._assembly = Assembly(crate, layout, core, prior, MODELS)
        self.sources: Sequence[Source] = assembly.sources
        self._wording = FaultWording(crate, assembly, origins or {})
        self._channels = crate["channels"][: crate["channel_count"]]
        self._lines = [self._channels[slot] for slot in np.flatnonzero(self._channels["gate"] == EDGES)]
        self._times_arrivals = bool(self._lines)
        self._trace_bytes = memoryview(crate["trace"].view(np.uint8))
        self._status = DONE

    @property
    def paused(self) -> bool:
        return self._status == PAUSED

    @property
    def exception(self) -> Finding | None:
        """This is what the last call raised in the kernel."""
        return self.last_exception() if self._status == RAISED else None

    @property
    def clock_ns(self) -> int:
        return int(self._crate["clock"])

    @property
    def horizon_ns(self) -> int:
        return int(self._crate["horizon"])

    @property
    def least_slack(self) -> Slack | None:
        tightest = self._crate["tightest"]
        return None if tightest["slack"] == FOREVER else self._wording.slack(tightest)

    def spend(self, duration_ns: int) -> None:
        self._crate["clock"] += duration_ns

    def wait_until(self, time_ns: int) -> None:
        for clock in ("clock", "earliest_clock"):
            self._crate[clock] = max(self._crate[clock], time_ns)

    def counter(self) -> int:
        self.wait_until(self.clock_ns)
        return self.clock_ns - self.clock_ns % int(self._crate["cycle"])

    def submit(self, rows: NDArray[np.int64]) -> int:
        """Take rows of timestamp, target, data and the CPU's time before the event, and return how many were taken.

        In each row that is taken, the wall clock replaces the CPU's time.
        """
        self._status, taken = _submit_rows(self.states, rows, 0)
        while self._has_caught_up():
            self._status, taken = _submit_rows(self.states, rows, taken)
        return taken

    def read(self, channel: int, deadline_ns: int = FOREVER) -> tuple[int, int] | None:
        """Return an input's timestamp (-1 if the deadline passes) and data, or None if the call raised or paused."""
        self._call(_read, channel, deadline_ns)
        return (int(self._crate["read_time"]), int(self._crate["read_data"])) if self._status == DONE else None

    def reset(self) -> bool:
        self._call(_reset)
        return self._status == DONE

    def finish(self) -> bool:
        self._call(_finish)
        return self._status == DONE

    def take(self) -> Events:
        """Return the rows of the trace since the last call."""
        size, self._crate["rows"] = self._crate["rows"] * EVENT.itemsize, 0
        return np.frombuffer(bytearray(self._trace_bytes[:size]), EVENT)

    def supply(self, events: Events, response: Response) -> None:
        offsets, starts = _NO_OFFSETS, _NO_STARTS
        if self._times_arrivals and response.samples:
            counts = np.zeros(len(events) + 1, np.int64)
            for row, arrivals in response.samples.items():
                counts[row + 1] = len(arrivals)
            offsets = np.concatenate(
                [np.sort(response.samples[row]) for row in sorted(response.samples)], dtype=complex
            )
            starts = counts.cumsum()
        firmware.supply(self.states, events, response.readings, offsets, starts)

    def foresee(self, edges: Foreteller, origin_ns: int = 0) -> None:
        """Note when each open gate will see its next edge. The listeners' clock starts at `origin_ns`."""
        for line in self._lines:
            line["busy_until"] = 0
            if line["gate_opened"] >= 0 and (port := self.sources[line["source"]].input):
                edge_ns = edges.next_edge_ns(port, int(line["gate_opened"]) - origin_ns, int(line["edges"]))
                line["busy_until"] = 0 if edge_ns is None else min(edge_ns + origin_ns, FOREVER)

    def catches_up(self) -> bool:
        """Play what the last paused call is waiting for, and say whether it can go on."""
        wanted = int(self._crate["wanted"])
        return wanted > 0 and play_through(self.states, wanted)

    @property
    def has_rare_cards(self) -> bool:
        return bool(self._crate["has_rare_cards"])

    def last_exception(self) -> Finding:
        return self._word(self._crate["exception"])

    def findings(self) -> list[Finding]:
        """Return the first 64 errors since the last call, of those that raise nothing."""
        count, self._crate["finding_count"] = self._crate["finding_count"], 0
        return [self._word(finding) for finding in self._crate["findings"][:count]]

    def take_flags(self) -> int:
        flags, self._crate["flags"] = int(self._crate["flags"]), 0
        return flags

    def unfired(self) -> Finding | None:
        """Return the last event that may still be queued, however fast the CPU is."""
        crate = self._crate
        for position in range(crate["tail"] - 1, crate["head"] - 1, -1):
            event = crate["queue"][position % QUEUE_SIZE]
            if event["state"] == LIVE:
                late = event["time"] // crate["cycle"] > crate["earliest_clock"] // crate["cycle"]
                return self._wording.finding(ErrorKind.UNFINISHED, event, 0) if late else None
        return None

    def unread(self) -> Finding | None:
        """Return the first input with events left in its FIFO."""
        for slot, fifo in enumerate(self._channels["fifo"]):
            if fifo >= 0 and (count := int(self._crate["fifos"][fifo]["unread"])):
                event = np.zeros(1, QUEUED)[0]
                event["slot"], event["time"] = slot, self.clock_ns
                return self._wording.finding(ErrorKind.UNREAD, event, count)
        return None

    def _call(self, function: Callable[..., int], *arguments: int) -> None:
        self._status = function(self.states, *arguments)
        while self._has_caught_up():
            self._status = function(self.states, *arguments)

    def _has_caught_up(self) -> bool:
        return self._status == PAUSED and self.catches_up()

    def _word(self, finding: Record) -> Finding:
        return self._wording.finding(ErrorKind(finding["kind"]), finding["event"], int(finding["figure"]))
