"""Finds what one batch of a kernel leaves to the next, so that the check need not play them all.

A word of memory is carried if some batch reads it before writing it, and some batch leaves it otherwise than it was
when the kernel first waited for the host. With no such word, every batch finds what it found when it was executed.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qhil.devices.artiq.simulator.interpreter.code import MAX_DMA_NAMES, Executable
from qhil.devices.artiq.simulator.interpreter.uses import FOUND, WRITTEN, Uses


class Leftovers:
    """They are gathered over executions of one kernel. The words at `followed` are kept after each batch."""

    def __init__(self, followed: Sequence[int] = ()) -> None:
        self.followed = list(followed)
        self.found: NDArray[np.bool_] | np.bool_ = np.False_
        self.changed: NDArray[np.bool_] | np.bool_ = np.False_
        self.positions: set[int] = set()
        """These are the places of the calls of `next_batch()` that follow a batch."""
        self.left: dict[int, set[bytes]] = defaultdict(set)
        """It maps a batch's number to the followed words that it left."""

    @property
    def carried(self) -> list[int]:
        return [int(address) for address in np.flatnonzero(self.found & self.changed)]

    @property
    def depend_on_the_last_batch_alone(self) -> bool:
        is_followed = set(self.carried) <= set(self.followed)
        return is_followed and len(self.positions) <= 1 and all(len(each) == 1 for each in self.left.values())


class Watch:
    """A watch follows one execution. The machine notes its `uses` since the last wait."""

    def __init__(self, leftovers: Leftovers, executable: Executable, memory: NDArray[np.int64]) -> None:
        self.uses: Uses = np.zeros(len(memory) + MAX_DMA_NAMES, np.uint8)
        self._leftovers, self._memory, self._clocks = leftovers, memory, list(executable.clocks)
        self._first: NDArray[np.int64] | None = None
        # What a DMA recording holds is not compared, so none may be carried.
        leftovers.followed = [address for address in leftovers.followed if address < len(memory)]

    def waits_at(self, position: int, after_number: int) -> None:
        leftovers, memory = self._leftovers, self._memory
        if self._first is None:
            self._first = memory.copy()
        else:
            changed = np.concatenate([memory != self._first, self.uses[len(memory) :] >= WRITTEN])
            changed[self._clocks] = False
            leftovers.changed |= changed
            leftovers.positions.add(position)
            leftovers.left[after_number].add(memory[leftovers.followed].tobytes())
            self.ends()
        self.uses[:] = 0

    def ends(self) -> None:
        self._leftovers.found |= (self.uses & FOUND) > 0
