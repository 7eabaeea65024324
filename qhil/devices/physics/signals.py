"""What a device model in plain numpy is shown: a window, and the signals that reach the device.

A model sees seconds, hertz and fractions of full scale, on the clock of the device. Inside, times are whole
nanoseconds.
"""

from __future__ import annotations

import cmath
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qhil.devices.physics.connections import Tap

Samples = NDArray[np.complex128]

MOST_REMEMBERED = 100_000
"""A source's history reaches back at least this many changes, and holds at most twice as many."""


class Setting(NamedTuple):
    """A source holds a setting from one of its rows in the trace to the next."""

    time_ns: int
    level: complex
    wave: Samples
    """The waveform, with its gains, is added to the level while it lasts."""
    wave_start_ns: int
    frequency_hz: float
    phase_turns: float

    def continues(self, earlier: Setting) -> bool:
        """A sequencer writes a row at every update, even one that leaves its output as it was."""
        if self.level != earlier.level or self.frequency_hz != earlier.frequency_hz:
            return False
        turns = earlier.phase_turns + self.frequency_hz * (self.time_ns - earlier.time_ns) * 1e-9 - self.phase_turns
        rest, earlier_rest = (each.wave[self.time_ns - each.wave_start_ns :] for each in (self, earlier))
        return abs(turns - round(turns)) < 1e-9 and np.array_equal(rest, earlier_rest)


@dataclass(frozen=True, repr=False)
class _Interval:
    _start_ns: int
    _end_ns: int

    @property
    def start(self) -> float:
        return self._start_ns / 1e9

    @property
    def end(self) -> float:
        return self._end_ns / 1e9

    @property
    def duration(self) -> float:
        return (self._end_ns - self._start_ns) / 1e9

    @property
    def times(self) -> NDArray[np.float64]:
        """These are the centres of its nanoseconds."""
        return (np.arange(self._start_ns, self._end_ns) + 0.5) / 1e9

    def __repr__(self) -> str:
        return f"{type(self).__name__}(start={self.start}, end={self.end})"


@dataclass(frozen=True, repr=False)
class Segment(_Interval):
    """A segment is a stretch in which one oscillator plays one flat level or one waveform."""

    _setting: Setting
    _tap: Tap

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, amplitude={self.amplitude}, frequency={self.frequency})"

    @property
    def frequency(self) -> float:
        """The carrier's frequency includes the LO."""
        return self._setting.frequency_hz + self._tap.lo_hz

    @property
    def amplitude(self) -> float:
        """This is the largest magnitude that its envelope reaches."""
        return float(np.abs(self._envelope).max())

    def area(self, frame: float = 0.0) -> complex:
        """Integrate the signal over time, in a frame that turns at the frequency `frame`."""
        step_ns = (self._end_ns - self._start_ns) / len(self._envelope)
        turns = (self.frequency - frame) * step_ns * 1e-9
        if len(self._envelope) == 1:
            total = self._envelope[0] * cmath.exp(2j * math.pi * self._turns(step_ns / 2, frame))
        else:
            total = self._envelope @ np.exp(2j * np.pi * self._turns(np.arange(len(self._envelope)) + 0.5, frame))
        sinc = math.sin(math.pi * turns) / (math.pi * turns) if turns else 1.0
        return complex(total * sinc * step_ns * 1e-9)

    @cached_property
    def _envelope(self) -> Samples:
        """A flat segment has one sample for its whole length."""
        setting = self._setting
        wave = setting.wave[self._start_ns - setting.wave_start_ns : self._end_ns - setting.wave_start_ns]
        return setting.level + wave if len(wave) else np.array([setting.level], complex)

    def _turns(self, elapsed_ns: Any, frame: float) -> Any:
        """The frame is delayed with the signal, so that a latency moves a pulse and leaves its phase."""
        setting, tap = self._setting, self._tap
        turns = setting.phase_turns + setting.frequency_hz * (self._start_ns - setting.time_ns) * 1e-9
        turns += (tap.lo_hz - frame) * (self._start_ns - tap.delay_ns) * 1e-9
        return turns % 1 + (self.frequency - frame) * 1e-9 * elapsed_ns

    def _at(self, elapsed_ns: NDArray[np.float64], frame: float) -> Samples:
        envelope = self._envelope[np.minimum(elapsed_ns.astype(np.int64), len(self._envelope) - 1)]
        return np.asarray(envelope * np.exp(2j * np.pi * self._turns(elapsed_ns, frame)))


@dataclass(frozen=True, repr=False)
class Signal(_Interval):
    """A signal is all that reaches the device from one channel's port over a stretch of time."""

    segments: tuple[Segment, ...]
    """They are in the order of their starts, and overlap where several oscillators play. Silence has none."""

    @property
    def on_time(self) -> float:
        """This is how long anything is on."""
        total_ns, reached_ns = 0, self._start_ns
        for each in self.segments:
            total_ns += max(0, each._end_ns - max(each._start_ns, reached_ns))
            reached_ns = max(reached_ns, each._end_ns)
        return total_ns / 1e9

    @property
    def energy(self) -> float:
        """This is the squared amplitude integrated over time, summed over the segments without their interference."""
        return sum((float(np.mean(np.abs(each._envelope) ** 2)) * each.duration for each in self.segments), 0.0)

    def area(self, frame: float = 0.0) -> complex:
        """Integrate the signal over time, in a frame that turns at the frequency `frame`."""
        return sum((each.area(frame) for each in self.segments), 0j)

    def at(self, times: ArrayLike, frame: float = 0.0) -> Any:
        """Give the complex signal at one time or an array of them, in a frame that turns at the frequency `frame`."""
        # Rounding keeps a time that is meant to be on an edge from falling just before it.
        times_ns = np.round(np.asarray(times, np.float64) * 1e9, 3)
        if not np.all((self._start_ns <= times_ns) & (times_ns <= self._end_ns)):
            raise ValueError(f"this signal lasts from {self.start} s to {self.end} s, and a time lies outside it")
        return self._at(times_ns.ravel(), frame).reshape(times_ns.shape)[()]

    def _at(self, times_ns: NDArray[np.float64], frame: float) -> Samples:
        total = np.zeros(len(times_ns), np.complex128)
        for each in self.segments:
            inside = (each._start_ns <= times_ns) & (times_ns < each._end_ns + (each._end_ns == self._end_ns))
            total[inside] += each._at(times_ns[inside] - each._start_ns, frame)
        return total


class History:
    """A history holds the settings of one source, in the trace's own time."""

    def __init__(self) -> None:
        self._times_ns: list[int] = []
        self._settings: list[Setting] = []
        self._has_forgotten = False

    def __deepcopy__(self, memo: dict[int, object]) -> History:
        """No setting ever changes, so a copy may share them. A virtual Cluster makes one at every start."""
        twin = History()
        twin._times_ns, twin._settings, twin._has_forgotten = [*self._times_ns], [*self._settings], self._has_forgotten
        return twin

    def add(self, setting: Setting) -> None:
        if self._settings and setting.continues(self._settings[-1]):
            return
        # What a source plays at time 0 is the bench's idle state, which has stood since long before.
        is_found = not self._settings and setting.time_ns == 0 and not len(setting.wave)
        self._times_ns.append(-(2**60) if is_found else setting.time_ns)
        self._settings.append(setting)
        if len(self._settings) > 2 * MOST_REMEMBERED:
            del self._times_ns[:MOST_REMEMBERED], self._settings[:MOST_REMEMBERED]
            self._has_forgotten = True

    def segments(self, tap: Tap, start_ns: int, end_ns: int) -> Iterator[Segment]:
        """The times given and returned are those at the device."""
        times_ns, delay_ns = self._times_ns, tap.delay_ns
        first = bisect_right(times_ns, start_ns - delay_ns) - 1
        if first < 0 and self._has_forgotten:
            raise ValueError(f"qhil remembers only the last {MOST_REMEMBERED:,} changes of an output")
        for index in range(max(first, 0), bisect_left(times_ns, end_ns - delay_ns)):
            setting = self._settings[index]
            if not setting.level and not len(setting.wave):
                continue
            setting = _as_heard(setting, tap)
            from_ns = max(start_ns, times_ns[index] + delay_ns)
            to_ns = min(end_ns, times_ns[index + 1] + delay_ns) if index + 1 < len(times_ns) else end_ns
            flat_ns = (
                min(max(setting.wave_start_ns + len(setting.wave), from_ns), to_ns) if len(setting.wave) else from_ns
            )
            if from_ns < flat_ns:
                yield Segment(from_ns, flat_ns, setting, tap)
            if flat_ns < to_ns and setting.level:
                yield Segment(flat_ns, to_ns, setting._replace(wave=setting.wave[:0]), tap)


def _as_heard(setting: Setting, tap: Tap) -> Setting:
    return setting._replace(time_ns=setting.time_ns + tap.delay_ns, wave_start_ns=setting.wave_start_ns + tap.delay_ns)


class Demodulator(NamedTuple):
    lo_hz: float
    frequency_hz: float
    phase_turns: float
    """This is its phase at the window's start, for a tone that left the instrument one time of flight earlier."""


@dataclass(frozen=True, repr=False)
class Window(_Interval):
    """A window is a stretch of time in which an input looks at the device, and is owed a reading."""

    channel: str
    _previous_end_ns: int
    _demodulator: Demodulator
    _segments: Callable[[str, int, int], Sequence[Segment]]

    @property
    def frequency(self) -> float:
        """This is the frequency that an I/Q input demodulates, with its LO. Other inputs have 0."""
        return self._demodulator.lo_hz + self._demodulator.frequency_hz

    def during(self, channel: str) -> Signal:
        return self._signal(channel, self._start_ns, self._end_ns)

    def before(self, channel: str) -> Signal:
        """Give the signal from the end of this input's previous window, or else from time 0, to this one's start."""
        return self._signal(channel, min(self._previous_end_ns, self._start_ns), self._start_ns)

    def between(self, channel: str, start: float, end: float) -> Signal:
        """The times are rounded to nanoseconds, and may not lie after the window's end."""
        start_ns, end_ns = round(start * 1e9), round(end * 1e9)
        if not start_ns <= end_ns <= self._end_ns:
            raise ValueError(f"{start} s to {end} s runs backwards, or past the window's end at {self.end} s")
        return self._signal(channel, start_ns, end_ns)

    def level(self, channel: str) -> float:
        """Give the real value of a channel's signal as the window ends, which is when an ADC takes its sample."""
        signal = self._signal(channel, self._end_ns - 1, self._end_ns)
        return float(signal._at(np.array([float(self._end_ns)]), 0.0)[0].real)

    def demodulated(self, channel: str) -> Samples:
        """Give a channel's signal at each of `times`, as this input would read it if the device sent it all back."""
        lo_hz, frequency_hz, phase_turns = self._demodulator
        total = np.zeros(self._end_ns - self._start_ns, np.complex128)
        for each in self.during(channel).segments:
            first, last = each._start_ns - self._start_ns, each._end_ns - self._start_ns
            centres_ns = np.arange(last - first) + 0.5
            turns = each._turns(centres_ns, lo_hz) - phase_turns - frequency_hz * 1e-9 * (first + centres_ns)
            # Each sample is a mean over its nanosecond, or a tone 1 GHz away would look like this one.
            passed = np.sinc((each.frequency - self.frequency) * 1e-9)
            total[first:last] += each._envelope * passed * np.exp(2j * np.pi * turns)
        return total

    def _signal(self, channel: str, start_ns: int, end_ns: int) -> Signal:
        segments = sorted(self._segments(channel, start_ns, end_ns), key=lambda each: each._start_ns)
        return Signal(start_ns, end_ns, tuple(segments))
