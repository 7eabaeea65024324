"""Backends on the vendor's dummy Cluster, and batches written by hand for them."""

import contextlib
from functools import partial

import qblox_instruments
from qblox_instruments.types import ClusterType, DebugLevel

from qhil.artefacts.plan import Batch, Timing
from qhil.artefacts.qblox import BinMap
from qhil.artefacts.trace import FOREVER
from qhil.devices.qblox.backends import open_backend
from qhil.devices.qblox.dummy import bypass_filters
from qhil.targets.qblox.hardware import MODULE_TYPES, parse_port, route_settings
from tests.devices.qblox.oracle import cluster, drive, sequencer

STOP = "wait_sync 4\nstop"


def routed(module, *ports):
    return {k: v for port in ports for k, v in route_settings(MODULE_TYPES[module], parse_port(port)).items()}


def batch_of(program, duration_ns=10**6, index=0):
    return Batch(index, (), range(1), Timing(0, 0), duration_ns, {"cluster": program})


def flip_and_measure(shots=200):
    """On the example transmon: point 0 is measured after no pulse, and point 1 after a pi pulse."""
    rest = "wait 65000\n" * 4
    drive_line = sequencer(
        f"wait_sync 4\nmove {shots},R0\ntop: {rest}wait 2000\n{rest}set_awg_gain 5120,0\nplay 0,0,2000\n"
        "loop R0,@top\nstop",
        slot=4,
        waveforms=[[1.0] * 40],
        mod_en_awg=True,
        nco_freq=120e6,
        **routed("QCM-RF", "4.out0"),
    )
    measure = (
        rest + "wait 40\nset_awg_offs 3277,0\nupd_param 148\nacquire 0,{},852\nset_awg_offs 0,0\nupd_param 960\n"
    ).format
    readout = sequencer(
        f"wait_sync 4\nmove {shots},R0\ntop: {measure(0)}{measure(1)}loop R0,@top\nstop",
        slot=6,
        acquisitions=[2],
        bins=(BinMap("m", "a0", 1000, state=True),),
        mod_en_awg=True,
        demod_en_acq=True,
        nco_freq=110e6,
        nco_prop_delay_comp=2,
        nco_prop_delay_comp_en=True,
        integration_length_acq=1000,
        thresholded_acq_rotation=180.0,
        thresholded_acq_threshold=-52.0,
        **routed("QRM-RF", "6.out0", "6.in0"),
    )
    oscillators = {
        4: {"out0_lo_freq": 5e9, "out0_lo_en": True},
        6: {"out0_in0_lo_freq": 7.1e9, "out0_in0_lo_en": True},
    }
    return cluster(drive_line, readout, module_settings=oscillators, points=2)


@contextlib.contextmanager
def connected(scan, name="dummy"):
    backend = open_backend(scan, scan.wiring.instruments["cluster"], name)
    try:
        backend.connect()
        yield backend
    finally:
        backend.close()


def play(backend, batch, reading=lambda close: 0, arrivals_ns=(), samples=None):
    """What the runner does with a batch."""
    backend.upload(batch)
    backend.arm()
    if simulator := backend.simulator():
        simulator.trigger(arrivals_ns, FOREVER)
        drive(simulator, reading, samples)
    backend.start()
    backend.wait()
    return backend.fetch()


def stand_in_for_hardware(monkeypatch, modules):
    """Make the `hardware` backend reach a dummy, which checks errors no more than a real connection does.

    It assembles nothing. Returns the list of the instruments that get opened.
    """
    real, opened = qblox_instruments.Cluster, []
    kinds = {slot: ClusterType[f"CLUSTER_{name.replace('-', '_')}"] for slot, name in modules.items()}

    def take_program(module, *command):
        module._asm_status = True

    def open_dummy(name, address, debug=DebugLevel.MINIMAL_CHECK):
        instrument = real(name, dummy_cfg=kinds)
        instrument._debug = instrument._scpi._debug = debug
        for slot in kinds:
            module = transport_of(instrument, slot)
            module._cmds["SEQuencer#:PROGram"] = partial(take_program, module)
        bypass_filters(instrument)
        opened.append(instrument)
        return instrument

    monkeypatch.setattr(qblox_instruments, "Cluster", open_dummy)
    return opened


def transport_of(instrument, slot):
    return instrument._transport.get_module_transport(slot)


def report_after_start(monkeypatch, backend, slot, index, status):
    """Make a sequencer answer with this status text once it is started."""
    module = transport_of(backend.controls.instrument, slot)
    start = module._cmds["SEQuencer#:START"]

    def start_badly(numbers, *rest):
        start(numbers, *rest)
        if int(numbers[0]) == index:
            module._sequencer_status[str(index)] = status

    monkeypatch.setitem(module._cmds, "SEQuencer#:START", start_badly)
