"""Reads what a circuit's pulses do to its qubits, by the bench's calibration."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from qhil.checker.circuit.gates import CZ, Matrix, ms_matrix
from qhil.checker.circuit.steps import TimedStep, at
from qhil.checker.errors import MismatchError
from qhil.model import steps
from qhil.model.circuit import GateCalibration, IonGateCalibration, TransmonGateCalibration
from qhil.model.quantities.values import Value

TONE_TOLERANCE_HZ = 2.0
"""A float holds an optical frequency to a fraction of a hertz."""
HALF_NS = 0.502
_PHASE_GRAIN = 1e-7
_PLAIN_ANGLE = math.pi / 32
"""A pulse whose length is the nearest to a multiple of this counts as that multiple, so long recipes stay sharp."""

ToneWords = tuple[int, int, float, float, int]
"""These are a tone's ion, its place among that ion's two, its hertz, its phase in radians and its nanoseconds."""


@dataclass(slots=True)
class Action:
    """An action is what some pulses that start together do.

    A `turn` is by `angle` about `axis`; a `pair` is `matrix`; a `shift` adds `axis` to the qubit's later axes, as a
    `pair` adds its `shifts`. An ion's shift is for one `tone`. `other` tones are no calibrated gate, and `stray` light
    is meant for another ion.
    """

    kind: Literal["turn", "pair", "shift", "measure", "reset", "other", "stray"]
    qubits: tuple[int, ...]
    event: TimedStep
    end_ns: int
    angle: float = 0.0
    axis: float = 0.0
    matrix: Matrix | None = None
    shifts: tuple[float, ...] = ()
    rounded: bool = False
    """This says whether its angle is only as exact as a nanosecond allows."""
    result: str = ""
    tones: tuple[ToneWords, ...] = ()
    tone: int = 0
    shared: bool = False
    """This says whether its light falls on several ions."""


def grain_of(calibration: GateCalibration) -> float:
    """Return the finest angle that the bench can be asked for, in radians."""
    rates = (
        [drive.rad_per_ns for drive in calibration.drives.values()]
        if isinstance(calibration, IonGateCalibration)
        else []
    )
    return max([_PHASE_GRAIN, *rates])


def read_actions(events: Sequence[TimedStep], calibration: GateCalibration, point: Sequence[int]) -> list[Action]:
    """The actions are in the order in which they start."""
    reader = (
        _Ions(calibration, point) if isinstance(calibration, IonGateCalibration) else _Transmons(calibration, point)
    )
    actions: list[Action] = []
    ordered = sorted(events, key=lambda event: (event.start_ns, event.block_edges))
    for _, together in groupby(ordered, lambda event: (event.start_ns, event.block_edges, id(event.shots))):
        actions += reader.read(list(together))
    return actions


def with_ion_shifts(actions: Sequence[Action]) -> Iterator[Action]:
    """Give one shot's actions on ions without their shifts, each of which is added to its tone's later phases."""
    shifts: dict[tuple[int, int], float] = {}
    for action in actions:
        if action.kind == "shift":
            key = action.qubits[0], action.tone
            shifts[key] = (shifts.get(key, 0.0) + action.axis) % math.tau
        elif shifts and action.tones:
            tones = tuple((i, k, hertz, phase + shifts.get((i, k), 0.0), ns) for i, k, hertz, phase, ns in action.tones)
            axes = {ion: phase for ion, _, _, phase, _ in tones}
            if any(phase != axes[ion] for ion, _, _, phase, _ in tones):
                yield replace(action, kind="other", matrix=None, tones=tones)
            else:
                matrix = ms_matrix(action.angle, *axes.values()) if action.kind == "pair" else None
                yield replace(action, axis=axes[action.qubits[0]], matrix=matrix, tones=tones)
        else:
            yield action


def _unknown(event: TimedStep) -> MismatchError:
    channel = (event.step.pulse if isinstance(event.step, steps.Measure) else event.step).channel
    return MismatchError(f"what '{channel}' plays here is none of the bench's calibrated gates", event.step.location)


def _same_form(pulse: steps.Pulse, like: steps.Pulse) -> bool:
    return pulse.channel == like.channel and pulse.amplitude == like.amplitude and pulse.envelope == like.envelope


def _same_but_phase(pulse: steps.Pulse, like: steps.Pulse) -> bool:
    return _same_form(pulse, like) and (pulse.duration_ns, pulse.frequency_hz) == (like.duration_ns, like.frequency_hz)


def _find(events: Sequence[TimedStep], wanted: Sequence[steps.Pulse]) -> list[TimedStep]:
    """Return the events that play all the wanted pulses, or none if any is missing."""
    found = [
        event
        for event in events
        if isinstance(pulse := event.step, steps.Pulse)
        and any(_same_but_phase(pulse, like) and pulse.phase_turns == like.phase_turns for like in wanted)
    ]
    return found if len(found) == len(wanted) else []


def _without(events: Sequence[TimedStep], found: Sequence[TimedStep]) -> list[TimedStep]:
    return [event for event in events if not any(event is each for each in found)]


def _radians(turns: Value, point: Sequence[int]) -> float:
    return math.tau * (float(turns.at(point) % 1) if turns.shape else float(turns.constant))


class _Transmons:
    def __init__(self, calibration: TransmonGateCalibration, point: Sequence[int]) -> None:
        self._qubits = calibration.qubits
        self._point = point
        self._driven = {qubit.x90.channel: number for number, qubit in enumerate(calibration.qubits)}
        self._cz = sorted(calibration.cz, key=lambda cz: -len(cz.pulses))

    def read(self, events: list[TimedStep]) -> Iterator[Action]:
        flux: list[TimedStep] = []
        for event in events:
            if (action := self._alone(event)) is None:
                flux.append(event)
            else:
                yield action
        for cz in self._cz if flux else ():
            if found := _find(flux, cz.pulses):
                # The pulse lacks its `rz`. Later pulses make up for that, and so their axes are read that much further.
                shifts = tuple(_radians(turns, self._point) for turns in cz.rz_turns)
                yield Action("pair", cz.qubits, found[0], found[0].end_ns, matrix=CZ, shifts=shifts)
                flux = _without(flux, found)
        if flux:
            raise _unknown(flux[0])

    def _alone(self, event: TimedStep) -> Action | None:
        step, end_ns = event.step, event.end_ns
        if isinstance(step, steps.Measure):
            for number, (_, _, like) in enumerate(self._qubits):
                pulse = replace(step.pulse, location=like.pulse.location)
                if replace(step, pulse=pulse, name=like.name, location=like.location) == like:
                    kind: Literal["reset", "measure"] = "reset" if step.name.startswith("reset.") else "measure"
                    return Action(kind, (number,), event, end_ns, result=step.name)
        elif (qubit := self._driven.get(step.channel)) is not None:
            if isinstance(step, steps.ShiftPhase):
                return Action("shift", (qubit,), event, end_ns, axis=_radians(step.by_turns, self._point))
            for pulse_like, angle in zip(self._qubits[qubit][:2], (math.pi / 2, math.pi), strict=True):
                if isinstance(step, steps.Pulse) and pulse_like is not None and _same_but_phase(step, pulse_like):
                    axis = _radians(step.phase_turns, self._point) - _radians(pulse_like.phase_turns, self._point)
                    return Action("turn", (qubit,), event, end_ns, angle, axis)
        return None


class _Ions:
    def __init__(self, calibration: IonGateCalibration, point: Sequence[int]) -> None:
        self._calibration = calibration
        self._point = point
        self._lit: dict[str, set[int]] = defaultdict(set)
        self._tones: dict[str, tuple[int, int]] = {}
        for number, ion in enumerate(calibration.qubits):
            self._tones |= {tone.channel: (number, place) for place, tone in enumerate(ion.tones)}
            for channel in (ion.counter, *(pulse.channel for pulse in (*ion.reset, *ion.detect))):
                self._lit[channel].add(number)

    def read(self, events: list[TimedStep]) -> list[Action]:
        if shifts := [event for event in events if isinstance(event.step, steps.ShiftPhase)]:
            return [*map(self._shift, shifts), *self.read(_without(events, shifts))]
        lights = {number for event in events for number in self._lit.get(getattr(event.step, "channel", ""), ())}
        actions, used = self._light(events, sorted(lights)) if lights else ([], [])
        tones = sorted(map(self._tone, _without(events, used) if used else events), key=lambda each: each[0])
        return [*self._gates(tones), *actions] if tones else actions

    def _shift(self, event: TimedStep) -> Action:
        assert isinstance(event.step, steps.ShiftPhase)
        if event.step.channel not in self._tones:
            raise _unknown(event)
        ion, place = self._tones[event.step.channel]
        return Action("shift", (ion,), event, event.end_ns, axis=_radians(event.step.by_turns, self._point), tone=place)

    def _light(self, events: list[TimedStep], ions: Sequence[int]) -> tuple[list[Action], list[TimedStep]]:
        actions: list[Action] = []
        used: list[TimedStep] = []
        for number in ions:
            ion = self._calibration.qubits[number]
            own = [event for event in events if number in self._lit.get(getattr(event.step, "channel", ""), ())]
            shared = [event for event in own if len(self._lit[getattr(event.step, "channel", "")]) > 1]
            found, kind, result = _find(own, ion.reset), "reset", ""
            for event in own:
                if isinstance(count := event.step, steps.Count) and count.channel == ion.counter:
                    beams = _find(own, [replace(beam, duration_ns=count.duration_ns) for beam in ion.detect])
                    if not beams:
                        raise MismatchError(f"ion {number} is counted without its `detect` light", count.location)
                    found, kind, result = [event, *beams], "measure", count.name
            used += found
            if found or shared:
                first = (found or shared)[0]
                action = Action("stray", (number,), first, first.end_ns, result=result, shared=bool(shared))
                actions.append(replace(action, kind=kind) if found else action)  # type: ignore[arg-type]
        return actions, used

    def _tone(self, event: TimedStep) -> tuple[ToneWords, TimedStep]:
        pulse = event.step
        if not isinstance(pulse, steps.Pulse) or pulse.frequency_hz is None or pulse.channel not in self._tones:
            raise _unknown(event)
        ion, place = self._tones[pulse.channel]
        if not _same_form(pulse, self._calibration.qubits[ion].tones[place]):
            raise _unknown(event)
        hertz, phase = float(at(pulse.frequency_hz, self._point)), _radians(pulse.phase_turns, self._point)
        return (ion, place, hertz, phase, event.end_ns - event.start_ns), event

    def _gates(self, tones: list[tuple[ToneWords, TimedStep]]) -> Iterator[Action]:
        """A lone tone turns its ion. Two tones on each of two ions make an MS gate."""
        words, event = tuple(each for each, _ in tones), tones[0][1]
        ions = tuple(dict.fromkeys(ion for ion, *_ in words))
        lengths = {length_ns for *_, length_ns in words}
        action = Action("other", ions, event, event.start_ns + max(lengths), tones=words)
        drive = self._calibration.drives.get(ions)
        asked = [(ion, *tone) for ion in ions for tone in enumerate(drive.tones_hz)] if drive else []
        axes = {ion: phase for ion, _, _, phase, _ in words}
        calibrated = len(asked) == len(words) and all(
            (ion, place, phase) == (wanted[0], wanted[1], axes[ion]) and abs(hertz - wanted[2]) <= TONE_TOLERANCE_HZ
            for (ion, place, hertz, phase, _), wanted in zip(words, asked, strict=True)
        )
        if drive and calibrated and len(lengths) == 1:
            angle = max(lengths) * drive.rad_per_ns
            plain = round(angle / _PLAIN_ANGLE) * _PLAIN_ANGLE
            action.rounded = abs(angle - plain) > HALF_NS * drive.rad_per_ns
            action.kind, action.angle, action.axis = "turn", angle if action.rounded else plain, axes[ions[0]]
            if len(ions) == 2:
                action.kind, action.matrix = "pair", ms_matrix(action.angle, *axes.values())
        yield action
