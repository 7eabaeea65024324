"""Runs batches on a Cluster through `qblox-instruments`. The `dummy` backend goes through all of this too."""

import logging
import time
import uuid
from collections.abc import Mapping, Set
from contextlib import ExitStack, suppress
from importlib.metadata import version
from operator import attrgetter
from typing import Any

import qblox_instruments
from qblox_instruments.types import DebugLevel

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.artefacts.qblox import ClusterProgram
from qhil.devices.protocol import Simulator
from qhil.devices.qblox.acquisitions import decode
from qhil.devices.qblox.driver.controls import Controls, module_type_name, reported
from qhil.devices.qblox.driver.found_settings import FoundSettings
from qhil.devices.qblox.driver.kept_levels import check_kept_level
from qhil.devices.qblox.driver.ports import DrivenPorts, State
from qhil.devices.qblox.programs import program_for
from qhil.devices.qblox.routing import Routing, sequencer_name
from qhil.devices.qblox.status import SystemStatus, check_status, check_triggers
from qhil.model.quantities.values import Value
from qhil.model.scan import Scan
from qhil.model.wiring import Cluster
from qhil.support.errors import InputError, InstrumentError
from qhil.targets.outputs import outputs_of
from qhil.targets.qblox.hardware import MODULE_TYPES, NEUTRAL_CLUSTER_SETTINGS, neutral_module_settings
from qhil.targets.qblox.home_sequencers import home_sequencers
from qhil.targets.qblox.settings import given_parameters, placed
from qhil.targets.qblox.states import port_states

log = logging.getLogger("qhil")

GRACE_S = 30
"""A batch may take twice its compiled duration, and this much more."""
_TAIL_GRACE_S = 1
_POLL_S = 0.005
_BINNING_TIMEOUT_MINUTES = 1
_IDLE, _STANDING, _IN_BATCH = map(attrgetter, ("idle", "standing", "in_batch"))
_SHARED = "Check that nothing else is using the Cluster."


def unique_name() -> str:
    """QCoDeS allows one instrument of a name in a process."""
    return f"qhil_{uuid.uuid4().hex}"


class ClusterDriver:
    """This is the `hardware` backend of a Cluster."""

    def __init__(self, scan: Scan, cluster: Cluster) -> None:
        self._scan = scan
        self._cluster = cluster
        self._outputs = outputs_of(scan, cluster)
        self._ports = DrivenPorts(port_states(scan, cluster), cluster.modules, self._sleep)
        self._controls: Controls | None = None
        self._given = given_parameters(scan.wiring, cluster)
        self._details: dict[str, str] = {}
        self._status: SystemStatus | None = None
        self._slewing: list[tuple[int, int]] = []
        """These sequencers may be holding a port with a `slew` away from its bias."""
        self._uploaded: ClusterProgram | None = None
        self._next: ClusterProgram | None = None
        self._in_use: set[tuple[int, int]] = set()
        self._duration_ns = 0

    @property
    def controls(self) -> Controls:
        if self._controls is None:
            raise InstrumentError(f"{self._cluster.name} is not connected")
        return self._controls

    @property
    def program(self) -> ClusterProgram:
        if self._uploaded is None:
            raise InstrumentError(f"{self._cluster.name} has no program")
        return self._uploaded

    def connect(self) -> None:
        self._reach()
        with reported(f"{self._cluster.name} does not answer"), ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._check_modules()
            controls, found = self.controls, FoundSettings(self._scan, self._cluster, self._given)
            found.refuse_stale(controls)
            self._ports.read_found(controls)
            self._check_kept_levels()
            controls.give(placed(self._given, home_sequencers(self._scan.wiring, self._cluster)))
            self._status = SystemStatus(self._cluster.name, controls.instrument.get_system_status())
            identity = controls.instrument.get_idn()
            self._details = {key: str(identity[key]) for key in ("serial_number", "firmware") if key in identity}
            self._details |= {"system status": self._status.description, **found.describe(controls)}
            on_failure.pop_all()

    def upload(self, batch: Batch) -> None:
        """A program that displaces an idle tone waits for `arm`, as another instrument's upload can take seconds."""
        self._next, self._duration_ns = program_for(batch, self._cluster), batch.duration_ns
        self._ports.states = self._next.ports or self._ports.states
        if not self._needs_handing_back:
            self._load(self._next)

    def _load(self, program: ClusterProgram) -> None:
        if program is self._uploaded:
            return
        self._uploaded, controls = None, self.controls
        levels = {(port.connector.slot, port.offset_setting) for port in self._ports.driven}
        with reported(f"{self._cluster.name} cannot be set up"):
            self._clear(program)
            controls.give(program.given)
            controls.write(controls.instrument, {**NEUTRAL_CLUSTER_SETTINGS, **program.cluster_settings})
            for slot in {sequencer.slot for sequencer in program.sequencers}:
                controls.write(controls.modules[slot], neutral_module_settings(MODULE_TYPES[program.modules[slot]]))
            for slot, settings in program.module_settings.items():  # `arm` moves the levels, within their slew.
                controls.write(controls.modules[slot], {k: v for k, v in settings.items() if (slot, k) not in levels})
        for sequencer in program.sequencers:
            routing = Routing(program, sequencer)
            with reported(f"{routing.name} refuses its upload"):
                controls.configure(sequencer.slot, sequencer.index, routing.kind, sequencer.settings)
                controls.load(sequencer.slot, sequencer.index, sequencer.sequence)
        self._uploaded = program

    def arm(self) -> None:
        self._load(self._next or self.program)
        with reported(f"{self._cluster.name} cannot be armed"):
            self._check_system()
            self._ports.move_levels(self.controls, _IN_BATCH)
            for routing, unit in self._units():
                if routing.sequencer.sequence.get("acquisitions"):
                    unit.delete_acquisition_data(all=True)
                unit.clear_sequencer_flags()
                unit.arm_sequencer()
                if (state := _state(routing, unit)) != "ARMED":
                    raise InstrumentError(f"{routing.name} is {state} after it was armed", _SHARED)
            if self.program.triggers:
                self.controls.instrument.reset_trigger_monitor_count(self._trigger_address)

    def simulator(self) -> Simulator | None:
        return None

    def start(self) -> None:
        with reported(f"{self._cluster.name} cannot be started"):
            self._slewing = self._slewing_sequencers()
            self.controls.instrument.start_sequencers([(each.slot, each.index) for each in self.program.sequencers])
            for routing, unit in self._units():  # Its answer shows that it has started, before any trigger is sent.
                _state(routing, unit)

    def wait(self) -> None:
        """Poll every sequencer, as one that has faulted can leave the others waiting for ever."""
        timeout_s = 2 * self._duration_ns / 1e9 + GRACE_S
        deadline_s = time.monotonic() + timeout_s
        with reported(f"{self._cluster.name} does not answer"):
            while running := [routing.name for routing, unit in self._units() if _state(routing, unit) != "STOPPED"]:
                if time.monotonic() > deadline_s:
                    self._check_triggers()
                    if awaited := self.program.awaited:
                        cause, remedy = awaited[0].no_edge(self._cluster.name)
                        cause += ", or of a later one" * (len(awaited) > 1)
                        raise InstrumentError(cause, remedy, awaited[0].location)
                    raise InstrumentError(
                        f"{', '.join(running)} did not stop within {timeout_s:.0f} s; "
                        f"the batch takes {self._duration_ns / 1e9:.3g} s",
                        self._blockers() + _SHARED,
                    )
                time.sleep(_POLL_S)
        self._slewing = []

    def fetch(self) -> BatchData:
        program = self.program
        with reported(f"the data of {self._cluster.name} cannot be fetched"):
            if not self._needs_handing_back:
                self._ports.move_levels(self.controls, _STANDING)
            self._check_triggers()
            acquisitions = {
                (routing.sequencer.slot, routing.sequencer.index): _fetch_acquisitions(routing, unit)
                for routing, unit in self._units()
                if routing.sequencer.bins
            }
            self._check_system()
        if self._needs_handing_back:
            self.stand()
        return decode(program, acquisitions)

    def unconfirmed(self) -> Set[int]:
        return frozenset()

    def stand(self) -> None:
        self._rest(_STANDING)

    def idle(self) -> None:
        self._rest(_IDLE)

    def _rest(self, state: State) -> None:
        """A fault or an interrupt can leave the connection broken, so a failure earns one more try on a new one."""
        if self._controls is None:
            return
        try:
            self._go_to(state)
        except InstrumentError as failure:
            broken = self._controls.instrument
            try:
                self._reach()
            except InstrumentError:
                raise failure from None
            with suppress(Exception):
                broken.close()
            self._go_to(state)

    def close(self) -> None:
        controls, self._controls, self._uploaded = self._controls, None, None
        if controls is not None:
            with reported(f"{self._cluster.name} cannot be closed"):
                controls.instrument.close()

    def describe(self) -> Mapping[str, str]:
        found = {f"settings.{slot}.{name}": f"{value:g}" for (slot, name), value in self._ports.found.items()}
        return {"backend": "hardware", "qblox-instruments": version("qblox-instruments"), **self._details, **found}

    def _open(self) -> Any:
        if not self._cluster.address:
            cause = f"'{self._cluster.name}' has no address"
            raise InputError(cause, "Give it an `address` to run on hardware.", self._cluster.location)
        # By default a module's refusal of a setting or a program goes unread, and the old one would play.
        return qblox_instruments.Cluster(unique_name(), self._cluster.address, debug=DebugLevel.VERSION_AND_ERROR_CHECK)

    def _reach(self) -> None:
        with reported(f"{self._cluster.name} cannot be reached"), ExitStack() as on_failure:
            instrument = self._open()
            on_failure.callback(instrument.close)
            self._controls = Controls(instrument)
            on_failure.pop_all()

    def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def _go_to(self, state: State) -> None:
        """Every step is tried, even after one has failed. Tones come last, once their ports have room for them."""
        controls, ports, self._uploaded = self.controls, self._ports, None
        controls.forget()
        with reported(f"{self._cluster.name} may not be idle"), ExitStack() as steps:  # It runs them last first.
            if self._in_use:
                steps.callback(controls.write, controls.instrument, NEUTRAL_CLUSTER_SETTINGS)
            for port in ports.driven:
                steps.callback(ports.hold, controls, port, state)
            steps.callback(ports.move_levels, controls, state)
            for port in ports.driven:
                steps.callback(ports.take_others_off, controls, port, state)
            for slot, index in self._in_use & set(self._slewing):
                steps.callback(self._silence, slot, index)
            steps.callback(self._let_slews_finish)
            for slot, index in self._in_use - set(self._slewing):
                steps.callback(self._silence, slot, index)
        self._in_use = set()

    def _slewing_sequencers(self) -> list[tuple[int, int]]:
        slewed = [each for each in self._outputs if each.slew_per_s and each.offset != Value(each.in_batch.level)]
        names = {channel.name for output in slewed if not output.is_stepped for channel in output.named}
        return [(each.slot, each.index) for each in self.program.sequencers if each.channel in names]

    def _let_slews_finish(self) -> None:
        """The host cannot read a sequencer's offset, so only the program's own tail can take it back slowly."""
        places, self._slewing = self._slewing, []
        # A program that waits for triggers will get no more.
        deadline_s = time.monotonic() + (0 if self._scan.links else 2 * self._duration_ns / 1e9) + _TAIL_GRACE_S
        for slot, index in places:
            read = self.controls.sequencer(slot, index).get_sequencer_status
            while (status := read()).state.name in ("RUNNING", "Q1_STOPPED") and time.monotonic() < deadline_s:
                time.sleep(_POLL_S)
            is_cut_short = status.err_flags or any(flag.name == "FORCED_STOP" for flag in status.info_flags)
            if is_cut_short or status.state.name not in ("STOPPED", "ARMED"):
                name = sequencer_name(self._cluster.name, slot, index)
                log.warning("%s did not reach its end, so its port returns to its bias in one step", name)

    @property
    def _needs_handing_back(self) -> bool:
        """Tell whether a sequencer of the program must hand its port back, or take up an idle tone."""
        analog = [port for port in self._ports.driven if port.connector.direction == "out"]
        return any(
            port.standing.holders != port.in_batch.holders
            or (self._scan.idle_between_shots and port.offset_setting and port.standing != port.in_batch)
            for port in analog
        )

    def _check_system(self) -> None:
        assert self._status is not None
        self._status.check(self.controls.instrument.get_system_status())

    def _check_modules(self) -> None:
        name, location, controls = self._cluster.name, self._cluster.location, self.controls
        for slot, expected in self._cluster.modules.items():
            found = module_type_name(controls.modules[slot]) if slot in controls.modules else "nothing"
            if found != expected:
                cause = f"slot {slot} of '{name}' holds {found}, and the bench says {expected}"
                raise InputError(cause, "Correct its `modules`, or its `address`.", location)
            if (isa := self._read_isa(controls.sequencer(slot, 0))) != self._cluster.isa:
                cause = f"slot {slot} of '{name}' runs ISA {isa}, and the bench says {self._cluster.isa}"
                raise InputError(cause, f"Give the instrument `isa: {isa}`.", location)

    def _read_isa(self, sequencer: Any) -> int:
        return int(sequencer.isa_version()[0])

    def _check_kept_levels(self) -> None:
        for output, port in zip(self._outputs, self._ports.states, strict=True):
            sharing = [each for each in self._outputs if set(each.connector.pins) & set(output.connector.pins)]
            if port.in_batch.as_found and any(each.named for each in sharing):
                volts = self.controls.modules[port.connector.slot].parameters[str(port.offset_setting)].get()
                check_kept_level(self._scan, sharing, volts / (self._ports.kind(port).full_scale_volts or 1))

    def _clear(self, program: ClusterProgram) -> None:
        """Undo what an earlier run or batch left that would disturb this one."""
        controls, wanted = self.controls, {(each.slot, each.index) for each in program.sequencers}
        for port in self._ports.driven:
            self._ports.take_others_off(controls, port, _IN_BATCH)
        changed, self._in_use = wanted ^ self._in_use, self._in_use | wanted
        for slot, index in sorted(changed):
            self._silence(slot, index)
        self._in_use = wanted
        for slot, index, _ in controls.sequencers():
            if (slot, index) not in wanted:
                controls.mute_on_network(slot, index)
        for slot in {slot for slot, _ in wanted}:
            controls.free_bins(slot, MODULE_TYPES[program.modules[slot]])

    def _silence(self, slot: int, index: int) -> None:
        """A marker that stands high stays so."""
        markers = [port for port in self._ports.driven if port.connector.direction == "marker"]
        held = [each for port in markers if port.connector.slot == slot for each in port.standing.holders]
        bits = sum(int(each.settings["marker_ovr_value"]) for each in held if each.index == index)
        self.controls.silence(slot, index, MODULE_TYPES[self._cluster.modules[slot]], bits)

    def _blockers(self) -> str:
        names = [
            sequencer_name(self._cluster.name, slot, index)
            for slot, index, sequencer in self.controls.sequencers()
            if (slot, index) not in self._in_use and sequencer.sync_en.get()
        ]
        return f"`wait_sync` also waits for {', '.join(names)}, where sync_en has been set. " if names else ""

    def _units(self) -> list[tuple[Routing, Any]]:
        program = self.program
        return [(Routing(program, each), self.controls.sequencer(each.slot, each.index)) for each in program.sequencers]

    @property
    def _trigger_address(self) -> int:
        return int(self.program.cluster_settings["ext_trigger_input_trigger_address"])

    def _check_triggers(self) -> None:
        if self.program.triggers:
            check_triggers(self.program, self.controls.instrument.get_trigger_monitor_count(self._trigger_address))


def _state(routing: Routing, unit: Any) -> str:
    """Raise `InstrumentError` if the sequencer has a fault."""
    with reported(f"the status of {routing.name} cannot be read"):
        status = unit.get_sequencer_status()
    check_status(routing, status)
    return str(status.state.name)


def _fetch_acquisitions(routing: Routing, unit: Any) -> Any:
    unit.get_acquisition_status(timeout=_BINNING_TIMEOUT_MINUTES)
    _state(routing, unit)
    for bins in routing.sequencer.bins:
        if bins.trace:
            unit.store_scope_acquisition(bins.acquisition)
    return unit.get_acquisitions(as_numpy=True)
