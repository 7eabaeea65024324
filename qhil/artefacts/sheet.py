"""One shot, as executing the emitted programs showed it. Times are at the device, from the shot's beginning."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qhil.support.errors import InputError, Location, suggest


def sample_times_ns(count: int, duration_ns: int) -> NDArray[np.int64]:
    """Return when each sample of a pulse begins. With fewer samples than nanoseconds, the middle one is held."""
    places = np.arange(count)
    return np.where(2 * places < count, places, places + duration_ns - count)


@dataclass(frozen=True)
class PlayedPulse:
    """A field that the channel lacks is None. The phase is the pulse's own plus the shifts before it."""

    channel: str
    start_ns: int
    duration_ns: int
    amplitude: float | None
    frequency_hz: float | None
    phase_turns: float | None
    shape: str = "square"
    envelope: NDArray[np.complex128] = field(
        default_factory=lambda: np.ones(1, np.complex128), repr=False, compare=False
    )
    """This has a sample for each nanosecond, with neither the offset nor the phase.

    A square pulse has one sample, and a long flat top lacks those of its middle. `times_ns` says when each begins.
    Equal pulses may share one array.
    """
    locations: tuple[Location, ...] = field(default=(), repr=False, compare=False)
    """These are the lines that play it. There are several where equal pulses touch, and so are one."""

    @property
    def times_ns(self) -> NDArray[np.int64]:
        return self.start_ns + sample_times_ns(len(self.envelope), self.duration_ns)

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns


@dataclass(frozen=True)
class HeldSignal:
    """A bias, a tone or an active line stands through the shot with no pulse. A field that it lacks is None."""

    channel: str
    amplitude: float | None
    frequency_hz: float | None = None


@dataclass(frozen=True)
class Span:
    """`name` is a window's result."""

    channel: str
    kind: Literal["window", "programming", "trigger"]
    start_ns: int
    duration_ns: int
    name: str = ""
    locations: tuple[Location, ...] = field(default=(), repr=False, compare=False)

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns


@dataclass(frozen=True)
class Lane:
    """A lane shows a channel, or a link's cable."""

    name: str
    port: str
    offset: float = 0.0


@dataclass(frozen=True)
class PlayedShot:
    title: str
    """It names the experiment, the point, and the results that were assumed for its conditions."""
    duration_ns: int
    lanes: Sequence[Lane]
    pulses: Sequence[PlayedPulse]
    spans: Sequence[Span]
    slack: Sequence[tuple[int, int]]
    """Each RTIO event has its time here, with an estimate of how far ahead it was submitted."""
    held: Sequence[HeldSignal] = ()
    _channels: Sequence[str] = field(default=(), repr=False)
    """These are all the channels that the bench has."""
    _inputs: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Each file of the experiment has its text here."""

    @property
    def extent_ns(self) -> tuple[int, int]:
        """It reaches from the shot's set-up to its end, and is never empty."""
        entries: list[PlayedPulse | Span] = [*self.pulses, *self.spans]
        first = min((each.start_ns for each in entries), default=0)
        return min(first, 0), max(self.duration_ns, 1, *(each.end_ns for each in entries))

    def on(self, channel: str) -> list[PlayedPulse]:
        """A misspelt channel is an error, as a test that nothing plays on it would always pass."""
        if channel not in self._channels and all(lane.name != channel for lane in self.lanes):
            raise InputError(f"the bench has no channel '{channel}'", suggest(channel, self._channels))
        return [pulse for pulse in self.pulses if pulse.channel == channel]

    def to_json(self) -> Mapping[str, Any]:
        keys = ("channel", "start_ns", "duration_ns", "amplitude", "frequency_hz", "phase_turns")
        windows = [span for span in self.spans if span.kind == "window"]
        return {
            "duration_ns": self.duration_ns,
            "pulses": [{key: getattr(pulse, key) for key in keys} for pulse in self.pulses],
            "held": [asdict(each) for each in self.held],
            "windows": [{key: getattr(span, key) for key in (*keys[:3], "name")} for span in windows],
        }
