"""The `Listener` behind a model in plain numpy: it keeps each output's history, and asks for each window's reading."""

import cmath
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, OPEN, OPEN_RAW, OUTPUT, Events, Response
from qhil.devices.physics.connections import MOST_KEPT, AnswerError, Connections, Tap, add_samples
from qhil.devices.physics.signals import Demodulator, History, Samples, Segment, Setting, Window
from qhil.support.errors import suggest

Reader = Callable[[Window], object]

_NO_WAVE = np.zeros(0, np.complex128)
_MOST_COUNTS = 2**53
_REMEDIES = {
    "counts": "Return a whole number of counts, or an array of arrival times from `window.start` to `window.end`.",
    "level": "Return one real number, in fractions of the ADC's full scale.",
    "iq": "Return one complex number, or an array with one for each of `window.times`.",
}


class _Row(NamedTuple):
    time_ns: int
    source: int
    kind: int
    level: complex
    gain_i: float
    gain_q: float
    wave_i: int
    wave_q: int
    wave_start_ns: int
    frequency_hz: float
    phase_turns: float
    attenuation_db: float


class _Input(NamedTuple):
    channel: str
    tap: Tap


class NumpyListener:
    """`readers` maps each value of `Source.reads` that the model can answer to its method."""

    def __init__(
        self, connections: Connections, outputs: Sequence[str], inputs: Sequence[str], readers: Mapping[str, Reader]
    ) -> None:
        self._connections, self._readers = connections, readers
        self._outputs = {name: connections.outputs(name, role=1) for name in outputs}
        self._attenuations_db = {tap.source: tap.attenuation_db for taps in self._outputs.values() for tap in taps}
        self._histories = {source: History() for source in self._attenuations_db}
        self._inputs: dict[int, _Input] = {}
        for name in inputs:
            for tap in connections.inputs(name):
                # A window is answered once, though several of the model's channels may share its port.
                if tap.source not in self._inputs or connections.sources[tap.source].channel == name:
                    self._inputs[tap.source] = _Input(name, tap)
        self._opened: dict[int, _Row] = {}
        self._previous_ends_ns: dict[str, int] = {}
        self._waves: dict[tuple[int, int, float, float], Samples] = {}

    def respond(self, events: Events, response: Response) -> None:
        kinds, sources = events["kind"], events["source"]
        heard = (kinds == OUTPUT) & np.isin(sources, list(self._histories))
        heard |= np.isin(kinds, (OPEN, OPEN_RAW, CLOSE)) & np.isin(sources, list(self._inputs))
        rows = map(_Row._make, events[list(_Row._fields)][heard].tolist())
        for index, row in zip(np.flatnonzero(heard).tolist(), rows, strict=True):
            if row.kind == OUTPUT:
                self._histories[row.source].add(self._setting(row))
            elif row.kind != CLOSE:
                self._opened[row.source] = row
            elif row.source in self._opened or self._answers_level(row.source):
                self._answer(self._opened.pop(row.source, row), row, index, response)

    def _answers_level(self, source: int) -> bool:
        """A counting input is asked for its level too, which is low unless the model has a `read_level`."""
        reads = self._connections.sources[source].reads
        return reads == "level" or (reads == "counts" and "level" in self._readers)

    def _setting(self, row: _Row) -> Setting:
        less_db = 0.0 if math.isnan(row.attenuation_db) else self._attenuations_db[row.source] - row.attenuation_db
        scale = 10 ** (less_db / 20)
        wave = self._wave(row.wave_i, row.wave_q, scale * row.gain_i, scale * row.gain_q)
        if len(wave) and row.time_ns - row.wave_start_ns >= len(wave):
            wave = _NO_WAVE
        return Setting(row.time_ns, scale * row.level, wave, row.wave_start_ns, row.frequency_hz, row.phase_turns)

    def _wave(self, wave_i: int, wave_q: int, gain_i: float, gain_q: float) -> Samples:
        """Settings share their arrays, as a history would otherwise hold a copy of the waveform for every shot."""
        if (key := (wave_i, wave_q, gain_i, gain_q)) not in self._waves:
            real, imaginary = self._samples(wave_i if gain_i else -1), self._samples(wave_q if gain_q else -1)
            wave = self._waves[key] = np.zeros(max(len(real), len(imaginary)), np.complex128)
            wave.real[: len(real)], wave.imag[: len(imaginary)] = gain_i * real, gain_q * imaginary
        return self._waves[key]

    def _samples(self, wave: int) -> NDArray[np.float64]:
        waves = self._connections.waves
        return waves.samples[waves.starts[wave] : waves.starts[wave + 1]] if wave >= 0 else np.zeros(0)

    def _segments(self, closed_ns: int, channel: str, start_ns: int, end_ns: int) -> list[Segment]:
        if channel is None:  # It is an optional key that the bench leaves out.
            return []
        if channel not in self._outputs:
            raise ValueError(f"no key of type Output names {channel!r}. {suggest(str(channel), self._outputs)}")
        if any(end_ns > closed_ns + tap.delay_ns for tap in self._outputs[channel]):
            raise AnswerError(
                f"needs what '{channel}' plays after a window has closed, which these latencies make impossible",
                "Make the input channel's time_of_flight, which is the whole round trip, at least its latency.",
            )
        taps = self._outputs[channel]
        return [each for tap in taps for each in self._histories[tap.source].segments(tap, start_ns, end_ns)]

    def _answer(self, opened: _Row, closed: _Row, index: int, response: Response) -> None:
        channel, tap = self._inputs[closed.source]
        reads = "level" if opened is closed else self._connections.sources[closed.source].reads or "iq"
        if reads not in self._readers:
            cause = f"has no method `read_{reads}`, which the windows of '{channel}' need"
            raise AnswerError(cause, f"Define `read_{reads}(self, window)`. {_REMEDIES[reads]}")
        # The model answers for a tone that has made the round trip, which turns it as it does a real one.
        flight_turns = opened.frequency_hz * self._connections.wiring.channels[channel].time_of_flight_ns * 1e-9
        demodulator = Demodulator(tap.lo_hz, opened.frequency_hz, opened.phase_turns - flight_turns)
        start_ns, end_ns = opened.time_ns + tap.delay_ns, closed.time_ns + tap.delay_ns
        previous_ns = self._previous_ends_ns.get(channel, 0)
        window = Window(start_ns, end_ns, channel, previous_ns, demodulator, partial(self._segments, closed.time_ns))
        self._previous_ends_ns[channel] = end_ns
        answer = _as_numbers(self._readers[reads](window), reads)
        if reads == "counts" and answer.ndim:
            offsets_ns = _arrivals_ns(answer, start_ns, end_ns)
            response.readings[index] += len(offsets_ns)
            add_samples(response, index, offsets_ns[:MOST_KEPT].astype(np.complex128), are_arrivals=True)
        elif reads == "counts":
            if not (answer == np.rint(answer) and 0 <= answer < _MOST_COUNTS):
                raise _refusal(reads, f"the count {answer}")
            response.readings[index] += answer
        elif reads == "level":
            response.readings[index] += answer
        elif (length_ns := end_ns - start_ns) > 0:
            if answer.ndim and len(answer) != length_ns:
                raise _refusal(reads, f"{len(answer)} values for a window of {length_ns} ns")
            samples = np.broadcast_to(answer * cmath.exp(-2j * math.pi * flight_turns), length_ns)
            totals = self._weighted(samples.real, opened.wave_i), self._weighted(samples.imag, opened.wave_q)
            response.readings[index] += complex(*totals) / length_ns
            if opened.kind == OPEN_RAW:
                add_samples(response, index, samples[:MOST_KEPT], are_arrivals=False)

    def _weighted(self, samples: NDArray[np.float64], wave: int) -> float:
        weights = self._samples(wave)[: len(samples)]
        return float(samples[: len(weights)] @ weights if wave >= 0 else samples.sum())


def _refusal(reads: str, returned: str) -> AnswerError:
    return AnswerError(f"returns {returned} from `read_{reads}`", _REMEDIES[reads])


def _as_numbers(answer: object, reads: str) -> NDArray[Any]:
    try:
        numbers = np.asarray(answer)
    except ValueError:
        raise _refusal(reads, "lists of unequal lengths") from None
    if numbers.dtype.kind not in ("biufc" if reads == "iq" else "biuf"):
        is_complex = numbers.dtype.kind == "c"
        raise _refusal(reads, "a complex number" if is_complex else repr(answer)[:60])
    if numbers.ndim > (reads != "level"):
        raise _refusal(reads, f"an array of shape {numbers.shape}")
    if not np.isfinite(numbers).all():
        raise _refusal(reads, "NaN or infinity")
    return numbers.astype(np.complex128 if reads == "iq" else np.float64)


def _arrivals_ns(times: NDArray[np.float64], start_ns: int, end_ns: int) -> NDArray[np.float64]:
    offsets_ns = np.sort(np.floor(np.round(times * 1e9, 3) - start_ns))
    if len(offsets_ns) and not 0 <= offsets_ns[0] <= offsets_ns[-1] <= end_ns - start_ns:
        raise _refusal(
            "counts", f"an arrival time outside the window, which lasts from {start_ns / 1e9} s to {end_ns / 1e9} s,"
        )
    return np.asarray(offsets_ns)
