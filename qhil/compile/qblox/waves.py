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
from qhil.targets.qblox.hardware import WAVEFORM_SAMPLES, WAVEFORMS
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS

_DECIMALS = 12
"""Far finer than a converter's step, and coarse enough that a quarter turn swaps I and Q exactly."""


class Shape(NamedTuple):
    """An envelope with every number known."""

    kind: str
    length_ns: int
    beta: float = 0.0
    samples: tuple[complex, ...] = ()

    def computed(self) -> NDArray[np.complex128]:
        if self.kind == "square":
            return np.ones(self.length_ns, np.complex128)
        if self.kind == "samples":
            return np.array(self.samples, np.complex128)
        x = (np.arange(self.length_ns) + 0.5 - self.length_ns / 2) / (self.length_ns / 4)
        return np.asarray(np.exp(-(x**2) / 2) * (1 - 1j * self.beta * x), np.complex128)

    def headroom(self) -> Fraction | int:
        """What it is divided by to stay within full scale: 1, unless I and Q together rise higher."""
        if (abs(self.beta) <= 1 and not self.samples) or self.length_ns > WAVEFORM_SAMPLES:
            return 1
        peak = round(float(np.abs(self.computed()).max()), _DECIMALS)
        return 1 if peak <= 1 else Fraction(math.ceil(peak * 2**20), 2**20)


class Part(NamedTuple):
    start_ns: int
    shape: Shape
    factor: complex


@dataclass(frozen=True)
class Wave:
    """Shapes one after another, with zeros between them."""

    parts: tuple[Part, ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Kept, as it is asked for at each play, and a wave may list thousands of samples."""
        return hash(self.parts)

    @property
    def length_ns(self) -> int:
        return self.parts[-1].start_ns + self.parts[-1].shape.length_ns

    def computed(self) -> NDArray[np.complex128]:
        samples = np.zeros(max(self.length_ns, MIN_DURATION_NS), np.complex128)
        for start_ns, shape, factor in self.parts:
            samples[start_ns : start_ns + shape.length_ns] = shape.computed() * factor
        return samples


class Wavetable:
    """The waveform memory of one sequencer. Equal paths are stored once."""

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
        path = np.clip(np.round(path, _DECIMALS), -1, 1) + 0.0
        if not path.any():
            path = path[:MIN_DURATION_NS]
        index = self._paths.setdefault(path.tobytes(), self._count)
        if index == self._count:
            self._count += 1
            self._samples += len(path)
        return index
