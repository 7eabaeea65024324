"""Serves a bench's Cluster and device models to Qblox code that knows nothing of qhil."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qhil.artefacts.trace import Listener, Source, Waves
from qhil.devices.physics.building import build_devices, channels_of, check_devices
from qhil.devices.qblox.virtual.faults import Report, read_kinds, tally
from qhil.devices.qblox.virtual.firmware import DEFAULT_FIRMWARE, find_firmware
from qhil.devices.qblox.virtual.instrument import VirtualCluster
from qhil.devices.qblox.virtual.server import ClusterServer
from qhil.model.resolve.loading import LoadedBench
from qhil.model.spec.bench import Bench
from qhil.model.wiring import Cluster, Wiring
from qhil.results.views.vcd import VcdListener, check_vcd_path
from qhil.support.errors import InputError, InstrumentError, suggest
from qhil.support.interrupts import until_signalled
from qhil.support.writing import writing_to
from qhil.targets.benches import read_bench

ADDRESS_VARIABLE = "QHIL_CLUSTER_ADDRESS"
_LAST_WORDS_S = 5


@dataclass(frozen=True)
class ClusterRequest:
    bench: Bench | str | Path
    instrument: str | None = None
    address: str | None = None
    firmware: str | None = None
    vcd: Path | None = None
    allow: Sequence[str] = ()
    seed: int = 0


Recorder = Callable[[Wiring, Sequence[Source], Waves], Listener]


@contextlib.contextmanager
def serving(
    request: ClusterRequest, say: Callable[[str], None], recorder: Recorder | None = None
) -> Iterator[ClusterServer]:
    """The server is ready when it is given. At the end, the programs that the clients have left running are judged."""
    firmware, report = find_firmware(request.firmware or DEFAULT_FIRMWARE), Report(read_kinds(request.allow), say)
    if request.vcd is not None:
        check_vcd_path(request.vcd)
    bench = read_bench(request.bench)
    check_devices(bench.simulated)
    chosen = _choose_cluster(bench.wiring, request.instrument)
    cluster = VirtualCluster(bench.wiring, chosen, firmware, report, _cut_off(bench, chosen, report))
    sources, waves = cluster.sources, cluster.waves
    devices = build_devices(bench.simulated, bench.wiring, sources, waves, np.random.SeedSequence(request.seed))
    recorders = [recorder(bench.wiring, sources, waves)] if recorder else []
    with contextlib.ExitStack() as resources:
        server = resources.enter_context(contextlib.closing(ClusterServer(cluster, request.address)))
        if request.vcd is not None:
            with writing_to(request.vcd, "Name another file."):
                file = resources.enter_context(request.vcd.open("w", encoding="utf-8"))
            recorders.append(resources.enter_context(contextlib.closing(VcdListener(file, sources, waves))))
        cluster.power_on(
            devices, recorders, [*bench.simulated.values(), *(each.plugin for each in bench.simulated.values())]
        )
        server.serve()
        resources.callback(server.close)  # No client may play on while the VCD is closed.
        yield server
        server.close()
        cluster.execution.close()


def serve(request: ClusterRequest, command: Sequence[str], say: Callable[[str], None]) -> int:
    """Serve the command, or else whoever connects until Ctrl-C. Return the exit code, unless there were faults."""
    with serving(request, say) as server:
        code = _run(command, server.address) if command else _serve_all(server, say)
    report = server.cluster.report
    for line in report.summary():
        say(line)
    if command and not server.was_reached:
        say(f"warning: nothing connected. Give the driver ${ADDRESS_VARIABLE}, or {{address}} from the command line.")
    if report.faults:
        remedy = "Each is shown above. `--allow KIND` waives one kind."
        raise InstrumentError(f"the virtual Cluster met faults: {tally(report.faults)}", remedy)
    return code


def _choose_cluster(wiring: Wiring, name: str | None) -> Cluster:
    clusters = wiring.of_kind(Cluster)
    if name is not None and name not in clusters:
        raise InputError(f"the bench has no Cluster '{name}'", suggest(name, clusters), wiring.location)
    if name is None and len(clusters) != 1:
        remedy = "Choose one with --instrument." if clusters else "Add an instrument with `type: qblox`."
        raise InputError(f"the bench has {len(clusters)} Clusters", remedy, wiring.location)
    return clusters[name or next(iter(clusters))]


def _cut_off(bench: LoadedBench, served: Cluster, report: Report) -> dict[str, list[str]]:
    """Map each input of this Cluster to the outputs of other instruments that its device models would hear."""
    cut_off: dict[str, list[str]] = {}
    for name, device in bench.simulated.items():
        heard, answered = channels_of(device)
        outputs = [(each, port) for each in heard if (port := bench.wiring.channels[each].output)]
        inputs = [(each, port) for each in answered if (port := bench.wiring.channels[each].input)]
        if all(port.instrument != served.name for _, port in outputs + inputs):
            continue
        for channel in (each for each, port in outputs + inputs if port.instrument != served.name):
            report.assume("on another instrument, and so cut off from their device models", f"{channel} ({name})")
        for channel in (each for each, port in outputs if port.instrument != served.name):
            for line in {str(port) for _, port in inputs}:
                cut_off.setdefault(line, []).append(f"'{channel}' of '{name}'")
    return cut_off


def _serve_all(server: ClusterServer, say: Callable[[str], None]) -> int:
    with until_signalled() as stop:
        say(f"The virtual Cluster is ready, for qblox-instruments {server.cluster.firmware.drivers}. Ctrl-C ends it.")
        print(server.address, flush=True)
        while not stop.wait(0.2):  # On Windows a wait with no end cannot be interrupted.
            pass
    return 0


def _run(command: Sequence[str], address: str) -> int:
    """A command that a signal has ended gives 128 plus its number, as in a shell."""
    words = [word.replace("{address}", address) for word in command]
    try:
        child = subprocess.Popen(words, env={**os.environ, ADDRESS_VARIABLE: address})
    except OSError as error:
        remedy = "Name a program after `--`, such as `python script.py`."
        raise InputError(f"cannot run '{words[0]}': {error.strerror}", remedy) from None
    try:
        code = child.wait()
    finally:
        child.terminate()
        try:
            child.wait(_LAST_WORDS_S)
        except subprocess.TimeoutExpired:
            child.kill()
    return code if code >= 0 else 128 - code
