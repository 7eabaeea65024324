"""What a card gives the compiler if one of its channels can play shaped pulses from a memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse import dialect as pulse
from qhil.model.quantities.values import Box, Value


class ShapeMemory(ABC):
    """It holds all the shaped pulses that one channel plays in a shot. Loading it loses the channel's tone."""

    @abstractmethod
    def loads(self, swept: bool, at: Value, sweep: SweepRegion) -> Sequence[kernel.KernelOp]:
        """Make the ops that load, by `at`, either the pulses that change over the sweep or the others."""

    @abstractmethod
    def play(
        self, op: pulse.PlayOp, ftw: Value, turns: Value, at: Value, free: Value | None, box: Box
    ) -> kernel.KernelOp:
        """Make the op that starts a pulse's shape at `at`. The output has been off since `free`.

        `box` is the region's, with the turns that are being lowered of each `repeat` that has an index.
        """

    @property
    @abstractmethod
    def tables(self) -> Mapping[str, Sequence[int]]:
        """These lists of 64-bit numbers become attributes of the kernel."""

    @abstractmethod
    def methods(self) -> Iterable[str]: ...

    @abstractmethod
    def notes(self) -> Iterable[str]:
        """Tell the user how each pulse is rounded."""
