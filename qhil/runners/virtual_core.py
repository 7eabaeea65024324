"""Serves a bench's crate and device models to ARTIQ experiments that know nothing of qhil."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qhil.artefacts.trace import Listener
from qhil.devices.artiq.driver.commands import environment, find_command, major_version, takes_pll_n
from qhil.devices.artiq.driver.releases import dds_names, remedy_for_keys, remedy_for_pll_n
from qhil.devices.artiq.simulator.faults import Finding
from qhil.devices.artiq.simulator.state import ErrorKind
from qhil.devices.artiq.virtual.connection import Connection
from qhil.devices.artiq.virtual.core import VirtualCore, require_known
from qhil.devices.artiq.virtual.crate import LiveCrate, with_old_pll_n
from qhil.devices.artiq.virtual.isolation import write_with_stand_ins
from qhil.devices.artiq.virtual.ports.analyzer import ANALYZER_PORT, send_dump
from qhil.devices.artiq.virtual.ports.management import MANAGEMENT_PORT, CoreLog
from qhil.devices.artiq.virtual.ports.moninj import MONINJ_PORT, MonInj
from qhil.devices.artiq.virtual.ports.server import Ports
from qhil.devices.artiq.virtual.session import Session
from qhil.devices.cosimulator import Cosimulator
from qhil.devices.physics.building import build_devices, check_devices
from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import TIME, format_ns, format_quantity
from qhil.model.resolve.loading import LoadedBench
from qhil.model.spec.bench import Bench
from qhil.model.wiring import CoreDevice, Wiring
from qhil.results.views.vcd import VcdListener, check_vcd_path
from qhil.support.errors import InputError, InstrumentError, Location, suggest
from qhil.support.interrupts import until_signalled
from qhil.support.writing import check_place_for, write_whole, writing_to
from qhil.targets.artiq.clocks import DdsClock
from qhil.targets.artiq.device_db import load_device_db
from qhil.targets.artiq.devices import dds_clock
from qhil.targets.benches import read_bench
from qhil.targets.outputs import bench_outputs

_ERRORS = (ErrorKind.COLLISION, ErrorKind.BUSY, ErrorKind.SEQUENCE, ErrorKind.UNSUPPORTED, ErrorKind.UNMODELLED)
_SHOWN_OF_A_KIND = 5
_DATASETS = Path("dataset_db.mdb")


@dataclass(frozen=True)
class CoreRequest:
    bench: Path
    """It may also be a device database alone."""
    experiment: Sequence[str]
    """It has the file and its arguments. If it is empty, whatever connects is served."""
    instrument: str | None
    address: str | None
    artiq_version: int | None
    vcd: Path | None
    hdf5: Path | None
    seed: int
    duration: str | None = None
    """A kernel that runs for this much simulated time is ended, and the experiment with it."""
    class_name: str | None = None


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class _Findings:
    def __init__(self, log: CoreLog) -> None:
        self._log = log
        self._counts: Counter[ErrorKind] = Counter()
        self._unmodelled: Finding | None = None

    def add_text(self, text: str) -> None:
        self._log.add(text)
        _say(text)

    def add(self, finding: Finding) -> None:
        self._log.add_finding(finding)
        if finding.kind is ErrorKind.UNMODELLED:
            self._unmodelled = self._unmodelled or finding
        self._counts[finding.kind] += 1
        if self._counts[finding.kind] <= _SHOWN_OF_A_KIND:
            _say(f"{'error' if finding.kind in _ERRORS else 'warning'}: {finding.fault}")

    def raise_unmodelled(self) -> None:
        if self._unmodelled:
            raise self._unmodelled.fault

    def raise_errors(self) -> None:
        if kinds := [kind.name.lower() for kind in _ERRORS if self._counts[kind]]:
            remedy = f"The first {_SHOWN_OF_A_KIND} of each kind are shown above."
            raise InstrumentError(f"some events were not played: {', '.join(kinds)}", remedy)


def serve(request: CoreRequest) -> None:
    is_database = request.bench.suffix.lower() in (".py", ".json")
    bench = read_bench(_bench_around(request.bench) if is_database else request.bench)
    core = _choose_core(bench.wiring, request.instrument)
    _check_files(request)
    limit_ns = _limit_ns(request)
    check_devices(bench.simulated)
    version = request.artiq_version or major_version(core)
    require_known(version)
    device_db = load_device_db(core)
    _require_core(device_db, core)
    outputs = bench_outputs(bench.wiring, core, {})
    can_ask = request.experiment or not request.artiq_version
    is_prerelease = version == 9 and can_ask and _has_ambiguous_clock(device_db) and takes_pll_n(core)
    cards = with_old_pll_n(device_db) if is_prerelease else device_db
    crate = LiveCrate(core, cards, _ports(bench.wiring, core), version, outputs)
    log = CoreLog(crate, version)
    findings = _Findings(log)
    with contextlib.ExitStack() as resources:
        host = resources.enter_context(contextlib.closing(Connection(request.address)))
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="qhil-")))
        copy = write_with_stand_ins(folder, device_db, host.address, core)
        ports = resources.enter_context(contextlib.closing(_open_ports(host.address, crate, log)))
        child = resources.enter_context(_artiq_run(core, copy, request)) if request.experiment else None
        is_over = (lambda: child.poll() is not None) if child else resources.enter_context(until_signalled()).is_set
        device = VirtualCore(host, crate, version, findings.add_text, limit_ns)
        session = Session(device, is_over, findings.add, ports.serve)
        cosimulator = Cosimulator({core.name: session}, outputs=outputs)
        listeners = _listeners(bench, cosimulator, request, resources)
        if child is None:
            _say(f"{core.name} listens on {host.address}. Give ARTIQ this device database; Ctrl-C ends.")
            print(copy, flush=True)
        cosimulator.run(listeners)
        _summarise(session, crate, limit_ns)
        findings.raise_unmodelled()
        if child is not None and not session.was_cut_short:
            _check_outcome(child, folder, request, [] if session.kernels else _hints(device_db, version))
    findings.raise_errors()


def _limit_ns(request: CoreRequest) -> int | None:
    if not request.experiment and (request.duration, request.class_name) != (None, None):
        raise InputError("--for and --class need an experiment", "Name one after the bench.")
    if request.duration is None:
        return None
    if request.hdf5:
        raise InputError("an experiment that --for ends has no datasets for --hdf5", "Leave one of the two out.")
    if (limit_ns := Scope().constant_ns("--for", request.duration, Location("the command line"))) <= 0:
        raise InputError(f"--for {request.duration} leaves a kernel no time", 'Write it like --for "50 ms".')
    return limit_ns


def _require_core(device_db: Mapping[str, Any], core: CoreDevice) -> None:
    if "core" not in device_db:
        remedy = "Name the device database of a crate."
        if "peripherals" in device_db:
            remedy = "This describes a system's gateware. Make its device database with `artiq_ddb_template`."
        raise InputError("this has no device called 'core'", remedy, Location(str(core.device_db)))


def _open_ports(address: str, crate: LiveCrate, log: CoreLog) -> Ports:
    ports = Ports(
        address, {MANAGEMENT_PORT: log.talk, ANALYZER_PORT: partial(send_dump, crate), MONINJ_PORT: MonInj(crate).talk}
    )
    for port in ports.taken:
        _say(f"warning: another program has port {port} of {address}, so the virtual core device does not answer there")
    return ports


def _clocks(device_db: Mapping[str, Any]) -> Iterator[tuple[str, DdsClock]]:
    for name in dds_names(device_db):
        with contextlib.suppress(InputError):  # An entry's faults matter only when it is used.
            yield name, dds_clock(device_db, name)


def _has_ambiguous_clock(device_db: Mapping[str, Any]) -> bool:
    return any(clock.is_ambiguous for _, clock in _clocks(device_db))


def _hints(device_db: Mapping[str, Any], version: int) -> list[str]:
    """Say what in the database may have kept this version of ARTIQ from running any kernel."""
    if version == 9:
        return list(filter(None, [remedy_for_keys(device_db), remedy_for_pll_n(device_db)]))
    lacking = [(name, clock.pll_n) for name, clock in _clocks(device_db) if clock.needs_artiq_9]
    return [f"ARTIQ 8 needs a `pll_n` of {pll_n} for '{name}', and each DDS like it." for name, pll_n in lacking[:1]]


def _bench_around(device_db: Path) -> Bench:
    """Make a bench of a crate with nothing wired to it."""
    if not device_db.is_file():
        raise InputError(f"there is no device database at {device_db}", "Name a .py or .json database, or a bench.")
    instruments = {"core": {"type": "artiq", "device_db": str(device_db)}}
    return Bench.model_validate({"qhil": 1, "name": device_db.stem, "instruments": instruments, "channels": {}})


def _choose_core(wiring: Wiring, name: str | None) -> CoreDevice:
    cores = wiring.of_kind(CoreDevice)
    if name is not None and name not in cores:
        raise InputError(f"the bench has no core device '{name}'", suggest(name, cores), wiring.location)
    if name is None and len(cores) != 1:
        remedy = "Choose one with --instrument." if cores else "Add an instrument with `type: artiq`."
        raise InputError(f"the bench has {len(cores)} ARTIQ core devices", remedy, wiring.location)
    return cores[name or next(iter(cores))]


def _check_files(request: CoreRequest) -> None:
    if request.experiment and not Path(request.experiment[0]).is_file():
        raise InputError(f"there is no experiment at {request.experiment[0]}", "Name an ARTIQ experiment's .py file.")
    if request.hdf5 and not request.experiment:
        raise InputError("--hdf5 has no experiment to take datasets from", "Name one after the bench.")
    if request.vcd:
        check_vcd_path(request.vcd)
    if request.hdf5:
        check_place_for(request.hdf5)
    if request.hdf5 and request.hdf5.exists():
        raise InputError(f"{request.hdf5} exists already", "Results are never replaced: name another file.")


def _ports(wiring: Wiring, core: CoreDevice) -> dict[str, str | None]:
    ends = ((port, channel.name) for channel in wiring.channels.values() for port in (channel.output, channel.input))
    return {port.name: channel for port, channel in ends if port is not None and port.instrument == core.name}


def _listeners(
    bench: LoadedBench, cosimulator: Cosimulator, request: CoreRequest, resources: contextlib.ExitStack
) -> list[Listener]:
    seed = np.random.SeedSequence(request.seed)
    listeners = build_devices(bench.simulated, bench.wiring, cosimulator.sources, cosimulator.waves, seed)
    if request.vcd is not None:
        with writing_to(request.vcd, "Name another file."):
            file = resources.enter_context(request.vcd.open("w", encoding="utf-8"))
        listeners.append(
            resources.enter_context(contextlib.closing(VcdListener(file, cosimulator.sources, cosimulator.waves)))
        )
    return listeners


@contextlib.contextmanager
def _artiq_run(core: CoreDevice, device_db: Path, request: CoreRequest) -> Iterator[subprocess.Popen[bytes]]:
    """It works on a copy of the lab's datasets, so that no simulated value becomes a calibration."""
    folder = device_db.parent
    if _DATASETS.is_file():
        shutil.copy(_DATASETS, folder)
    command = [find_command(core, "artiq_run"), "--device-db", str(device_db), "--dataset-db", str(folder / _DATASETS)]
    command += ["-o", str(folder / "out.h5"), *([f"--class-name={request.class_name}"] if request.class_name else [])]
    with subprocess.Popen([*command, *request.experiment], env=environment(core)) as child:
        try:
            yield child
        finally:
            child.kill()


def _summarise(session: Session, crate: LiveCrate, limit_ns: int | None) -> None:
    _say(f"kernels run: {session.kernels}")
    if session.was_cut_short and limit_ns:
        _say(f"the last kernel was still running after {format_ns(limit_ns)}, and was ended there")
    for name in sorted(crate.owners.left):
        if crate.is_modelled(name):
            _say(f"warning: {crate.owners.title(name)} is in `unmodelled`, but qhil has a model of it and uses that")
        else:
            _say(f"left unmodelled: {crate.owners.title(name)}; writes dropped: {crate.dropped[name]}")
    if (least := session.least_slack) is not None:
        slack = format_quantity(Fraction(least.slack_ns, 10**9), TIME)
        where = f" on '{least.channel}'" if least.channel else ""
        _say(f"least slack (an estimate): {slack}{where} at {least.time_ns} ns")


def _check_outcome(child: subprocess.Popen[bytes], folder: Path, request: CoreRequest, hints: list[str]) -> None:
    # artiq_run exits with 0 after a compile error, but then writes no file.
    if child.returncode or not (folder / "out.h5").exists():
        what = "failed" if child.returncode else "did not compile"
        raise InstrumentError(f"{request.experiment[0]} {what}", " ".join(["ARTIQ's message is above.", *hints]))
    if request.hdf5 is not None:
        with writing_to(request.hdf5, "Name another file."):
            write_whole({request.hdf5: (folder / "out.h5").read_bytes()})
