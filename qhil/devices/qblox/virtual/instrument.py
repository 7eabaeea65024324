"""The virtual Cluster as a whole: its modules, their settings in force, and what a test can do to it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np

from qhil.artefacts.trace import Foreteller, Listener
from qhil.devices.digital_lines import DigitalLines
from qhil.devices.qblox.programs import SequenceError
from qhil.devices.qblox.simulator.upload import Upload, check_fit
from qhil.devices.qblox.virtual.execution import HOST_NS, Execution
from qhil.devices.qblox.virtual.faults import ClusterFault, Kind, RefusalError, Report, unmodelled
from qhil.devices.qblox.virtual.firmware import Firmware
from qhil.devices.qblox.virtual.front_panel import FrontPanel
from qhil.devices.qblox.virtual.memories import ScopePath, WavePool, read_program
from qhil.devices.qblox.virtual.modules import Module, Sequencer
from qhil.devices.qblox.virtual.settings import CLUSTER_KNOBS, FILTER_STAGES, Knob, stages_in_use, updated
from qhil.devices.qblox.virtual.timeline import Timeline
from qhil.model.wiring import TRIGGER_INPUT, Cluster, Wiring
from qhil.support.errors import InputError, suggest
from qhil.targets.outputs import bench_outputs
from qhil.targets.qblox import q1_isa
from qhil.targets.qblox.hardware import MODULE_TYPES, TRIGGER_SPACING_NS, parse_port
from qhil.targets.qblox.settings import CORRECTION

Mishap = Literal["lost_connection", "system_fault", "forced_stop"]

CANCELS = "taken to cancel the faults that they correct"
_ESTIMATED = "the delays of these filters are estimates"
_NO_LO = "played with no LO set, and so silent"


class VirtualCluster:
    """Its `sources` and `waves` stay the same objects for its whole life, and so can its device models."""

    def __init__(
        self, wiring: Wiring, cluster: Cluster, firmware: Firmware, report: Report, cut_off: Mapping[str, Sequence[str]]
    ) -> None:
        self.firmware, self.report, self.types = firmware, report, cluster.modules
        self.isa = 1 if firmware.is_early else cluster.isa
        self.modules: dict[int, Module] = {}
        self.sequencers: list[Sequencer] = []
        for slot, name in sorted(cluster.modules.items()):
            self.modules[slot] = Module(slot, MODULE_TYPES[name], firmware, len(self.modules), len(self.sequencers))
            self.sequencers += self.modules[slot].sequencers
        self._wiring, self._outputs, self._pool = wiring, bench_outputs(wiring, cluster, {}), WavePool()
        self._panel = FrontPanel(wiring, cluster, list(self.modules.values()), self._pool, cut_off)
        self.sources, self.waves = self._panel.sources, self._pool.waves
        self.timeline = Timeline(self.sequencers, self._panel, self._pool, DigitalLines(self.sources, self._outputs))
        self.execution = Execution(self.sequencers, self.timeline, self._panel, self._pool, report)
        self.execution.at_first_reading = self._befall
        self._instrument = cluster.name
        self.has_system_fault = False
        self.drop_connections: Callable[[], None] = lambda: None
        self._mishaps: list[Mishap | None] = []

    def power_on(self, devices: Sequence[Listener], recorders: Sequence[Listener], fixed: Sequence[object]) -> None:
        """Compile or load all machine code, and put the outputs into the bench's idle state.

        The devices may refer to what is `fixed`, which is never copied with them.
        """
        self.timeline.listeners, self.execution.devices = [*devices, *recorders], devices
        self.execution.shared = self.waves, self.waves.samples, self.waves.starts, self.sources, self._wiring, *fixed
        for edges in (each for each in devices if isinstance(each, Foreteller)):
            self.timeline.clock = edges, f"{self._instrument}.{TRIGGER_INPUT}"
        self.timeline.warm_up()
        self.reset(as_idle=True)

    def reset(self, as_idle: bool = False) -> None:
        """An LO has the bench's frequency until the client sets another."""
        self.execution.stop([each for each in self.sequencers if each.state == "RUNNING"])
        self.execution.captures.clear()
        self.values = {knob.name: knob.default for knob in CLUSTER_KNOBS.values()}
        self.led_brightness = "HIGH"
        self.timeline.cluster["sent_to"][:] = self.timeline.cluster["external_address"] = self._latest_external = 0
        self._sent_before = int(self.timeline.cluster["triggers_sent"])
        for module in self.modules.values():
            module.reset()
            for port in (*self._panel.ports(module, "out"), *self._panel.inputs(module)) if module.kind.is_rf else ():
                number = port.connector.numbers[0]
                for name in {f"{module.kind.lo_names[number]}_freq", f"in{number}_lo_freq"} & set(module.values):
                    module.values[name] = module.values[name] or port.lo_hz
        for output in self._outputs if as_idle else ():
            connector = parse_port(output.port.name)
            assert connector is not None
            module, name = self.modules[connector.slot], f"out{connector.numbers[0]}"
            if output.connector.kind == "level":
                module.values[f"{name}_offset"] = float(output.idle.level) * (module.kind.full_scale_volts or 0)
            elif module.kind.is_rf and output.attenuation_db is not None:
                module.values[f"{name}_att"] = float(output.attenuation_db)
        for sequencer in self.sequencers:
            sequencer.reset()
            self.timeline.reset(sequencer)
        for module in self.modules.values():
            self.timeline.follow_module(module)

    def turn(self, module: Module | None, knob: Knob, value: float) -> None:
        """Set a knob of a module, or of the Cluster itself."""
        values = self.values if module is None else module.values
        if values[knob.name] == knob.checked(value):
            return
        values[knob.name] = value
        is_level = module is not None and knob.name in self._panel.levels(module)
        if CORRECTION.fullmatch(knob.name) and value and not is_level:
            self.report.assume(CANCELS, knob.name if module is None else f"slot {module.slot} {knob.name}")
        if module is None:
            address = values["ext_trigger_input_trigger_address"] * values["ext_trigger_input_trigger_en"]
            self.timeline.cluster["external_address"] = address
            return
        self.timeline.follow_module(module)
        if knob.name.endswith("_net_zero_pulse_en") and value:
            raise unmodelled(f"`{knob.name}`", "Leave it off, and play the net-zero pulse as a waveform.")

    def configure(self, sequencer: Sequencer, document: Any) -> None:
        was_awg, was_acq, config = sequencer.awg, sequencer.acq, updated(sequencer.config, document)
        if config is sequencer.config:
            return
        if sequencer.syncs and not config["seq_proc"]["sync_en"]:
            self.execution.wake()
        sequencer.config = config
        self.timeline.follow(sequencer)
        awg, acq = sequencer.awg, sequencer.acq
        for name, neutral in (("corr_gain_ratio", 1), ("corr_phase_offset_degree", 0)):
            if awg["mixer"][name] != neutral:
                self.report.assume(CANCELS, f"{sequencer} mixer_{name}")
        for path, rate in enumerate(awg["upsample_rate_path"]):
            if rate and rate != was_awg["upsample_rate_path"][path]:
                raise unmodelled(f"`upsample_rate_awg_path{path}`", "Leave it at 0, and repeat the samples instead.")
        if acq["th_acq_mrk_map"]["en"] and not was_acq["th_acq_mrk_map"]["en"]:
            raise unmodelled("`thresholded_acq_marker_en`", "Leave it off, and set the marker under `set_cond`.")

    def set_filters(self, module: Module, document: Any) -> None:
        if (filters := updated(module.filters, document)) is not module.filters:
            module.filters = filters
            self.timeline.follow_module(module)

    def start(self, sequencers: Sequence[Sequencer]) -> None:
        if sequencers:
            self.execution.start(sequencers)
        for module in dict.fromkeys(each.module for each in sequencers):
            self._note_filters(module)
        for sequencer in (each for each in sequencers if each.module.kind.is_rf):
            module, outputs = sequencer.module, {dac // 2 for dac in sequencer.outputs[0]}
            if outputs and not any(module.values[f"{module.kind.lo_names[number]}_freq"] for number in outputs):
                self.report.assume(_NO_LO, str(sequencer))

    def _note_filters(self, module: Module) -> None:
        for dac in range(0, module.dacs, 1 + module.kind.is_rf):
            entry, name = module.filters[f"out{dac}"], f"slot {module.slot} out{dac // (1 + module.kind.is_rf)}"
            stages = stages_in_use(entry)
            if stages and tuple(stages) != FILTER_STAGES[1:]:
                self.report.assume(_ESTIMATED, f"{name} ({' '.join(stages)})")
            for stage in stages if "FIR" in entry else ():
                if entry["state"][f"stage{FILTER_STAGES.index(stage)}"] == "enabled":
                    self.report.assume(CANCELS, f"{name}_{stage}_config")

    def upload(self, sequencer: Sequencer, text: str) -> ClusterFault | None:
        """Assemble a program, and return the fault if that fails. A program that was running is stopped."""
        self.execution.stop([sequencer] * (sequencer.state == "RUNNING"))
        sequencer.program = sequencer.refused_upload = None
        try:
            program = read_program(text, self.isa)
            if not len(program.code):
                raise SequenceError("the program has no instructions", "It needs at least `stop`.")
            check_fit(Upload(program.code, {}, {}, {}), sequencer.module.kind, sequencer.index)
        except SequenceError as error:
            is_known = any(f"'{mnemonic}' is " in error.cause for mnemonic in q1_isa.UNSUPPORTED)
            kind = Kind.UNMODELLED if is_known else Kind.ASSEMBLY
            sequencer.refused_upload = sequencer.fault(kind, error.cause, error.remedy, error.line, text)
        else:
            sequencer.program = program
        sequencer.module.assembler_log = str(sequencer.refused_upload or "")
        return sequencer.refused_upload

    def scope(self, module: Module) -> list[ScopePath]:
        for path, is_level in enumerate(module.scope["trig"]["mode_path"]):
            if is_level:
                raise unmodelled(f"`scope_acq_trigger_mode_path{path}` 'level'", "Set it to 'sequencer'.")
        captures = [self.execution.captures.get((module.slot, pair)) for pair in range(module.adcs // 2)]
        return [path for each in captures for path in (each.read() if each else [ScopePath()] * 2)]

    @property
    def latest_trigger(self) -> int:
        cluster = self.timeline.cluster
        if cluster["triggers_sent"] == self._sent_before:
            return self._latest_external
        return int(cluster["arrival_address"][(cluster["triggers_sent"] - 1) % len(cluster["arrival_address"])])

    def trigger(self, count: int, period_ns: int) -> None:
        """Send edges to the trigger input. They are lost unless the client has enabled it."""
        if count < 1 or period_ns < TRIGGER_SPACING_NS:
            cause = f"cannot send {count} triggers {period_ns} ns apart"
            raise InputError(cause, f"Send one or more. The network carries one in {TRIGGER_SPACING_NS} ns.")
        self.execution.catch_up()
        cluster, first_ns = self.timeline.cluster, self.timeline.host_ns + HOST_NS
        if address := int(cluster["external_address"]):
            self.timeline.trigger(first_ns + period_ns * np.arange(count))
            cluster["sent_to"][address] += count
            self._latest_external, self._sent_before = address, int(cluster["triggers_sent"])
        self.execution.pass_time(HOST_NS + count * period_ns)
        self.execution.wake()

    def inject(self, mishap: Mishap, after: int) -> None:
        """Let a mishap befall a run as it takes its first reading, once `after` runs with readings have gone by."""
        if mishap not in get_args(Mishap):
            raise InputError(f"there is no mishap '{mishap}' to inject", suggest(mishap, get_args(Mishap)))
        self._mishaps += [*[None] * after, mishap]

    def _befall(self, running: list[Sequencer]) -> None:
        mishap = self._mishaps.pop(0) if self._mishaps else None
        self.has_system_fault |= mishap == "system_fault"
        if mishap == "lost_connection":
            self.drop_connections()
        for sequencer in running if mishap == "forced_stop" else ():
            self.execution.force_stop(sequencer)


def require_stopped(sequencer: Sequencer, what: str) -> None:
    if sequencer.state == "RUNNING":
        raise RefusalError(Kind.COMMAND, f"{what} while the sequencer runs", "Stop it first, or wait for its end.")
