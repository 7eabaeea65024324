"""Keeps a run's data safe from whatever other programs do to its result file.

Every change goes into a private copy, which has no name and so cannot be touched, and into the named file. If that is
deleted, replaced or overwritten, the copy makes it again.
"""

from __future__ import annotations

import logging
import mmap
import os
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import BinaryIO, cast

from qhil.support.writing import draft_of, name_without_replacing

log = logging.getLogger("qhil")

_CHUNK_BYTES = 1 << 16
_ATTEMPTS = 5
_PAUSE_S = 0.05


class GuardedFile:
    """Its methods raise `OSError`."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path = path
        """The named file is here now."""
        self._wanted = path
        self._spare: Path | None = None
        """The data is under this name for as long as it cannot have the wanted one."""
        self._identity = self._progress = range(0)
        self._is_apart = False
        self._view: mmap.mmap | None = None
        self._named = FileIO(path, "r+")
        stack.callback(self._close_named)
        self._private = cast(FileIO, stack.enter_context(unnamed_file(path.parent)))
        with open(self._private.fileno(), "wb", closefd=False) as copy:
            shutil.copyfileobj(self._named, copy)
        found = os.fstat(self._named.fileno())
        self._size, self._mode = found.st_size, stat.S_IMODE(found.st_mode)

    def __str__(self) -> str:
        return str(self.path)

    def recognise_by(self, identity: range, progress: range) -> None:
        """These bytes tell this run's file from another's, and from an earlier copy of itself."""
        self._identity, self._progress = identity, progress

    def fileno(self) -> int:
        return self._private.fileno()

    def open(self, mode: str) -> BinaryIO:
        self._private.seek(0)
        return cast(BinaryIO, open(self.fileno(), mode, closefd=False))

    def read_into(self, offset: int, space: memoryview) -> None:
        self._private.seek(offset)
        while space:
            if not (count := self._private.readinto(space)):
                raise OSError("it has been cut short")
            space = space[count:]

    def write_at(self, offset: int, data: memoryview) -> None:
        _write_at(self._private, offset, data)
        if self._is_apart:
            return
        if self._view is None:
            try:
                return _write_at(self._named, offset, data)
            except PermissionError:  # On Windows, HDF5's readers lock a file against every write but a mapped one.
                self._view = mmap.mmap(self._named.fileno(), 0)
        self._view[offset : offset + len(data)] = data

    def sync(self) -> None:
        if self._view is not None:
            self._view.flush()
        os.fsync(self._named.fileno())

    @contextmanager
    def all_at_once(self, is_last: bool = False) -> Iterator[None]:
        """What is changed inside reaches the named file as a whole new file. If the block fails, nothing more does."""
        self._is_apart = True
        yield
        self._is_apart = False
        self._publish(is_last)
        self._size = os.fstat(self.fileno()).st_size

    def keep_named(self) -> None:
        """Call this before each change, so that none goes into a file that is lost or is another's."""
        if self._is_apart:
            raise OSError("an earlier change failed half way")
        if not (self._is_open_at(self.path) and self._holds(self.path, self._progress)):
            self._publish(is_last=False)

    def _publish(self, is_last: bool) -> None:
        before = self.path
        for is_final in [False] * (_ATTEMPTS - 1) + [True]:
            try:
                self._name_a_copy(is_last)
                break
            except OSError:
                if not is_final:
                    time.sleep(_PAUSE_S)  # Another program may still be at work in the folder.
                elif self._holds(self.path):
                    raise
        else:
            self._wanted = Path(tempfile.gettempdir(), self._wanted.name)
            self._name_a_copy(is_last)
        if self._spare not in (None, self.path) and self._holds(self._spare):
            with suppress(OSError):
                self._spare.unlink()
        if self.path != before:
            log.warning("another program has moved, changed or held %s; the data is now in %s", before, self.path)

    def _name_a_copy(self, is_last: bool) -> None:
        self._wanted.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(self._wanted) as draft:
            with self.open("rb") as private, draft.open("xb") as copy:
                shutil.copyfileobj(private, copy)
                copy.flush()
                os.fsync(copy.fileno())
            with suppress(OSError):  # Some network drives have no modes.
                draft.chmod(self._mode | stat.S_IWUSR)
            ours = next(filter(self._holds, self._known_names()), None)
            self._close_named()  # Windows replaces no file that is open.
            # Until the end the name is left free, as `git stash pop` fails if it is taken.
            if is_last and ours in (None, self._spare) and not os.path.lexists(self._wanted):
                name_without_replacing(draft, self._wanted)
                self.path = self._wanted
            elif ours is None:
                self.path = self._spare = self._name_aside(draft)
            else:
                self.path = self._replace(ours, draft)
        self._named = FileIO(self.path, "r+")

    def _known_names(self) -> Iterator[Path]:
        yield from (self._wanted, self.path)
        # Network drives hide a deleted file that is still open under a name with a dot.
        yield from (each for each in self._wanted.parent.glob("[!.]*") if self._is_open_at(each))

    def _name_aside(self, draft: Path) -> Path:
        aside = self._wanted.with_stem(f"{self._wanted.stem}-{secrets.token_hex(3)}")
        name_without_replacing(draft, aside)
        return aside

    def _replace(self, path: Path, draft: Path) -> Path:
        try:
            return draft.replace(path)
        except PermissionError:  # A reader has it open, on Windows.
            whole = self._name_aside(draft)
        try:
            self._write_over(path)
        except OSError:
            return whole
        with suppress(OSError):
            whole.unlink()
        return path

    def _write_over(self, path: Path) -> None:
        """This goes from the end, so that HDF5's new objects are there before anything points to them."""
        size = os.fstat(self.fileno()).st_size
        with FileIO(path, "r+") as file:
            with suppress(PermissionError):  # Under a reader's lock, it is the map that lengthens the file.
                file.truncate(size)
            with mmap.mmap(file.fileno(), size) as view:
                for offset in reversed(range(0, size, _CHUNK_BYTES)):
                    chunk = _read(self._private, range(offset, offset + _CHUNK_BYTES))
                    if view[offset : offset + len(chunk)] != chunk:
                        view[offset : offset + len(chunk)] = chunk
                view.flush()
            os.fsync(file.fileno())

    def _is_open_at(self, path: Path) -> bool:
        with suppress(OSError):
            return not self._named.closed and os.path.samestat(os.fstat(self._named.fileno()), path.lstat())
        return False

    def _holds(self, path: Path, *spans: range) -> bool:
        """Tell whether that is this run's file or a copy of it, with nothing added, and up to date in these spans."""
        with suppress(OSError):
            found = path.lstat()
            if stat.S_ISREG(found.st_mode) and found.st_size == self._size:
                with FileIO(path) as file:
                    return all(_read(file, span) == _read(self._private, span) for span in (self._identity, *spans))
        return False

    def _close_named(self) -> None:
        if self._view is not None:
            self._view.close()
            self._view = None
        self._named.close()


def unnamed_file(folder: Path) -> BinaryIO:
    return cast(BinaryIO, tempfile.TemporaryFile(prefix=".qhil-", dir=folder, buffering=0))


def _read(file: FileIO, span: range) -> bytes:
    file.seek(span.start)
    return file.read(len(span))


def _write_at(file: FileIO, offset: int, data: memoryview) -> None:
    file.seek(offset)
    while data:
        data = data[file.write(data) :]
