"""Puts an RTIO error into words: the event that would be lost, why, and the remedy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from qhil.artefacts.faults import ProgramFault, Slack
from qhil.devices.artiq.simulator import state
from qhil.devices.artiq.simulator.assembly import Assembly, Owner
from qhil.devices.artiq.simulator.dispatch import CARDS
from qhil.devices.artiq.simulator.firmware import STALE_TIME
from qhil.devices.artiq.simulator.spi import SPI_CONFIG
from qhil.devices.artiq.simulator.state import ErrorKind, Record
from qhil.model.quantities.units import TIME, format_ns, format_quantity
from qhil.support.errors import Location

RECENT_EVENTS = 64
"""A wait for an input is the likely cause of an underflow this many events later, at most."""


@dataclass(frozen=True)
class Finding:
    kind: ErrorKind
    channel: int
    """This is the RTIO channel's number."""
    time_ns: int
    slack_ns: int
    fault: ProgramFault


def _time(time_ns: int) -> str:
    return format_quantity(Fraction(int(time_ns), 10**9), TIME)


@dataclass(frozen=True)
class FaultWording:
    crate: Record
    assembly: Assembly
    origins: Mapping[int, Location]
    shot_ns: int | None = None
    """The shot begins then. Without one, times are the RTIO clock's."""

    def finding(self, kind: ErrorKind, event: Record, figure: int) -> Finding:
        line, time_ns = int(event["line"]), int(event["time"])
        words = partial(self._words, kind, event, figure)
        fault = ProgramFault(*words(None), self.origins.get(line), self._owner(event["slot"]).channel, time_ns)
        fault.timed_from = words
        return Finding(kind, int(self.crate["channels"][event["slot"]]["number"]), time_ns, int(event["slack"]), fault)

    def slack(self, event: Record) -> Slack:
        channel, location = self._owner(event["slot"]).channel, self.origins.get(int(event["line"]))
        return Slack(int(event["slack"]), int(event["time"]), channel, location)

    def _words(self, kind: ErrorKind, event: Record, figure: int, shot_ns: int | None) -> tuple[str, str]:
        cause, remedy = replace(self, shot_ns=shot_ns)._explain(kind, event, figure)
        return cause + (f" (line {-event['line']} of the kernel)" if event["line"] < 0 else ""), remedy

    def _moment(self, time_ns: int) -> str:
        if self.shot_ns is None:
            return f"{time_ns} ns"
        inside_ns = int(time_ns) - self.shot_ns
        return f"{format_ns(abs(inside_ns))} {'before' if inside_ns < 0 else 'into'} the shot"

    def _owner(self, slot: int) -> Owner:
        return self.assembly.owners.get(slot) or Owner(f"RTIO channel {self.crate['channels'][slot]['number']}", None)

    def _device(self, slot: int) -> str:
        owner = self._owner(slot)
        return f"{owner.device} ('{owner.channel}')" if owner.channel else owner.device

    def _event(self, event: Record) -> str:
        gateware = int(self.crate["channels"][event["slot"]]["gateware"])
        address, data = int(event["address"]), int(event["data"])
        what = f"write of {data:#x} to address {address}"
        if gateware == state.SPI:
            what = "SPI configuration" if address == SPI_CONFIG else f"SPI word {data:#010x}"
        elif gateware and (describe := CARDS[gateware].describe):
            what = describe(address, data) or what
        return f"the {what} on {self._device(event['slot'])} at {self._moment(event['time'])}"

    def _explain(self, kind: ErrorKind, event: Record, figure: int) -> tuple[str, str]:
        lost, cycle = self._event(event), int(self.crate["cycle"])
        match kind:
            case ErrorKind.UNDERFLOW:
                return self._underflow(event, certain=bool(figure))
            case ErrorKind.SEQUENCE:
                lanes = self.crate["lane_count"]
                return (
                    f"RTIO sequence error: {lost} would be dropped, as the next of the {lanes} lanes already holds "
                    f"an event at {self._moment(figure)}",
                    f"At most {lanes} events fit into one {cycle} ns cycle, and only in time order. "
                    f"Move some of them by {cycle} ns, or set `lanes` if the gateware has more.",
                )
            case ErrorKind.COLLISION:
                return (
                    f"RTIO collision: {lost} shares a {cycle} ns cycle with the same channel's event "
                    f"at {self._moment(figure)}, and both would be dropped",
                    f"Leave at least {cycle} ns between them.",
                )
            case ErrorKind.BUSY:
                return (
                    f"RTIO busy error: {lost} would be dropped, as the bus is in a transfer "
                    f"until {self._moment(figure)}",
                    f"Start it {_time(figure - event['time'])} later.",
                )
            case ErrorKind.UNREACHABLE:
                return (
                    f"RTIO destination unreachable: {lost} is for destination {figure}, which has no known device",
                    "Correct the channel's number.",
                )
            case ErrorKind.FLUSHED:
                return (
                    f"core.reset() at about {self._moment(figure)} would drop {lost}",
                    "Call core.wait_until_mu(now_mu()) before the reset.",
                )
            case ErrorKind.UNFINISHED:
                return (
                    f"the kernel may end before {lost}, and the next core.reset() would drop it",
                    "End the kernel with core.wait_until_mu(now_mu()).",
                )
            case ErrorKind.INSIDE_GATE:
                return (
                    f"{lost} follows a read of a gate that is open until {self._moment(figure)}, "
                    "which cannot be simulated",
                    "Act on an input only after its gate has closed.",
                )
            case ErrorKind.SATURATED:
                return (
                    f"the gate on {self._device(event['slot'])} that closes at {self._moment(event['time'])} "
                    f"sees {figure} edges, which is too many for its `gateware_width`",
                    "Shorten the gate, or lower `max_rate`.",
                )
            case ErrorKind.UNSUPPORTED if figure >= 0:
                return (
                    f"{lost} asks for something that the simulator does not model",
                    "See docs/reference/artiq-simulator.md.",
                )
        return self._input_error(kind, event, figure)

    def _input_error(self, kind: ErrorKind, event: Record, unread: int) -> tuple[str, str]:
        device, channel = self._device(event["slot"]), self.crate["channels"][event["slot"]]
        if kind == ErrorKind.STALE or (kind == ErrorKind.OVERFLOW and event["time"] == STALE_TIME):
            effect = "has overflowed with" if kind == ErrorKind.OVERFLOW else "would give this kernel"
            return (
                f"the input FIFO of {device} {effect} {unread} stale events that an earlier kernel left unread",
                "Start the kernel with core.reset(), which empties it.",
            )
        if kind == ErrorKind.OVERFLOW:
            depth, cost = self.crate["fifos"][channel["fifo"]]["depth"], _time(self.crate["input_cost"])
            remedy = "Read the results sooner."
            if channel["gate"] == state.EDGES:
                remedy = (
                    f"Count on an EdgeCounter, shorten the gate, or lower `max_rate`: reading takes about {cost} for "
                    "each edge (an estimate), and begins only when the events before it have been submitted."
                )
            return (
                f"RTIO input overflow: the event arriving on {device} at {self._moment(event['time'])} "
                f"would be lost, as its FIFO holds {depth} and {unread} are still to be read",
                remedy,
            )
        if kind == ErrorKind.UNREAD:
            return (
                f"the kernel leaves {unread} input events of {device} unread, which would count in the next batch",
                "Read every gate to its end.",
            )
        if kind == ErrorKind.HANG:
            return f"the kernel would wait for ever to read {device}", "Open and close a gate before reading it."
        return (
            f"the kernel reads {device}, which is no input that the simulator knows",
            "See docs/reference/artiq-simulator.md.",
        )

    def _underflow(self, event: Record, certain: bool) -> tuple[str, str]:
        crate, missing = self.crate, -int(event["slack"])
        basis = "no CPU would be in time" if certain else "from the assumed CPU costs"
        cause = f"RTIO underflow: {self._event(event)} would be submitted {_time(missing)} late (an estimate; {basis})"
        doubt = "" if certain else " If this core device is faster, give its `cpu_costs`, or set `underflow: warn`."
        held, until = self._device(crate["held_slot"]), int(crate["held_until"])
        if crate["held_by_input"] and crate["tail"] - crate["held_at"] <= RECENT_EVENTS:
            gap = _time(int(event["time"]) - until + missing)
            remedy = (
                f"Reading {held} holds the CPU until {self._moment(until)}. This event needs a feedback gap "
                f"of at least {gap} from then: add a wait of {_time(missing)} or more after the reading."
            )
        elif certain and until and not crate["held_by_input"]:
            remedy = (
                f"A full lane of {state.LANE_DEPTH + 1} events stalled the CPU at {held} "
                f"until {self._moment(until)}, so more slack does not help: submit the events in time order."
            )
        elif until and not crate["held_by_input"]:
            remedy = (
                f"A lane holds only {state.LANE_DEPTH + 1} events, so an earlier start does not help: "
                "space the events before it more widely."
            )
        else:
            remedy = f"Add a wait of at least {_time(missing)} before it, or space the events before it more widely."
        return cause, remedy + doubt
