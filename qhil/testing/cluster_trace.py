"""What a virtual Cluster has played and read, for a test to assert on. Times are nanoseconds on the Cluster's clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, EVENT, OPEN, OUTPUT, START, Events, Response, Source, Waves
from qhil.model.wiring import Wiring
from qhil.support.errors import InputError, suggest

MOST_ROWS = 2_000_000
MOST_SAMPLES = 100_000_000

Samples = NDArray[np.complex128]


@dataclass(frozen=True)
class Pulse:
    """A pulse is a stretch in which one sequencer, one marker or a module's offset is not silent on a port."""

    start_ns: int
    duration_ns: int | None
    """This is None while it still stands."""
    amplitude: float
    """This is the largest magnitude of I + iQ, as a fraction of full scale before the attenuator."""
    frequency_hz: float
    """It includes the LO. This and the phase are those at the start."""
    phase_turns: float
    attenuation_db: float | None


@dataclass(frozen=True)
class Window:
    start_ns: int
    duration_ns: int
    frequency_hz: float
    reading: complex
    """This is the mean of the demodulated, weighted signal at the connector."""


@dataclass
class Recording:
    """This `Listener` keeps the trace. It copies the waveforms, as the Cluster uses their memory again."""

    wiring: Wiring
    sources: Sequence[Source]
    waves: Waves
    parts: list[tuple[Events, Samples]] = field(default_factory=list)
    kept_waves: dict[int, NDArray[np.float64]] = field(default_factory=lambda: {-1: np.zeros(0)})
    rows: int = 0
    standing: dict[int, Events] = field(default_factory=dict)
    """Each source's last `OUTPUT` row outlasts `clear`."""

    def respond(self, events: Events, response: Response) -> None:
        self.rows += len(events)
        if self.rows <= MOST_ROWS:
            self.parts.append((events, response.readings))
        for wave in {*np.unique(events["wave_i"]).tolist(), *np.unique(events["wave_q"]).tolist()} - {*self.kept_waves}:
            self.kept_waves[wave] = self.waves.samples[self.waves.starts[wave] : self.waves.starts[wave + 1]].copy()
        outputs = np.flatnonzero(events["kind"] == OUTPUT)[::-1]
        for source, place in zip(*np.unique(events["source"][outputs], return_index=True), strict=True):
            self.standing[int(source)] = events[outputs[place : place + 1]]

    def clear(self) -> None:
        held = [row for row in self.standing.values() if row["level"][0] != 0]
        self.parts, self.rows = [(row, np.zeros(1, np.complex128)) for row in held], 0


class Trace:
    """Its methods take a channel of the bench, or a port such as `cluster.4.out0`."""

    def __init__(self, recording: Recording) -> None:
        if recording.rows > MOST_ROWS:
            cause = f"the trace has {recording.rows:,} changes of signal, and at most {MOST_ROWS:,} are kept"
            raise InputError(cause, "Play fewer shots, or call `clear_trace()` before those that matter.")
        self._wiring, self._sources, self._waves = recording.wiring, recording.sources, recording.kept_waves
        self._rows = np.concatenate([np.empty(0, EVENT), *(rows for rows, _ in recording.parts)])
        self._readings = np.concatenate([np.empty(0, np.complex128), *(each for _, each in recording.parts)])

    @property
    def syncs_ns(self) -> list[int]:
        """At each of these times, `wait_sync` let the sequencers go on."""
        return [int(time_ns) for time_ns in self._rows["time_ns"][self._rows["kind"] == START]]

    def pulses(self, channel: str) -> list[Pulse]:
        """List the pulses on an output, in the order of their starts. Those of one sequencer that touch are one."""
        found = [pulse for source in self._sources_of(channel, "output") for pulse in self._pulses(source)]
        return sorted(found, key=lambda pulse: pulse.start_ns)

    def samples(self, channel: str, start_ns: int, end_ns: int) -> Samples:
        """Return the sum of all that an output plays, as I + iQ about the bench's LO, before the attenuator.

        A single baseband output carries the real part.
        """
        if not 0 <= end_ns - start_ns <= MOST_SAMPLES:
            cause = f"cannot give the samples from {start_ns:,} to {end_ns:,} ns"
            raise InputError(cause, f"Ask for 0 to {MOST_SAMPLES:,} of them.")
        total = np.zeros(end_ns - start_ns, np.complex128)
        for source in self._sources_of(channel, "output"):
            for row, until_ns in self._outputs(source):
                first, last = max(start_ns, row["time_ns"]), min(end_ns, end_ns if until_ns is None else until_ns)
                if first < last:
                    turns = row["phase_turns"] + row["frequency_hz"] * 1e-9 * (np.arange(first, last) - row["time_ns"])
                    carrier = np.exp(2j * np.pi * turns)
                    total[first - start_ns : last - start_ns] += self._envelope(row, first, last) * carrier
        return total

    def windows(self, channel: str) -> list[Window]:
        """List the acquisitions on an input, in the order of their starts."""
        rows, found = self._rows, []
        for source in self._sources_of(channel, "input"):
            opened = rows[(rows["source"] == source) & (rows["kind"] == OPEN)]
            closed = np.flatnonzero((rows["source"] == source) & (rows["kind"] == CLOSE))
            closed = closed[rows["time_ns"][closed] > opened["time_ns"][0]] if len(opened) else closed
            for row, end in zip(opened, closed, strict=False):
                start_ns, frequency_hz = int(row["time_ns"]), float(row["frequency_hz"]) + self._sources[source].lo_hz
                length_ns = int(rows["time_ns"][end]) - start_ns
                found.append(Window(start_ns, length_ns, frequency_hz, complex(self._readings[end])))
        return sorted(found, key=lambda window: window.start_ns)

    def _sources_of(self, name: str, direction: str) -> list[int]:
        ports = {channel: str(getattr(each, direction)) for channel, each in self._wiring.channels.items()}
        own = [getattr(source, direction) for source in self._sources]
        if not (found := [number for number, port in enumerate(own) if port == ports.get(name, name)]):
            known = [*(channel for channel, port in ports.items() if port in own), *filter(None, own)]
            raise InputError(f"the Cluster has no {direction} '{name}'", suggest(name, known))
        return found

    def _outputs(self, source: int) -> Iterator[tuple[Any, int | None]]:
        """Yield each row of a source that holds for some time, with the time of the next."""
        rows = self._rows[(self._rows["source"] == source) & (self._rows["kind"] == OUTPUT)]
        ends = [*rows["time_ns"][1:].tolist(), None]
        return ((row, end) for row, end in zip(rows, ends, strict=False) if end != row["time_ns"])

    def _envelope(self, row: Any, first_ns: int, end_ns: int) -> Samples:
        envelope = np.full(end_ns - first_ns, row["level"])
        for wave, gain in ((row["wave_i"], row["gain_i"]), (row["wave_q"], 1j * row["gain_q"])):
            part = self._waves[wave][first_ns - row["wave_start_ns"] :][: len(envelope)]
            envelope[: len(part)] += gain * part
        return envelope

    def _stretches(self, source: int) -> Iterator[tuple[Any, int | None, float]]:
        """Yield each row that is not silent, with when it falls silent or is replaced, and its peak."""
        for row, end_ns in self._outputs(source):
            start_ns, lengths = int(row["time_ns"]), (len(self._waves[row[wave]]) for wave in ("wave_i", "wave_q"))
            wave_end_ns = max(int(row["wave_start_ns"]) + max(lengths), start_ns)
            shaped_ns = wave_end_ns + 1 if end_ns is None else min(wave_end_ns + 1, end_ns)
            if peak := float(np.abs(self._envelope(row, start_ns, shaped_ns)).max()):
                yield row, end_ns if row["level"] else min(wave_end_ns, shaped_ns), peak

    def _pulses(self, source: int) -> Iterator[Pulse]:
        joined: list[list[Any]] = []
        for row, end_ns, peak in self._stretches(source):
            if joined and joined[-1][1] == row["time_ns"]:
                joined[-1][1:] = end_ns, max(peak, joined[-1][2])
            else:
                joined.append([row, end_ns, peak])
        for row, end_ns, peak in joined:
            start_ns, decibels = int(row["time_ns"]), float(row["attenuation_db"])
            yield Pulse(
                start_ns,
                None if end_ns is None else end_ns - start_ns,
                peak,
                float(row["frequency_hz"]) + self._sources[source].lo_hz,
                float(row["phase_turns"]),
                None if np.isnan(decibels) else decibels,
            )
