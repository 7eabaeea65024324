"""What a bench says of a trap: its modes, the light that its ions see, and how they come and go."""

from typing import Annotated

from pydantic import BeforeValidator

from qhil.devices.physics.device_model import DeviceModel
from qhil.devices.physics.keys import (
    Frequency,
    FrequencyDrift,
    Input,
    Keys,
    NotNegative,
    Number,
    Output,
    Outputs,
    Positive,
    Time,
    WholeNumber,
)

MOST_MODES = 24
MOST_MOVING_IONS = 8
_MOST_NBAR = 200

Numbers = Annotated[
    tuple[Number, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, Number | list[Number]),
]


class Mode(Keys):
    frequency: Positive[Frequency]
    lamb_dicke: Numbers
    """This is one number for all ions, or a list with each ion's own, and its sign."""
    nbar: NotNegative[Number]
    """Doppler cooling leads to this mean number of quanta, and each batch begins with it."""
    cooling_time: Positive[Time] = 200e-6
    """This is the time constant of Doppler cooling."""
    heating: NotNegative[Frequency] = 0.0
    """The mode gains this many quanta in a second."""

    def check_keys(self) -> None:
        if any(abs(each) > 1 for each in self.lamb_dicke):
            self.refuse("lamb_dicke", "`lamb_dicke` must lie between -1 and 1", "Give a number such as 0.1.")
        if self.nbar > _MOST_NBAR:
            self.refuse("nbar", f"`nbar` is {self.nbar:g}", f"This model takes at most {_MOST_NBAR}.")


class Fluorescence(Keys):
    frequency: Positive[Frequency] | None = None
    """The line lies at this frequency of the channel. Without it, the light is always rightly tuned."""
    linewidth: Positive[Frequency] = 20e6
    saturation: Positive[Number] = 1.0
    """A beam of amplitude 1 has this many times the saturation intensity."""
    repump: Output | None = None
    """Nothing is scattered unless this is on too."""
    to_dark: NotNegative[Frequency] = 0.0
    to_bright: NotNegative[Frequency] = 0.0
    """Light that gives `bright` counts pumps an ion from one state to the other at these rates."""


class Pumping(Keys):
    time: Positive[Time]
    """This is the time constant under a beam of amplitude 1 on resonance."""
    frequency: Positive[Frequency] | None = None
    linewidth: Positive[Frequency] = 20e6
    error: NotNegative[Number] = 0.0
    """However long the light is on, it leaves this share in state 1."""

    def check_keys(self) -> None:
        if self.error > 0.5:
            self.refuse("error", "`error` cannot be more than 0.5", "Give a fraction, such as 0.002.")


class Loading(Keys):
    beams: Outputs
    rate: Positive[Frequency]
    """An empty place is filled at this rate while all the beams are on, and the cooling light too."""

    def check_keys(self) -> None:
        if not self.beams:
            self.refuse("beams", "`beams` lists no channel", "Name the oven, or the beam that ionises.")


class ChainedIon(Keys):
    tones: Outputs
    reset: Output
    detect: Output
    counter: Input
    frequency: NotNegative[Frequency]
    rabi_rate: NotNegative[Frequency]


class IonPair(Keys):
    ions: tuple[WholeNumber, WholeNumber]
    detuning: NotNegative[Frequency]
    """Each tone lies this far from the chain's `ms_frequency`."""
    rate: Positive[Frequency]
    """The MS angle makes this many turns in a second."""


class TrapKeys(DeviceModel):
    """One ion and a chain both have these keys."""

    bright: NotNegative[Frequency]
    dark: NotNegative[Frequency] = 0.0
    t2: Positive[Time] | None = None
    modes: tuple[Mode, ...] = ()
    fluorescence: Fluorescence | None = None
    pumping: Pumping | None = None
    drift: FrequencyDrift = 0.0
    """Each ion's `frequency` moves by this much in each second of the run."""
    lifetime: Positive[Time] | None = None
    """An ion stays in the trap for this long, on average."""
    loading: Loading | None = None
    loaded: bool = True
    """With `false`, a run finds the trap empty."""

    @property
    def comes_and_goes(self) -> bool:
        return bool(self.lifetime or not self.loaded)

    @property
    def is_plain(self) -> bool:
        """Such ions need none of `trap/`, and their model has a quicker loop of its own."""
        return not (self.modes or self.fluorescence or self.pumping or self.drift or self.comes_and_goes)

    def check_modes(self, ions: int) -> None:
        if len(self.modes) > MOST_MODES:
            self.refuse("modes", f"`modes` lists {len(self.modes)}", f"Give at most {MOST_MODES}.")
        if self.modes and ions > MOST_MOVING_IONS:
            self.refuse("modes", f"the chain has {ions} ions", f"With `modes`, it takes at most {MOST_MOVING_IONS}.")
        for mode in self.modes:
            if len(mode.lamb_dicke) not in (1, ions):
                cause = f"`lamb_dicke` lists {len(mode.lamb_dicke)} numbers, and the model has {ions} ion(s)"
                mode.refuse("lamb_dicke", cause, "Give one number, or one for each ion.")
