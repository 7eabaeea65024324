"""Whatever HDF5 itself writes goes into a copy of the result file, which takes its name only when it is whole."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from qhil.results.store.guarded_file import GuardedFile
from qhil.results.store.layout import Variable
from qhil.support.errors import BenchBusyError, InputError
from qhil.support.writing import draft_of, lock_folder, make_lock_folder, name_without_replacing

_TOUCH_EVERY_S = 2.0


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """The lock is on a file of its own, as one on the result would keep HDF5's readers out while the run goes on."""
    lock_path, is_done = writer_lock_of(path), threading.Event()

    def keep_touching() -> None:
        while not is_done.wait(_TOUCH_EVERY_S):
            with suppress(OSError):
                os.utime(lock_path)

    with _locked(lock_path, path):
        try:
            threading.Thread(target=keep_touching, name="qhil sign of life", daemon=True).start()
            yield
        finally:
            is_done.set()


def writer_lock_of(path: Path) -> Path:
    """This file exists while a run writes the result, and after that run is killed.

    A living run keeps touching it. A reader cannot try the lock instead, as that could turn a `qhil resume` away.
    """
    return path.with_name(f".{path.name}.lock")


@contextmanager
def sole_run(identity: str, path: Path) -> Iterator[None]:
    """This lock follows a result file to any other name or folder on this computer."""
    with ExitStack() as stack:
        with suppress(OSError):  # A simulated run needs no lock folder, and the lock on the name still holds.
            make_lock_folder()
            stack.enter_context(_locked(lock_folder() / f"result-{identity}.lock", path))
        yield


@contextmanager
def _locked(lock_path: Path, path: Path) -> Iterator[None]:
    lock = FileLock(lock_path, mode=0o666, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BenchBusyError(f"another run is writing {path}", "Let it finish, or stop it.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


@contextmanager
def new_file(path: Path) -> Iterator[Draft]:
    with draft_of(path) as scratch:
        scratch.touch(exist_ok=False)
        with _drafting(scratch, "w") as draft:
            yield draft
        try:
            name_without_replacing(scratch, path)
        except FileExistsError:
            raise InputError(f"{path} exists already, and a result never replaces a file", "Name a new one.") from None


@contextmanager
def amended_file(guarded: GuardedFile, is_last: bool = True) -> Iterator[Draft]:
    """What the file has already stays where it is."""
    with guarded.all_at_once(is_last), _drafting(guarded.fileno(), "r+") as draft:
        yield draft


class Draft:
    def __init__(self, file: Any) -> None:
        self._file = file

    def set(self, attributes: Mapping[str, str | int]) -> None:
        self._file.attrs.update(
            {key: _as_utf8(each) if isinstance(each, str) else each for key, each in attributes.items()}
        )

    def add(self, variable: Variable, values: NDArray[Any] | None = None) -> None:
        """Without `values`, every byte is written all the same, so that the disk cannot fill up under a batch."""
        *parents, name = variable.path.split("/")
        group = self._file
        for parent in parents:
            group = group.groups[parent] if parent in group.groups else group.create_group(parent)
        for dim, size in variable.dims:
            owner = group if dim.startswith("_") else self._file
            if dim not in owner.dimensions:
                owner.dimensions[dim] = size
        dims, blank = [dim for dim, _ in variable.dims], np.nan if variable.dtype == "<f8" else 0
        if values is None:
            added = group.create_variable(name, dims, variable.dtype, fillvalue=blank or None, fill_time="alloc")
            added[(0,) * len(dims)] = blank
        else:
            added = group.create_variable(name, dims, variable.dtype, data=values)
        added.attrs.update({key: _as_utf8(text) for key, text in variable.attributes.items()})


def _as_utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


@contextmanager
def _drafting(scratch: Path | int, mode: str) -> Iterator[Draft]:
    with _ForgivingFile(scratch, "r+", closefd=isinstance(scratch, Path)) as raw:
        try:
            # Aligned, a number never straddles two pages, and so a kill cannot leave half of one.
            with h5netcdf.File(raw, mode, alignment_interval=8) as file:
                yield Draft(file)
        finally:
            if raw.failure is not None:
                raise raw.failure
        if isinstance(scratch, Path):
            os.fsync(raw.fileno())


class _ForgivingFile(io.FileIO):
    """It keeps a failed write from HDF5, which may crash as it closes a file after one."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        whole = rest = memoryview(data).cast("B")
        try:
            while rest and self.failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0
