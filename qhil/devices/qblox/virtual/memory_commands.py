"""The commands that write and read a sequencer's waveforms, weights and acquisitions."""

import struct
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from qhil.devices.qblox.simulator.cores.state import BIN
from qhil.devices.qblox.virtual.faults import Kind, RefusalError, unmodelled
from qhil.devices.qblox.virtual.instrument import VirtualCluster, require_stopped
from qhil.devices.qblox.virtual.memories import Entry, Memory, ScopePath
from qhil.devices.qblox.virtual.modules import Module, Sequencer
from qhil.devices.qblox.virtual.wire import Command, blocks
from qhil.targets.qblox.hardware import WAVEFORM_SAMPLES

Reply = bytes | str | float | None
SequencerCommand = Callable[[VirtualCluster, Sequencer, Command], Reply]

_RAW_BIN = np.dtype([("valid", "<u8"), ("i", "<i8"), ("q", "<i8"), ("ones", "<u4"), ("count", "<u4")])
_QRC_SCOPE_SCALE = 2**14


def _word(number: int) -> bytes:
    return struct.pack("<I", number)


def _add(cluster: VirtualCluster, sequencer: Sequencer, memory: Memory, command: Command) -> None:
    if memory is sequencer.acquisitions:
        module = sequencer.module
        room = module.kind.bins - sum(each.acquisitions.used for each in module.sequencers)
        memory.add(command.text(0), command.whole(1), room, BIN)
    elif command.whole(2):
        raise unmodelled(f"a {memory.what} of integers", "Upload floats, as the driver's `sequence` does.")
    else:
        memory.add(command.text(0), command.whole(1), WAVEFORM_SAMPLES - memory.used, np.dtype(np.float64))


def _delete(cluster: VirtualCluster, sequencer: Sequencer, memory: Memory, command: Command) -> None:
    for name in memory.named(command.text(0)):
        del memory.entries[name]


def _move(cluster: VirtualCluster, sequencer: Sequencer, memory: Memory, command: Command) -> None:
    memory.move(command.text(0), command.whole(1))


def _fill(cluster: VirtualCluster, sequencer: Sequencer, memory: Memory, command: Command) -> None:
    if len(command.data()) % 4:
        cause = f"the block for '{command.text(0)}' is no whole number of samples"
        raise RefusalError(Kind.PROTOCOL, cause, "Send four bytes for each.")
    memory.fill(command.text(0), np.frombuffer(command.data(), "<f4"))


def _name_of(cluster: VirtualCluster, sequencer: Sequencer, memory: Memory, command: Command) -> str:
    for name, entry in memory.entries.items():
        if entry.index == command.whole(0):
            return name
    raise RefusalError(Kind.MEMORY, f"there is no {memory.what} with index {command.whole(0)}", "Upload it first.")


def _before_reading_bins(cluster: VirtualCluster, sequencer: Sequencer) -> None:
    cluster.execution.look_at_loops()
    cluster.execution.blame_if_behind(sequencer)


def _read(cluster: VirtualCluster, sequencer: Sequencer, memory: Memory, command: Command) -> bytes:
    entry = memory[command.text(0)]
    if memory is sequencer.acquisitions:
        _before_reading_bins(cluster, sequencer)
        return blocks(*_acquisition(sequencer.module, entry))
    return blocks(entry.data[command.whole(1) :][: command.whole(2)].astype("<f4").tobytes())


def _list(cluster: VirtualCluster, sequencer: Sequencer, memory: Memory, command: Command) -> bytes:
    parts, is_bins = [_word(len(memory.entries))], memory is sequencer.acquisitions
    if is_bins:
        _before_reading_bins(cluster, sequencer)
    for name, entry in memory.entries.items():
        parts += [name.encode(), _word(entry.index)]
        parts += _acquisition(sequencer.module, entry) if is_bins else [entry.data.astype("<f4").tobytes()]
    return blocks(*parts)


def _acquisition(module: Module, entry: Entry) -> Iterator[bytes]:
    """The driver divides the sums by their counts and by full scale, which it squares for a bin."""
    scale = module.firmware.full_scale
    scope_scale = _QRC_SCOPE_SCALE if module.bin_scale > 1 else scale
    for path in entry.scope or [ScopePath()] * module.adcs:
        yield np.rint(path.sums * scope_scale).astype("<i4").tobytes()
        yield from (struct.pack("?", path.is_out_of_range), _word(path.count))
    raw, sums = np.zeros(len(entry.data), _RAW_BIN), entry.data["sum"] * (scale**2 / module.bin_scale)
    raw["valid"], raw["ones"], raw["count"] = entry.data["count"] > 0, entry.data["ones"], entry.data["count"]
    raw["i"], raw["q"] = np.rint(sums.real), np.rint(sums.imag)
    yield raw.tobytes()


def _store_scope(cluster: VirtualCluster, sequencer: Sequencer, memory: Memory, command: Command) -> None:
    memory[command.text(0)].scope = cluster.scope(sequencer.module)


def _clear_data(cluster: VirtualCluster, sequencer: Sequencer, memory: Memory, command: Command) -> None:
    for entry in (memory[name] for name in memory.named(command.text(0))):
        entry.data[:], entry.scope = 0, None


_MemoryCommand = Callable[[VirtualCluster, Sequencer, Memory, Command], Reply]


def _on_memory(
    attribute: str, action: _MemoryCommand, cluster: VirtualCluster, sequencer: Sequencer, command: Command
) -> Reply:
    memory: Memory = getattr(sequencer, attribute)
    is_change = action in (_add, _delete, _move, _fill)
    if is_change and memory is sequencer.acquisitions:
        require_stopped(sequencer, "its acquisitions cannot be changed")
    try:
        return action(cluster, sequencer, memory, command)
    finally:
        if is_change:
            cluster.timeline.memory_changed(sequencer)


def memory_commands() -> Iterator[tuple[str, SequencerCommand]]:
    for attribute, whole, one in (
        ("waveforms", "AWG:WLIST", "WAVEFORM"),
        ("weights", "ACQ:WLIST", "WEIGHT"),
        ("acquisitions", "ACQ:ALIST", "ACQUISITION"),
    ):
        is_bins = attribute == "acquisitions"
        actions: dict[str, _MemoryCommand] = {
            "?": _list,
            ":SIZE?": lambda cluster, sequencer, memory, command: len(memory.entries),
            f":{one}:NEW": _add,
            f":{one}:DELETE": _delete,
            f":{one}:INDEX": _move,
            f":{one}:INDEX?": lambda cluster, sequencer, memory, command: memory[command.text(0)].index,
            f":{one}:NAME?": _name_of,
            f":{one}:{'BINS' if is_bins else 'LENGTH'}?": lambda _, __, memory, asked: len(memory[asked.text(0)].data),
            f":{one}:DATA": _store_scope if is_bins else _fill,
            f":{one}:DATA?": _read,
            **({f":{one}:DATA:DELETE": _clear_data} if is_bins else {}),
        }
        yield from ((whole + ending, partial(_on_memory, attribute, action)) for ending, action in actions.items())
