"""Holds the actions of one shot to the gates that the circuit asks of it.

Nothing says which pulse belongs to which gate. Each gate's inverse goes into the residual, and pulses follow it until
the residual is nothing again, or a Z rotation of each qubit. So rounding never builds up, and the work is
linear in the gates.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from qhil.checker.circuit.gates import FLIP, STILL, Turn, after, turn, undoing
from qhil.checker.circuit.pulses import HALF_NS, TONE_TOLERANCE_HZ, Action, grain_of, with_ion_shifts
from qhil.checker.circuit.residual import Residual
from qhil.checker.circuit.source import ReachedStatement, is_named, qubits_of
from qhil.checker.errors import MismatchError
from qhil.model import circuit_source as source
from qhil.model.circuit import GateCalibration, IonGateCalibration
from qhil.support.errors import Location

_MOST_ENTANGLED = 10
_NEGLIGIBLE_GRAINS = 1.25
"""A gate that is smaller than this may play nothing."""
_OWED_DECAY = 0.95
_IDLE = ("Delay", "Barrier")
_NOT_UNITARY = (*_IDLE, "Reset", "gphase")

_Queued = tuple[Action, Turn]


class DelayLeeway(NamedTuple):
    """This says what may lengthen a delay in this circuit.

    A loop or an `if` waits for every qubit, as a barrier does. If all delays and `if`s act on a `lone_qubit`, the
    others can hold it up only by their pulses.
    """

    several_qubits: bool
    lone_qubit: int | None


class _DiffersError(Exception):
    """The statement in hand is not what the pulses make."""


@dataclass
class _Silence:
    """A silence is the statements on one qubit between two that surely play a pulse.

    `ends_ns` has the sum of its delays up to each one. It is `loose` if another qubit or a barrier has a say in it.
    """

    ends_ns: set[int] = field(default_factory=set)
    total_ns: int = 0
    loose: bool = False


def _nanoseconds(seconds: float) -> int:
    return math.floor(seconds * 1e9 + 0.501)


def _start_ns(action: Action) -> int:
    return action.event.start_ns


class Matcher:
    """`high` gives the shot's results, and `where` says which shot it is.

    In a circuit that `has_tones` of its own, no Z rotation may be left over, since those are played as written.
    """

    def __init__(
        self, calibration: GateCalibration, high: Mapping[str, bool], leeway: DelayLeeway, where: str, has_tones: bool
    ) -> None:
        self._has_tones = has_tones
        self._calibration = calibration
        self._has_ions = isinstance(calibration, IonGateCalibration)
        self._grain = grain_of(calibration)
        self._high = high
        self._leeway = leeway
        self._others_starts_ns: list[int] = []
        self._others_until_ns = [0]
        """Entry n is the time by which the first n pulses on other qubits than the lone one have ended."""
        self._skipped: dict[int, list[Action]] = defaultdict(list)
        """This has each qubit's pulses that only other shots play, in order."""
        self._where = where
        self._residual = Residual()
        self._queues: dict[int, deque[_Queued]] = defaultdict(deque)
        self._last: dict[int, Action] = {}
        self._ready_ns: dict[int, int] = defaultdict(int)
        self._tolerance = 0.0
        self._owed: dict[int, float] = defaultdict(float)
        """This is what was overlooked on each qubit beyond rounding.

        It may be a tiny gate whose pulses are still to come.
        """
        self._moved: set[int] = set()
        self._known: dict[int, bool | None] = defaultdict(bool)
        """This has each qubit's state, where it is surely 0 or 1."""
        self._spare_resets: Counter[tuple[int, int]] = Counter()
        """For each qubit and number of its measurements so far, this counts the resets asked for less those played."""
        self._measured: Counter[int] = Counter()

    def gate_by_gate(
        self, asked: Sequence[ReachedStatement], actions: Sequence[Action], skipped: Sequence[Action], end_ns: int
    ) -> None:
        self._queue(asked, actions)
        if (lone := self._leeway.lone_qubit) is not None:
            others = sorted((action for action in actions if action.qubits != (lone,)), key=_start_ns)
            self._others_starts_ns = list(map(_start_ns, others))
            self._others_until_ns = list(accumulate((action.end_ns for action in others), max, initial=0))
        for action in sorted(skipped, key=_start_ns):
            for qubit in action.qubits if action.kind not in ("shift", "stray") else ():
                self._skipped[qubit].append(action)
        silences = self._silences(asked) if any(is_named(each, "Delay") for each in asked) else {}
        for place, each in enumerate(asked):
            try:
                if is_named(each, *_IDLE):
                    self._idle(each, silences.get(place))
                elif self._ask(each):
                    self._settle(qubits_of(each.statement))
            except _DiffersError:
                raise self._mismatch(each) from None
        for qubit, queue in self._queues.items():
            while queue:
                location = queue[0][0].event.step.location
                try:
                    self._skip(qubit)
                except _DiffersError:
                    raise self._error(f"qubit {qubit} gets pulses that the circuit lacks", location) from None
        if max(self._ready_ns.values(), default=0) > end_ns and not any(action.shared for action in actions):
            raise self._error("the shot ends before the circuit's last delay does", asked[-1].statement.location)

    def is_equal_as_a_whole(
        self, asked: Sequence[ReachedStatement], actions: Sequence[Action], coarsest: float
    ) -> bool:
        """Return whether the unitaries agree at each measurement and at the end, within all the rounding."""
        self._queue(asked, actions)
        try:
            for each in asked:
                tolerance = self._tolerance
                if isinstance(each.statement, source.Measure) or is_named(each, "Reset"):
                    self._drain(qubits_of(each.statement)[0])
                    tolerance = self._tolerance
                self._ask(each)
                self._tolerance += tolerance
            for qubit in {*self._queues, *self._residual.turns, *self._residual.entangled}:
                self._drain(qubit)
        except _DiffersError:
            return False
        return not any(self._queues.values()) and self._tolerance <= coarsest

    def _drain(self, qubit: int) -> None:
        while (head := self._head(qubit)) and head.kind in ("turn", "pair"):
            self._play(qubit)
        self._residual.split_off(qubit, self._tolerance)
        if qubit in self._residual.entangled or self._distance(self._residual.turns[qubit]) > self._tolerance:
            raise _DiffersError

    def _error(self, cause: str, location: Location) -> MismatchError:
        return MismatchError(cause + self._where, location)

    def _mismatch(self, asked: ReachedStatement) -> MismatchError:
        statement, qubits = asked.statement, qubits_of(asked.statement)
        on = f"qubit{'s' * (len(qubits) > 1)} {', '.join(map(str, qubits))}"
        name = statement.name if isinstance(statement, source.Gate) else type(statement).__name__
        what = {"Tones": "protocol", "Measure": "measurement"}.get(name, name.lower() if name in _NOT_UNITARY else name)
        return self._error(f"the pulses on {on} do not make this {what}", statement.location)

    def _queue(self, asked: Sequence[ReachedStatement], actions: Sequence[Action]) -> None:
        shifts: dict[int, float] = defaultdict(float)
        latest: dict[int, Action] = {}
        measured: Counter[int] = Counter()
        for action in with_ion_shifts(actions) if self._has_ions else actions:
            first, location = action.qubits[0], action.event.step.location
            if action.kind == "shift":
                shifts[first] = (shifts[first] + action.axis) % math.tau
                continue
            for qubit, shift in zip(action.qubits, action.shifts, strict=False):
                shifts[qubit] = (shifts[qubit] + shift) % math.tau
            queued = action, turn(action.angle, action.axis + shifts[first]) if action.kind == "turn" else STILL
            for qubit in action.qubits:
                before, latest[qubit] = latest.get(qubit), action
                if action.kind == "stray" or (before is None and self._has_ions and action.kind == "reset"):
                    continue
                if before is None and self._has_ions:
                    raise self._error(f"ion {qubit} is not reset as the shot begins", location)
                if before is not None and before.kind == "stray":
                    raise self._error(f"light for another ion falls on ion {qubit} before this", location)
                if before is not None and before.end_ns > action.event.start_ns and before.kind != "other":
                    raise self._error(f"two gates on qubit {qubit} overlap", location)
                self._queues[qubit].append(queued)
                measured[qubit] += action.kind == "measure"
                if action.kind == "reset":
                    self._spare_resets[qubit, measured[qubit]] -= 1
        measured.clear()
        for each in asked:
            if isinstance(each.statement, source.Measure):
                measured[each.statement.qubit] += 1
            elif is_named(each, "Reset"):
                (qubit,) = qubits_of(each.statement)
                self._spare_resets[qubit, measured[qubit]] += 1

    def _ask(self, asked: ReachedStatement) -> bool:
        """Return whether pulses may be needed to clear the residual."""
        statement, self._tolerance = asked.statement, self._grain * _NEGLIGIBLE_GRAINS
        if isinstance(statement, source.Measure):
            self._measure(statement.qubit, asked)
        elif isinstance(statement, source.Tones):
            self._tones(statement, asked.numbers)
        elif statement.name == "Reset":
            self._reset(statement.qubits[0])
            return True
        elif statement.name != "gphase":
            inverse, inverse_turn = undoing(statement, asked.numbers)
            self._residual.ask(inverse, inverse_turn, statement.qubits)
            self._tolerance = self._allowance(asked.numbers, len(statement.qubits))
            if inverse_turn is None or inverse_turn[1]:
                self._known.update(dict.fromkeys(statement.qubits))
            return True
        return False

    def _allowance(self, angles: Sequence[float], qubits: int) -> float:
        """An angle reaches one pulse of a gate on one qubit, and up to three of a gate on two."""
        grains = _NEGLIGIBLE_GRAINS + len(angles) * (1 if qubits == 1 else 3)
        return grains * self._grain + 1e-15 * sum(map(abs, angles))

    def _head(self, qubit: int) -> Action | None:
        return self._queues[qubit][0][0] if self._queues[qubit] else None

    def _pop(self, action: Action) -> None:
        for qubit in action.qubits:
            self._queues[qubit].popleft()
            self._last[qubit] = action
            if not action.shared:  # Shared light waits for the end of the circuit, and nothing waits for it.
                self._ready_ns[qubit] = action.end_ns
            if qubit not in self._moved:
                self._moved.add(qubit)
                self._tolerance += self._owed[qubit]
        self._tolerance += action.rounded * self._grain

    def _play(self, qubit: int) -> Sequence[int]:
        """Play the qubit's next gate, or else the earliest that it waits for. Return the qubits of that gate."""
        while True:
            if not self._queues[qubit]:
                raise _DiffersError
            action, its_turn = self._queues[qubit][0]
            waits_for = [other for other in action.qubits if self._queues[other][0][0] is not action]
            if not waits_for:
                break
            qubit = waits_for[0]
        if action.kind == "turn":
            self._residual.turns[qubit] = after(its_turn, self._residual.turns[qubit])
        elif action.matrix is not None and len(self._residual.entangled) < _MOST_ENTANGLED:
            self._residual.play_pair(action.matrix, action.qubits)
        elif action.kind != "other" or action.end_ns > action.event.start_ns:
            raise _DiffersError
        self._pop(action)
        return action.qubits

    def _distance(self, of: Turn) -> float:
        return 2 * math.hypot(abs(of[1]), of[0].imag * self._has_tones)

    def _settle(self, qubits: Iterable[int]) -> None:
        """Play pulses until the residual is clear. A qubit that is not yet clear has pulses of this gate left."""
        residual, unclear = self._residual, dict.fromkeys(qubits)
        changed: Sequence[int] = list(unclear)
        while True:
            if residual.entangled:
                self._split(changed)
            unclear = {qubit: None for qubit in unclear if qubit in residual.entangled or not self._clear(qubit)}
            if not unclear:
                return
            for qubit in unclear:
                while (head := self._head(qubit)) and head.kind == "turn":
                    self._play(qubit)
            heads = [(head.event.start_ns if (head := self._head(qubit)) else -1, qubit) for qubit in unclear]
            while len(changed := self._play(min(heads)[1])) == 1:
                unclear[changed[0]] = None
            unclear.update(dict.fromkeys(changed))

    def _split(self, qubits: Sequence[int]) -> None:
        for qubit in qubits:
            error = self._residual.split_off(qubit, self._tolerance)
            self._overlook(qubit, error)
            self._tolerance += error
        if len(self._residual.entangled) == 1:
            self._residual.split_off(self._residual.entangled[0], self._tolerance)

    def _clear(self, qubit: int) -> bool:
        """Play a lone qubit's turns until it is clear, and then those that bring it closer still."""
        turns, queue = self._residual.turns, self._queues[qubit]
        distance = self._distance(turns[qubit])
        while queue and queue[0][0].kind == "turn":
            turned = after(queue[0][1], turns[qubit])
            nearer = self._distance(turned)
            if distance <= self._tolerance and nearer >= distance - self._grain / 4:
                break
            turns[qubit], distance = turned, nearer
            self._pop(queue[0][0])
        if distance > self._tolerance:
            return False
        turns[qubit] = STILL if self._has_tones else (turns[qubit][0] / abs(turns[qubit][0]), 0)
        if qubit in self._moved:
            self._moved.remove(qubit)
            self._owed[qubit] *= _OWED_DECAY
        self._overlook(qubit, distance)
        return True

    def _overlook(self, qubit: int, error: float) -> None:
        if error > self._grain:
            self._owed[qubit] += 1.5 * error

    def _skip(self, qubit: int) -> None:
        """Pass over some pulses that together do nothing."""
        self._tolerance = self._grain * _NEGLIGIBLE_GRAINS
        self._settle({qubit, *self._play(qubit)})

    def _reach(self, qubit: int, kind: str) -> Action:
        while (head := self._head(qubit)) is None or head.kind != kind:
            self._skip(qubit)
        self._pop(head)
        return head

    def _measure(self, qubit: int, asked: ReachedStatement) -> None:
        action = self._reach(qubit, "measure")
        if action.result != asked.result:
            raise _DiffersError
        if isinstance(self._calibration, IonGateCalibration):
            (seconds,) = asked.numbers or (self._calibration.detection_s,)
            if abs(action.end_ns - action.event.start_ns - seconds * 1e9) > HALF_NS:
                raise _DiffersError
        self._measured[qubit] += 1
        self._known[qubit] = None if self._has_ions else self._high[asked.result]

    def _reset(self, qubit: int) -> None:
        """A transmon is measured unless its state is known, and must then be flipped if it is in 1."""
        state, key = self._known[qubit], (qubit, self._measured[qubit])
        if self._spare_resets[key] > 0:
            self._spare_resets[key] -= 1
        else:
            state = self._high.get(self._reach(qubit, "reset").result, False)
        if state is None:
            raise _DiffersError
        self._residual.turns[qubit] = after(self._residual.turns[qubit], FLIP if state else STILL)
        self._known[qubit] = False

    def _tones(self, statement: source.Tones, durations: Sequence[float]) -> None:
        """A protocol of the `ion` dialect gives its tones outright, so those are compared and not what they do."""
        assert isinstance(self._calibration, IonGateCalibration)
        raman_hz = self._calibration.raman_hz
        timed = zip(statement.tones, durations, strict=True)
        wanted = sorted((each for each in timed if _nanoseconds(each[1])), key=lambda each: each[0][:2])

        def is_asked(action: Action) -> bool:
            played = [words for words in action.tones if words[-1]]
            return len(played) == len(wanted) and all(
                (ion, place) == tone[:2]
                and abs(hertz - (tone.light_hz - raman_hz)) <= TONE_TOLERANCE_HZ
                and abs(math.remainder(phase - tone.phase, math.tau)) <= 1e-8
                and abs(length_ns - seconds * 1e9) <= HALF_NS
                for (ion, place, hertz, phase, length_ns), (tone, seconds) in zip(played, wanted, strict=True)
            )

        if not wanted:
            return
        while (head := self._head(wanted[0][0].qubit)) is None or not is_asked(head):
            self._skip(wanted[0][0].qubit)
        for qubit in head.qubits:
            while self._head(qubit) is not head:
                self._skip(qubit)
            self._known[qubit] = None
        self._pop(head)

    def _silences(self, asked: Sequence[ReachedStatement]) -> dict[int, tuple[_Silence, int]]:
        """Map the place of each delay on one qubit to its silence, and to the time in that before it."""
        current: dict[int, _Silence] = defaultdict(_Silence)
        found: dict[int, tuple[_Silence, int]] = {}
        for place, each in enumerate(asked):
            qubits = qubits_of(each.statement)
            loose = len(qubits) > 1 or is_named(each, "Barrier")
            for qubit in qubits:
                silence = current[qubit]
                silence.loose |= loose
                if is_named(each, "Delay"):
                    found[place] = silence, silence.total_ns
                    silence.total_ns += _nanoseconds(each.numbers[0])
                    silence.ends_ns.add(silence.total_ns)
                elif not loose and not self._may_be_silent(each):
                    del current[qubit]
                elif loose and not is_named(each, "Barrier") and not self._may_be_silent(each):
                    current[qubit] = _Silence(loose=True)
        return found

    def _may_be_silent(self, asked: ReachedStatement) -> bool:
        statement = asked.statement
        if not isinstance(statement, source.Gate):
            return isinstance(statement, source.Tones) and not any(map(_nanoseconds, asked.numbers))
        if statement.name == "Reset":
            return True
        inverse, inverse_turn = undoing(statement, asked.numbers)
        distance = 2 * abs(1 - inverse.diagonal() / (inverse[0, 0] or 1)).max()
        return bool((distance if inverse_turn is None else self._distance(inverse_turn)) <= 20 * self._grain)

    def _idle(self, asked: ReachedStatement, silence: tuple[_Silence, int] | None) -> None:
        """A barrier is a delay of no length. Either begins once all its qubits are free."""
        qubits, length_ns = qubits_of(asked.statement), sum(map(_nanoseconds, asked.numbers))
        while True:
            until_ns = max(self._ready_ns[qubit] for qubit in qubits) + length_ns
            early = [qubit for qubit in qubits if (head := self._head(qubit)) and head.event.start_ns < until_ns]
            if not early and (silence is None or self._is_exact(qubits[0], *silence, length_ns)):
                break
            self._skip((early or qubits)[0])
        self._ready_ns.update(dict.fromkeys(qubits, until_ns))

    def _is_exact(self, qubit: int, silence: _Silence, before_ns: int, length_ns: int) -> bool:
        last, head = self._last.get(qubit), self._head(qubit)
        if last is None or head is None or silence.loose:
            silence.loose = True
            return True
        if before_ns + head.event.start_ns - self._ready_ns[qubit] in silence.ends_ns:
            return True
        if gaps_ns := self._gaps_around_skipped(qubit, last, head):
            # The delays in a row that this one belongs to must fill one of those gaps.
            starts_ns = (each for each in (0, *silence.ends_ns) if each <= before_ns)
            ends_ns = {start_ns + gap_ns for start_ns in starts_ns for gap_ns in gaps_ns} & silence.ends_ns
            if max(ends_ns, default=-1) >= before_ns + length_ns:
                return True
        # Transmons share their readout's line and the trigger network, and ions may share their light.
        takes_turns = head.shared or (not self._has_ions and head.kind in ("measure", "reset"))
        others_until_ns = self._others_until_ns[bisect_left(self._others_starts_ns, head.end_ns)]
        others_play = qubit != self._leeway.lone_qubit or others_until_ns > last.event.start_ns
        waits_at_edge = others_play and last.event.block_edges != head.event.block_edges
        silence.loose = max(len(last.qubits), len(head.qubits)) > 1 or (
            self._leeway.several_qubits and (takes_turns or waits_at_edge)
        )
        return silence.loose

    def _gaps_around_skipped(self, qubit: int, last: Action, head: Action) -> set[int]:
        """Return the gaps that skipped gates leave between two pulses. The other arm of a pulse's own `if` is none."""
        skipped, gaps_ns, since_ns = self._skipped[qubit], set(), last.end_ns
        first, end = (bisect_left(skipped, ns, key=_start_ns) for ns in (last.end_ns, head.event.start_ns))
        for action in skipped[first:end]:
            if action.event.feedback not in (last.event.feedback, head.event.feedback):
                gaps_ns.add(action.event.start_ns - since_ns)
                since_ns = max(since_ns, action.end_ns)
        return gaps_ns and gaps_ns | {head.event.start_ns - since_ns}
