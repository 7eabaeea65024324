"""What a sequencer holds: its program, and its named waveforms, weights and acquisitions."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import Waves
from qhil.devices.qblox.simulator.cores.state import Op, Records
from qhil.devices.qblox.simulator.microcode import encode
from qhil.devices.qblox.simulator.parser import assemble
from qhil.devices.qblox.simulator.sequence_check import refuse_ambiguous, trapped_addresses
from qhil.devices.qblox.virtual.faults import Kind, RefusalError
from qhil.support.errors import suggest

_POOL_SAMPLES = 2**24
"""This is twice what twenty modules hold. The operating system gives only the memory that is written."""
_POOL_WAVES = 2**22


@dataclass(frozen=True)
class Program:
    text: str
    code: Records

    @cached_property
    def ops(self) -> frozenset[int]:
        return frozenset(self.code["op"].tolist())

    @property
    def acquires(self) -> bool:
        return not self.ops.isdisjoint((Op.ACQUIRE, Op.ACQUIRE_WEIGHED, Op.ACQUIRE_TTL))

    @cached_property
    def trapped(self) -> set[int]:
        """No path leads from these addresses to `stop`."""
        return trapped_addresses(self.code)


@lru_cache(maxsize=32)
def read_program(text: str, isa: int) -> Program:
    """Raise `SequenceError` for a text that does not assemble."""
    instructions = assemble(text, isa)
    refuse_ambiguous(instructions)
    return Program(text, encode(instructions, isa))


@dataclass(frozen=True)
class ScopePath:
    sums: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    count: int = 0
    is_out_of_range: bool = False


@dataclass
class Entry:
    index: int
    data: NDArray[Any]
    """It holds samples, or an acquisition's bins."""
    scope: list[ScopePath] | None = None


class Memory:
    """`what` is the word for one entry. Indices run below `indices`."""

    def __init__(self, what: str, most: int, indices: int) -> None:
        self.what = what
        self.entries: dict[str, Entry] = {}
        self._most, self._indices = most, indices

    @property
    def used(self) -> int:
        return sum(len(entry.data) for entry in self.entries.values())

    def __getitem__(self, name: str) -> Entry:
        self._require(name)
        return self.entries[name]

    def _require(self, name: str) -> None:
        if name not in self.entries:
            raise RefusalError(Kind.MEMORY, f"there is no {self.what} '{name}'", suggest(name, self.entries))

    def named(self, name: str) -> list[str]:
        """The name `all` stands for every entry."""
        if name.lower() == "all":
            return list(self.entries)
        self._require(name)
        return [name]

    def add(self, name: str, size: int, room: int, dtype: np.dtype[Any]) -> None:
        """The new entry takes the lowest free index, or else the place of one with its name, as q1pulse expects."""
        if name.lower() == "all":
            raise RefusalError(Kind.MEMORY, f"no {self.what} may be named '{name}'", "Give it another name.")
        old = self.entries.pop(name, None)
        room += len(old.data) if old else 0
        if len(self.entries) >= self._most:
            cause = f"the {self.what} '{name}' is one more than the {self._most:,} that this sequencer holds"
            raise RefusalError(Kind.MEMORY, cause, "Split the sequence over several uploads.")
        if not 0 <= size <= room:
            cause = f"the {self.what} '{name}' has a size of {size:,}, and there is room for {room:,}"
            raise RefusalError(Kind.MEMORY, cause, "Delete others, or split the sequence over several uploads.")
        taken = {entry.index for entry in self.entries.values()}
        index = old.index if old else next(n for n in itertools.count() if n not in taken)
        self.entries[name] = Entry(index, np.zeros(size, dtype))

    def move(self, name: str, index: int) -> None:
        entry = self[name]
        if not 0 <= index < self._indices:
            cause = f"the {self.what} '{name}' has index {index}"
            raise RefusalError(Kind.MEMORY, cause, f"Indices run from 0 to {self._indices - 1}.")
        for other, each in self.entries.items():
            if each.index == index and other != name:
                cause = f"the {self.what}s '{other}' and '{name}' both have index {index}"
                raise RefusalError(Kind.MEMORY, cause, "Give each its own.")
        entry.index = index

    def fill(self, name: str, samples: NDArray[np.float32]) -> None:
        entry = self[name]
        if len(samples) != len(entry.data):
            cause = f"the {self.what} '{name}' has {len(entry.data):,} samples, and {len(samples):,} were sent"
            raise RefusalError(Kind.MEMORY, cause, "Send as many as it was made with.")
        if len(outside := np.flatnonzero(~(np.abs(samples) <= 1))):
            cause = f"sample {outside[0]} of the {self.what} '{name}' is {samples[outside[0]]:g}"
            raise RefusalError(Kind.MEMORY, cause, "Scale the samples to lie from -1 to 1, which is full scale.")
        entry.data = samples.astype(np.float64)


class WavePool:
    """The device models hold on to `waves` for the whole session, so it is filled in place.

    When it is full it begins again, and `generation` goes up. Numbers go on counting, as a model may remember them.
    """

    def __init__(self) -> None:
        self.waves = Waves(np.zeros(_POOL_SAMPLES), np.zeros(_POOL_WAVES, np.int64))
        self.peaks = np.zeros(_POOL_WAVES)
        self.generation = 0
        self._next = 0
        self._numbers: dict[bytes, int] = {}

    def number_of(self, samples: NDArray[np.float64]) -> int:
        if (key := samples.tobytes()) in self._numbers:
            return self._numbers[key]
        starts = self.waves.starts
        if starts[self._next] + len(samples) > _POOL_SAMPLES or self._next + 3 >= _POOL_WAVES:
            self._next = self._next + 1 if self._next + 3 < _POOL_WAVES else 0
            starts[self._next], self._numbers = 0, {}
            self.generation += 1
        number, self._next = self._next, self._next + 1
        starts[number + 1] = starts[number] + len(samples)
        self.waves.samples[starts[number] : starts[number + 1]] = samples
        self.peaks[number], self._numbers[key] = np.abs(samples).max(initial=0), number
        return number
