"""The state that a simulated crate is found in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.model.bench_state import Output
from qhil.model.wiring import Servo

_ASTRAY_LEVEL = Fraction(1, 100)
_ASTRAY_RAMP_S = Fraction(1, 1000)
_LEAST_ASTRAY_CODES = 3


@dataclass(frozen=True)
class PriorState:
    """This is the state that earlier runs left, by device name. The cards are taken to have been initialised.

    An attenuator that is not listed holds a setting that no program would choose, so that overwriting it shows.
    """

    on: frozenset[str] = frozenset()
    """These TTLs are high, and the CPLD holds these DDS channels on. One with no entry is like `urukul0_cpld.3`."""
    attenuation_db: Mapping[str, float] = field(default_factory=dict)
    levels: Mapping[str, float] = field(default_factory=dict)
    """The keys are DACs' outputs, such as `zotino0.3`. The others are at 0."""
    unread: Mapping[str, int] = field(default_factory=dict)
    """This many events are left in each input's FIFO."""
    tones: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Each DDS here is set to this frequency in hertz and this amplitude."""
    revisions: Mapping[str, int] = field(default_factory=dict)
    """These CPLDs have another revision than the device database says."""
    released: frozenset[str] = frozenset()
    """These TTLInOuts are inputs, even if they are `on`. Others are outputs just where they are `on`."""
    servos: Mapping[str, Servo] = field(default_factory=dict)
    """Each of these channels of a SUServo lights a photodiode on this input."""

    def over(self, other: PriorState) -> PriorState:
        """Return this state, with the other where this says nothing."""
        return PriorState(**{name: vars(other)[name] | own for name, own in vars(self).items()})


def bench_prior(layout: CrateLayout, outputs: Sequence[Output], occupied: PriorState | None) -> PriorState:
    """Return the bench's idle state; or, with the cards `occupied`, one in which all that a kernel forgets shows."""
    found = _Found(layout)
    for output in outputs:
        found.idle(output)
    if occupied is not None:
        found.occupy(occupied)
        for output in outputs:
            if output.slews_unread:
                found.idle(output)
            elif output.is_driven:
                found.lead_astray(output)
    servos = {layout.place_of(output.port.name)[0]: output.servo for output in outputs if output.servo}
    on, released = frozenset(found.on), frozenset(found.released)
    return PriorState(on, found.attenuation_db, found.levels, tones=found.tones, released=released, servos=servos)


class _Found:
    def __init__(self, layout: CrateLayout) -> None:
        self._layout = layout
        self.on: set[str] = set()
        self.released: set[str] = set()
        self.attenuation_db: dict[str, float] = {}
        self.levels: dict[str, float] = {}
        self.tones: dict[str, tuple[float, float]] = {}

    def idle(self, output: Output) -> None:
        (device, pin), idle = self._layout.place_of(output.port.name), output.idle
        if output.connector.kind == "level":
            self.levels[f"{device}.{pin}"] = float(idle.level)
        elif output.connector.kind == "digital":
            self._switch(device, bool(idle.level) != output.inverted)
        else:
            self._switch(device, bool(idle.tones))
            for tone in idle.tones:
                self.tones[device] = float(tone.frequency_hz), float(abs(tone.amplitude))
            if output.attenuation_db is not None:
                self.attenuation_db[device] = float(output.attenuation_db)

    def lead_astray(self, output: Output) -> None:
        (device, pin), idle = self._layout.place_of(output.port.name), output.idle
        if output.connector.kind == "level":
            by = min(_ASTRAY_LEVEL, (output.slew_per_s or 1000) * _ASTRAY_RAMP_S)
            by = max(by, _LEAST_ASTRAY_CODES * output.connector.amplitude_step) * (not idle.as_found)
            self.levels[f"{device}.{pin}"] = float(idle.level - by if idle.level > 0 else idle.level + by)
        elif output.connector.kind == "digital":
            self._switch(device, bool(idle.level) == output.inverted)
            self.released.add(self._layout.resolve(device))
        else:
            self._switch(device, not idle.tones)
            if output.attenuation_db is not None:
                self.attenuation_db[device] = float(output.attenuation_db + (1 if output.attenuation_db < 30 else -1))

    def occupy(self, occupied: PriorState) -> None:
        self.on |= occupied.on
        self.attenuation_db |= occupied.attenuation_db
        self.levels |= occupied.levels
        self.tones |= occupied.tones

    def _switch(self, device: str, on: bool) -> None:
        (self.on.add if on else self.on.discard)(self._layout.switch_of(device))
