"""What a bench says of a transmon, its resonator, its flux line and its couplings."""

import cmath
from typing import Literal

from qhil.devices.physics.keys import (
    Angle,
    Frequency,
    Keys,
    Nanoseconds,
    NotNegative,
    Number,
    Output,
    OutputAndInput,
    Positive,
    Time,
    WholeNumber,
)

_MOST_THERMAL = 0.3
"""State 1 of three levels holds a third at an infinite temperature."""


class Resonator(Keys):
    frequency: NotNegative[Frequency]
    """It rings here at low power, with the qubit in state 0 at its sweet spot."""
    linewidth: Positive[Frequency]
    shift: Frequency = 0.0
    """The resonator moves this far when the qubit is in state 1, and twice as far in state 2."""
    noise: NotNegative[Number] = 0.0
    delay: Nanoseconds | None = None
    """This is the line's true round trip. By default it is the channel's `time_of_flight`."""
    shape: Literal["peak", "dip"] = "peak"
    contrast: Positive[Number] = 1.0
    """The peak stands on a background of 1 less this, and the dip goes down to that."""
    gain: Positive[Number] = 1.0
    phase: Angle = 0.0
    """The line's amplifiers and cables multiply all that comes back by `gain`, and turn it by this."""
    ring_up: bool = False
    sees_decay: bool = False
    """The resonator follows a qubit that changes its state while it is read."""
    lamb_shift: Frequency = 0.0
    """The qubit holds the resonator this far above its bare frequency."""
    punch_out: Positive[Number] | None = None
    """A tone of this amplitude takes the resonator halfway to its bare frequency."""

    @property
    def background(self) -> complex:
        """The line returns this times a tone that is far from the resonator."""
        return cmath.rect(self.gain, self.phase) * (1.0 if self.shape == "dip" else 1 - self.contrast)

    @property
    def weight(self) -> complex:
        """On resonance it returns this much more."""
        return cmath.rect(self.gain, self.phase) * (-self.contrast if self.shape == "dip" else self.contrast)

    def check_keys(self) -> None:
        if self.contrast > 1:
            self.refuse("contrast", "`contrast` cannot be more than 1", "Give a fraction of the tone, such as 0.9.")


class FluxArc(Keys):
    channel: Output
    period: Positive[Number]
    """This change of the channel's level adds one flux quantum."""
    sweet_spot: Number = 0.0
    """The qubit is at its `frequency` at this level."""
    asymmetry: NotNegative[Number] = 0.0
    """This is the difference between the two junctions' currents, over their sum."""

    def check_keys(self) -> None:
        if self.asymmetry > 1:
            self.refuse("asymmetry", "`asymmetry` cannot be more than 1", "Give a fraction, such as 0.3.")


class FrequencyNoise(Keys):
    deviation: NotNegative[Frequency]
    correlation_time: Positive[Time] = 1e-3

    def check_keys(self) -> None:
        if self.correlation_time < 1e-6:
            remedy = "Give 1 us or more. Faster noise is part of `t2`."
            self.refuse("correlation_time", "`correlation_time` is too short for slow noise", remedy)


class TransmonKeys(Keys):
    drive: Output | None = None
    readout: OutputAndInput | None = None
    frequency: NotNegative[Frequency]
    rabi_rate: NotNegative[Frequency]
    t1: Positive[Time] | None = None
    t2: Positive[Time] | None = None
    resonator: Resonator | None = None
    anharmonicity: Frequency | None = None
    """With this there is a third level, whose transition from state 1 lies this far above `frequency`."""
    thermal_population: NotNegative[Number] = 0.0
    flux: FluxArc | None = None
    frequency_noise: FrequencyNoise | None = None

    @property
    def levels(self) -> int:
        return 2 if self.anharmonicity is None else 3

    def check_keys(self) -> None:
        if self.t1 and self.t2 and self.t2 > 2 * self.t1:
            self.refuse("t2", "`t2` cannot be more than twice `t1`", "Lower `t2`, or raise `t1`.")
        if (self.readout is None) != (self.resonator is None):
            given = "readout" if self.resonator is None else "resonator"
            self.refuse(given, "`readout` and `resonator` go together", "Give both, or neither.")
        if self.anharmonicity is not None and self.anharmonicity >= 0:
            remedy = "Give a value such as -250 MHz, or leave the key out for two levels."
            self.refuse("anharmonicity", "a transmon's `anharmonicity` is below 0", remedy)
        if self.thermal_population > _MOST_THERMAL:
            cause = f"`thermal_population` cannot be more than {_MOST_THERMAL}"
            self.refuse("thermal_population", cause, "Give a fraction, such as 0.02 for 2%.")
        if self.thermal_population and not self.t1:
            self.refuse("thermal_population", "`thermal_population` needs a `t1`", "Give the qubit a `t1`.")
        if self.resonator and self.resonator.lamb_shift and self.resonator.frequency <= self.frequency:
            cause = "`lamb_shift` is modelled only for a resonator above its qubit"
            self.resonator.refuse("lamb_shift", cause, "Leave the key out.")


class Coupling(Keys):
    qubits: tuple[WholeNumber, WholeNumber]
    rate: NotNegative[Frequency] = 0.0
    """The state makes this many round trips from 11 to 02 in a second, where the two meet."""
    zz: Frequency = 0.0
    """Each qubit moves this far when the other is in state 1, with both at their sweet spots."""
    flux: Output | None = None
    """This tunes the second qubit, if that has no `flux` of its own."""
    amplitude: Positive[Number] | None = None
    """The states 11 and 02 meet at this level of `flux`."""
    detuning: NotNegative[Frequency] | None = None
    """The second qubit's frequency has fallen this far at that level."""

    def check_keys(self) -> None:
        given = [key for key in ("flux", "amplitude", "detuning") if getattr(self, key) is not None]
        if 0 < len(given) < 3:
            remedy = "Give all three, or none if the qubits have a `flux` of their own."
            self.refuse(given[0], "`flux`, `amplitude` and `detuning` go together", remedy)
        if "rate" not in self.model_fields_set and (given or "zz" not in self.model_fields_set):
            self.refuse("qubits", "the key 'rate' is missing", "Add it. Only a coupling with a `zz` alone needs none.")
