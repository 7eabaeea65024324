"""Which sequencer does what.

One sequencer plays each channel. A window's length, rotation, threshold and trigger address are static settings, so
measurements that differ in them are given further sequencers, which only acquire. Where a module has too few, a
channel's measurements share a trigger address.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from qhil.compile.qblox.allocation.conditions import deciding
from qhil.compile.qblox.allocation.routes import Route, WiredPort
from qhil.compile.qblox.allocation.silences import silent_states
from qhil.compile.qblox.allocation.waiting import Tries, tries_of
from qhil.model import steps
from qhil.model.scan import Scan
from qhil.model.wiring import Cluster
from qhil.support.errors import InputError, Location
from qhil.targets.qblox import hardware
from qhil.targets.qblox.home_sequencers import suited_sequencers
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS
from qhil.targets.qblox.states import PortStates


@dataclass(eq=False)
class Sequencer:
    """This says what one sequencer is given to do, and once it is allotted, which one it is."""

    route: Route
    wired_port: WiredPort
    """This is the output that it plays, or else the input that it acquires."""
    plays: bool
    measures: list[steps.Measure] = field(default_factory=list)
    """These are in the order of their acquisition indices."""
    index: int = -1
    tries: Mapping[str, Tries] = field(default_factory=dict)

    def repeats_of(self, scan: Scan, measure: str) -> tuple[int, ...]:
        """Return the shape of a measurement's bins in one shot."""
        shape = scan.results[f"{measure}_i"].shape
        if (tries := self.tries.get(measure)) is None:
            return shape
        return (*shape[: tries.axis], tries.times, *shape[tries.axis :])

    def is_per_shot(self, scan: Scan, measure: str) -> bool:
        return measure in self.tries or not scan.per_shot.isdisjoint((measure, f"{measure}_i", f"{measure}_q"))

    @property
    def slot(self) -> int:
        return self.wired_port.slot

    @property
    def module(self) -> hardware.ModuleType:
        return self.wired_port.kind

    @property
    def title(self) -> str:
        return f"{self.route.channel.instrument}.{self.slot} sequencer {self.index}"


@dataclass(frozen=True)
class Sender:
    """A sender is a result that goes on the trigger network.

    One that no `if` reads shares a sequencer with one that is read.
    """

    address: int
    latency_ns: int
    is_read: bool
    silent_state: int = 0
    """It sends a trigger for the other state."""


def allot(
    scan: Scan,
    cluster: Cluster,
    routes: Mapping[str, Route],
    ports: Sequence[PortStates],
    homes: Mapping[str, tuple[int, int]],
) -> tuple[list[Sequencer], dict[str, Sender]]:
    measures = list(_measures(scan.distinct_steps, routes))
    read = _read_results(scan, routes, {measure.name for measure in measures})
    # The scope and the trigger network hear every acquisition of their sequencer.
    alone = {measure.name for measure in measures if measure.trace or measure.name in read}
    sequencers = _sequencers(routes, measures, alone)
    if crowded := _crowded_channels(sequencers):
        branches = _in_branches(scan)
        alone -= {measure.name for measure in measures if measure.pulse.channel in crowded and not measure.trace}
        alone |= {measure.name for measure in _measures(branches, routes) if measure.pulse.channel in crowded and read}
        sequencers = _sequencers(routes, measures, alone)
    _check_traces(scan, routes, [measure for measure in measures if measure.trace])
    held = {(port.connector.slot, each.index): each.channel for port in ports for each in port.in_batch.holders}
    tries = tries_of(scan.steps) if scan.open_ended_steps else {}
    for sequencer in sequencers:
        sequencer.tries = tries
        if sequencer.plays and sequencer.route.channel.name in homes:
            _, sequencer.index = homes[sequencer.route.channel.name]
    for slot in cluster.modules:
        _number([sequencer for sequencer in sequencers if sequencer.slot == slot], cluster, held)
    for sequencer in sequencers:
        if (name := held.get((sequencer.slot, sequencer.index))) is not None:
            raise InputError(
                f"the experiment needs the sequencer of slot {sequencer.slot} that holds the idle state of '{name}'",
                "Use fewer channels of this module, or move this one to another.",
                scan.wiring.channels[name].location,
            )
    senders = _senders(scan, sequencers, read)
    return sorted(sequencers, key=lambda sequencer: (sequencer.slot, sequencer.index)), senders


def _measures(among: Iterable[steps.Step], routes: Mapping[str, Route]) -> Iterator[steps.Measure]:
    return (step for step in among if isinstance(step, steps.Measure) and step.pulse.channel in routes)


def _in_branches(scan: Scan) -> Iterator[steps.Step]:
    return steps.walk(tuple(step for step in scan.distinct_steps if isinstance(step, steps.If)))


def _read_results(scan: Scan, routes: Mapping[str, Route], measured: Container[str]) -> dict[str, Location]:
    """Return each result that is read, with the first `if` that reads it."""
    read: dict[str, Location] = {}
    for step in scan.distinct_steps:
        if (condition := deciding(step, routes)) is None:
            continue
        for name in (comparison.result for comparison in steps.comparisons(condition)):
            if name not in measured and any(name == loop.name for loop in scan.open_ended_steps):
                cause = f"a sequencer does not know the number of turns, '{name}', which the host counts afterwards"
                raise InputError(cause, "Test the last turn's state instead.", step.location)
            if name not in measured:
                cause = f"this 'if' decides what a Cluster plays, but '{name}' is not measured by that Cluster"
                raise InputError(cause, "Feedback between instruments is not supported.", step.location)
            read.setdefault(name, step.location)
    return read


def _senders(scan: Scan, sequencers: Sequence[Sequencer], read: Mapping[str, Location]) -> dict[str, Sender]:
    addresses = [address for address in hardware.TRIGGER_ADDRESSES if address != hardware.EXTERNAL_TRIGGER_ADDRESS]
    sequencer_of = {measure.name: sequencer for sequencer in sequencers for measure in sequencer.measures}
    free, senders = iter(addresses), dict[str, Sender]()
    for name, location in read.items():
        if name in senders:
            continue
        if (address := next(free, None)) is None:
            cause = f"conditions read more than {len(addresses)} results, one for each trigger address"
            raise InputError(cause, "Use 'repeat' for rounds of feedback: they share one.", location)
        latency_ns = sequencer_of[name].route.channel.latency_ns
        senders |= {each.name: Sender(address, latency_ns, each.name in read) for each in sequencer_of[name].measures}
    silent = silent_states(scan, {name: sender.address for name, sender in senders.items()}, read)
    return {name: replace(sender, silent_state=silent.get(sender.address, 0)) for name, sender in senders.items()}


def _sequencers(
    routes: Mapping[str, Route], measures: Sequence[steps.Measure], alone: Container[str]
) -> list[Sequencer]:
    sequencers = [Sequencer(route, route.output, plays=True) for route in routes.values() if route.output]
    for measure in measures:
        route = routes[measure.pulse.channel]
        sequencer = next(
            (sequencer for sequencer in sequencers if sequencer.route is route and _takes(sequencer, measure, alone)),
            None,
        )
        if sequencer is None:
            assert route.input is not None
            sequencers.append(sequencer := Sequencer(route, route.input, plays=False))
        sequencer.measures.append(measure)
    return sequencers


def _crowded_channels(sequencers: Sequence[Sequencer]) -> set[str]:
    """Return the channels on a module that has fewer sequencers than these."""
    needed = Counter(sequencer.slot for sequencer in sequencers)
    acquiring = Counter(sequencer.slot for sequencer in sequencers if sequencer.measures)
    return {
        sequencer.route.channel.name
        for sequencer in sequencers
        if needed[sequencer.slot] > sequencer.module.sequencers
        or acquiring[sequencer.slot] > sequencer.module.readout_sequencers
    }


def _takes(sequencer: Sequencer, measure: steps.Measure, alone: Container[str]) -> bool:
    if sequencer.plays and not _fits_beside_its_pulse(sequencer.route, measure):
        return False
    together = [*sequencer.measures, measure]
    weights = {path for each in together for path in (each.weights, each.weights_q) if path}
    thresholds = {(each.threshold, each.rotation_turns) for each in together if each.threshold is not None}
    return not sequencer.measures or (
        not any(each.name in alone for each in together)
        and len(thresholds) <= 1
        and measure.window_ns == sequencer.measures[0].window_ns
        and len(together) <= hardware.ACQUISITIONS
        and len(weights) <= hardware.WEIGHTS
        and sum(map(len, weights)) <= hardware.WEIGHT_SAMPLES
    )


def _fits_beside_its_pulse(route: Route, measure: steps.Measure) -> bool:
    """Return whether the window opens a whole instruction after the pulse begins, or can itself begin the pulse."""
    if route.input is None or route.output is None or route.input.slot != route.output.slot:
        return False
    opening_ns, pulse = measure.delay_ns + route.channel.time_of_flight_ns, measure.pulse
    starts_as_a_level = pulse.envelope.is_square and pulse.duration_ns.minimum >= 2 * MIN_DURATION_NS
    return opening_ns.minimum >= MIN_DURATION_NS or (opening_ns.maximum == 0 and starts_as_a_level)


def _check_traces(scan: Scan, routes: Mapping[str, Route], traces: list[steps.Measure]) -> None:
    taken: dict[int, str] = {}
    for measure in (measure for measure in _measures(_in_branches(scan), routes) if measure.trace):
        cause = f"where the 'if' around '{measure.name}' never plays it, the scope would give an earlier trace"
        raise InputError(cause, "Take the trace outside the 'if'.", measure.location)
    for measure in traces:
        source = routes[measure.pulse.channel].input
        assert source is not None
        if (first := taken.setdefault(source.slot, measure.name)) != measure.name:
            cause = f"'{first}' and '{measure.name}' both need the one scope of the module in slot {source.slot}"
            raise InputError(cause, "Take one trace on each module.", measure.location)
        if scan.results[f"{measure.name}_i"].dims:
            cause = f"the scope would average every turn of the 'repeat' around '{measure.name}' into one trace"
            raise InputError(cause, "Take the trace outside the 'repeat'.", measure.location)


def _number(sequencers: list[Sequencer], cluster: Cluster, held: Container[tuple[int, int]]) -> None:
    """Number those of one module's sequencers that have no index yet, least choice first.

    Those `held` are a last resort.
    """
    taken = {sequencer.index for sequencer in sequencers}
    for sequencer in sorted(
        (sequencer for sequencer in sequencers if sequencer.index < 0), key=lambda sequencer: len(_suited(sequencer))
    ):
        free = [index for index in _suited(sequencer) if index not in taken]
        if not free:
            channels = ", ".join(dict.fromkeys(f"'{each.route.channel.name}'" for each in sequencers))
            raise InputError(
                f"the {sequencer.module.name} in slot {sequencer.slot} of '{cluster.name}' has too few sequencers for "
                f"{channels}: they need {len(sequencers)}, and {len(_suited(sequencer))} "
                f"can serve '{sequencer.route.channel.name}'",
                "Each channel takes one. So does each further window length or threshold on it, each further "
                "measurement that is inside an 'if' or beside a trace, and a time of flight under 4 ns.",
                sequencer.measures[0].location if sequencer.measures else sequencer.route.channel.location,
            )
        sequencer.index = next((index for index in free if (sequencer.slot, index) not in held), free[0])
        taken.add(sequencer.index)


def _suited(sequencer: Sequencer) -> list[int]:
    return suited_sequencers(sequencer.module, sequencer.wired_port.connector, bool(sequencer.measures))
