"""Reads a result file as it stood after one whole batch, while another process is writing it. It takes no lock.

The writer changes a variable only after the change is whole in the journal. So if the journal is the same before and
after the variables are read, they lack at most the changes that it holds, and every reader applies those.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.results.store.journal import Place
from qhil.results.store.layout import JOURNAL, STATES
from qhil.results.store.reader import ResultFile, reading

_ATTEMPTS = 10


class OvertakenError(Exception):
    """The writer changed the file each time that it was read. A later try may succeed."""


@contextmanager
def reading_snapshot(path: Path) -> Iterator[ResultFile]:
    """The means, their errors and the batches' states all belong to one moment."""
    # HDF5 and Python both buffer what they read, so the bytes come through a handle of their own.
    with FileIO(path) as raw, reading(path) as file:
        shown = [name for name, each in file.variables.items() if "/" not in name and "shot" not in dict(each.dims)]
        places = {name: place for name in (*shown, STATES) if (place := file.place(name))}
        if journal := file.place(JOURNAL):  # Otherwise another tool has rewritten the file, and no run can write it.
            if not os.path.samestat(os.fstat(raw.fileno()), path.stat()):
                raise OvertakenError
            file.hold(_between_commits(raw, journal, places))
        yield file


def _between_commits(raw: FileIO, journal: Place, places: dict[str, Place]) -> dict[str, NDArray[Any]]:
    before = _read(raw, journal)
    for _ in range(_ATTEMPTS):
        arrays = {name: _read(raw, place) for name, place in places.items()}
        after = _read(raw, journal)
        if np.array_equal(before, after):
            return arrays | {JOURNAL: after}
        before = after
    raise OvertakenError


def _read(raw: FileIO, place: Place) -> NDArray[Any]:
    raw.seek(place.offset)
    return np.fromfile(raw, place.dtype, len(place.span) // place.dtype.itemsize).reshape(place.shape)
