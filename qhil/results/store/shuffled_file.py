"""Keeps a result file in the order of its axes, while the run plays their points in another."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.model.quantities.values import Box
from qhil.model.scan import Scan
from qhil.results.store.guarded_file import GuardedFile
from qhil.results.store.journal import Change, JournalledFile, Place


class ShuffledFile:
    """It works as a `JournalledFile` does, but the blocks of the `swept` variables count points as they are played."""

    def __init__(self, guarded: GuardedFile, places: Mapping[str, Place], scan: Scan, swept: Collection[str]) -> None:
        self._file, self._scan, self._swept = JournalledFile(guarded, places), scan, swept

    def recover(self) -> None:
        self._file.recover()

    def commit(self, changes: Sequence[Change]) -> None:
        self._file.commit([self._in_file(change) for change in changes])

    def write(self, change: Change) -> None:
        self._file.write(self._in_file(change))

    def read(self, path: str, block: Sequence[range] = ()) -> NDArray[Any]:
        if path not in self._swept:
            return self._file.read(path, block)
        around, inside = spread(self._scan, tuple(block))
        return self._file.read(path, around)[inside]

    def _in_file(self, change: Change) -> Change:
        """The points between those that change are written again as they are, which no kill can spoil."""
        if change.path not in self._swept:
            return change
        around, inside = spread(self._scan, tuple(range(each.start, each.stop) for each in change.slices))
        values = self._file.read(change.path, around)
        values[inside] = change.values
        return Change(change.path, tuple(each.start for each in around), values)


def spread(scan: Scan, block: Box) -> tuple[Box, tuple[NDArray[np.intp], ...]]:
    """Return the least block of the file that holds a block of played points, and where they lie in it."""
    places = [
        np.array(axis.order[part.start : part.stop] or part, np.intp)
        for axis, part in zip(scan.axes, block, strict=False)
    ]
    around = tuple(range(each.min(), each.max() + 1) for each in places)
    return around + block[len(around) :], np.ix_(*(each - each.min() for each in places))
