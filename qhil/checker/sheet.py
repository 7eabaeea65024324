"""Reads one shot's pulses back from a trace that the comparison has passed.

The comparison has shown that the trace changes where the steps say, so the steps tell one pulse from the next. Every
amplitude, frequency and phase here is the trace's, with one exception. A stored result's plugin shape is unknown, and
without it samples cannot be split into a shape and an amplitude and a phase, so those two are the ones asked for.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.sheet import HeldSignal, Lane, PlayedPulse, PlayedShot, Span, sample_times_ns
from qhil.artefacts.trace import MARK, OUTPUT, PROGRAMMING, SLACK, TRIGGER, Events, Source, Waves
from qhil.checker import rows
from qhil.checker.rows import AskedRows
from qhil.checker.timeline import Timeline
from qhil.checker.walk import Outcomes, Points, walk_shot
from qhil.model import steps
from qhil.model.bench_state import Held
from qhil.model.quantities.values import ZERO, Value, round_half_up
from qhil.model.shapes.protocol import Samples
from qhil.targets.outputs import unused_outputs

_ONE_UPDATE_GAP_NS = 64
"""SPI transfers that are no further apart than this are shown as one update."""


@dataclass(frozen=True)
class Shot:
    """This is a batch's first shot at one point.

    `asked` is timed from its beginning, and that from the batch's `START`.
    """

    timeline: Timeline
    points: Points
    asked: AskedRows
    begin_ns: int
    length_ns: int

    @staticmethod
    def at(timeline: Timeline, place: int, outcomes: Outcomes) -> Shot:
        places = np.array([place])
        points = Points(timeline.indices(places), places)
        asked, lengths = walk_shot(timeline.numbered, points, outcomes, timing=timeline.batch.timing)
        return Shot(timeline, points, rows.in_time_order(asked), timeline.begin_ns(place), int(lengths[0]))

    def number(self, value: Value) -> float:
        return float(np.ravel(self.points.real(value))[0])

    def envelope(self, number: int) -> Samples | None:
        """Return a pulse's samples, a single one if it is flat, or None if its shape is unknown."""
        if number < 0:
            return np.ones(1, np.complex128) if number == rows.FLAT else None
        return self.timeline.numbered.envelopes.outline(number, self.points.point(0))

    @property
    def span_ns(self) -> range:
        """The trace can hold something of this shot, its set-up included, only at these times."""
        timing, latency_ns = self.timeline.batch.timing, max(c.latency_ns for c in self.timeline.numbered.channels)
        before_ns = timing.setup_ns if self.points.places[0] else timing.lead_ns
        return range(self.begin_ns - before_ns - latency_ns, self.begin_ns + self.length_ns + latency_ns + 1)


def recover(title: str, shot: Shot, events: Events, sources: Sequence[Source], waves: Waves) -> PlayedShot:
    """`events` are timed from the shot's beginning. They hold each source's last row before the shot, too."""
    numbered = shot.timeline.numbered
    lanes, pulses = [], []
    for number, rest in enumerate(numbered.rests[: len(numbered.scan.channels)]):
        channel, offset = rest.channel, shot.number(rest.offset)
        lanes.append(Lane(channel.name, str(channel.output or channel.input), shot.number(channel.offset or ZERO)))
        for index, source in enumerate(sources):
            if source.channel == channel.name and source.output is not None:
                own = events[(events["source"] == index) & (events["kind"] == OUTPUT)]
                asked = shot.asked[(shot.asked["channel"] == number) & (shot.asked["kind"] == rows.PULSE)]
                played = _Output(source, own, waves, offset).pulses(asked, shot)
                pulses += _merged(played, asked["joint"] == rows.JOINED)
    held = list(_held(shot))
    for each in held:
        if all(lane.name != each.channel for lane in lanes):
            port = str(numbered.scan.wiring.channels[each.channel].output)
            lanes.append(Lane(each.channel, port, 1.0 if each.amplitude is None else each.amplitude))
    spans = [*_windows(shot), *_marks(shot, events, sources)]
    for link in numbered.scan.links:
        lanes.append(Lane(f"trigger to {link.target.instrument}", str(link.source)))
        own = events[np.isin(events["source"], [n for n, s in enumerate(sources) if s.output == str(link.source)])]
        edges = own[(own["kind"] == OUTPUT) & (own["time_ns"] >= shot.span_ns.start - shot.begin_ns)]
        spans += [
            Span(lanes[-1].name, "trigger", int(rise["time_ns"]), int(fall["time_ns"] - rise["time_ns"]))
            for rise, fall in pairwise(edges)
            if rise["level"] and rise["time_ns"] <= 0
        ][-1:]
    slack = events[(events["kind"] == MARK) & (events["tag"] == SLACK) & (events["time_ns"] <= shot.length_ns)]
    return PlayedShot(
        title,
        shot.length_ns,
        lanes,
        sorted(pulses, key=lambda pulse: pulse.start_ns),
        sorted(spans, key=lambda span: span.start_ns),
        [(int(row["time_ns"]), int(row["level"].real)) for row in slack],
        held,
    )


def _held(shot: Shot) -> Iterator[HeldSignal]:
    """The comparison has held the trace to these, within the rounding that they are given here."""
    numbered = shot.timeline.numbered
    for output in numbered.outputs + unused_outputs(numbered.scan):
        named, step = {channel.name: channel for channel in output.named}, output.connector.amplitude_step

        def rounded(amplitude: Fraction | float, step: Fraction = step) -> float:
            return float(amplitude if step == 1 else round_half_up(Fraction(amplitude) / step) * step)

        for channel in output.channels:
            held = output.standing_of(channel)
            if channel.name in named:
                held = Held(Fraction(shot.number(named[channel.name].offset or ZERO)))
            elif output.in_batch == Held():
                continue
            if held.level:
                yield HeldSignal(channel.name, None if output.connector.kind == "digital" else rounded(held.level))
            for tone in held.tones:
                yield HeldSignal(channel.name, rounded(tone.amplitude), float(tone.frequency_hz))


class _Output:
    def __init__(self, source: Source, events: Events, waves: Waves, offset: float) -> None:
        self._source, self._events, self._waves, self._offset = source, events, waves, offset
        self._times_ns = np.ascontiguousarray(events["time_ns"])

    def pulses(self, asked: AskedRows, shot: Shot) -> list[PlayedPulse]:
        """A long shot plays a few pulses again and again, so each different one is read back once."""
        numbered, known, played = shot.timeline.numbered, dict[bytes, PlayedPulse](), []
        shapes = {number: shot.envelope(number) for number in np.unique(asked["envelope"]).tolist()}
        starts_ns = (asked["time_ns"] - asked["origin_ns"]).tolist()
        for place, (key, start_ns) in enumerate(zip(self._keys(asked), starts_ns, strict=True)):
            if key not in known:
                row = asked[place]
                known[key] = self._pulse(row, numbered.steps[row["step"]], shapes[row["envelope"]])
            played.append(replace(known[key], start_ns=start_ns))
        return played

    def _keys(self, asked: AskedRows) -> Iterator[bytes]:
        """Give all that `_pulse` reads of each pulse and of the trace during it, timed from the pulse's start."""
        firsts = np.searchsorted(self._times_ns, asked["time_ns"], side="right").clip(1) - 1
        counts = np.searchsorted(self._times_ns, asked["end_ns"]) - firsts
        ends = np.cumsum(counts)
        which = np.repeat(np.arange(len(asked)), counts)
        events, start_ns = (
            self._events[np.arange(len(which)) + (firsts + counts - ends)[which]],
            asked["time_ns"][which],
        )
        has_wave = (events["wave_i"] >= 0) | (events["wave_q"] >= 0)
        traced = np.column_stack(
            [
                (events["time_ns"] - start_ns).clip(0),
                (events["wave_start_ns"] - start_ns) * has_wave,
                np.round(self._turns(events, asked["origin_ns"][which]) % 1, 9),
                events["level"].real,
                events["level"].imag,
                *(events[name] for name in ("gain_i", "gain_q", "wave_i", "wave_q", "frequency_hz")),
            ]
        )
        wanted = np.column_stack(
            [
                asked["end_ns"] - asked["time_ns"],
                *(asked[name] for name in ("step", "envelope", "amplitude", "phase_turns")),
            ]
        )
        for row, first, end in zip(wanted, (ends - counts).tolist(), ends.tolist(), strict=True):
            yield row.tobytes() + traced[first:end].tobytes()

    def _turns(self, events: Any, origin_ns: Any) -> Any:
        """Give the phase, less what the carrier has gathered since the shot began."""
        gathered = events["frequency_hz"] * (events["time_ns"] - origin_ns) / 1e9
        return (events["phase_turns"] - gathered % 1) if self._source.phase_step_turns else np.zeros_like(gathered)

    def _pulse(self, asked: Any, step: steps.Step, shape: Samples | None) -> PlayedPulse:
        location, step = step.location, step.first if isinstance(step, steps.Ramp) else step
        assert isinstance(step, steps.Pulse)
        source, start_ns, length_ns = self._source, int(asked["time_ns"]), int(asked["end_ns"] - asked["time_ns"])
        times_ns = start_ns + sample_times_ns(length_ns if shape is None else len(shape), length_ns)
        places = np.searchsorted(self._times_ns, times_ns, side="right") - 1
        signal, frequency_hz = np.zeros(len(times_ns), np.complex128), None
        for place in np.unique(places[places >= 0]):
            event, during = self._events[place], places == place
            turns = float(self._turns(event, asked["origin_ns"]))
            signal[during] = self._signal(event, times_ns[during]) * cmath.exp(2j * math.pi * turns) - self._offset
            frequency_hz = float(source.lo_hz + event["frequency_hz"])
        if shape is None:
            gain = asked["amplitude"] * cmath.exp(2j * math.pi * asked["phase_turns"])
        else:
            gain = np.vdot(shape, signal) / max(np.vdot(shape, shape).real, np.finfo(float).tiny)
        is_tone = step.frequency_hz is not None
        amplitude = math.copysign(abs(gain), asked["amplitude"]) if is_tone else float(gain.real)
        turn = gain / amplitude if amplitude else 1
        return PlayedPulse(
            step.channel,
            start_ns - int(asked["origin_ns"]),
            length_ns,
            amplitude if source.amplitude_step else None,
            frequency_hz if is_tone else None,
            _turns(turn, source.phase_step_turns) if is_tone and source.phase_step_turns else None,
            step.envelope.kind,
            signal / turn,
            (location,),
        )

    def _signal(self, event: Any, times_ns: NDArray[np.int64]) -> Any:
        signal = np.full(len(times_ns), event["level"])
        for wave, gain in ((event["wave_i"], event["gain_i"]), (event["wave_q"], 1j * event["gain_q"])):
            if wave >= 0:
                places = self._waves.starts[wave] + times_ns - event["wave_start_ns"]
                inside = places < self._waves.starts[wave + 1]
                signal[inside] += gain * self._waves.samples[places[inside]]
        return signal


def _turns(phasor: complex, step_turns: float) -> float:
    """Return the phase, from 0 to below 1. What the instrument cannot tell from 0 is 0, and not nearly a whole turn."""
    turns = cmath.phase(phasor) / (2 * math.pi)
    return 0.0 if abs(turns) <= step_turns / 2 else round(turns, 10) % 1


def _merged(pulses: Sequence[PlayedPulse], are_joined: NDArray[np.bool_]) -> list[PlayedPulse]:
    """Equal square pulses that touch are one on the wire, but a ramp's steps stay apart. A low TTL plays none."""
    runs: list[list[PlayedPulse]] = []
    for pulse, is_joined in zip(pulses, are_joined.tolist(), strict=True):
        last = runs[-1][-1] if runs and pulse.shape == "square" and not is_joined else None
        if last and last.end_ns == pulse.start_ns and _values(last) == _values(pulse):
            runs[-1].append(pulse)
        elif pulse.amplitude is not None or pulse.envelope.any():
            runs.append([pulse])
    return [run[0] if len(run) == 1 else _as_one(run) for run in runs]


_values = attrgetter("shape", "amplitude", "frequency_hz", "phase_turns")


def _as_one(run: Sequence[PlayedPulse]) -> PlayedPulse:
    locations = tuple(dict.fromkeys(location for pulse in run for location in pulse.locations))
    return replace(run[0], duration_ns=run[-1].end_ns - run[0].start_ns, locations=locations)


def _windows(shot: Shot) -> Iterator[Span]:
    numbered = shot.timeline.numbered
    for row in shot.asked[np.isin(shot.asked["kind"], (rows.WINDOW, rows.READ, rows.AWAITED))]:
        channel, step = numbered.channels[row["channel"]].name, numbered.steps[row["step"]]
        start_ns, length_ns = int(row["time_ns"] - row["origin_ns"]), int(row["end_ns"] - row["time_ns"])
        if not isinstance(step, steps.WaitFor):
            yield Span(channel, "window", start_ns, length_ns, steps.result_of(step) or "", (step.location,))
        elif row["reading"]:
            yield Span(channel, "window", start_ns, length_ns, step.name or "", (step.location,))
        else:
            yield Span(channel, "trigger", start_ns + length_ns, 0, f"{step.edge} edge", (step.location,))


def _marks(shot: Shot, events: Events, sources: Sequence[Source]) -> list[Span]:
    channels, spans = shot.timeline.numbered.scan.channels, list[Span]()
    marks = events[(events["kind"] == MARK) & np.isin(events["tag"], (PROGRAMMING, TRIGGER)) & (events["source"] >= 0)]
    for row in marks[np.argsort(marks["source"], kind="stable")]:
        channel = channels.get(sources[row["source"]].channel or "")
        if channel is None or (start_ns := int(row["time_ns"]) + channel.latency_ns) >= shot.length_ns:
            continue
        span = Span(
            channel.name, "trigger" if row["tag"] == TRIGGER else "programming", start_ns, int(row["level"].real)
        )
        follows = spans and spans[-1].channel == span.channel and start_ns - spans[-1].end_ns <= _ONE_UPDATE_GAP_NS
        if follows and spans[-1].kind == span.kind == "programming":
            spans[-1] = replace(spans[-1], duration_ns=span.end_ns - spans[-1].start_ns)
        else:
            spans.append(span)
    return spans
