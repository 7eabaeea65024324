"""Writes files so that neither a full disk nor a kill leaves part of one, or harms an earlier one."""

import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from qhil.support.errors import InputError


def write_whole(files: Mapping[Path, bytes]) -> None:
    """No file takes its name until all of them are on the disk. Raises `OSError`."""
    with ExitStack() as stack:
        drafts: dict[Path, Path] = {}
        for path, content in files.items():
            if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
                path.write_bytes(content)
                continue
            if path.exists() and not os.access(path, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
            real = Path(os.path.realpath(path))
            draft = drafts[real] = stack.enter_context(draft_of(real))
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            with suppress(OSError):  # a new file, or a network drive with no modes
                shutil.copymode(real, draft)
        for real, draft in drafts.items():
            draft.replace(real)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Give a free name beside the file, which is free again afterwards."""
    draft = path.with_name(f".{path.name}.draft")
    # One that a kill left behind may be a second name of the file itself, so it is never written into.
    draft.unlink(missing_ok=True)
    try:
        yield draft
        with suppress(OSError):  # not every system can sync a folder
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    finally:
        with suppress(OSError):  # On Windows another program may be looking at it.
            draft.unlink()


def name_without_replacing(draft: Path, path: Path) -> None:
    """Raises `FileExistsError` if the name is taken."""
    try:
        os.link(draft, path)
    except (FileExistsError, FileNotFoundError):
        raise
    except OSError:  # FAT and some network drives have no hard links
        path.touch(exist_ok=False)
        draft.replace(path)
    with suppress(OSError):
        draft.unlink()


def lock_folder() -> Path:
    """Every user of this computer shares it."""
    shared = Path(os.environ["PROGRAMDATA"] if os.name == "nt" else "/var/tmp", "qhil-locks")
    return Path(os.environ.get("QHIL_LOCK_DIR") or shared)


def make_lock_folder() -> None:
    with suppress(FileExistsError):
        lock_folder().mkdir(parents=True)
        lock_folder().chmod(0o777)


@contextmanager
def writing_to(place: Path | str, remedy: str, when_full: str | None = "Free some space.") -> Iterator[None]:
    """Turns the system's errors into refusals. On a full disk `when_full`, if any, replaces the remedy."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = f"cannot write {place}: {error.strerror or error}"
        raise InputError(cause, when_full if is_full and when_full else remedy) from None


def check_place_for(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write a file at {path}", "Name a file in a folder that exists.")
