"""Changes a result file's variables in place, all at once or not at all.

HDF5's own writes do not survive a kill. So every variable is a plain run of bytes that was allocated when the file was
made, and only those bytes are ever changed. A set of changes goes first into the variable `qhil/journal` under a
checksum, and then to its places. A whole journal is always the latest set, and applying it twice does no harm; a torn
one means that the set before it was fully applied.

A set that is much of the file would double its size as a journal. Such a set comes as a whole new file.
"""

from __future__ import annotations

import json
import math
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.results.store.guarded_file import GuardedFile
from qhil.results.store.layout import JOURNAL, Variable

_PREFIX = struct.Struct("<IQQ")
"""It holds the CRC-32 of all that follows it, the length of the JSON list of changes, and that of their values."""


class Change(NamedTuple):
    """These are new values for the block of a variable that begins at `corner`."""

    path: str
    corner: tuple[int, ...]
    values: NDArray[Any]

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(first, first + size) for first, size in zip(self.corner, self.values.shape, strict=True))


class Place(NamedTuple):
    """This says where a variable's bytes are in the file."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def span(self) -> range:
        return range(self.offset, self.offset + math.prod(self.shape) * self.dtype.itemsize)


def capacity(blocks: Iterable[tuple[Variable, int]]) -> int:
    """Count the bytes of a journal that can change so many values of each of these variables."""
    return _PREFIX.size + sum(
        len(json.dumps([variable.path, variable.dtype, variable.shape, variable.shape]))
        + 2
        + values * np.dtype(variable.dtype).itemsize
        for variable, values in blocks
    )


def _listed(changes: Sequence[Change]) -> bytes:
    return json.dumps([[c.path, c.values.dtype.str, c.corner, c.values.shape] for c in changes]).encode()


def encode(changes: Sequence[Change]) -> bytes:
    listed = _listed(changes)
    values = b"".join(change.values.tobytes() for change in changes)
    body = _PREFIX.pack(0, len(listed), len(values))[4:] + listed + values
    return zlib.crc32(body).to_bytes(4, "little") + body


def decode(journal: bytes) -> list[Change]:
    """It gives no changes if the journal is empty or torn."""
    checksum, listed, size = _PREFIX.unpack_from(journal)
    offset = _PREFIX.size + listed
    if not listed or zlib.crc32(journal[4 : offset + size]) != checksum:
        return []
    changes = []
    for path, dtype, corner, shape in json.loads(journal[_PREFIX.size : offset]):
        values = np.frombuffer(journal, dtype, math.prod(shape), offset).reshape(shape)
        changes.append(Change(path, tuple(corner), values))
        offset += values.nbytes
    return changes


class JournalledFile:
    """Its methods raise `OSError`. Opening it finishes what a killed writer left half done."""

    def __init__(self, guarded: GuardedFile, places: Mapping[str, Place]) -> None:
        self._guarded, self._places = guarded, places
        self.recover()

    def recover(self) -> None:
        for change in decode(self.read(JOURNAL).tobytes()):
            self.write(change)

    def commit(self, changes: Sequence[Change]) -> None:
        typed = [c._replace(values=np.asarray(c.values, self._places[c.path].dtype)) for c in changes]
        size = _PREFIX.size + len(_listed(typed)) + sum(change.values.nbytes for change in typed)
        if size > len(self._places[JOURNAL].span):
            with self._guarded.all_at_once():
                for change in (Change(JOURNAL, (0,), np.zeros(_PREFIX.size, np.uint8)), *typed):
                    self.write(change)
            return
        # The syncs keep this order through a power cut too.
        self._guarded.sync()
        self.write(Change(JOURNAL, (0,), np.frombuffer(encode(typed), np.uint8)))
        self._guarded.sync()
        for change in typed:
            self.write(change)

    def write(self, change: Change) -> None:
        """This bypasses the journal, for values that count only once a later commit says so."""
        place = self._places[change.path]
        values = np.ascontiguousarray(change.values, place.dtype).reshape(-1).view(np.uint8).data
        for offset, part in _runs(place, change.corner, change.values.shape):
            self._write_at(offset, values[part])

    def _write_at(self, offset: int, data: memoryview) -> None:
        self._guarded.write_at(offset, data)

    def read(self, path: str, block: Sequence[range] = ()) -> NDArray[Any]:
        """`block` gives the leading dimensions; the others are read whole."""
        place = self._places[path]
        ranges = [*block, *map(range, place.shape[len(block) :])]
        values = np.empty([len(each) for each in ranges], place.dtype)
        into = values.reshape(-1).view(np.uint8).data
        for offset, part in _runs(place, [each.start for each in ranges], values.shape):
            self._guarded.read_into(offset, into[part])
        return values


def _runs(place: Place, corner: Sequence[int], shape: Sequence[int]) -> Iterator[tuple[int, slice]]:
    """Give the unbroken runs of a block: where each is in the file, and among the block's own bytes."""
    if any(not 0 <= first <= whole - size for first, size, whole in zip(corner, shape, place.shape, strict=True)):
        raise ValueError(f"a block of {tuple(shape)} at {tuple(corner)} lies outside a variable of {place.shape}")
    strides = [place.dtype.itemsize * math.prod(place.shape[axis + 1 :]) for axis in range(len(shape))]
    inner = max((axis for axis, size in enumerate(shape) if size != place.shape[axis]), default=0)
    length = place.dtype.itemsize * math.prod(shape[inner:])
    offsets = np.array(place.offset + sum(first * stride for first, stride in zip(corner, strides, strict=True)))
    for axis in range(inner):
        offsets = np.add.outer(offsets, np.arange(shape[axis]) * strides[axis])
    for number, offset in enumerate(offsets.ravel().tolist()):
        yield offset, slice(number * length, (number + 1) * length)
