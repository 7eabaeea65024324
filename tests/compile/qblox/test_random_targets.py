"""Random experiments, in blocks, shuffled and on two targets, play for each target what they play when written out."""

import json
import random
import re

import pytest

from qhil.runners import preparing
from qhil.runners.sheets import sheet_of
from qhil.support.errors import InputError
from tests.compile.qblox.random_experiments import _Maker
from tests.compile.qblox.test_random_experiments import _BEYOND_A_SEQUENCER
from tests.support import scan_of


def _scan(folder, experiment, bench):
    lines = [f"{key}: {json.dumps(value)}" for key, value in experiment.items()]
    return scan_of(folder, "\n".join(lines), json.dumps(bench, indent=1))


def _twice(bench):
    """The second target has the same modules, ten slots further on."""
    cluster, channels = bench["instruments"]["cluster"], json.dumps(bench["channels"])
    moved = json.loads(re.sub(r"cluster\.(\d)\.", r"cluster.1\1.", channels))
    modules = cluster["modules"] | {slot + 10: kind for slot, kind in cluster["modules"].items()}
    both = {f"{t}.{name}": each for t, own in (("t0", bench["channels"]), ("t1", moved)) for name, each in own.items()}
    return bench | {"instruments": {"cluster": cluster | {"modules": modules}}, "channels": both}


def _for_both(experiment, chance):
    blocks = {}

    def called(step):
        name, text = f"b{len(blocks)}", re.sub(r'"channel": "', '"channel": "own.', json.dumps(step))
        blocks[name] = {"params": ["own", "t"], "do": [json.loads(text.replace('"tau"', '"t"'))]}
        return {"call": {"block": name, "with": {"own": "q", "t": "tau"}}}

    sequence = [called(step) for step in experiment["sequence"]]
    return experiment | {
        "for_each": {"q": ["t0", "t1"]},
        "blocks": blocks,
        "sequence": sequence,
        "channels": {f"q.{name}": each for name, each in experiment.get("channels", {}).items()},
        "sweep": {
            name: axis | chance.choice([{}, {"order": "shuffled"}]) for name, axis in experiment["sweep"].items()
        },
    }


def _pulses(sheet, prefix=""):
    own = (each for each in sheet.pulses if each.channel.startswith(prefix))
    return sorted((p.channel.removeprefix(prefix), p.start_ns, p.duration_ns, p.amplitude) for p in own)


def test_each_target_plays_the_experiment(tmp_path):
    compared = 0
    for seed in range(300, 324):
        maker = _Maker(random.Random(seed), 2000, triggered=False)
        bench, experiment = maker.bench(2), maker.experiment()
        try:
            alone = preparing.prepare(_scan(tmp_path, experiment, bench))
            both = preparing.prepare(_scan(tmp_path, _for_both(experiment, maker.chance), _twice(bench)), seed=seed)
        except InputError as error:
            assert _BEYOND_A_SEQUENCER.search(error.cause), f"seed {seed}: {error}"
            continue
        at = {
            name: str(axis["values"][0] if "values" in axis else axis["to"])
            for name, axis in experiment["sweep"].items()
        }
        wanted, played = (sheet_of(each.scan, each.plan, at) for each in (alone, both))
        assert [_pulses(played, "t0."), _pulses(played, "t1.")] == [
            [(*p[:3], pytest.approx(p[3], abs=2e-4)) for p in _pulses(wanted)]
        ] * 2, f"seed {seed}"
        compared += 1
    assert compared >= 10
