"""What a simulated instrument played, in physical values and in the same form for both vendors.

A trace is an array of `EVENT` rows in time order. Times are at the instrument's connector, in nanoseconds on the
batch's one clock. An `OUTPUT` row holds until its source's next one; before its first, a source is silent. It means

    (level + gain_i * wave_i[t - wave_start] + 1j * gain_q * wave_q[t - wave_start])
        * exp(2j * pi * (phase + frequency * (t - time)))

in fractions of full scale, before any factor of the vendor's modulator, mixed up by the source's LO. A waveform is 0
past its end, and so is wave -1. A TTL has level 0 or 1; a DDS whose switch is open has level 0.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

# Rows at one instant are ordered by these numbers.
CLOSE = 0
"""An input window ends. It is owed a reading."""
OUTPUT = 1
OPEN = 2
"""An input window begins. `frequency` and `phase` are the demodulator's; waves, where not -1, weight I and Q."""
OPEN_RAW = 3
"""An input window begins as with `OPEN`, and its samples are wanted too."""
START = 4
"""`Timing.lead_ns` counts from this instant: the release of `wait_sync`, or the cursor after the first
`core.break_realtime()` or `core.reset()` of the batch. Its source is -1.
"""
MARK = 5
"""No device hears such a row. Its `tag` says what it marks."""

# Tags of MARK rows.
PROGRAMMING = 0
"""A DDS, an attenuator or a DAC is being written, for `level.real` nanoseconds."""
TRIGGER = 1
"""A sequencer sends a trigger, or receives the external one."""
SLACK = 2
"""An RTIO event at this time was submitted `level.real` nanoseconds ahead."""
WAITING = 3
"""A kernel waits for the host to name a batch, and all its earlier events have been played. The source is -1."""

EVENT = np.dtype(
    [
        ("time_ns", "i8"),
        ("source", "i4"),
        ("kind", "i4"),
        ("level", "c16"),
        ("gain_i", "f8"),
        ("gain_q", "f8"),
        ("wave_i", "i4"),
        ("wave_q", "i4"),
        ("wave_start_ns", "i8"),
        ("frequency_hz", "f8"),
        ("phase_turns", "f8"),
        ("attenuation_db", "f8"),  # NaN where the program has not set it
        ("tag", "i8"),  # the simulator's own, on a CLOSE row: it comes back with the reading
    ],
    align=True,
)
Events = NDArray[np.void]

FOREVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Source:
    """A source is one sequencer, marker or module's offset, or one TTL, DDS, counter or converter channel.

    A step of 0 means that it lacks that control.

    `channel` is what the compiler says it is for, or None for what is no channel, such as a link's TTL. The ports are
    where the settings really route it, named as the bench names them (`cluster.4.out0`), or None for nowhere.
    """

    channel: str | None
    output: str | None = None
    input: str | None = None
    lo_hz: float = 0.0
    amplitude_step: float = 0.0
    """Its top code is 1 minus this where `twos_complement`, else 1."""
    twos_complement: bool = False
    frequency_step_hz: float = 0.0
    phase_step_turns: float = 0.0
    """This is 0 where the phase runs free, as on an AD9912."""
    attenuation_step_db: float = 0.0
    reading_step: float = 0.0
    found_level: float = 0.0
    """It plays this as the simulation begins. The `Cosimulator` turns the three `found` fields into a row at time 0."""
    found_frequency_hz: float = 0.0
    found_attenuation_db: float = math.nan
    reads: Literal["iq", "counts", "level"] | None = None
    """Its input gives a demodulated signal, a number of edges or a converter's sample for each window."""
    converter: str | None = None
    """Inputs that one ADC converts at the same instant have the same name here."""
    reads_q: bool = False
    """This is True where its input has both I and Q."""
    is_bidirectional: bool = False
    """This is True for one pin that can either drive or read, of which a channel may use a single direction."""
    is_clock: bool = False
    """This is True where a tone stands for a square wave between 0 and its level, which rises at phase 0."""


@dataclass(frozen=True)
class Waves:
    """The waveforms lie end to end, and wave `k` is `samples[starts[k] : starts[k + 1]]`."""

    samples: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    starts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(1, np.int64))

    @staticmethod
    def of(waveforms: Sequence[NDArray[np.float64]]) -> "Waves":
        lengths = [0, *(len(waveform) for waveform in waveforms)]
        return Waves(np.concatenate([np.zeros(0), *waveforms]), np.cumsum(lengths, dtype=np.int64))


@dataclass
class Response:
    """The inputs have one reading for each row of a trace, which is used on `CLOSE` rows only.

    A reading is a count, or an ADC's level, or `I + iQ`: the weighted, demodulated signal summed over the window and
    divided by its length. `samples` holds, by the `CLOSE` row's index, a raw window's demodulated samples, or a
    counter's arrival times in nanoseconds from its opening; without the latter, arrivals are spread over the window.
    """

    readings: NDArray[np.complex128]
    samples: dict[int, NDArray[np.complex128]] = field(default_factory=dict)


class Listener(Protocol):
    """A device model, the check or a recorder listens to the simulated instruments."""

    def respond(self, events: Events, response: Response) -> None:
        """Take the next part of the trace, and add to the readings of the windows that close in it."""


@runtime_checkable
class Foreteller(Protocol):
    """Such a listener spares a simulator from asking again and again whether an edge has come."""

    def next_edge_ns(self, port: str, after_ns: int, edges: int) -> int | None:
        """Return when an input next sees one of `edges`, from this time on: `FOREVER` if never, or None if unknown."""


@dataclass(frozen=True)
class Played:
    """This is what a swept field really was at each point of a batch, decoded from the trace, in SI units."""

    values: NDArray[np.float64]
    attributes: Mapping[str, str]
    """The keys are `units`, `channel`, `field` and `step`."""
