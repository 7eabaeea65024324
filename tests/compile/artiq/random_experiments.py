"""Random experiments for the bench of `crate.py`, with each step on a line of its own."""

import random
from dataclasses import dataclass, field

SETTINGS = {
    "t1": "latency: 24 ns",
    "t2": "idle: enabled",
    "d0": "idle: enabled, attenuation: 3 dB, amplitude: 0.5",
    "d1": "latency: 403 ns",
    "wide0": "idle: enabled",
    "dac0": "slew: 2000 / s",
    "dac1": "offset: 0.1, latency: 100 ns",
    "t0": "inverted: true",
    "shutter": "latency: {open: 1200 ns, close: 400 ns}, inverted: true, idle: enabled",
    "far0": "latency: {open: 8 ns, close: 48 ns}",
    "d2": "idle: enabled",
    "bare0": "idle: enabled",
    "pmt2": "latency: 50 ns",
}
_TTLS = ["t0", "t1", "t2", "far0", "shutter"]
_AD9910S = ["d0", "d1", "d2", "d4", "bare0", "bare1"]
_SWITCHED = ["t0", "t1", "far0", "d0", "d1", "d4"]
_TRAIN_GAP = "wait: 200 ns"
_OTHERS = ["wide0", "wide1", "dac0", "dac1", "pmt", "pmt2", "edges", "adc3", "adc6"]


@dataclass
class Step:
    """`blocks` maps a key to its steps; a key of `parallel` or `cases` maps to lists of steps."""

    text: str
    blocks: dict = field(default_factory=dict)


class Experiment:
    """With `roomy`, every step has 400 us after it and all times are on the coarse grid, so it must be accepted."""

    def __init__(self, seed, roomy=False):
        self._random, self._roomy, self._results = random.Random(seed), roomy, 0
        pick = self._random.choice
        self._on_grid = roomy or pick([True, False])
        axes = [
            pick(["{from: 0 ns, to: 4800 ns, points: 4}", "{values: [16 us, 80 ns, 40 us]}", "{values: [2 us]}"]),
            pick(["{from: -0.4, to: 0.3, points: 4}", "{values: [0.3, 0.1, 0.15]}"]),
            "{values: [0, 2, 1]}",
        ]
        channels = self._random.sample(_TTLS + _AD9910S + _OTHERS, pick([2, 4, 8, 12]))
        if not self._on_grid:
            channels = [name for name in channels if not name.startswith(("bare", "wide"))] or ["t0"]
        if roomy:  # the turns of `parallel` are not on the grid of the cards' buses
            channels = [name for name in channels if not name.startswith(("bare1", "wide1", "dac1", "adc6"))] or ["t0"]
        self.steps = self._block(channels, 0, [], pick([2, 4, 7]), True)
        self._axes = dict(zip("txn", axes, strict=True))
        self._shots = pick([1, 3, 20])
        self._overrides = pick(
            [{}, {}, {"d2": "attenuation: 10 dB + x * 10 dB"}, {"dac0": "offset: x / 2", "d0": "attenuation: 7 dB"}]
        )
        self._between_shots = pick(["", "between_shots: idle"])

    def _time(self, least=0):
        pick = self._random.choice
        if pick([True, False, False, False]):
            return "t + 40 us" if self._roomy else pick(["t", "t + 8 ns", "40 us - t"])
        if self._roomy:
            return f"{pick([8, 16, 40])} us"
        time_ns = pick([0, 8, 400, 2000, 5000, 5000, 16000, 30000, 30000, 80000])
        return f"{max(least, time_ns + (0 if self._on_grid else pick([0, 1, 5])))} ns"

    def _block(self, channels, depth, counts, length, gives_results):
        steps = []
        for _ in range(self._random.randint(1, length)):
            steps.append(self._step(channels, depth, counts, gives_results))
            if self._roomy or self._random.random() < 0.7:
                steps.append(Step(f"wait: {'400 us' if self._roomy else self._time()}"))
        return steps

    def _step(self, channels, depth, counts, gives_results):
        pick = self._random.choice
        kind = pick(["leaf"] * (3 + 3 * depth) + ["parallel", "repeat", "if", "if", "choose"]) if depth < 3 else "leaf"
        if kind == "parallel" and len(channels) > 1:
            cut = self._random.randrange(1, len(channels))
            halves = [channels[:cut], channels[cut:]]
            if self._roomy:
                return Step("parallel", {"": [[self._leaf(half, [], gives_results)] for half in halves]})
            return Step(
                "parallel", {"": [self._block(half, depth + 1, [*counts], 3, gives_results) for half in halves]}
            )
        if (
            kind == "repeat"
            and depth < 2
            and (fast := [name for name in channels if name in _SWITCHED])
            and pick([0, 1])
        ):
            return self._train(pick(fast))
        if kind == "repeat":
            times = pick(["0", "1", "2", "3", "n", "n + 2", "90" if not depth else "2"])
            body = self._block(channels, depth + 1, [*counts], 3, gives_results and times in ("1", "2", "3"))
            return Step(f"repeat:\n  times: {times}", {"do": body})
        if kind == "if" and counts:
            first, second = pick(counts), pick(counts)
            tests = [f"{first} > 2", f"{first} < n + 1", f"{first} == 1", f"{first} > 1 and not {second} > 3"]
            tests.append(f"{first} < 1 or {second} != 2")
            arms = {arm: self._block(channels, depth + 1, [*counts], 2, gives_results) for arm in ("then", "else")}
            return Step(f"if:\n  condition: {pick(tests)}", pick([arms, {"then": arms["then"]}]))
        if kind == "choose":
            return Step(
                "choose:\n  index: n", {"cases": [self._block(channels, depth + 1, [], 2, False) for _ in "abc"]}
            )
        return self._leaf(channels, counts, gives_results)

    def _train(self, name):
        """Too fast for the CPU, and too long for a lane."""
        pick = self._random.choice
        turn = [f"pulse: {{channel: {name}, duration: {pick(['96 ns', '96 ns + n * 8 ns'])}}}", _TRAIN_GAP]
        if name in _AD9910S and not self._roomy and pick([True, False]):
            turn += [f"shift_phase: {{channel: {name}, by: x * 1 turn}}", "wait: 2 us"]
        return Step(f"repeat:\n  times: {pick(['80', '40 * n'])}", {"do": list(map(Step, turn))})

    def _leaf(self, channels, counts, gives_results):
        pick = self._random.choice
        name = pick(channels)
        if name.startswith(("pmt", "edges", "adc")):
            if not gives_results:
                return Step("wait: 8 us")
            self._results += 1
            result = f"r{self._results}"
            if name.startswith("adc"):
                return Step(f"sample: {{channel: {name}, as: {result}}}")
            counts.append(result)
            stamps = pick(["", ", timestamps: 3"]) if name == "edges" else ""
            return Step(f"count: {{channel: {name}, duration: {self._time(40)}, as: {result}{stamps}}}")
        more = ""
        if name in _AD9910S:
            if pick([True, False, False, False]):
                return Step(f"shift_phase: {{channel: {name}, by: {pick(['90 deg', '1 rad', 'x * 1 turn'])}}}")
            more = pick(["", "", ", amplitude: x", ", phase: x * 100 deg", ", frequency: 200 MHz + x * 1 MHz"])
        elif name.startswith("wide"):
            more = pick(["", "", ", frequency: 200 MHz + x * 1 MHz"])
        elif name.startswith("dac"):
            more = f", amplitude: {pick(['0.5', 'x', '-0.25'])}"
        duration = self._time()
        if name.startswith(("dac", "bare", "wide")) and pick([True, True, True, False]):
            duration = pick(["t + 4 us", "8 us"])
        return Step(f"pulse: {{channel: {name}, duration: {duration}{more}}}")

    def text(self):
        """Also notes the step that begins on each line, for `add_wait`."""
        self._lines, self._places = ["sequence:"], {}
        self._write(self.steps, "  ")
        body = " ".join(self._lines).replace(",", " ").replace("}", " ").split()
        overrides = {name: text for name, text in self._overrides.items() if name in body}
        used = {*body, *" ".join(overrides.values()).split()}
        axes = ", ".join(f"{name}: {axis}" for name, axis in self._axes.items() if name in used)
        settings = ", ".join(f"{name}: {{{text}}}" for name, text in overrides.items())
        ending = [f"sweep: {{{axes}}}", f"channels: {{{settings}}}", f"shots: {self._shots}", self._between_shots]
        return "\n".join([*self._lines, *ending])

    def _write(self, steps, margin):
        for step in steps:
            first, *more = step.text.split("\n")
            self._lines.append(f"{margin}- {first}{':' * (first == 'parallel')}")
            self._places[len(self._lines)] = steps, step
            self._lines += [f"{margin}  {line}" for line in more]
            for key, block in step.blocks.items():
                self._lines += [f"{margin}    {key}:"] if key else []
                for each in block if key in ("", "cases") else ():
                    self._lines.append(f"{margin}      - {'' if key else 'sequence:'}")
                    self._write(each, f"{margin}          ")
                self._write(() if key in ("", "cases") else block, f"{margin}      ")

    def add_wait(self, line, wait_ns):
        steps, step = self._places[line]
        steps.insert([id(each) for each in steps].index(id(step)), Step(f"wait: {wait_ns} ns"))

    def lengthen(self, line, by_ns):
        _, step = self._places[line]
        step.text = step.text.replace("duration: ", f"duration: {by_ns} ns + ")

    def slow_the_trains(self):
        """Whether any was still too fast for the CPU."""
        gaps = [step for _, step in self._places.values() if step.text == _TRAIN_GAP]
        for gap in gaps:
            gap.text = "wait: 20 us"
        return bool(gaps)
