"""Each device model reads its own keys, with errors at the bench's line and without LLVM."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from jsonschema import Draft202012Validator

import qhil as api
from qhil.devices.physics import models
from qhil.devices.physics.building import check_devices, comparable_keys
from qhil.model.resolve.loading import load_bench
from tests.support import EXPERIMENTS, KASLI, run, write

BENCH = """instruments: {kasli: {type: artiq, device_db: KASLI}}
calibration: calibration.yaml
channels: {beam: {output: kasli.ttl4}, pmt: {input: kasli.pmt, max_rate: 100 kHz}}
simulate:
  device:
"""
CALIBRATION = "atom: {rate: 2 kHz}"
COUNT = "params: {t: 10 us}\nshots: 2\nsequence: [count: {channel: pmt, duration: t, as: n}]"
QUBIT = "model: transmon\nfrequency: 5 GHz\nrabi_rate: 1 MHz\n"
EVERY_TYPE = """
from __future__ import annotations
from typing import Literal
from qhil.extend import *

class Mode(Keys):
    frequency: Positive[Frequency]
    beam: Output | None = None

class Everything(DeviceModel):
    SCALE = 3
    counter: Input
    beams: Outputs = ()
    rate: Frequency = "1 kHz"
    life: Time = 2e-6
    turn: Angle = 0
    loss: Decibels = 0
    atoms: WholeNumber = 1
    is_cold: bool = False
    species: Literal["Ca", "Yb"] = "Ca"
    modes: list[Mode] = []

    def check_keys(self):
        if self.atoms > 5:
            self.refuse("atoms", "the trap holds five atoms", "Use fewer.")

    def read_counts(self, window):
        return self.SCALE
"""
OWN = "model: mine:Everything\ncounter: pmt\n"


def bench_with(keys):
    return BENCH + "".join(f"    {line}\n" for line in keys.splitlines())


@pytest.mark.parametrize(
    ("keys", "line", "said"),
    [
        ("model: transmom", 6, "Did you mean 'transmon'?"),
        ("frequency: 5 GHz", 5, "needs a `model`"),
        ("model: transmon\nfrequency: 5 GHz", 6, "the key 'rabi_rate' is missing"),
        (QUBIT + "t_1: 1 us", 9, "Did you mean 't1'?"),
        (QUBIT + "t1: 40", 9, "the unit is missing in `t1: 40`"),
        (QUBIT + "t1: 0 us", 9, "`t1: 0 us` must be above 0"),
        (QUBIT + "t1: t", 9, "unknown name 't'"),
        (QUBIT + "t1: [1 us]", 9, "takes one value"),
        (QUBIT + "t1: 1 us\nt2: 3 us", 10, "more than twice `t1`"),
        (QUBIT + "drive: pmt", 9, "the channel 'pmt' has no `output`"),
        (QUBIT + "resonator:\n  frequency: 7 GHz\n  linewidth: -1 Hz", 11, "must be above 0"),
        ("model: cable\nfrom: bean\nto: pmt", 7, "Did you mean 'beam'?"),
        ("model: cable\nfrom: beam\nto: pmt\ndelay: 1.5 ns", 9, "whole number of nanoseconds"),
        ("model: coupled_transmons\nqubits: []", 7, "`qubits` lists 0"),
        (OWN + "rate: 3 us", 8, "`rate` takes a frequency"),
        (OWN + "species: Cs", 8, "'species' cannot be 'Cs'"),
        (OWN + "life: 1 us\natoms: 6", 9, "the trap holds five atoms"),
        (OWN + "modes:\n- {frequency: 1 MHz}\n- {frequency: 1 MHz, beam: nothing}", 10, "unknown channel 'nothing'"),
        ("model: mine:Everythin", 6, "Did you mean 'Everything'?"),
        ("model: mine:Mode", 6, "'mine:Mode' is not a device model"),
        ("model: absent:Model", 6, "'absent:Model' has no module"),
    ],
)
def test_a_mistake_is_refused_at_its_line(qhil, tmp_path, keys, line, said):
    (tmp_path / "mine.py").write_text(EVERY_TYPE)
    refused = qhil("check", write(tmp_path, COUNT, bench_with(keys), CALIBRATION))
    assert (refused.code, f"bench.yaml:{line}:" in refused.err, said in refused.err) == (2, True, True), refused.err


def test_keys_arrive_in_si_units(tmp_path):
    (tmp_path / "mine.py").write_text(EVERY_TYPE)
    keys = "beams: beam\nturn: 90 deg\nloss: 3 dB\natoms: 2\nis_cold: true\nmodes: [frequency: 2 * atom.rate]"
    write(tmp_path, COUNT, bench_with(OWN + keys), CALIBRATION)
    check_devices(simulated := load_bench(tmp_path / "bench.yaml").simulated)
    model = simulated["device"].read[-1]
    assert (model.rate, model.life, model.turn, model.loss, model.atoms) == (1e3, 2e-6, math.pi / 2, 3, 2)
    assert (model.beams, model.is_cold, model.modes[0].frequency) == (("beam",), True, 4e3)


def test_a_bench_built_in_python_is_read_like_a_file(tmp_path):
    def bench(**keys):
        channels = {"beam": {"output": "kasli.ttl4"}, "pmt": {"input": "kasli.pmt", "max_rate": "100 kHz"}}
        simulate = {"loop": {"model": "cable", "from": "beam", "to": "pmt", **keys}}
        instruments = {"kasli": {"type": "artiq", "device_db": KASLI}}
        return api.Bench(instruments=instruments, channels=channels, simulate=simulate)

    experiment = write(tmp_path, COUNT)
    result = api.run(experiment, bench=bench(gain=np.float32(0.5)), output=tmp_path / "r.nc")
    assert api.open_result(result.path).status == result.status
    with pytest.raises(api.InputError, match=r"test_keys.py:\d+: the unit is missing in `delay: 5`"):
        api.check(experiment, bench=bench(delay=5))


def test_a_new_built_in_is_one_file(qhil, tmp_path, monkeypatch):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "dark_counts.py").write_text(EVERY_TYPE.replace("Everything", "DarkCounts"))
    monkeypatch.setattr(models, "__path__", [*models.__path__, str(tmp_path / "more")])
    result = run(tmp_path, COUNT, bench_with("model: dark_counts\ncounter: pmt"), CALIBRATION)
    assert float(result.dataset["n"]) == 3
    assert '"const": "dark_counts"' in qhil("schema", "bench").out


@pytest.mark.parametrize(
    ("device", "fits"),
    [
        ({"model": "cable", "from": "a", "to": "b"}, True),
        ({"model": "cable", "from": "a", "to": "b", "gian": 1}, False),
        ({"model": "cable", "from": "a"}, False),
        ({"model": "transmon", "frequency": 0, "rabi_rate": 0, "resonator": {"frequency": 0}}, False),
        ({"model": "wire"}, False),
        ({"model": "lab.models:Wire", "anything": 1}, True),
    ],
)
def test_the_schema_describes_the_built_ins(qhil, device, fits):
    validator = Draft202012Validator(json.loads(qhil("schema", "bench").out))
    assert validator.is_valid({"instruments": {}, "channels": {}, "simulate": {"device": device}}) == fits


def test_keys_and_schema_need_no_llvm():
    script = f"""
import sys, qhil.extend
from qhil.cli.schema import Kind, schema_text
from qhil.runners.preparing import load
schema_text(Kind.bench), load({str(EXPERIMENTS / "rabi.yaml")!r})
sys.exit("llvmlite" in sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_keys_compare_by_value(tmp_path):
    def keys(frequency):
        write(tmp_path, COUNT, bench_with(QUBIT.replace("5 GHz", frequency)), CALIBRATION)
        return comparable_keys(load_bench(tmp_path / "bench.yaml").simulated)

    assert keys("5 GHz") == keys("5000 MHz") != keys("5001 MHz")
