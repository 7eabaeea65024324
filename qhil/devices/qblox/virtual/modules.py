"""The modules and their sequencers as a client sees them: settings, memories and status."""

from typing import Any, Literal

from qhil.devices.qblox.simulator.cores.state import WEIGHT_INDICES
from qhil.devices.qblox.simulator.faults import quote_line
from qhil.devices.qblox.virtual.faults import ClusterFault, Kind, RefusalError
from qhil.devices.qblox.virtual.firmware import Firmware
from qhil.devices.qblox.virtual.memories import Memory, Program
from qhil.devices.qblox.virtual.settings import (
    Document,
    filters_document,
    module_knobs,
    scope_document,
    sequencer_document,
)
from qhil.targets.qblox import hardware
from qhil.targets.qblox.hardware import ModuleType

ChannelMap = list[list[int]]
"""It lists the converters of path I, and those of path Q."""


class Module:
    """`number` counts the Cluster's modules from 0, and `first_sequencer` is the number of its sequencer 0."""

    def __init__(self, slot: int, kind: ModuleType, firmware: Firmware, number: int, first_sequencer: int) -> None:
        self.slot, self.kind, self.firmware, self.number = slot, kind, firmware, number
        self.dacs, self.adcs = ((1 + kind.is_rf) * ports for ports in (kind.outputs, kind.inputs))
        self.bin_scale = 2 if kind.name == "QRC" else 1
        """The driver multiplies bins by this, and divides thresholds by it."""
        self.knobs = module_knobs(kind)
        self.sequencers = [Sequencer(self, index, first_sequencer + index) for index in range(kind.sequencers)]
        self.reset()

    def reset(self) -> None:
        self.values = {knob.name: knob.default for knob in self.knobs.values()}
        self.scope = scope_document(self.adcs)
        self.filters = filters_document(self.kind)
        self.assembler_log = ""

    def lo_hz(self, direction: str, number: int) -> int:
        """An LO that is off, or was never set, counts as 0 Hz."""
        lo = self.kind.lo_names[number]
        frequency_hz = self.values.get(f"{direction}{number}_lo_freq", self.values[f"{lo}_freq"])
        return int(frequency_hz * self.values.get(f"{lo}_en", 1))


class Sequencer:
    """`number` counts the sequencers of the whole Cluster from 0."""

    def __init__(self, module: Module, index: int, number: int) -> None:
        self.module, self.index, self.number = module, index, number
        self.can_acquire = index < module.kind.readout_sequencers
        self.reset()

    def reset(self) -> None:
        """As on a Cluster, it begins connected to every output."""
        module, kind = self.module, self.module.kind
        self.config = sequencer_document(kind, has_real_mode=not module.firmware.is_early)
        self.outputs: ChannelMap = [[dac for dac in self._reachable_dacs() if dac % 2 == path] for path in (0, 1)]
        self.inputs: ChannelMap = [[0], [1]] if self.can_acquire else [[], []]
        self.waveforms = Memory("waveform", hardware.WAVEFORMS, hardware.WAVEFORMS)
        self.weights = Memory("weight", hardware.WEIGHTS * self.can_acquire, WEIGHT_INDICES)
        self.acquisitions = Memory("acquisition", hardware.ACQUISITIONS * self.can_acquire, hardware.ACQUISITIONS)
        self.program: Program | None = None
        self.refused_upload: ClusterFault | None = None
        """A driver need not read the error of an upload, so the sequencer shows it again when it is started."""
        self.state: Literal["IDLE", "ARMED", "RUNNING", "STOPPED"] = "IDLE"
        self.clear_flags()

    def clear_flags(self) -> None:
        self.info_flags: list[str] = []
        self.error_flags: list[str] = []
        self.log, self.exit_code = "", 0

    @property
    def awg(self) -> Document:
        document: Document = self.config["awg"][0]
        return document

    @property
    def acq(self) -> Document:
        document: Document = self.config["acq"][0]
        return document

    @property
    def syncs(self) -> bool:
        return bool(self.config["seq_proc"]["sync_en"])

    def __str__(self) -> str:
        return f"slot {self.module.slot} sequencer {self.index}"

    def status(self) -> str:
        flags = ["".join(f"{flag}," for flag in each) for each in (self.info_flags, (), self.error_flags)]
        exit_code = [str(self.exit_code)] if self.exit_code else []  # Drivers from before ISA 2 know no such field.
        return ";".join(["ERROR" if self.error_flags else "OKAY", self.state, *exit_code, *flags, self.log])

    def fault(self, kind: Kind, cause: str, remedy: str, line: int = 0, text: str | None = None) -> ClusterFault:
        """The line is one of `text`, or else of its program."""
        text = self.program.text if text is None and self.program else text
        statement = quote_line(text, line) if line and text else ""
        return ClusterFault(kind, cause, remedy, self.module.slot, self.index, line or None, statement)

    def flag(self, flag: str, fault: ClusterFault) -> None:
        self.error_flags += [flag] * (flag not in self.error_flags)
        self.log = self.log or fault.on_one_line

    def checked_outputs(self, paths: Any) -> ChannelMap:
        outputs = _checked_map(paths, self._reachable_dacs(), "DAC")
        if set(outputs[0]) & set(outputs[1]):
            raise RefusalError(Kind.COMMAND, "both paths are connected to one DAC", "Give each its own.")
        return outputs

    def checked_inputs(self, paths: Any) -> ChannelMap:
        inputs = _checked_map(paths, list(range(self.module.adcs * self.can_acquire)), "ADC")
        if any(len(path) > 1 for path in inputs):
            raise RefusalError(Kind.COMMAND, "one path is connected to two ADCs", "Give it one.")
        return inputs

    def _reachable_dacs(self) -> list[int]:
        kind = self.module.kind
        return [dac for dac in range(self.module.dacs) if kind.reaches(self.index, dac // (1 + kind.is_rf))]


def _checked_map(paths: Any, known: list[int], converter: str) -> ChannelMap:
    is_pair = isinstance(paths, list) and len(paths) == 2 and all(isinstance(path, list) for path in paths)
    if not is_pair or any(each not in known for path in paths for each in path):
        remedy = f"It takes two lists, of the {converter}s {known}."
        raise RefusalError(Kind.COMMAND, f"the channel map cannot be {paths!r:.60}", remedy)
    return [sorted({int(each) for each in path}) for path in paths]
