"""Plays a circuit with the calibration's pulses, each gate as soon as its qubits are free.

A Z rotation turns the phase of the later pulses. A loop or a branch waits for every qubit, and every qubit for it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from itertools import combinations
from math import tau

from qhil.compile.circuits.channel_steps import ChannelSteps
from qhil.compile.circuits.classical import Number
from qhil.compile.circuits.exact_delays import Delay, DelayJoiner, PaddedSteps, too_short
from qhil.compile.circuits.function_builder import Circuit
from qhil.compile.circuits.ir import location_of, qnode_of, refusal, written_name
from qhil.compile.circuits.partial_evaluation import Branch, EvaluatedCircuit, Loop, Tries, evaluate_circuit
from qhil.compile.circuits.qubit_map import QubitMap
from qhil.compile.circuits.times import Time, as_time, later, minus, most, nanoseconds, plus
from qhil.compile.circuits.transmons.conditions import testable
from qhil.compile.circuits.transmons.gates import EXCITED, Decomposer, Native, Played, natives_of
from qhil.compile.circuits.transmons.tries import with_loops_unconditional
from qhil.compile.circuits.uneven_ifs import QubitUse, refuse_lengthened_delays
from qhil.model import steps
from qhil.model.quantities.units import ANGLE, PI
from qhil.model.quantities.values import ZERO, Value
from qhil.model.resolve.circuit import CircuitRequest
from qhil.model.resolve.qubit_pairs import qubit_pair
from qhil.model.spec import bench, sequence
from qhil.model.wiring import Channel
from qhil.support.errors import InputError, Location
from qhil.targets.qblox import hardware
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS

_QUARTER, _HALF = Fraction(1, 4), Fraction(1, 2)
_STEPS_PER_TURN = 2**36
"""This is finer than any instrument's phase, and coarse enough that the float nearest to pi is half a turn."""

_FEEDBACK_NS = hardware.FEEDBACK_LATENCY_NS + 2 * MIN_DURATION_NS
"""Each arm of a branch takes an instruction to set its condition."""
_TRIGGER_SPACING_NS = hardware.TRIGGER_SPACING_NS + hardware.TRIGGER_GRID_NS
_READOUT_SEQUENCERS = hardware.MODULE_TYPES["QRM"].readout_sequencers


def schedule_transmons(
    circuit: Circuit, request: CircuitRequest, gates: bench.TransmonGates
) -> tuple[steps.Steps, EvaluatedCircuit]:
    function = qnode_of(circuit.module)
    decomposer = Decomposer(qubits := QubitMap(function), len(gates.qubits))
    evaluated = evaluate_circuit(function, circuit.arguments, lambda op: EXCITED, measures_first=True)
    evaluated = with_loops_unconditional(evaluated, qubits)
    played = testable(decomposer.block(evaluated.items))
    prepare = request.resolver.block(gates.prepare, {})
    natives = list(natives_of(played))
    has_edges = not all(isinstance(item, Native) for item in played)
    is_open = has_edges and any(native.gate == "Delay" for native in natives)
    has_one_qubit = len({qubit for native in natives for qubit in native.qubits}) == 1
    joiner = DelayJoiner(is_open, has_one_qubit, request.scope.describe_point, request.location)
    shot = (*prepare, *_Scheduler(request, gates, decomposer.tested, joiner).shot(played, request.location))
    if shared := _sent_unread(shot, request.wiring.channels) - decomposer.tested:
        shot = (
            *prepare,
            *_Scheduler(request, gates, decomposer.tested | shared, joiner).shot(played, request.location),
        )
    return shot, evaluated


def _sent_unread(shot: steps.Steps, channels: Mapping[str, Channel]) -> set[str]:
    """Return the results of each module that may lack a sequencer for every state that an `if` reads.

    A channel's measurements then share one, and the trigger network carries them all.
    """
    every = list(steps.walk(shot))
    read = {each.result for test in filter(None, map(steps.condition_of, every)) for each in steps.comparisons(test)}
    modules: dict[str, list[steps.Measure]] = defaultdict(list)
    for step in every:
        if read and isinstance(step, steps.Measure):
            modules[str(channels[step.pulse.channel].input).rpartition(".")[0]].append(step)
    crowded: set[str] = set()
    for measures in modules.values():
        names, readouts = {each.name for each in measures}, {each.pulse.channel for each in measures}
        players = sum(channels[readout].time_of_flight_ns < MIN_DURATION_NS for readout in readouts)
        if len(names & read) + len(readouts) + players > _READOUT_SEQUENCERS:
            crowded |= names
    return crowded


@dataclass(frozen=True)
class _Qubit:
    x90: steps.Pulse
    x180: steps.Pulse | None
    measure: steps.Measure


@dataclass(frozen=True)
class _Cz:
    pulses: Sequence[steps.Pulse]
    rz_turns: dict[int, Value]


def _read_qubit(written: bench.TransmonQubit, request: CircuitRequest) -> _Qubit:
    def drive(pulse: sequence.Pulse) -> steps.Pulse:
        first, *others = request.resolver.pulses(pulse, pulse.location)
        if others or first.frequency_hz is None:
            raise InputError("a qubit is driven by one pulse with a frequency", "Mend this one.", pulse.location)
        return first

    x90, x180 = drive(written.x90), None if written.x180 is None else drive(written.x180)
    if x180 and (x180.channel, x180.frequency_hz) != (x90.channel, x90.frequency_hz):
        raise InputError("`x90` and `x180` must have one channel and one frequency", "Mend them.", written.location)
    if x180 and replace(x180, phase_turns=x90.phase_turns, location=x90.location) == x90:
        raise InputError("`x90` and `x180` are the same pulse", "Calibrate `x180`, or leave it out.", written.location)
    measure = request.resolver.measure(written.measure.model_copy(update={"as_": "measure"}), written.location, {})
    if measure.threshold is None:
        raise InputError("a circuit's `measure` needs a `threshold`", "Add one to it.", written.location)
    return _Qubit(x90, x180, measure)


def _refuse_shared_channels(qubits: Sequence[_Qubit], gates: bench.TransmonGates) -> None:
    """A Z rotation shifts the phase of a whole channel, and so would turn both of its qubits."""
    for (first, one), (second, other) in combinations(enumerate(qubits), 2):
        where, ours, theirs = gates.qubits[second].location, one.measure.pulse, other.measure.pulse
        if one.x90.channel == other.x90.channel:
            cause = f"qubits {first} and {second} share the drive channel '{one.x90.channel}'"
            raise InputError(cause, "Give each its own. Two channels may share an output.", where)
        if (ours.channel, ours.frequency_hz) == (theirs.channel, theirs.frequency_hz):
            cause = f"qubits {first} and {second} are measured on '{ours.channel}' at one frequency"
            raise InputError(cause, "Give each its own `measure`.", where)


def _turns(radians: Number) -> Value:
    if isinstance(radians, Value):
        return radians * (1 / (2 * PI))
    return Value(Fraction(round(radians % tau / tau * _STEPS_PER_TURN) % _STEPS_PER_TURN, _STEPS_PER_TURN))


def _wrapped(turns: Value) -> Value:
    return turns + -(turns.constant // 1)


def _use_of(gate: Native) -> QubitUse | None:
    if gate.gate == "RZ" or (gate.gate in ("RX", "RY") and _turns(gate.amount) == ZERO):
        return None
    if gate.gate in ("Delay", "Barrier"):
        return QubitUse("delay" if gate.gate == "Delay" else "barrier", gate.qubits, location_of(gate.op))
    return QubitUse("pulse", gate.qubits, location_of(gate.op))


class _Scheduler:
    def __init__(
        self, request: CircuitRequest, gates: bench.TransmonGates, tested: set[str], joiner: DelayJoiner
    ) -> None:
        self._channels = request.wiring.channels
        self._tested = tested
        self._qubits = [_read_qubit(qubit, request) for qubit in gates.qubits]
        _refuse_shared_channels(self._qubits, gates)
        self._cz: dict[frozenset[int], _Cz] = {}
        for cz in gates.cz:
            pair = qubit_pair("qubits", cz.qubits, len(gates.qubits), cz.location, request.scope)
            if frozenset(pair) in self._cz:
                raise InputError(f"qubits {pair[0]} and {pair[1]} have a `cz` already", "Keep one.", cz.location)
            turns = {
                q: request.scope.value("rz", text, cz.location, ANGLE) for q, text in zip(pair, cz.rz, strict=True)
            }
            pulses = tuple(
                replace(each, location=gates.location) for each in request.resolver.pulses(cz.pulse, cz.location)
            )
            if any(set(pulses) == set(other.pulses) for other in self._cz.values()):
                cause = f"the `cz` of qubits {pair[0]} and {pair[1]} has the very pulse of another pair"
                raise InputError(cause, "Give each pair its own.", cz.location)
            self._cz[frozenset(pair)] = _Cz(pulses, turns)
        self._skew_ns = max(channel.latency_ns for channel in self._channels.values())
        self._frames = [ZERO] * len(self._qubits)
        """The Z rotations so far add this to each qubit's pulses, besides the `shift_phase` steps."""
        self._describe_point = request.scope.describe_point
        self._joiner = joiner
        self._begin_basic_block()

    def _begin_basic_block(self) -> None:
        self._steps = ChannelSteps()
        self._free: dict[int, Time] = {}
        self._since: dict[int, Time] = {}
        """The last pulse that each qubit waits for ends at this time."""
        self._delayed: dict[int, Delay] = {}
        """Each of these qubits is in a delay that follows a pulse."""
        self._sent: Time | None = None
        """The last result of this basic block went on the trigger network at this time."""
        self._sender = -1

    def shot(self, played: Sequence[Played], location: Location) -> steps.Steps:
        block = self._block(played, location)
        refuse_lengthened_delays(played, _use_of, self._joiner.if_edges)
        return self._joiner.finish(block)

    def _block(self, played: Sequence[Played], location: Location) -> PaddedSteps:
        blocks: list[PaddedSteps] = []
        for item in played:
            if isinstance(item, Native):
                self._gate(item)
                continue
            blocks.append(self._end_basic_block(item.location))
            if isinstance(item, Tries):
                blocks.append(self._joiner.tries(item, *self._inner(item.body, item.location)))
            else:
                blocks.append(self._loop(item) if isinstance(item, Loop) else self._branch(item))
        return self._joiner.join([*blocks, self._end_basic_block(location)])

    def _end_basic_block(self, location: Location) -> PaddedSteps:
        """A basic block lasts until its results have arrived, so any later step may depend on them."""
        arrived = 0 if self._sent is None else plus(self._sent, _FEEDBACK_NS + self._skew_ns)
        block = self._steps.block(location, self._joiner.is_open, 0, arrived)
        self._begin_basic_block()
        return block

    def _inner(self, played: Sequence[Played], location: Location) -> tuple[PaddedSteps, steps.Steps]:
        """The Z rotations of a body or an arm outlast it only if it is played, so it ends by shifting the phases."""
        before = list(self._frames)
        block = self._block(played, location)
        shifts = [_wrapped(after - start) for after, start in zip(self._frames, before, strict=True)]
        self._frames = before
        turned = ((qubit, by) for qubit, by in zip(self._qubits, shifts, strict=True) if by != ZERO)
        return block, tuple(steps.ShiftPhase(qubit.x90.channel, by, location) for qubit, by in turned)

    def _loop(self, loop: Loop) -> PaddedSteps:
        body, shifts = self._inner(loop.body, loop.location)
        return self._joiner.loop(loop, body, closing=shifts)

    def _branch(self, branch: Branch) -> PaddedSteps:
        """A phase shift that only one arm makes takes an instruction of its own."""
        arms, shifts = zip(*(self._inner(arm, branch.location) for arm in (branch.then, branch.otherwise)), strict=True)
        inner = any(isinstance(step, steps.ShiftPhase) for arm in arms for step in steps.walk(arm.body))
        return self._joiner.branch(branch, arms, shifts, MIN_DURATION_NS * (inner or any(shifts)))

    def _gate(self, gate: Native) -> None:
        if gate.gate == "RZ":
            self._turn(gate.qubits[0], _turns(gate.amount))
        elif gate.gate in ("RX", "RY"):
            self._rotate(gate, _QUARTER if gate.gate == "RY" else Fraction(0), _turns(gate.amount))
        elif gate.gate == "CZ":
            self._flux(gate)
        elif gate.gate == "Measure":
            self._measure(gate)
        else:
            self._idle(gate)

    def _idle(self, gate: Native) -> None:
        """A barrier is a delay of no length that need not be exact."""
        delay = Delay(nanoseconds(gate.amount, location_of(gate.op)), location_of(gate.op))
        end = plus(self._ready(gate.qubits), delay.length_ns)
        self._free.update(dict.fromkeys(gate.qubits, end))
        since = None
        if ends := [self._since[qubit] for qubit in gate.qubits if qubit in self._since]:
            self._since.update(dict.fromkeys(gate.qubits, since := reduce(later, ends)))
        if gate.gate == "Delay":
            self._steps.delay(delay, since, end)
            self._delayed.update(dict.fromkeys(gate.qubits if ends else (), delay))

    def _turn(self, qubit: int, turns: Value) -> None:
        self._frames[qubit] = _wrapped(self._frames[qubit] - turns)

    def _rotate(self, gate: Native, axis: Fraction, turns: Value) -> None:
        """Only calibrated pulses are played, so another angle is a Z rotation between two quarter turns."""
        qubit = self._qubits[gate.qubits[0]]
        angle = turns.constant if turns.is_constant else None
        if angle in (_QUARTER, 3 * _QUARTER):
            self._drive(gate, qubit.x90, axis + angle - _QUARTER)
        elif angle == _HALF and qubit.x180:
            self._drive(gate, qubit.x180, axis)
        elif angle != 0:
            self._drive(gate, qubit.x90, axis - _QUARTER)
            self._turn(gate.qubits[0], turns)
            self._drive(gate, qubit.x90, axis + _QUARTER)

    def _drive(self, gate: Native, pulse: steps.Pulse, axis: Fraction) -> None:
        phase = _wrapped(pulse.phase_turns + self._frames[gate.qubits[0]] + axis)
        self._play(gate.qubits, [replace(pulse, phase_turns=phase, location=location_of(gate.op))])

    def _flux(self, gate: Native) -> None:
        if (cz := self._cz.get(frozenset(gate.qubits))) is None:
            name, pair = written_name(gate.op, "this gate"), " and ".join(map(str, gate.qubits))
            pairs = ", ".join("-".join(map(str, sorted(each))) for each in self._cz) or "none"
            cause = f"'{name}' needs a CZ gate on qubits {pair}, which the bench does not couple"
            raise refusal(gate.op, cause, f"Route it over the couplings, {pairs}, or let `transpile: true` do so.")
        self._play(gate.qubits, [replace(pulse, location=location_of(gate.op)) for pulse in cz.pulses])
        for qubit, turns in cz.rz_turns.items():
            self._turn(qubit, turns)

    def _measure(self, gate: Native) -> None:
        like, location = self._qubits[gate.qubits[0]].measure, location_of(gate.op)
        channel = like.pulse.channel
        length = plus(as_time(like.span_ns), self._channels[channel].time_of_flight_ns)
        end = plus(later(self._ready(gate.qubits), self._steps.free.get(channel, 0)), length)
        if gate.result in self._tested:
            closed_for = as_time(like.span_ns - like.delay_ns - like.window_ns)
            if self._sent is not None:
                missing = minus(plus(self._sent, _TRIGGER_SPACING_NS + self._skew_ns), minus(end, closed_for))
                if most(missing) > 0 and self._sender == gate.qubits[0] and self._sender in self._delayed:
                    reason = "the trigger network needs longer between this qubit's measurements"
                    raise too_short(self._delayed[self._sender], missing, reason, self._describe_point)
                end = plus(end, later(missing, 0))
            self._sent, self._sender = minus(end, closed_for), gate.qubits[0]
        measure = replace(like, pulse=replace(like.pulse, location=location), name=gate.result, location=location)
        self._steps.add(channel, measure, plus(end, -length), end)
        self._occupy(gate.qubits, end)

    def _play(self, qubits: Sequence[int], pulses: Sequence[steps.Pulse]) -> None:
        start = self._ready(qubits)
        for pulse in pulses:
            start = later(start, self._steps.free.get(pulse.channel, 0))
        end = plus(start, as_time(pulses[0].duration_ns))
        for pulse in pulses:
            self._steps.add(pulse.channel, pulse, start, end)
        self._occupy(qubits, end)

    def _ready(self, qubits: Sequence[int]) -> Time:
        ready: Time = 0
        for qubit in qubits:
            ready = later(ready, self._free.get(qubit, 0))
        return ready

    def _occupy(self, qubits: Sequence[int], until: Time) -> None:
        for qubit in qubits:
            self._free[qubit] = self._since[qubit] = until
            self._delayed.pop(qubit, None)
