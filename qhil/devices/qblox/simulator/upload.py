"""One sequencer's upload, checked against its module: the limits that the dummy Cluster does not enforce."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.plan import Usage
from qhil.devices.qblox.programs import SequenceError
from qhil.devices.qblox.simulator.cores.state import WEIGHT_INDICES, Op, Records
from qhil.devices.qblox.simulator.microcode import encode
from qhil.devices.qblox.simulator.parser import assemble
from qhil.targets.qblox import hardware
from qhil.targets.qblox.hardware import ModuleType

Samples = Mapping[int, NDArray[np.float64]]
_WHOLE = "Give a whole number, with no point and no quotes."
_SECTION_OF = {"waveform samples": "waveforms", "weight samples": "weights", "bins": "acquisitions"}


@dataclass(frozen=True)
class Acquisition:
    name: str
    bins: int


@dataclass(frozen=True)
class Upload:
    """`code` has a row for each memory word. The rest go by the index that instructions use."""

    code: Records
    waveforms: Samples
    weights: Samples
    acquisitions: Mapping[int, Acquisition]

    @property
    def bins(self) -> int:
        return sum(acquisition.bins for acquisition in self.acquisitions.values())

    def usage(self, kind: ModuleType) -> tuple[Usage, ...]:
        return (
            Usage("instructions", len(self.code), kind.instructions),
            Usage("waveforms", len(self.waveforms), hardware.WAVEFORMS),
            Usage("waveform samples", sum(map(len, self.waveforms.values())), hardware.WAVEFORM_SAMPLES),
            Usage("weights", len(self.weights), hardware.WEIGHTS),
            Usage("weight samples", sum(map(len, self.weights.values())), hardware.WEIGHT_SAMPLES),
            Usage("acquisitions", len(self.acquisitions), hardware.ACQUISITIONS),
            Usage("bins", self.bins, kind.bins),
        )


def read_upload(sequence: Mapping[str, Any], isa: int) -> Upload:
    """Read a sequence's program and tables, or raise `SequenceError`."""
    code = _read_code(sequence["program"], isa)
    with _in_section("waveforms"):
        waveforms = _read_samples(sequence, "waveforms", hardware.WAVEFORMS)
    with _in_section("weights"):
        weights = _read_samples(sequence, "weights", WEIGHT_INDICES)
    with _in_section("acquisitions"):
        return Upload(code, waveforms, weights, _read_acquisitions(sequence))


@contextmanager
def _in_section(section: str) -> Iterator[None]:
    try:
        yield
    except SequenceError as error:
        error.section = section
        raise


def acquiring_lines(upload: Upload) -> list[int]:
    acquires = np.isin(upload.code["op"], (Op.ACQUIRE, Op.ACQUIRE_WEIGHED, Op.ACQUIRE_TTL))
    return [int(line) for line in upload.code["line"][acquires]]


def check_fit(upload: Upload, kind: ModuleType, index: int) -> None:
    """Raise `SequenceError` unless this sequencer of such a module can hold the upload."""
    lines = acquiring_lines(upload)
    if index >= kind.readout_sequencers and (lines or upload.acquisitions or upload.weights):
        cause = f"this sequencer of a {kind.name} cannot acquire"
        raise SequenceError(cause, "Use a readout sequencer.", lines[0] if lines else 0)
    for usage in upload.usage(kind):
        if usage.used > usage.limit:
            line = int(upload.code["line"][usage.limit]) if usage.what == "instructions" else 0
            cause = f"the sequence needs {usage.used:,} {usage.what}; a {kind.name} holds {usage.limit:,}"
            raise SequenceError(cause, "Split it over several uploads.", line, _SECTION_OF.get(usage.what, usage.what))


@lru_cache(maxsize=32)  # Equal batches, and the check before them, read the same text.
def _read_code(text: str, isa: int) -> Records:
    instructions = assemble(text, isa)
    if not instructions:
        raise SequenceError("the program has no instructions", "It needs at least `stop`.")
    return encode(instructions, isa)


def _entries(sequence: Mapping[str, Any], section: str, field: str, indices: int) -> dict[int, tuple[str, Any]]:
    """Map each entry's index to its name and `field`. One with no index takes the lowest free, as on the dummy."""
    shape = f'Write "{section}": {{"NAME": {{"{field}": ..., "index": 0}}}}.'
    entries = sequence.get(section, {})
    if not isinstance(entries, Mapping):
        raise SequenceError(f"'{section}' is not a mapping", shape)
    found: dict[int, tuple[str, Any]] = {}
    for name, entry in entries.items():
        if not isinstance(entry, Mapping) or field not in entry:
            raise SequenceError(f"'{name}' in '{section}' needs '{field}'", shape)
        index = entry["index"] if "index" in entry else next(n for n in itertools.count() if n not in found)
        if type(index) is not int or not 0 <= index < indices:
            cause = f"'{name}' in '{section}' has index {index!r}; indices run from 0 to {indices - 1}"
            raise SequenceError(cause, _WHOLE)
        if index in found:
            cause = f"'{found[index][0]}' and '{name}' in '{section}' both have index {index}"
            raise SequenceError(cause, "Give each its own.")
        found[index] = name, entry[field]
    return found


def _read_samples(sequence: Mapping[str, Any], section: str, indices: int) -> Samples:
    found = {}
    for index, (name, data) in _entries(sequence, section, "data", indices).items():
        try:
            samples = np.asarray(data)
        except ValueError:
            samples = np.zeros(0)
        if samples.ndim != 1 or samples.dtype.kind not in "if" or not len(samples):
            cause = f"the data of '{name}' in '{section}' is not a list of numbers"
            raise SequenceError(cause, "Give one flat list of real samples; I and Q are two entries.")
        if len(outside := np.flatnonzero(~(np.abs(samples) <= 1))):
            raise SequenceError(
                f"sample {outside[0]} of '{name}' in '{section}' is {samples[outside[0]]}; samples lie from -1 to 1",
                "Scale them down: 1 is full scale.",
            )
        found[index] = samples.astype(np.float64)
    return found


def _read_acquisitions(sequence: Mapping[str, Any]) -> dict[int, Acquisition]:
    found = {}
    for index, (name, bins) in _entries(sequence, "acquisitions", "num_bins", hardware.ACQUISITIONS).items():
        if type(bins) is not int or bins < 0:
            raise SequenceError(f"'{name}' in 'acquisitions' has {bins!r} bins", _WHOLE)
        found[index] = Acquisition(name, bins)
    return found
