"""The simulated transmon for which a calibration is right."""

import cmath
import math
from dataclasses import dataclass

from qhil.model.shapes.builtin import gaussian
from qhil.targets.qblox.scheduler_files.device import SIGMAS, Drive, Readout
from qhil.targets.qblox.scheduler_files.hardware import DraftChannel

LINEWIDTH_HZ = 1e6
SHIFT_HZ = -2e6
RESETS_IN_T1 = 8
"""A lab's reset is taken to last this many T1."""
_NOISE_IN_DISTANCE = 1 / 5
"""Each cloud is this wide, against the distance between the two. That misreads 0.6% of the shots."""


@dataclass(frozen=True)
class MatchingResonator:
    frequency: float
    shape: str
    gain: float
    phase_degrees: float
    noise: float


def rabi_rate(drive: Drive) -> float:
    """Return the rate at full scale and the bench's attenuation, at which the lab's pulse is half a turn."""
    samples = gaussian.SHAPE.sample(round(drive.duration * 1e9), {"sigma": drive.duration / SIGMAS, "lifted": 1})
    area_s = float(samples.real.sum()) * 1e-9
    return 0.5 / (abs(drive.amplitude) * area_s)


def resonator(readout: Readout) -> MatchingResonator:
    """Return a resonator whose two clouds lie on either side of the lab's threshold, once they are rotated.

    The clouds' middle lies nearer to the cloud that is further from the origin. So a threshold below 0 needs a peak,
    and one above 0 a dip. For a threshold of 0, the tone stands halfway between the two resonances.
    """
    channel, shape = readout.channel, "dip" if readout.threshold > 0 else "peak"
    detuning_hz = SHIFT_HZ / 2 if readout.is_classified and not readout.threshold else 0.0
    lorentzians = [1 / (1 + 2j * (detuning_hz - state * SHIFT_HZ) / LINEWIDTH_HZ) for state in (0, 1)]
    zero, one = (1 - each if shape == "dip" else each for each in lorentzians)
    flight = cmath.exp(-2j * math.pi * (readout.frequency - (channel.lo or 0)) * readout.delay)
    heard = min(readout.duration / readout.window, 1) * readout.amplitude
    reading = heard * _input_gain(channel) * flight * cmath.exp(1j * math.radians(readout.rotation))
    middle = ((zero + one) / 2 / (one - zero)).real
    distance = readout.threshold / middle if readout.threshold else abs(reading * (one - zero))
    line = distance / (reading * (one - zero))
    noise = distance * _NOISE_IN_DISTANCE / _input_gain(channel) * math.sqrt(readout.window / 1e-6)
    return MatchingResonator(readout.frequency - detuning_hz, shape, abs(line), math.degrees(cmath.phase(line)), noise)


def _input_gain(channel: DraftChannel) -> float:
    """Demodulation mixes an input's two paths, so each has their mean gain."""
    assert channel.input is not None
    given = channel.settings
    decibels = [given.get(f"in{path}_gain", 0) - given.get(f"in{path}_att", 0) for path in channel.input.port.numbers]
    return float(sum(10 ** (each / 20) for each in decibels) / len(decibels))
