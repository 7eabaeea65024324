"""Random experiments with ramps and indexed repeats are played exactly, or refused with a reason.

They are each vendor's random experiments, with these steps mixed in and the index used in the values.
"""

import json
import random
import re

import pytest

from qhil.checker.errors import MismatchError
from qhil.compile.artiq.printer import kernel
from qhil.runners import preparing
from qhil.support.errors import InputError
from tests.compile.artiq.crate import bench, checked
from tests.compile.artiq.random_experiments import SETTINGS, Experiment, Step
from tests.compile.artiq.test_random_experiments import follow_remedies
from tests.compile.pulse.test_text import assert_blocks_parse_back
from tests.compile.qblox.playing import compare_with_q1simulator
from tests.compile.qblox.random_experiments import _Maker
from tests.compile.qblox.test_random_experiments import _BEYOND_A_SEQUENCER
from tests.devices.qblox.oracle import vendor_accepts
from tests.support import scan_of

CURVES = ["linear", "linear", "smooth", "exponential"]


class CrateExperiment(Experiment):
    def __init__(self, seed, roomy):
        self._indices = []
        super().__init__(seed, roomy)

    def _time(self, least=0):
        time = super()._time(least)
        if self._indices and self._random.random() < 0.5:
            index = self._random.choice(self._indices)
            return f"{time} + {self._random.choice([index, f'{index} % 3', f'{index} ** 2'])} * 8 ns"
        return time

    def _step(self, channels, depth, counts, gives_results):
        pick = self._random.choice
        if depth > 1 or pick([True, True, False]):
            return super()._step(channels, depth, counts, gives_results)
        times, index = pick(["1", "3", "6", "6", "n + 4", "20" if not depth else "5", *self._indices]), f"k{depth}"
        self._indices.append(index)
        body = self._block(channels, depth + 1, [*counts], 2, gives_results and times == "3")
        self._indices.pop()
        return Step(f"repeat:\n  times: {times}\n  index: {index}", {"do": body})

    def _leaf(self, channels, counts, gives_results):
        pick, step = self._random.choice, super()._leaf(channels, counts, gives_results)
        index = pick(self._indices or ["0"])
        name = re.match(r"pulse: \{channel: (d\d|dac\d|wide\d|bare\d)|", step.text)[1]
        if name is None or (self._roomy and name == "d1") or pick([True, False]):  # Its latency is off the grid.
            step.text = step.text.replace("by: ", f"by: {index} * 7 deg + ").replace(
                "MHz + ", f"MHz + {index} * 1 kHz + "
            )
            step.text = step.text.replace("amplitude: ", f"amplitude: {index} / 200 + ")
            return step
        curve, number = pick(CURVES), pick([2, 5, 12, 12])
        ends = pick([(0.1, 0.5), (-0.3, -0.1)] + [(-0.3, "x"), (0, f"{index} / 90 + 0.1")] * (curve != "exponential"))
        level = f"amplitude: {{from: {ends[0]}, to: {ends[1]}, curve: {curve}}}"
        chirp = f"frequency: {{from: 81.3 MHz, to: {pick(['70.123 MHz', '80 MHz + x * 1 MHz'])}, curve: {curve}}}"
        moved = level if "dac" in name else chirp if "wide" in name else pick([level, chirp, f"{level}, {chirp}"])
        each = pick(["40 us", "40 us", "t + 40 us", f"40 us + {index} * 8 ns"])
        return Step(f"ramp: {{channel: {name}, steps: {number}, duration: ( {each} ) * {number}, {moved}}}")


def play_on_a_crate(folder, seed, roomy):
    """Return whether it was played."""
    experiment = CrateExperiment(seed, roomy)
    if "channel:" not in experiment.text():
        return True
    if roomy:
        return checked(folder, experiment.text(), **SETTINGS).report.least_slack.slack_ns >= 0
    try:
        return follow_remedies(folder, experiment).report.least_slack.slack_ns >= 0
    except AssertionError as unknown:
        if not re.search(
            "Give them steps of one length|Make the times up to it|Make `duration`", str(unknown.__context__)
        ):
            raise
        return False


@pytest.mark.parametrize(("roomy", "seeds"), [(True, range(8)), (False, range(1000, 1008))])
def test_on_a_crate(tmp_path, monkeypatch, roomy, seeds):
    played, most = [], kernel.MOST_WRITTEN_OUT
    for seed in seeds:
        monkeypatch.setattr(kernel, "MOST_WRITTEN_OUT", most * (seed % 2))
        played.append(play_on_a_crate(tmp_path, seed, roomy))
    assert all(played) if roomy else sum(played) >= 5


class ClusterMaker(_Maker):
    def __init__(self, seed):
        super().__init__(random.Random(seed), 2000, triggered=False)
        self.indices = []

    def following(self, value, each):
        if not self.indices or self.chance.random() < 0.5:
            return value
        index = self.chance.choice(self.indices)
        return f"{value} + {self.chance.choice([index, index, f'({index} % 3)'])} * {each}"

    def time(self):
        return self.following(super().time(), f"{self.chance.choice([1, 4, 50])} ns")

    def angle(self):
        return self.following(super().angle(), "17 deg")

    def pulse(self, channel):
        chance, pulse = self.chance, super().pulse(channel)["pulse"]
        pulse["amplitude"] = self.following(f"0.5 * {pulse['amplitude']}", "0.01")
        if chance.random() < 0.6:
            return {"pulse": pulse}
        curve, number = chance.choice(CURVES), chance.choice([2, 5, 9])
        ramp = {key: pulse[key] for key in ("channel", "amplitude", "frequency", "phase") if key in pulse}
        each = self.following(f"{chance.choice([1, 7, 20, 20, 333, 333])} ns", "2 ns")
        if channel != "flux" and not each.startswith(("1 ", "7 ")) and chance.random() < 0.6:
            ramp["frequency"] = {"from": pulse["frequency"], "to": f"{self.lo_mhz[channel] + 77.7} MHz", "curve": curve}
        if curve != "exponential":
            ramp["amplitude"] = {"from": chance.choice([0, 0.3]), "to": pulse["amplitude"], "curve": curve}
        return {"ramp": ramp | {"steps": number, "duration": f"({each}) * {number}"}}

    def steps(self, channels, states, depth, may_measure):
        chance = self.chance
        if depth > 1 or chance.random() < 0.75:
            steps = super().steps(channels, states, depth, may_measure)
            return steps[:4] if len(steps) == 20 else steps
        times, index = chance.choice([1, 3, 6, 9, 9, *self.indices]), f"k{depth}"
        self.indices.append(index)
        body = self.block(channels, states, depth + 1, may_measure and times in (3, 6))
        self.indices.pop()
        return [{"repeat": {"times": times, "index": index, "do": body}}]


def play_on_a_cluster(folder, seed):
    """Return the program, or None if a sequencer cannot play the experiment."""
    maker = ClusterMaker(seed)
    wiring, experiment = json.dumps(maker.bench(1 + seed % 2)), maker.experiment()
    played = json.dumps([experiment["sequence"], experiment.get("channels")])
    experiment["sweep"] = {
        name: axis for name, axis in experiment["sweep"].items() if re.search(rf"\b{name}\b", played)
    }
    text = "\n".join(f"{key}: {json.dumps(value)}" for key, value in experiment.items())
    try:
        return preparing.prepare(scan_of(folder, text, f"{wiring}\n")).plan.batches[0].programs["cluster"]
    except MismatchError:
        raise
    except InputError as error:
        if not (_BEYOND_A_SEQUENCER.search(error.cause) or re.search("on only some paths|other arm", error.cause)):
            raise
        return None


def test_they_parse_back_from_the_pulse_dialects_text(tmp_path):
    for seed in range(6):
        assert_blocks_parse_back(scan_of(tmp_path, CrateExperiment(seed, True).text(), bench(tmp_path)), seed)


def test_on_a_cluster(tmp_path):
    assert sum(play_on_a_cluster(tmp_path, seed) is not None for seed in range(20)) >= 15


def test_on_q1simulator_and_qbloxs_assembler(tmp_path):
    programs = list(filter(None, (play_on_a_cluster(tmp_path, seed) for seed in range(100, 102))))
    assert programs
    for program in programs:
        assert all(vendor_accepts(each.sequence["program"]) for each in program.sequencers)
        compare_with_q1simulator(program, 1)
