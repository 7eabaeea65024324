"""Seeded random benches and experiments, with a liking for awkward times."""

import json
import random
import re

from tests.support import scan_of

_DRIVES = [
    ("QCM-RF", "out0", 5000),
    ("QCM-RF", "out1", 5000),
    ("QRC", "out3", 5000),
    ("QCM", "out0_1", 5000),
    ("QCM", "out2", 0),
]
_READOUTS = [("QRM-RF", "out0", "in0", 7000), ("QRC", "out1", "in1", 7000), ("QRM", "out0_1", "in0_1", 0)]


def random_scan(folder, seed, isa, longest_ns=300_000, triggered=False, has_runs=False):
    maker = (_RunMaker if has_runs else _Maker)(random.Random(seed), longest_ns, triggered)
    bench = maker.bench(isa)
    lines = [f"{key}: {json.dumps(value, indent=1 if has_runs else None)}" for key, value in maker.experiment().items()]
    return scan_of(folder, "\n".join(lines), json.dumps(bench, indent=1))


class _Maker:
    def __init__(self, chance, longest_ns, triggered):
        self.triggered = triggered
        self.chance = chance
        self.longest_ns = longest_ns
        self.lo_mhz = {}
        self.axes = {}
        self.results = 0
        self.retunes = chance.random() < 0.3
        self.tunings = {}
        self.details = random.Random(repr(chance.getstate()))

    def bench(self, isa):
        pick, modules, channels = self.chance.choice, {2: "QCM"}, {"flux": {"output": "cluster.2.out1"}}
        for slot, name in ((3, "a"), (4, "b")):
            modules[slot], port, self.lo_mhz[name] = pick(_DRIVES)
            channels[name] = {"output": f"cluster.{slot}.{port}"}
        modules[6], output, source, lo_mhz = pick(_READOUTS)
        for name in ("ra", "rb"):
            self.lo_mhz[name] = lo_mhz
            flight = f"{pick([0, 2, 4, 9, 148, 148, 190])} ns"
            channels[name] = {"output": f"cluster.6.{output}", "input": f"cluster.6.{source}", "time_of_flight": flight}
        for name, channel in channels.items():
            channel["latency"] = f"{pick([0, 0, 0, 1, 17, 60])} ns"
            if self.lo_mhz.get(name):
                channel["lo"] = f"{self.lo_mhz[name]} MHz"
        cluster = {"type": "qblox", "isa": isa, "modules": modules}
        bench = {"qhil": 1, "name": "random", "instruments": {"cluster": cluster}, "channels": channels}
        if self.triggered:
            bench["instruments"]["kasli"] = {"type": "artiq", "device_db": "KASLI"}
            bench["links"] = [
                {"from": "kasli.ttl7", "to": "cluster.trigger_in", "latency": "250 ns", "jitter": "28 ns"}
            ]
            channels["pump"] = {"output": "kasli.ttl4"}
        return bench

    def experiment(self):
        chance = self.chance
        experiment = {"shots": chance.randint(1, 3), "keep": chance.choice(["averages", "shots"])}
        if chance.random() < 0.25:  # With no window to wait for, the classical core sets the pace.
            experiment |= {"shots": 12, "sequence": [self.pulse("a"), *self.block(["a", "flux"], [], 1, False)]}
        else:
            experiment["sequence"] = [*self.block(["a", "b", "flux"], [], 0, may_measure=True), self.measure([])]
        if chance.random() < 0.3:
            experiment["sequence"].append(self.pulse("flux"))
            experiment["channels"] = {"flux": {"offset": self.value("level", chance.uniform(-0.3, 0.3), 0.6)}}
        if chance.random() < 0.1:
            experiment["period"] = f"{40 * self.longest_ns} ns"
        if self.triggered:
            experiment["sequence"].insert(0, {"pulse": {"channel": "pump", "duration": "16 ns"}})
            experiment["allow_jitter"] = True
        axes = list(self.axes.items())
        chance.shuffle(axes)
        return experiment | {"sweep": dict(axes)}

    def value(self, kind, constant, odds=0.25):
        """The constant, or else an axis of this kind."""
        if self.chance.random() >= odds or (kind not in self.axes and len(self.axes) == 2):
            return round(constant, 4) if isinstance(constant, float) else constant
        if kind not in self.axes:
            self.axes[kind] = self.axis(kind)
        return kind

    def axis(self, kind):
        chance, points = self.chance, self.chance.choice([2, 3, 4, 7])
        if kind in ("tau", "count", "case"):
            step = chance.choice([1, 3, 7, 40, self.longest_ns // 7]) if kind == "tau" else 1
            first = 0 if kind == "case" else chance.choice([0, 0, 1, 5, 30])
            numbers = [first + step * index for index in range(points)]
        else:
            reach = {"level": 0.45, "amp": 1, "angle": 500, "shift": 20}[kind]
            ends = [chance.choice([-reach, reach, round(chance.uniform(-reach, reach), 3)]) for _ in range(2)]
            numbers = [ends[0], ends[1] if ends[0] != ends[1] else 0]
        unit = {"tau": " ns", "angle": " deg", "shift": " MHz"}.get(kind, "")
        if chance.random() < 0.2:
            chance.shuffle(numbers)
            return {"values": [f"{number}{unit}" for number in numbers]}
        first, last = (numbers[0], numbers[-1])[:: chance.choice([1, 1, -1])]
        return {"from": f"{first}{unit}", "to": f"{last}{unit}", "points": points}

    def time(self):
        return self.value("tau", f"{self.chance.choice([0, 1, 2, 3, 4, 5, 7, 9, 16, 20, 40, 40, 70, 101, 300])} ns")

    def angle(self):
        return self.value("angle", f"{self.chance.choice([0, 90, 180, -90, 33.3])} deg", 0.15)

    def frequency(self, channel):
        if self.retunes or channel not in self.tunings:
            detuning = self.value("shift", "0 Hz", 0.2)
            self.tunings[channel] = f"{self.lo_mhz[channel] + self.chance.choice([50, 123.4567891])} MHz + {detuning}"
        return self.tunings[channel]

    def pulse(self, channel):
        chance = self.chance
        pulse = {"channel": channel, "shape": chance.choice(["square", "square", "gaussian", "drag", "samples"])}
        if channel == "flux":
            pulse["amplitude"] = self.value("level", chance.uniform(-0.5, 0.5))
            pulse["shape"] = pulse["shape"].replace("drag", "square")
        else:
            pulse["amplitude"] = self.value("amp", chance.choice([1, -1, 0.5, chance.uniform(-1, 1)]))
            pulse |= {"frequency": self.frequency(channel), "phase": self.angle()}
        if pulse["shape"] == "samples":
            pulse["samples"] = [round(chance.uniform(-1, 1), 3) for _ in range(chance.choice([1, 3, 8]))]
        elif pulse["shape"] == "square":
            pulse["duration"] = self.time()
        else:
            pulse["duration"] = f"{chance.choice([3, 4, 16, 40, 41])} ns"
        return {"pulse": self.reshaped(pulse | ({"beta": 0.3} if pulse["shape"] == "drag" else {}))}

    def reshaped(self, pulse):
        pick = self.details.choice
        if pulse["shape"] == "samples" or self.details.random() < 0.6:
            return pulse
        bell = {"sigma": pick(["1 ns", "6.5 ns", "1 us"]), "lifted": pick([False, True])}
        if pulse["shape"] != "square":
            return pulse | pick([bell, bell, {"shape": "cosine", "beta": None}])
        rise = pick([0, 1, 2, 7, 20])
        longer = f"{pulse['duration']} + {2 * rise + pick([0, 0, 600])} ns"
        edges = {"shape": "flat_top", "rise": f"{rise} ns"} | pick([{}, bell])
        return pulse | edges | {"duration": longer}

    def measure(self, states):
        chance, self.results = self.chance, self.results + 1
        channel, length = chance.choice(["ra", "rb"]), chance.choice([8, 100, 160, 200, 200])
        measure = {"channel": channel, "duration": f"{length} ns", "as": f"m{self.results}", "phase": self.angle()}
        measure |= {"amplitude": self.value("level", 0.2, 0.1), "frequency": self.frequency(channel)}
        measure |= {"threshold": 0.01, "rotation": "30 deg", "shape": chance.choice(["square", "square", "gaussian"])}
        if chance.random() < 0.15:
            measure["weights"] = [round(chance.uniform(-1, 1), 2) for _ in range(length)]
            if self.details.random() < 0.5:
                measure["weights_q"] = measure["weights"][::-1]
        if self.details.random() < 0.4:
            pick, swept = self.details.choice, ["tau"] * ("tau" in self.axes)
            delay = pick(["0 ns", "1 ns", "3 ns", "13 ns", "50 ns", "400 ns", *swept, *swept])
            measure["window"] = {"delay": delay, "duration": measure["duration"]}
            lengths = [f"{axis} + 1 ns" for axis in swept if measure["shape"] == "square"]
            measure["duration"] = pick(["1 ns", "5 ns", "17 ns", "163 ns", "700 ns", *lengths])
            measure = self.reshaped(measure)
        states.append(measure["as"])
        return {"measure": measure}

    def block(self, channels, states, depth, may_measure):
        steps, states = [], list(states)
        for _ in range(self.chance.randint(1, 7 if depth == 0 else 3)):
            steps += self.steps(channels, states, depth, may_measure)
        return steps

    def steps(self, channels, states, depth, may_measure):
        chance, channel = self.chance, self.chance.choice(channels)
        kinds = (
            ["pulse"] * 4
            + ["wait", "wait", "shift"]
            + ["measure", "measure", "rounds"] * (may_measure and self.results < 2)
        )
        kinds += (["repeat", "parallel", "choose", "gates"] + ["if"] * 5 * bool(states)) * (depth < 2)
        match chance.choice(kinds):
            case "wait":
                return [{"wait": self.time() if chance.random() < 0.9 else f"{self.longest_ns} ns"}]
            case "shift" if channel != "flux":
                return [{"shift_phase": {"channel": channel, "by": self.angle()}}]
            case "measure":
                return [self.measure(states)]
            case "rounds":
                own = []
                body = [self.measure(own), {"wait": "450 ns"}, self.branch(channels, own, depth + 1)]
                return [{"repeat": {"times": 3, "do": body}}]
            case "gates":
                return chance.choices([self.pulse(channel) for _ in range(3)], k=20)
            case "repeat":
                body = self.block(channels, states, depth + 1, may_measure and chance.random() < 0.5)
                swept = "measure" not in json.dumps(body)
                return [
                    {"repeat": {"times": self.value("count", chance.choice([1, 2, 5, 9]), 0.3 * swept), "do": body}}
                ]
            case "parallel":
                return [{"parallel": [{"sequence": self.block([each], states, depth + 1, False)} for each in channels]}]
            case "choose":
                cases = [self.block(channels, [], 2, False) for _ in range(7)]
                return [{"choose": {"index": self.value("case", 1, 0.8), "cases": cases}}]
            case "if":
                return [{"wait": f"{chance.choice([430, 450, 600])} ns"}, self.branch(channels, states, depth)]
        return [self.pulse(channel)]

    def branch(self, channels, states, depth):
        chance = self.chance
        terms = [f"{name} == {chance.randint(0, 1)}" for name in chance.sample(states, chance.randint(1, len(states)))]
        arms = {"then": self.block(channels, states, depth + 1, self.results < 2)}
        if chance.random() < 0.5:
            arms["else"] = self.block(channels, states, depth + 1, False)
        return {"if": {"condition": chance.choice([" and ", " or "]).join(terms), **arms}}


class _RunMaker(_Maker):
    """Its shots have long runs of a few gates, waits and shifts, wherever a step can stand."""

    def experiment(self):
        experiment = super().experiment()
        used = json.dumps({**experiment, "sweep": None})
        sweep = {name: axis for name, axis in experiment["sweep"].items() if re.search(rf'[" ]{name}[" ](?!:)', used)}
        return experiment | {"sweep": sweep}

    def steps(self, channels, states, depth, may_measure):
        chance = self.chance
        if chance.random() < 0.7:
            return super().steps(channels, states, depth, may_measure)
        own = chance.sample(channels, chance.choice([1, 1, len(channels)]))
        kinds = [self.gate(channel) for channel in own for _ in range(chance.randint(1, 3))]
        if chance.random() < 0.2:
            kinds.append({"parallel": [self.gate(channel) for channel in own]})
        if chance.random() < 0.4:
            kinds.append({"wait": f"{chance.choice([0, 1, 3, 50, 50, self.longest_ns])} ns"})
        if own[0] != "flux" and chance.random() < 0.4:
            kinds.append({"shift_phase": {"channel": own[0], "by": f"{chance.choice([90, -180, 360, 33.3])} deg"}})
        return chance.choices(kinds, k=chance.choice([17, 24, 40]))

    def gate(self, channel):
        retunes, self.retunes = self.retunes, self.retunes and self.chance.random() < 0.3
        step, self.retunes = self.pulse(channel), retunes
        pulse = step["pulse"]
        if pulse["shape"] == "square":
            pulse["duration"] = f"{self.chance.choice([0, 4, 20, 20, 20, 70, 300])} ns"
        elif pulse["shape"] == "samples":
            pulse["samples"] *= 8
        return step
