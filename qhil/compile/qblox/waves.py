"""Waveforms: described while a program is drafted, and computed only for the program that is kept."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.plan import Usage
from qhil.model.shapes.protocol import Shape
from qhil.targets.qblox.hardware import WAVEFORM_SAMPLES, WAVEFORMS
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS
from qhil.targets.qblox.words import LEVEL_STEPS, TOP_LEVEL_WORD

TOP = Fraction(TOP_LEVEL_WORD, LEVEL_STEPS)
"""This is the highest gain."""

_DECIMALS = 12
"""This is far finer than a converter's step, and coarse enough that a quarter turn swaps I and Q exactly."""


class FixedEnvelope(NamedTuple):
    """This is an envelope with its length and every parameter known."""

    shape: Shape
    length_ns: int
    parameters: tuple[tuple[str, float], ...] = ()

    def computed(self) -> NDArray[np.complex128]:
        return self.shape.sample(self.length_ns, dict(self.parameters))

    def headroom(self) -> Fraction | int:
        """Return what it is divided by to stay within full scale: 1, unless I and Q together rise higher."""
        bounds = self.shape.bounds(dict(self.parameters))
        if bounds is None or bounds.peak <= 1 or self.length_ns > WAVEFORM_SAMPLES:
            return 1
        peak = round(float(np.abs(self.computed()).max()), _DECIMALS)
        return 1 if peak <= 1 else Fraction(math.ceil(peak * 2**20), 2**20)


class Segment(NamedTuple):
    start_ns: int
    envelope: FixedEnvelope
    factor: complex


@dataclass(frozen=True)
class Wave:
    """A wave holds envelopes one after another, with zeros between them."""

    segments: tuple[Segment, ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """The hash is kept, as it is asked for at each play, and a wave may list thousands of samples."""
        return hash(self.segments)

    @property
    def length_ns(self) -> int:
        return self.segments[-1].start_ns + self.segments[-1].envelope.length_ns

    def computed(self) -> NDArray[np.complex128]:
        samples = np.zeros(max(self.length_ns, MIN_DURATION_NS), np.complex128)
        for start_ns, envelope, factor in self.segments:
            samples[start_ns : start_ns + envelope.length_ns] = envelope.computed() * factor
        return samples


class Wavetable:
    """This is the waveform memory of one sequencer. Equal paths are stored once."""

    def __init__(self, waves: Iterable[Wave]) -> None:
        self.indices: dict[Wave, tuple[int, int]] = {}
        self.first_left_out: Wave | None = None
        self._paths: dict[bytes, int] = {}
        self._count = self._samples = 0
        for wave in dict.fromkeys(waves):
            if self.first_left_out is None and wave.length_ns <= WAVEFORM_SAMPLES:
                samples = wave.computed()
                self.indices[wave] = self._store(samples.real), self._store(samples.imag)
            else:
                self._count += 1
                self._samples += wave.length_ns
            if self.first_left_out is None and (self._count > WAVEFORMS or self._samples > WAVEFORM_SAMPLES):
                self.first_left_out = wave

    def usage(self, owner: str) -> tuple[Usage, Usage]:
        return (
            Usage(f"{owner} waveform samples", self._samples, WAVEFORM_SAMPLES),
            Usage(f"{owner} waveforms", self._count, WAVEFORMS),
        )

    def uploaded(self) -> dict[str, object]:
        return {
            f"wave{index}": {"data": np.frombuffer(path).tolist(), "index": index}
            for path, index in self._paths.items()
        }

    def _store(self, path: NDArray[np.float64]) -> int:
        path = np.minimum(np.maximum(path.round(_DECIMALS), -1.0), 1.0) + 0.0
        if not np.count_nonzero(path):
            path = path[:MIN_DURATION_NS]
        index = self._paths.setdefault(path.tobytes(), self._count)
        if index == self._count:
            self._count += 1
            self._samples += len(path)
        return index
