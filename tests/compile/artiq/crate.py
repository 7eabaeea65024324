"""A bench with one of every ARTIQ device, and ways to see what an experiment does on it."""

import copy
import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from qhil.artefacts.artiq import END
from qhil.artefacts.trace import MARK, OUTPUT, WAITING
from qhil.checker.errors import MismatchError
from qhil.compile.planner import compile_scan
from qhil.devices.artiq.simulator.kernel import KernelSimulator
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.cosimulator import Cosimulator
from qhil.runners.checking import check_plan
from qhil.support.errors import InputError
from qhil.targets.artiq.device_db import read_device_db
from qhil.targets.outputs import outputs_of
from tests import support

CHANNELS = {
    **{f"t{i}": f"output: kasli.ttl{4 + i}" for i in range(12)},
    **{f"far{i}": f"output: kasli.ttl{20 + i}" for i in range(8)},
    **{f"d{i}": f"output: kasli.urukul{i // 4}_ch{i % 4}, frequency: {80 + i} MHz" for i in range(8)},
    **{f"wide{i}": f"output: kasli.urukul2_ch{i}, frequency: 110 MHz" for i in range(2)},
    **{f"bare{i}": f"output: kasli.urukul3_ch{i}, frequency: 70 MHz" for i in range(2)},
    **{f"dac{i}": f"output: kasli.zotino0.{i}" for i in range(3)},
    **{f"adc{i}": f"input: kasli.sampler0.{i}" for i in (0, 3, 6, 7)},
    "shutter": "output: kasli.ttl2",
    "pmt": "input: kasli.pmt, max_rate: 200 kHz",
    "pmt2": "input: kasli.ttl3_counter, max_rate: 200 kHz",
    "edges": "input: kasli.ttl1, max_rate: 200 kHz",
}


@cache
def _devices():
    return read_device_db(support.ROOT / "device_db" / "kasli_analog.py")


def devices(**arguments):
    """The example database, with other arguments for some devices."""
    changed = copy.deepcopy(_devices())
    for name, more in arguments.items():
        changed[name]["arguments"].update(more)
    return changed


def bench(folder, instrument="", device_db=None, **channels):
    """A bench's text. Each keyword adds settings to a channel, or is a new channel."""
    (folder / "devices.json").write_text(json.dumps(device_db or _devices()))
    settings = CHANNELS | {name: ", ".join(filter(None, [CHANNELS.get(name), more])) for name, more in channels.items()}
    lines = ["instruments:", f"  kasli: {{type: artiq, device_db: devices.json, {instrument}}}", "channels:"]
    return "\n".join([*lines, *(f"  {name}: {{{text}}}" for name, text in settings.items())]) + "\n"


def checked(folder, experiment, **changes):
    return support.checked(folder, experiment, bench(folder, **changes))


def compiled(folder, experiment, **changes):
    """Not checked, so that a test's own expectations are all that judge it."""
    scan = support.scan_of(folder, experiment, bench(folder, **changes))
    return SimpleNamespace(scan=scan, plan=compile_scan(scan))


def refused(folder, experiment, **changes):
    with pytest.raises(InputError) as caught:
        checked(folder, experiment, **changes)
    assert not isinstance(caught.value, MismatchError), caught.value
    assert caught.value.exit_code == 2
    assert caught.value.remedy
    return caught.value


def source_of(prepared):
    return prepared.plan.batches[0].programs["kasli"].source


class Playback:
    """The first batch, executed on a crate that earlier runs left in the state `prior`, or else in the bench's."""

    def __init__(self, prepared, reading=0, astray=False, before=(), ending=END, **prior):
        scan, batch, raw = prepared.scan, prepared.plan.batches[0], []
        core, recorder = scan.wiring.instruments["kasli"], support.Recorder(reading)
        more = {"outputs": () if prior else outputs_of(scan), "astray": astray, "before": before, "ending": ending}
        self.simulator = KernelSimulator(batch.programs["kasli"], core, batch, PriorState(**prior), True, raw, **more)
        lab = Cosimulator({"kasli": self.simulator})
        lab.run([recorder])
        self.sources, origin_ns = lab.sources, lab.start_ns + batch.timing.lead_ns
        self.trace, self.raw = np.concatenate(recorder.parts), np.concatenate(raw)
        self.trace["time_ns"] -= origin_ns
        self.raw[:, 0] -= origin_ns

    def rows(self, name, kind=OUTPUT):
        """Of a channel, or of a device that the experiment does not name. Times count from the first shot."""
        (source,) = [i for i, each in enumerate(self.sources) if name == each.channel or each.output == f"kasli.{name}"]
        return self.trace[(self.trace["source"] == source) & (self.trace["kind"] == kind)]

    def levels(self, name):
        """Each change of level."""
        changes = [(None, 0)]
        for row in self.rows(name):
            if row["level"].real != changes[-1][1]:
                changes.append((int(row["time_ns"]), float(row["level"].real)))
        return changes[1:]

    @property
    def waits_ns(self):
        """When the kernel waits for the host."""
        return self.trace["time_ns"][(self.trace["kind"] == MARK) & (self.trace["tag"] == WAITING)].tolist()

    def at(self, name, time_ns):
        """The level, the frequency and the attenuation of an output that has been on."""
        rows = self.rows(name)
        row = rows[rows["time_ns"] <= time_ns][-1]
        return row["level"].real, row["frequency_hz"], row["attenuation_db"]

    def submitted(self, device):
        """The time and the data of the events for a device's RTIO channel."""
        return self.raw[self.raw[:, 1] >> 8 == _devices()[device]["arguments"]["channel"]][:, [0, 2]]


def steps(*each, shots=3, more=""):
    """An experiment's text. Step `k`, counted from 0, is on line `k + 2`."""
    return "sequence:\n" + "".join(f"  - {step}\n" for step in each) + f"shots: {shots}\n{more}"


def pulse(channel, duration, more=""):
    return f"{{pulse: {{channel: {channel}, duration: {duration}, {more}}}}}"


def count(name="c", duration="10 us", channel="pmt", more=""):
    return f"{{count: {{channel: {channel}, duration: {duration}, as: {name}, {more}}}}}"


def train(channel, times, on, off, more=""):
    return f"{{repeat: {{times: {times}, do: [{pulse(channel, on, more)}, {{wait: {off}}}]}}}}"


def together(*each):
    return f"{{parallel: [{', '.join(each)}]}}"


def when(condition, then, otherwise=""):
    return f"{{if: {{condition: {condition}, then: [{then}], else: [{otherwise}]}}}}"


def ttls(number, kind="t"):
    return f"[{', '.join(f'{kind}{i}' for i in range(number))}]"


def revision(number):
    return devices(**{f"urukul{card}_cpld": {"proto_rev": number} for card in range(4)})


def changed(prepared, old, new):
    """What the check says of the kernel with one text replaced."""
    assert old in source_of(prepared)
    plan = support.with_programs(prepared.plan, lambda kernel: replace(kernel, source=kernel.source.replace(old, new)))
    with pytest.raises(InputError) as caught:
        check_plan(prepared.scan, plan)
    return caught.value
