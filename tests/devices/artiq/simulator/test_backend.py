from importlib.util import find_spec

import numpy as np
import pytest

from qhil.compile.planner import compile_scan
from qhil.devices.artiq import backends
from qhil.devices.artiq.simulator.crate import Crate
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.cosimulator import Cosimulator
from qhil.runners.preparing import load
from qhil.support.errors import InputError, InstrumentError
from tests.devices.artiq.simulator.crates import device_db
from tests.support import EXPERIMENTS, Recorder


@pytest.fixture(scope="module")
def scan():
    return load(EXPERIMENTS / "ion_scan.yaml", overrides={"shots": 2})


def test_sim_gives_a_batchs_data_only_once_it_has_been_played(scan):
    backend = backends.open_backend(scan, scan.wiring.instruments["kasli"], "sim")
    backend.connect()
    backend.upload(compile_scan(scan).batches[0])
    backend.arm()
    with pytest.raises(InstrumentError, match="has not run to its end"):
        backend.fetch()
    Cosimulator({"kasli": backend.simulator()}).run([Recorder(reading=12)])
    backend.wait()
    assert backend.fetch()["counts"].values.tolist() == [[12] * 101] * 2
    assert not backend.unconfirmed()


def test_dummy_without_the_emulator_names_the_extra(scan, monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None if name == "unicorn" else find_spec(name))
    with pytest.raises(InputError, match=r"(?s)needs unicorn.*pip install '\.\[core\]'"):
        backends.open_backend(scan, scan.wiring.instruments["kasli"], "dummy")


def test_a_destination_with_no_device_is_unreachable(scan):
    crate = Crate(CrateLayout(device_db(), {}), scan.wiring.instruments["kasli"])
    assert crate.submit(np.array([[8000, destination << 24, 1, 0] for destination in (0, 1, 2)])) == 2
    assert "is for destination 2" in crate.exception.fault.cause
