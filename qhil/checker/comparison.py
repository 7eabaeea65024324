"""The check: listens to the simulators, and holds every shot of a batch to the timeline that was asked for."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qhil.artefacts.data import BatchData
from qhil.artefacts.found import rows_as_found
from qhil.artefacts.trace import EVENT, FOREVER, MARK, START, WAITING, Events, Played, Response, Source, Waves
from qhil.checker import rows, signals
from qhil.checker.awaited import AwaitedLines
from qhil.checker.errors import MismatchError
from qhil.checker.explain import explain
from qhil.checker.monitors import (
    AGREES,
    FINDING,
    IGNORED,
    MONITOR,
    PLAYED_AMPLITUDE,
    PLAYED_ATTENUATION,
    PLAYED_FREQUENCY,
    PLAYED_PHASE,
    UNTOUCHED,
    ComparisonState,
)
from qhil.checker.played import SweptField
from qhil.checker.readings import Readings
from qhil.checker.resting import RestingState
from qhil.checker.rests import holds
from qhil.checker.rows import ASKED_ROW, AskedRows
from qhil.checker.timeline import Timeline
from qhil.checker.walk import NumberedScan, Points
from qhil.model import steps
from qhil.model.bench_state import PROGRAM_STEP_NS, Held
from qhil.model.wiring import Channel

_LONG_AGO = -(1 << 60)
_MEASURED = {
    "amplitude": PLAYED_AMPLITUDE,
    "offset": PLAYED_AMPLITUDE,
    "frequency": PLAYED_FREQUENCY,
    "phase": PLAYED_PHASE,
    "attenuation": PLAYED_ATTENUATION,
}


class Comparison:
    """This `Listener` raises `MismatchError` at the first difference; call `finish` once the programs have ended."""

    def __init__(
        self, timeline: Timeline, sources: Sequence[Source], waves: Waves, swept: Mapping[str, SweptField]
    ) -> None:
        self._timeline = timeline
        self._numbered = numbered = timeline.numbered
        sources = [_with_its_bias(source, numbered) for source in sources]
        self._sources = [_as_wired(source, numbered.scan.channels.get(source.channel or "")) for source in sources]
        self._unused_outputs = [
            wired.output != given.output for wired, given in zip(self._sources, sources, strict=True)
        ]
        self._swept = swept
        self._first_point = Points(timeline.indices(np.zeros(1, np.int64)), np.zeros(1, np.int64))
        self._main_sources = [self._main_source(channel) for channel in numbered.channels]
        self._records = {key: n for n, key in enumerate(dict.fromkeys(map(_record_key, swept.values())))}
        inputs = {source.channel: source for source in sources if source.channel and source.input}
        self._converters = {name: source.converter for name, source in inputs.items() if source.converter}
        self._state = self._initial_state(waves)
        self._compare_levels_beneath()
        self._readings = Readings(timeline, {name: Source(name) for name in numbered.channel_numbers} | inputs)
        self._wants_samples = np.array([*(_wants_samples(step) for step in numbered.steps), False])
        self._lines = AwaitedLines(numbered, self._sources)
        self._before_start: list[Events] = []
        self._chunks: Iterator[tuple[AskedRows, int]] | None = None
        self._asked: AskedRows = np.empty(0, ASKED_ROW)
        self._complete_until_ns = _LONG_AGO
        self._origin_ns = 0

    def respond(self, events: Events, response: Response) -> None:
        if self._chunks is None:
            starts = events["time_ns"][events["kind"] == START]
            if not len(starts):
                self._before_start.append(events)
                return
            self._origin_ns = int(starts[0]) + self._timeline.batch.timing.lead_ns
            self._chunks = self._timeline.chunks(self._origin_ns)
            self._skip_earlier_steps(np.concatenate([*self._before_start, events[events["time_ns"] <= starts[0]]]))
            for earlier in self._before_start:
                self.respond(earlier, Response(np.zeros(len(earlier), np.complex128)))
        last_ns = int(events[-1]["time_ns"])
        while self._complete_until_ns <= last_ns:
            self._extend()
        closed = self._compare(self._lines.answer(events, response), response, last_ns)
        if self._wants_samples.any():
            for row in np.flatnonzero(self._wants_samples[closed[:, 0]]).tolist():
                step, length_ns = self._numbered.steps[closed[row, 0]], int(closed[row, 1])
                response.samples[row] = self._readings.samples(step, events[row], response.readings[row], length_ns)

    def next_edge_ns(self, port: str, after_ns: int, edges: int) -> int | None:
        while self._chunks is not None and self._lines.awaits_rows(port) and self._complete_until_ns < FOREVER:
            self._extend()
        return self._lines.next_edge_ns(port, after_ns)

    def finish(self, data: BatchData) -> None:
        if self._chunks is None:
            raise MismatchError("it never starts", self._numbered.scan.location)
        nothing = np.empty(0, EVENT)
        while self._complete_until_ns < FOREVER:
            self._extend()
            self._compare(nothing, Response(np.empty(0, np.complex128)), self._complete_until_ns)
        self._compare(nothing, Response(np.empty(0, np.complex128)), FOREVER)
        end_ns = -_LONG_AGO
        for number, (rest, source) in enumerate(zip(self._numbered.rests, self._main_sources, strict=True)):
            if not (signals.window_is_done(self._state, number) and signals.catch_up(self._state, number, end_ns)):
                raise self._error()
            ends = [_amplitude_of(rest.idle), *([0.0] if rest.output and rest.output.connector.ends_silent else [])]
            if source.output and not any(holds(self._state, number, end_ns, each) for each in ends):
                raise MismatchError(f"it does not leave '{rest.channel.name}' idle", rest.channel.location)
        self._lines.finish()
        self._readings.compare(data)

    def played(self) -> dict[str, Played]:
        """Return the played value of each swept field, which is NaN where a pulse was not played."""
        places = np.arange(self._timeline.batch.points)
        points = Points(self._timeline.indices(places), places)
        return {name: Played(self._played(swept, points), swept.attributes) for name, swept in self._swept.items()}

    def _played(self, swept: SweptField, points: Points) -> Any:
        if swept.field in _MEASURED:
            measured = self._state.measured[self._records[_record_key(swept)], :, _MEASURED[swept.field]]
            if swept.field != "offset":
                return measured
            rest = self._numbered.rests[self._numbered.channel_numbers[swept.channel or ""]]
            if rest.output and rest.output.is_stepped and rest.output.connector.adds_channels:
                measured = np.zeros(len(points.places))  # The module holds it all, and that level was compared.
            return measured + points.real(swept.value - rest.offset)
        if swept.field == "lo":
            return np.full(
                len(points.places), self._main_sources[self._numbered.channel_numbers[swept.channel or ""]].lo_hz
            )
        # Times were compared exactly.
        return points.whole(swept.value) / 1e9

    def _skip_earlier_steps(self, events: Events) -> None:
        marks_ns = events["time_ns"][(events["kind"] == MARK) & (events["tag"] == WAITING)]
        if len(marks_ns) > 1:
            monitors = self._state.monitors
            monitors["unjudged_until_ns"][monitors["is_stepped"]] = marks_ns[-1]

    def _extend(self) -> None:
        assert self._chunks is not None
        asked, self._complete_until_ns = next(self._chunks, (np.empty(0, ASKED_ROW), FOREVER))
        self._state = self._state._replace(samples=self._timeline.table.samples)
        self._readings.fill(asked)
        asked = self._lines.take(asked)
        asked = self._timeline.table.with_middles(asked)
        is_empty_gate = (asked["kind"] == rows.WINDOW) & (asked["end_ns"] == asked["time_ns"])
        self._asked = rows.joined([self._asked, rows.picked(asked, ~is_empty_gate) if is_empty_gate.any() else asked])
        if (np.diff(self._asked["time_ns"]) < 0).any():
            self._asked = rows.in_time_order(self._asked)

    def _compare(self, events: Events, response: Response, until_ns: int) -> Any:
        closed = np.full((len(events), 2), -1, np.int64)
        used, _ = signals.compare(self._state, events, response.readings, closed, self._asked, until_ns)
        self._asked = self._asked[used:]
        if self._state.finding[0]["what"] != AGREES:
            raise self._error()
        return closed

    def _error(self) -> Exception:
        return explain(self._timeline, self._state, self._asked, self._sources, self._origin_ns)

    def _main_source(self, channel: Channel) -> Source:
        """Return the source that plays a channel, after checking how all of the channel's sources are routed."""
        own = [source for source in self._sources if source.channel == channel.name]
        playing = [source for source in own if source.output is not None]
        for source in own:
            for routed, wired in ((source.output, channel.output), (source.input, channel.input)):
                if routed is not None and routed != str(wired):
                    raise MismatchError(f"it routes '{channel.name}' to {routed}", channel.location)
        if len(playing) > 1:
            raise MismatchError(f"it plays '{channel.name}' from {len(playing)} sources", channel.location)
        main = next(iter(playing + own), Source(channel.name))
        lo_hz = float(np.ravel(self._first_point.real(channel.lo_hz))[0])
        if own and abs(main.lo_hz - lo_hz) > 0.5:
            raise MismatchError(f"it sets the LO of '{channel.name}' to {main.lo_hz:.12g} Hz", channel.location)
        return main

    def _compare_levels_beneath(self) -> None:
        """Where channels add up, the instrument holds the bench's biases itself, beneath what they play."""
        for output in self._numbered.outputs:
            wanted, connector = output.in_batch, output.connector
            if connector.adds_channels and connector.kind == "level" and not wanted.as_found:
                beneath = [s for s in self._sources if s.channel is None and s.output in output.port_names]
                level = sum(source.found_level for source in beneath if not source.found_frequency_hz)
                bias = self._first_point.real(output.offset)[0] if output.is_stepped else float(wanted.level)
                if abs(level - bias) > connector.amplitude_step:
                    cause = f"it holds {output.port} at {level:.7g}, where {bias:.7g} was asked for"
                    raise MismatchError(cause, output.channels[0].location)

    def _initial_state(self, waves: Waves) -> ComparisonState:
        numbered, count = self._numbered, len(self._numbered.channels)
        pulses = np.zeros(count, ASKED_ROW)
        pulses["step"], pulses["end_ns"] = -1, _LONG_AGO
        link_ports = {str(link.source) for link in numbered.scan.links}
        numbers = [numbered.channel_numbers.get(source.channel or "", UNTOUCHED) for source in self._sources]
        ignored = [s.output is None or (s.channel is None and s.output in link_ports) for s in self._sources]
        played = rows_as_found(self._main_sources, numbered.outputs)
        monitors = np.zeros(count, MONITOR)
        for monitor, rest, source, found in zip(monitors, numbered.rests, self._main_sources, played, strict=True):
            self._describe_source(monitor, rest.channel, source)
            _describe_rest(monitor, rest, source, float(found["level"].real))
        return ComparisonState(
            monitors=monitors,
            played=played,
            pulses=pulses,
            levels=np.zeros(count, ASKED_ROW),
            windows=pulses.copy(),
            finding=np.zeros(1, FINDING),
            output_of=np.select([self._unused_outputs, ignored], [UNTOUCHED, IGNORED], numbers).astype(np.int64),
            found=rows_as_found(self._sources, numbered.outputs),
            input_of=np.where([s.input is None for s in self._sources], UNTOUCHED, numbers).astype(np.int64),
            record_of=np.array([self._records.get(id(step), -1) for step in numbered.steps], np.int64),
            measured=np.full((len(self._records), self._timeline.batch.points, len(_MEASURED) - 1), np.nan),
            waves=waves.samples,
            wave_starts=waves.starts,
            samples=self._timeline.table.samples,
        )

    def _describe_source(self, monitor: Any, channel: Channel, source: Source) -> None:
        for key in ("lo_hz", "amplitude_step", "frequency_step_hz", "phase_step_turns", "attenuation_step_db"):
            monitor[key] = getattr(source, key)
        monitor["top"] = 1 - source.amplitude_step * source.twos_complement
        monitor["converter"] = (
            list(self._converters.values()).index(self._converters[channel.name])
            if channel.name in self._converters
            else -1
        )
        monitor["unjudged_until_ns"] = _LONG_AGO
        monitor["offset_record"], monitor["compared_ns"] = self._records.get(channel.name, -1), _LONG_AGO


def _describe_rest(monitor: Any, rest: RestingState, source: Source, found_level: float) -> None:
    output, tones = rest.output, rest.standing.tones
    monitor["standing_amplitude"], monitor["standing_attenuation_db"] = (
        _amplitude_of(rest.standing),
        rest.attenuation_db,
    )
    monitor["standing_frequency_hz"] = tones[0].frequency_hz if tones else 0
    monitor["found_level"] = monitor["rested_level"] = found_level
    monitor["lowest"] = monitor["highest"] = math.nan
    if output is None:
        return
    # A shutter's slower edge may reach its device after the kernel has begun to wait.
    monitor["stands_at_marks"] = not output.connector.host_holds and output.lags_ns == (0, 0)
    monitor["stands_outside"] = rest.handover_ns == 0 and not output.connector.restarts
    if output.connector.kind == "level" or output.connector.adds_channels:
        levels = [float(rest.idle.level), float(rest.standing.level), *([0.0] if output.connector.ends_silent else [])]
        monitor["lowest"], monitor["highest"] = min(levels), max(levels)
    if output.is_stepped and not output.connector.host_holds:
        monitor["is_stepped"], monitor["idle_level"] = True, _amplitude_of(rest.idle)
        monitor["lowest"] = monitor["highest"] = min(max(found_level, rest.offset.minimum), rest.offset.maximum)
        monitor["standing_amplitude"] = found_level
    if output.slew_per_s is not None:
        monitor["slew_per_ns"], monitor["rested_ns"] = output.slew_per_s / 10**9, _LONG_AGO
        monitor["slew_depth"] = monitor["slew_per_ns"] * PROGRAM_STEP_NS + source.amplitude_step


def _amplitude_of(held: Held) -> float:
    return math.nan if held.as_found else float(held.tones[0].amplitude if held.tones else held.level)


def _with_its_bias(source: Source, numbered: NumberedScan) -> Source:
    """Assign a source that holds a bias which the experiment does not name to that bias's channel."""
    for rest in numbered.rests[len(numbered.scan.channels) :]:
        if rest.output and source.output in rest.output.port_names:
            return replace(source, channel=rest.channel.name, output=str(rest.channel.output))
    return source if source.channel in numbered.scan.channels else replace(source, channel=None)


def _as_wired(source: Source, channel: Channel | None) -> Source:
    """Take from a two-way pin, such as a TTLInOut, the direction that its channel does not use."""
    if channel is None or not source.is_bidirectional:
        return source
    drives, reads = source.output == str(channel.output), source.input == str(channel.input)
    return source if drives == reads else replace(source, input=None) if drives else replace(source, output=None)


def _record_key(swept: SweptField) -> object:
    return swept.channel if swept.field == "offset" else id(swept.pulse)


def _wants_samples(step: steps.Step) -> bool:
    return bool(getattr(step, "trace", False) or getattr(step, "timestamps", 0))
