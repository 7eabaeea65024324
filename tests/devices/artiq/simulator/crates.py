"""Runs kernels that are given as text, on a crate with one of everything."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from qhil.artefacts.artiq import KernelProgram, WordMap
from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.plan import Batch, Timing
from qhil.artefacts.trace import EVENT, OUTPUT
from qhil.devices.artiq.simulator.kernel import KernelSimulator
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.cosimulator import Cosimulator
from qhil.model.wiring import CoreDevice
from qhil.support.errors import Location

SATELLITE = 1 << 16
FREE = {"event": 0, "statement": 0}
"""CPU costs under which the wall clock moves only when the kernel waits."""


def local(cls, **arguments):
    return {"type": "local", "class": cls, "arguments": arguments}


def urukul(name, first, chip, revision, switch_ttls=True, update_ttl=True):
    update = {"io_update_device": f"{name}_update"} if update_ttl else {}
    devices = {
        f"{name}_spi": local("SPIMaster", channel=first),
        f"{name}_update": local("TTLOut", channel=first + 1),
        name: local("CPLD", spi_device=f"{name}_spi", proto_rev=revision, refclk=125e6, **update),
    }
    for pin in range(4):
        switch = {"sw_device": f"{name}_sw{pin}"} if switch_ttls else {}
        devices[f"{name}_sw{pin}"] = local("TTLOut", channel=first + 2 + pin)
        multiplier = 32 if chip == "AD9910" else 8
        devices[f"{name}_ch{pin}"] = local(chip, pll_n=multiplier, chip_select=4 + pin, cpld_device=name, **switch)
    return devices


def suservo(name, first, dds, **arguments):
    """A SUServo of two Urukuls. ARTIQ 9 has a `SharedDDS` for the chips of each, and ARTIQ 8 an `AD9910`."""
    cards = [f"{name}_cpld{i}" for i in range(2)]
    parts = {"cpld_devices": cards, "dds_devices": [f"{card}_dds" for card in cards], "pgia_device": f"{name}_pgia"}
    devices = {f"{name}_ch{i}": local("Channel", channel=first + i, servo_device=name) for i in range(8)}
    devices |= {
        name: local("SUServo", channel=first + 8, **parts),
        f"{name}_pgia": local("SPIMaster", channel=first + 9),
    }
    for i, card in enumerate(cards):
        devices[f"{card}_spi"] = local("SPIMaster", channel=first + 10 + i)
        devices[card] = local("CPLD", spi_device=f"{card}_spi", refclk=100e6, proto_rev=8 if arguments else 9)
        devices[f"{card}_dds"] = local(dds, cpld_device=card, **arguments)
    return devices


def device_db(target="rv32g"):
    return {
        "core": local("Core", ref_period=1e-9, target=target),
        "core_dma": local("CoreDMA"),
        **{f"ttl{i}": local("TTLOut", channel=i) for i in range(20)},
        **{f"far{i}": local("TTLOut", channel=SATELLITE + i) for i in range(9)},
        "pmt": local("TTLInOut", channel=20),
        "counter": local("EdgeCounter", channel=21),
        "spi": local("SPIMaster", channel=22),
        "mystery": local("Mystery", channel=23),
        **urukul("new", 30, "AD9910", 9),
        **urukul("old", 40, "AD9910", 8),
        **urukul("bare9", 50, "AD9910", 9, switch_ttls=False, update_ttl=False),
        **urukul("bare8", 60, "AD9910", 8, switch_ttls=False),
        **urukul("wide", 70, "AD9912", 8),
        "dac_spi": local("SPIMaster", channel=80),
        "dac_ldac": local("TTLOut", channel=81),
        "dac": local("Zotino", spi_device="dac_spi", ldac_device="dac_ldac"),
        "adc_spi": local("SPIMaster", channel=82),
        "adc_gains": local("SPIMaster", channel=83),
        "adc_cnv": local("TTLOut", channel=84),
        "adc": local("Sampler", spi_adc_device="adc_spi", spi_pgia_device="adc_gains", cnv_device="adc_cnv"),
        "fast": local("Fastino", channel=85),
        "grouped": local("Fastino", channel=86, log2_width=2),
        "clock": local("TTLClockGen", channel=87),
        "camera": local("Grabber", channel_base=88),
        "mirny_spi": local("SPIMaster", channel=90),
        "mirny": local("Mirny", spi_device="mirny_spi", clk_sel="MMCX"),
        "pll_sw": local("TTLOut", channel=91),
        "pll": local("ADF5356", channel=2, sw_device="pll_sw", cpld_device="mirny"),
        "doubler": local("AlmaznyChannel", channel=2, host_mirny="mirny"),
        **suservo("servo", 100, "SharedDDS"),
        **suservo("servo8", 120, "AD9910", chip_select=3),
    }


def kernel(body, constants="", methods=""):
    """A kernel that resets the core, runs the body and waits. It has every device that the text names as `self.x`."""
    used = [name for name in device_db() if name == "core" or f"self.{name}." in body + methods]
    return "\n".join(
        [
            textwrap.dedent(constants),
            "class Test(EnvExperiment):",
            "    def build(self):",
            *(f"        self.setattr_device('{name}')" for name in used),
            "    def next_batch(self): ...",
            "    def report(self, words): ...",
            textwrap.indent(textwrap.dedent(methods), " " * 4),
            "    @kernel",
            "    def run(self):",
            "        self.core.reset()",
            textwrap.indent(textwrap.dedent(body), " " * 8),
            "        self.core.wait_until_mu(now_mu())",
        ]
    )


def line_of(source, text):
    return next(number for number, line in enumerate(source.splitlines(), 1) if text in line)


class Answers:
    """Keeps the trace, and gives every window one reading and, perhaps, arrival times."""

    def __init__(self, reading, arrivals):
        self.reading, self.arrivals, self.parts = reading, arrivals, [np.empty(0, EVENT)]

    def respond(self, events, response):
        self.parts.append(events.copy())
        response.readings += self.reading(events) if callable(self.reading) else self.reading
        if self.arrivals is not None:
            response.samples |= {int(row): np.array(self.arrivals, complex) for row in np.where(events["kind"] == 0)[0]}


@dataclass
class Played:
    simulator: KernelSimulator
    lab: Cosimulator
    trace: np.ndarray
    raw: np.ndarray
    """Rows of time, RTIO channel, address and data, as submitted. Times count from the first reset, as all do here."""

    @property
    def words(self):
        return [int(word) for word in self.simulator.data()["words"].values.ravel()]

    @property
    def slack_ns(self):
        return self.simulator.least_slack.slack_ns

    def rows(self, port, kind=OUTPUT):
        (source,) = [i for i, each in enumerate(self.lab.sources) if f"kasli.{port}" in (each.output, each.input)]
        return self.trace[(self.trace["source"] == source) & (self.trace["kind"] == kind)]

    def levels(self, port):
        return [(int(row["time_ns"]), row["level"].real) for row in self.rows(port)]


def simulator_of(source, ports=(), words=0, duration_ns=0, devices=None, origins=None, options=None, **settings):
    results = (WordMap("words", 0, (words,)),)
    channels = {port: f"my_{port}" for port in ports}
    program = KernelProgram("kasli", source, devices or device_db(), channels, words, results, origins or {})
    core = CoreDevice("kasli", Location("bench.yaml", 3), Path("device_db.py"), **settings)
    return KernelSimulator(program, core, Batch(0, (), range(1), Timing(0, 0), duration_ns, {}), **(options or {}))


def play_source(source, *ports, reading=0, arrivals=None, prior=None, slack_marks=False, **settings):
    raw, answers = [], Answers(reading, arrivals)
    options = {"prior": prior or PriorState(), "slack_marks": slack_marks, "raw_events": raw}
    simulator = simulator_of(source, ports, options=options, **settings)
    lab = Cosimulator({"kasli": simulator})
    lab.run([answers])
    trace, (time, target, data) = np.concatenate(answers.parts), np.concatenate(raw).T
    trace["time_ns"] -= lab.start_ns or 0
    return Played(simulator, lab, trace, np.column_stack([time - (lab.start_ns or 0), target >> 8, target & 255, data]))


def play(body, *ports, constants="", methods="", **settings):
    return play_source(kernel(body, constants, methods), *ports, **settings)


def fault_of(body, *ports, **settings):
    with pytest.raises(ProgramFault) as caught:
        play(body, *ports, **settings)
    assert caught.value.remedy
    return caught.value
