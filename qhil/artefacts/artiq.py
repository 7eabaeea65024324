"""What an ARTIQ core device is given: one kernel for the whole scan.

The kernel is the `run` method of the one experiment class in `source`, in the subset of `docs/contributing/kernels.md`.
It talks to the host through its methods. Whenever it calls `next_batch()`, the outputs stand as they do between
batches. That returns the `number_of` the batch to play; or `END`, on which the kernel makes the outputs idle and ends;
or `PAUSE`, on which it ends and leaves them standing for the run's next kernel. `report(words)`, an asynchronous RPC,
sends a list of 32-bit words. A batch's words, end to end, are `words_per_shot` for each point of each shot in the order
played, and then padding, which is ignored. `first_found(slot, word)` is told a setting that the kernel has read from a
card and will put back. It returns what the run first found there, as a kernel that starts after a fault finds the
settings of the batch that failed.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from qhil.artefacts.share import Share
from qhil.model.quantities.values import Box
from qhil.support.errors import Location

END, PAUSE = -1, -2

TIMED_OUT = "no edge came within the timeout of this wait_for. Check the signal, or name a result for it with `as`"
"""A kernel raises RuntimeError with this text."""

MISSING = -(2**31)
"""This word stands for a result whose step did not run, or for an arrival that did not happen."""


@dataclass(frozen=True)
class WordMap:
    """A result takes `prod(shape)` words from `offset` in each shot's words, and each is multiplied by `scale`."""

    name: str
    offset: int
    shape: tuple[int, ...] = ()
    scale: float = 1.0


@dataclass(frozen=True)
class KernelProgram:
    kind: ClassVar[str] = "artiq"
    plays_every_batch: ClassVar[bool] = True

    instrument: str
    source: str
    device_db: Mapping[str, Any]
    """The database is JSON data here, with the bench's `acts_as` applied to each entry's `class`."""
    ports: Mapping[str, str | None]
    """This maps each port that the kernel uses (`urukul0_ch0`, `zotino0.3`) to its channel, or to None if it has none.
    """
    words_per_shot: int = 0
    words: tuple[WordMap, ...] = ()
    origins: Mapping[int, Location] = field(default_factory=dict)
    """This maps a line of the source, counted from 1, to the step that it plays."""
    batch_numbers: Mapping[str, int] = field(default_factory=dict)
    """Equal batches have one `batch_key`, and so one number. A kernel that lists none takes a batch's index."""
    ramps_ns: int = 0
    """`slew` adds at most this to the kernel's start, to the end of a batch, or to going idle."""

    def number_of(self, batch: Share) -> int:
        """`next_batch()` must return this for the kernel to play the batch."""
        return self.batch_numbers[batch_key(batch.box, len(batch.shots))] if self.batch_numbers else batch.index

    def sequences(self, batch: Share) -> dict[str, str]:
        return {}

    def files(self, batch: Share) -> dict[str, Any]:
        return {f"{self.instrument}-kernel.py": self.source}


def batch_key(box: Box, shots: int) -> str:
    return f"{shots} shots of [{', '.join(f'{part.start}:{part.stop}' for part in box)}]"
