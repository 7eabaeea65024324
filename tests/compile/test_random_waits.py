"""Random experiments with waits, levels and early exits are played exactly, or refused with a reason.

They are each vendor's random experiments, with these steps mixed in.
"""

import json
import random
import re
from itertools import count, islice

import pytest

from qhil.checker.errors import MismatchError
from qhil.compile.artiq.printer import kernel
from qhil.runners import preparing
from qhil.support.errors import InputError
from tests.compile.artiq.crate import bench, checked
from tests.compile.artiq.random_experiments import SETTINGS, Experiment, Step
from tests.compile.artiq.test_random_experiments import MOST_REMEDIES
from tests.compile.pulse.test_text import assert_blocks_parse_back
from tests.compile.qblox.playing import compare_with_q1simulator
from tests.compile.qblox.random_experiments import _Maker
from tests.compile.qblox.test_random_experiments import _BEYOND_A_SEQUENCER
from tests.devices.qblox.oracle import vendor_accepts
from tests.support import scan_of

_BEYOND_A_LOOP = re.compile("too few sequencers|trigger address|skips whatever follows|offset plus amplitude")


class CrateExperiment(Experiment):
    def __init__(self, seed, roomy):
        self._is_beside_others = False
        super().__init__(seed, roomy)
        self._shots = min(self._shots, 3)

    def _block(self, channels, depth, counts, length, gives_results):
        outside = self._is_beside_others
        self._all = getattr(self, "_all", channels)
        self._is_beside_others |= channels != self._all
        steps = super()._block(channels, depth, counts, length, gives_results)
        self._is_beside_others = outside
        return steps

    def _name(self, counts):
        self._results += 1
        counts.append(f"r{self._results}")
        return counts[-1]

    def _step(self, channels, depth, counts, gives_results):
        pick = self._random.choice
        kind = pick(["other", "other", "wait", "until", "read"])
        if self._is_beside_others or not gives_results or depth > 1 or kind == "other":
            return super()._step(channels, depth, counts, gives_results)
        gap = Step(f"wait: {'400 us' if self._roomy else self._time()}")
        if kind == "read":
            name, arm = self._name([]), self._block(channels, depth + 1, [*counts], 2, True)
            test = Step(f"if:\n  condition: {name} == {pick([0, 1])}", {"then": arm})
            return Step("sequence:", {"do": [Step(f"read: {{channel: edges, as: {name}}}"), gap, test]})
        if kind == "wait":
            lit = [name for name in channels if re.match(r"[td]\d|shutter|bare0", name) and pick([True, False])]
            more = pick(["", f", as: {self._name([])}"]) + f", during: [{', '.join(lit)}]" * bool(lit)
            edge = pick(["rising", "falling"])
            return Step(f"wait_for: {{channel: edges, edge: {edge}, timeout: {pick([1001, 50000])} ns{more}}}")
        body = [gap] * self._roomy + self._block(channels, depth + 1, counts, 3, True)
        name = self._name(counts)
        body += [Step(f"count: {{channel: {pick(['pmt', 'pmt2'])}, duration: 8 us, as: {name}}}"), gap]
        body += self._block(channels, depth + 1, counts, 1, True) if pick([False, True]) else []
        tests = [f"{name} > 2", f"{name} < n + 1", f"{name} == 1", f"{name} > 1 and not {pick(counts)} > 3"]
        head = f"repeat:\n  times: {pick([1, 2, 5])}\n  until: {pick(tests)}\n  as: {self._name(counts)}"
        return Step(head, {"do": body})

    def text(self):
        return re.sub(r"(- sequence:)\n +do:", r"\1\n", super().text())

    def react_later(self, line, by_ns):
        steps, step = self._places[line]
        place = [id(each) for each in steps].index(id(step)) + 1
        if place < len(steps) and steps[place].text.startswith("wait:"):
            steps[place].text += f" + {by_ns} ns"
        else:
            steps.insert(place, Step(f"wait: {by_ns} ns"))


def follow_remedies(folder, experiment):
    """Return whether it was played in the end."""
    for _ in range(MOST_REMEDIES):
        try:
            return checked(folder, experiment.text(), **SETTINGS).report.least_slack.slack_ns >= 0
        except MismatchError:
            raise
        except InputError as error:
            follow = {"Add": experiment.add_wait, "Make": experiment.lengthen, "Follow": experiment.react_later}
            remedy = re.match(
                r"(Add|Make|Follow) (?:`wait:|this \w+ last|it last at least|this step.*is) (\d+) ns", error.remedy
            )
            if "Make a turn a multiple" in error.remedy:
                return False
            if "space the events before it more widely" in error.remedy:
                assert experiment.slow_the_trains(), error
            elif "end of the sequence" in error.remedy:
                experiment.steps.append(Step(f"wait: {remedy[2]} ns"))
            else:
                assert remedy, error
                follow[remedy[1]](error.location.line, int(remedy[2]))
    pytest.fail(f"still refused:\n{experiment.text()}")


def play_on_a_crate(folder, seed, roomy):
    experiment = CrateExperiment(seed, roomy)
    if "channel:" not in experiment.text():
        return True
    if roomy:
        return checked(folder, experiment.text(), **SETTINGS).report.least_slack.slack_ns >= 0
    return follow_remedies(folder, experiment)


def _is_short_and_has_both(text):
    return len(text.splitlines()) < 45 and "until" in text and "wait_for" in text


@pytest.mark.parametrize(("roomy", "first", "number"), [(True, 0, 6), (False, 1000, 5)])
def test_on_a_crate(tmp_path, monkeypatch, roomy, first, number):
    played, most = [], kernel.MOST_WRITTEN_OUT
    seeds = (seed for seed in count(first) if _is_short_and_has_both(CrateExperiment(seed, roomy).text()))
    for seed in islice(seeds, number):
        monkeypatch.setattr(kernel, "MOST_WRITTEN_OUT", most * (seed % 2))
        played.append(play_on_a_crate(tmp_path, seed, roomy))
    assert all(played) if roomy else sum(played) >= 3


def test_they_parse_back_from_the_pulse_dialects_text(tmp_path):
    for seed in range(4):
        assert_blocks_parse_back(scan_of(tmp_path, CrateExperiment(seed, True).text(), bench(tmp_path)), seed)


class ClusterMaker(_Maker):
    def __init__(self, seed, waits):
        super().__init__(random.Random(seed), 70_000, triggered=False)
        self.retunes, self.waits = False, waits

    def bench(self, isa):
        bench = super().bench(isa)
        bench["channels"]["line"] = {"input": "cluster.trigger_in", "latency": f"{self.chance.choice([0, 9])} ns"}
        return bench

    def steps(self, channels, states, depth, may_measure):
        chance = self.chance
        if depth or chance.random() < 0.5:
            return super().steps(channels, states, depth, may_measure)
        if self.waits and chance.random() < 0.5:
            wait = {"channel": "line", "timeout": "1 ms", "during": chance.choice([[], ["flux"]])}
            return [{"wait_for": wait}, {"wait": f"340 ns + {self.time()}"}]
        own, states[:] = [], []
        body = [step for step in self.block(channels, [], 1, False) if "shift_phase" not in json.dumps(step)]
        body += [self.measure(own), *([{"wait": "260 ns"}, self.measure(own)] if chance.random() < 0.3 else [])]
        body.append({"wait": f"440 ns + {self.time()}"})
        ends = {name: chance.randint(0, 1) for name in own}
        if chance.random() < 0.6:
            then = [self.pulse(chance.choice(channels)) for _ in range(chance.randint(1, 2))]
            body.append({"if": {"condition": f"{own[0]} != {ends[own[0]]}", "then": then}})
        until = " and ".join(f"{name} == {state}" for name, state in ends.items())
        loop = {"repeat": {"times": chance.choice([1, 2, 6]), "until": until, "as": f"n{self.results}", "do": body}}
        if chance.random() < 0.2:
            return [{"repeat": {"times": 2, "do": [loop]}}]
        states += own
        return [loop]


def play_on_a_cluster(folder, seed, waits=True):
    """Return the program, or None if a sequencer cannot play the experiment."""
    maker = ClusterMaker(seed, waits)
    wiring, experiment = json.dumps(maker.bench(1 + seed % 2)), maker.experiment()
    experiment.pop("period", None)
    played = json.dumps([experiment["sequence"], experiment.get("channels")])
    axes = experiment["sweep"].items()
    experiment["sweep"] = {name: axis for name, axis in axes if re.search(rf"\b{name}\b", played)}
    text = "\n".join(f"{key}: {json.dumps(value)}" for key, value in experiment.items())
    try:
        return preparing.prepare(scan_of(folder, text, f"{wiring}\n")).plan.batches[0].programs["cluster"]
    except MismatchError:
        raise
    except InputError as error:
        if not (_BEYOND_A_SEQUENCER.search(error.cause) or _BEYOND_A_LOOP.search(error.cause)):
            raise
        return None


def test_on_a_cluster(tmp_path):
    assert sum(play_on_a_cluster(tmp_path, seed) is not None for seed in range(12)) >= 7


def test_loops_play_the_same_on_q1simulator_which_has_no_trigger_input(tmp_path):
    programs = (play_on_a_cluster(tmp_path, seed, waits=False) for seed in range(102, 120))
    program = next(each for each in programs if each and "latch_rst" in each.sequencers[0].sequence["program"])
    assert all(vendor_accepts(each.sequence["program"]) for each in program.sequencers)
    for state in (0, 1):
        compare_with_q1simulator(program, state)
