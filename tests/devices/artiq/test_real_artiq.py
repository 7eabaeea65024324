"""ARTIQ itself compiles and runs our kernels, on the virtual core device. These need `QHIL_ARTIQ_BIN`."""

import contextlib
import os
import socket
import struct
import threading
from collections import defaultdict
from dataclasses import replace
from itertools import groupby

import h5py
import numpy as np
import pytest

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.faults import UnderflowError
from qhil.artefacts.plan import Batch, Timing
from qhil.artefacts.trace import OUTPUT
from qhil.cli.app import main
from qhil.devices.artiq.driver import host, links
from qhil.devices.artiq.driver.core_device import ArtiqDriver, Timeouts
from qhil.devices.artiq.virtual import site
from qhil.devices.artiq.virtual.crate import LiveCrate
from qhil.devices.artiq.virtual.site import VirtualSite
from qhil.devices.cosimulator import Cosimulator
from qhil.results.store.reader import read_stored
from qhil.runners import preparing
from qhil.runners.running import run_prepared
from qhil.support.errors import InstrumentError, Location
from qhil.targets.outputs import outputs_of
from tests import support
from tests.devices.artiq import recording
from tests.devices.artiq.programs import TARGETS
from tests.devices.artiq.test_releases import EXPERIMENT, bench_of, with_clock
from tests.devices.artiq.test_vcd import changes_in
from tests.support import BENCHES, EXPERIMENTS, KASLI


@pytest.fixture
def on_path(artiq_bin, monkeypatch):
    monkeypatch.setenv("PATH", f"{artiq_bin}{os.pathsep}{os.environ['PATH']}")


def test_every_example_gives_the_simulators_events_and_results(artiq_bin):
    version = recording.version_in(artiq_bin)
    batches = dict(recording.batches(version))
    assert {"ion_scan", "mixed_rabi"} <= set(batches)
    for name, batch in batches.items():
        events, results, breaks = recording.on_artiq(batch, artiq_bin)
        for found, simulated in zip((events, results), recording.on_simulator(batch, version, breaks), strict=True):
            np.testing.assert_array_equal(found, simulated, name)


@pytest.mark.parametrize("through", ["artiq_run", "artiq_master"])
def test_the_ion_scan_passes_on_dummy_and_agrees_with_sim(on_path, artiq_bin, tmp_path, through):
    # On `dummy` a private master takes the place of the one that the bench names.
    master = ", master: lab.invalid" if through == "artiq_master" else ""
    bench = (BENCHES / "ion.yaml").read_text().replace("../../device_db/kasli.py", f"{KASLI}{master}")
    (tmp_path / "ion.yaml").write_text(bench.replace("ion_calibration", str(BENCHES / "ion_calibration")))
    scan = preparing.load(EXPERIMENTS / "ion_scan.yaml", tmp_path / "ion.yaml")
    dummy, sim = (run_prepared(preparing.prepare(scan, name), tmp_path / f"{name}.nc") for name in ("dummy", "sim"))
    assert dummy.to_json()["status"] == "passed"
    # The ion draws other random numbers, as the beams are on for longer before each batch.
    error = np.hypot(dummy.dataset["counts_stderr"], sim.dataset["counts_stderr"])
    assert np.mean(((dummy.dataset["counts"] - sim.dataset["counts"]) / error) ** 2) < 1.5
    details = read_stored(dummy.path).provenance.details
    assert details["kasli.urukul0_cpld.proto_rev"] == str(recording.version_in(artiq_bin))  # each one's default
    assert details["kasli.through"] == through
    assert details["kasli.artiq"].startswith(f"{recording.version_in(artiq_bin)}.")


@pytest.mark.parametrize("master", ["", ", master: lab.invalid"])
def test_a_labs_own_driver_is_found_beside_its_database(on_path, tmp_path, master):
    lamp = 'device_db["lamp"] = {"type": "local", "module": "lamps", "class": "Lamp", "arguments": {"channel": 99}}'
    (tmp_path / "device_db.py").write_text(f"{KASLI.read_text()}\n{lamp}\n")
    bench = f"""
        instruments:
          kasli: {{type: artiq, device_db: device_db.py, acts_as: {{Lamp: TTLOut}}{master}}}
        channels:
          lamp: {{output: kasli.lamp}}
    """
    experiment = "sequence: [pulse: {channel: lamp, duration: 1 us}]"
    with pytest.raises(InstrumentError, match="No module named 'lamps'"):
        support.run(tmp_path, experiment, bench, runner="dummy")
    (tmp_path / "lamps.py").write_text("from artiq.coredevice.ttl import TTLOut\nclass Lamp(TTLOut): pass\n")
    assert support.run(tmp_path, experiment, bench, runner="dummy").status == "passed"


@pytest.mark.parametrize("target", TARGETS)
def test_an_experiment_that_knows_nothing_of_qhil_runs_unmodified(on_path, tmp_path, capfd, target):
    database = KASLI.read_text().replace("rv32g", target) + '\ndevice_db["core_cache"] = local("cache", "CoreCache")\n'
    (tmp_path / "device_db.py").write_text(database)
    with pytest.raises(SystemExit) as exit:
        main(["core", str(tmp_path / "device_db.py"), str(recording.HERE / "experiments" / "language.py")])
    printed, said = capfd.readouterr()
    assert (exit.value.code, printed) == (0, "all as on the host\n"), said


FAULTY = """\
from artiq.experiment import *
class Faulty(EnvExperiment):
    def build(self):
        self.core, self.ttl = self.get_device("core"), self.get_device("ttl4")
    @kernel
    def run(self):
        while self.next_batch() >= 0:
            self.core.break_realtime()
            self.play()
            self.core.wait_until_mu(now_mu())
    @kernel
    def play(self):
        self.ttl.pulse_mu(%s)
"""
STEP = Location("scan.yaml", 5)


@pytest.mark.parametrize("master", [None, "lab.invalid"])
@pytest.mark.parametrize(
    ("duration", "kind", "cause", "location", "unconfirmed"),
    [
        ("'long'", InstrumentError, "(?s)cannot compile.*cannot unify", None, set()),
        ("-1000000", UnderflowError, "raised RTIOUnderflow", STEP, set()),
        ("3", InstrumentError, r"reports collision\(s\)", None, {0}),
    ],
)
def test_artiq_reports_faults_as_its_stand_in_does(
    artiq_bin, device_db, master, duration, kind, cause, location, unconfirmed
):
    core = replace(recording.CORE, bin=artiq_bin, master=master)
    program = KernelProgram("kasli", FAULTY % duration, device_db, {}, origins={13: STEP})
    with contextlib.closing(ArtiqDriver(core, VirtualSite(core))) as driver:
        driver.connect()
        with pytest.raises(kind, match=cause) as caught:
            driver.upload(Batch(0, (), range(1), Timing(0, 0), 0, {"kasli": program}))
            Cosimulator({"kasli": driver.simulator()}).run([])
            driver.wait()
            driver.fetch()
            driver.idle()
        driver.idle()
        assert (caught.value.location, driver.unconfirmed()) == (location, unconfirmed)


def play_one_pulse(artiq_bin, device_db):
    """Gives the driver, after its run."""
    core = replace(recording.CORE, bin=artiq_bin)
    program = KernelProgram("kasli", FAULTY % 1000, device_db, {})
    with contextlib.closing(ArtiqDriver(core, VirtualSite(core))) as driver:
        driver.connect()
        driver.upload(Batch(0, (), range(1), Timing(0, 0), 0, {"kasli": program}))
        Cosimulator({"kasli": driver.simulator()}).run([])
        driver.wait()
        driver.fetch()
        driver.idle()
    return driver


def test_a_collision_of_an_earlier_kernel_is_not_blamed_on_ours(artiq_bin, device_db, monkeypatch):
    def after_a_collision(*arguments):
        crate = LiveCrate(*arguments)
        assert crate.submit(np.array([[10**6, 4 << 8, 1, 0], [10**6 + 3, 4 << 8, 0, 0]])) == 2
        return crate

    monkeypatch.setattr(site, "LiveCrate", after_a_collision)
    driver = play_one_pulse(artiq_bin, device_db)
    assert (driver.unconfirmed(), driver.describe()["earlier_errors"]) == (set(), "collision(s)")


@pytest.mark.parametrize("stored", [b"\x7fELF\xff", None])
def test_an_idle_kernel_is_found_through_artiqs_management_client(artiq_bin, device_db, monkeypatch, stored):
    def answer(listener):
        with listener, listener.accept()[0] as client:
            client.sendall(b"e")
            heard = b""
            while not heard.endswith(b"idle_kernel"):
                heard += client.recv(64)
            client.sendall(b"\6" if stored is None else b"\7" + struct.pack("<I", len(stored)) + stored)
            asked.append(heard)

    def with_a_management_port(program, key, has_management):
        listener = socket.create_server((program.device_db["core"]["arguments"]["host"], 1380))
        threading.Thread(target=answer, args=[listener], daemon=True).start()
        return host.hosted_source(program, key, True)

    asked = []
    monkeypatch.setattr(links, "hosted_source", with_a_management_port)
    assert play_one_pulse(artiq_bin, device_db).describe().get("idle_kernel") == (stored and "present")
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("refclk", "given", "refusal_of_8", "refusal_of_9"),
    [
        (125e6, {}, "`pll_n` of 32", None),
        (125e6, {"pll_n": 32}, None, "Remove `pll_n`"),
        (90e6, {}, "at 900 MHz, and the kernel was compiled for 990 MHz", None),
    ],
)
def test_a_dds_plays_only_at_the_clock_that_was_compiled_for(
    on_path, artiq_bin, tmp_path, device_db, refclk, given, refusal_of_8, refusal_of_9
):
    refusal = refusal_of_8 if recording.version_in(artiq_bin) == 8 else refusal_of_9
    bench = bench_of(tmp_path, with_clock(device_db, refclk, **given))
    with pytest.raises(InstrumentError, match=refusal) if refusal else contextlib.nullcontext():
        assert support.run(tmp_path, EXPERIMENT, bench, runner="dummy").status == "passed"


TONE = """\
from artiq.experiment import *
class Tone(EnvExperiment):
    def build(self):
        self.core, self.dds = self.get_device("core"), self.get_device("urukul0_ch0")
    @kernel
    def run(self):
        self.core.reset()
        self.dds.set(10 * MHz)
        self.dds.sw.pulse(10 * us)
"""


def test_a_labs_own_tone_is_traced_at_its_frequency_whichever_clock_the_release_picks(on_path, tmp_path, device_db):
    database = links.write_device_db(tmp_path, with_clock(device_db, 90e6))
    (tmp_path / "tone.py").write_text(TONE)
    with pytest.raises(SystemExit, match="0"):
        main(["core", str(database), str(tmp_path / "tone.py"), "--vcd", str(tmp_path / "tone.vcd")])
    changes = changes_in((tmp_path / "tone.vcd").read_text())
    assert changes["core_urukul0_ch0.frequency_hz"][-1][1] == pytest.approx(10e6, abs=0.2)


APPENDING = """\
from artiq.experiment import *
class Appending(EnvExperiment):
    def run(self):
        self.set_dataset("points", [1], broadcast=True)
        self.set_dataset("shown", [1], broadcast=True, archive=False)
        self.append_to_dataset("points", 2)
        self.append_to_dataset("shown", 3)
        self.set_dataset("seen", self.get_dataset("shown"))
"""


def test_a_value_is_appended_to_a_broadcast_dataset_once(on_path, tmp_path):
    (tmp_path / "appending.py").write_text(APPENDING)
    with pytest.raises(SystemExit, match="0"):
        main(["core", str(KASLI), str(tmp_path / "appending.py"), "--hdf5", str(tmp_path / "out.h5")])
    with h5py.File(tmp_path / "out.h5") as file:
        assert {name: list(values) for name, values in file["datasets"].items()} == {"points": [1, 2], "seen": [1, 3]}


def test_biases_stay_while_the_kernel_is_started_again(artiq_bin, monkeypatch):
    class Watched(LiveCrate):
        def take(self):
            events = super().take()
            for row in events[events["kind"] == OUTPUT]:
                levels[self.sources[row["source"]].output].append(round(row["level"].real, 3))
            return events

    levels, path = defaultdict(list), recording.HERE / "experiments" / "bias.yaml"
    monkeypatch.setattr(site, "LiveCrate", Watched)
    core, batch = replace(recording.CORE, bin=artiq_bin), recording.last_batch(path)
    virtual = VirtualSite(core, outputs_of(preparing.load(path)))
    with contextlib.closing(ArtiqDriver(core, virtual, Timeouts(confirm_every_s=0))) as driver:
        driver.connect()
        for _ in range(2):
            driver.upload(batch)
            assert driver.unconfirmed() == set()
            Cosimulator({"kasli": driver.simulator()}).run([])
            driver.wait()
            driver.fetch()
        driver.idle()
        virtual.simulator()  # which takes the rest of the trace
    endcap, coil = ([level for level, _ in groupby(levels[f"kasli.zotino0.{pin}"])] for pin in (0, 1))
    assert (set(endcap), endcap[-1]) == ({0.2, 0.3, 0.4}, 0.3)
    assert coil in ([-0.2, 0], [0, -0.2, 0])
