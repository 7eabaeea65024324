"""Reads a result file, whether its run ended, was killed or is still going."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from qhil.results.store import journal
from qhil.results.store.guarded_file import GuardedFile
from qhil.results.store.layout import DETAILS, FORMAT_VERSION, JOURNAL, Variable
from qhil.support.errors import InputError

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


@dataclass(frozen=True)
class PluginSource:
    name: str
    source_hash: str


@dataclass(frozen=True)
class Provenance:
    seed: int
    runner: str
    backends: Mapping[str, str]
    """Each instrument's backend stands under its name."""
    versions: Mapping[str, str]
    details: Mapping[str, str]
    """This is what the instruments said of themselves."""
    request: str
    """With the inputs, this is what `loading.reload_scan` takes."""
    plugins: Sequence[PluginSource] = ()
    """These are the ones that the run imported."""


@dataclass(frozen=True)
class StoredInputs:
    """This is what it takes to resume a run."""

    status: str
    """It is `complete`, `aborted`, `fault`, `interrupted`, or `incomplete` where the run has not said how it ended."""
    provenance: Provenance
    inputs: Mapping[str, str]
    device_dbs: Mapping[str, Mapping[str, Any]]


def is_result_file(path: Path) -> bool:
    """A file that is named as one counts too, so that it is refused as one if it is damaged."""
    with suppress(OSError, ValueError):
        if path.suffix.lower() != ".nc" and path.is_file():  # Reading a pipe would empty it.
            with path.open("rb") as file:
                return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
    return path.suffix.lower() == ".nc"


def read_stored(path: Path) -> StoredInputs:
    with reading(path) as file:
        return StoredInputs(
            file.outcome["status"], file.provenance, file.document("inputs"), file.document("device_dbs")
        )


@contextmanager
def reading(path: Path | GuardedFile) -> Iterator[ResultFile]:
    """Whatever goes wrong inside is taken for damage to the file."""
    try:
        raw = path.open("rb")
    except FileNotFoundError:
        raise InputError(f"there is no file {path}", "Check the path.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}", "Name a result file that you may read.") from None
    with raw:
        try:
            if raw.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE:
                raise _foreign(path)
            # Given an open file, HDF5 takes no lock and shares no cache with other readers in this process.
            with h5py.File(raw, "r") as file:
                yield ResultFile(path, file)
        except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError, OverflowError) as error:
            raise InputError(f"{path} is damaged: {error}", "Restore it from a copy.") from None


class ResultFile:
    def __init__(self, path: Path | GuardedFile, file: Any) -> None:
        self._file = file
        self._held: Mapping[str, NDArray[Any]] = {}
        if "qhil_format" not in file.attrs or "qhil" not in file:
            raise _foreign(path)
        if (version := int(np.asarray(file.attrs["qhil_format"]).item())) > FORMAT_VERSION:
            cause = f"{path} has format version {version}, and this qhil reads up to {FORMAT_VERSION}"
            raise InputError(cause, "Upgrade qhil.")
        self.run: dict[str, Any] = self.document("run")

    @property
    def identity(self) -> str:
        """Every copy of one run's file has the same."""
        return hashlib.sha256(json.dumps(self.run).encode()).hexdigest()[:32]

    def has_document(self, name: str) -> bool:
        return name in self._file["qhil"]

    def document(self, name: str) -> Any:
        text = self._file[f"qhil/{name}"][()].tobytes()
        if zlib.crc32(text) != int(self._file[f"qhil/{name}"].attrs["crc32"]):
            raise ValueError(f"'qhil/{name}' does not match its checksum")
        return json.loads(text)

    @cached_property
    def endings(self) -> list[dict[str, Any]]:
        """These say how the run ended, and then how each resumption did."""
        count = sum(name.startswith("ending_") for name in self._file["qhil"])
        return [self.document(f"ending_{number + 1}") for number in range(count)]

    @property
    def outcome(self) -> dict[str, Any]:
        return self.endings[-1] if self.endings else {"status": "incomplete"}

    @property
    def provenance(self) -> Provenance:
        # The first release kept the details in three places.
        given = {each.name: self.run[each.name] for each in fields(Provenance) if each.name != "plugins"}
        given["plugins"] = tuple(
            PluginSource(each["name"], each["source_hash"]) for each in self.run.get("plugins", ())
        )
        ended = {key: text for ending in self.endings for key, text in ending.get("details", {}).items()}
        return Provenance(**given | {"details": given["details"] | ended | self.details})

    @property
    def details(self) -> dict[str, str]:
        """This is what the instruments said of themselves at the latest batch."""
        return dict(json.loads(self.array(DETAILS).tobytes())) if DETAILS in self.variables else {}

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """These are the coordinates, and all that batches change."""
        return {
            each["path"]: Variable(each["path"], tuple(map(tuple, each["dims"])), each["dtype"], each["attributes"])
            for each in self.run["variables"]
        }

    def hold(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """From now on these stand for their variables in the file. Call it before any is read."""
        self._held = arrays

    def _stored(self, path: str) -> NDArray[Any]:
        return np.array(self._held[path] if path in self._held else self._file[path][()])

    def array(self, path: str) -> NDArray[Any]:
        """Read a whole variable, with the changes that a killed run had committed and not yet made."""
        values = self._stored(path)
        if path in self.variables and values.shape != self.variables[path].shape:
            raise ValueError(f"'{path}' has the wrong shape")
        for change in self._journal:
            if change.path == path:
                values[change.slices] = change.values
        checksums = self.outcome.get("checksums", {})
        if path in checksums and checksum(values) != checksums[path]:
            raise ValueError(f"'{path}' has changed since the run")
        return values

    def units(self, path: str) -> str:
        return str(self._file[path].attrs["units"])

    def block(self, path: str, slices: tuple[slice, ...]) -> NDArray[Any]:
        """Read part of a variable that holds single shots."""
        return np.asarray(self._file[path][slices])

    def place(self, path: str) -> journal.Place | None:
        """It is None once another tool has compressed or chunked the variable."""
        dataset = self._file[path]
        offset = dataset.id.get_offset()
        return None if offset is None else journal.Place(offset, dataset.shape, dataset.dtype)

    @cached_property
    def _journal(self) -> list[journal.Change]:
        return [] if self.outcome["status"] == "complete" else journal.decode(self._stored(JOURNAL).tobytes())


def checksum(values: NDArray[Any]) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)


def _foreign(path: Path | GuardedFile) -> InputError:
    return InputError(f"{path} is not a qhil result file", "Name a file that `qhil run` wrote.")
