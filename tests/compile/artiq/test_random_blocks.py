"""Random experiments pass the check when they are called as a block, for two targets in turn, on shuffled axes."""

import pytest
from ruamel.yaml import YAML

from qhil import Experiment as Written
from qhil.runners import preparing
from tests.compile.artiq.crate import bench
from tests.compile.artiq.random_experiments import SETTINGS, Experiment
from tests.support import write


@pytest.mark.parametrize("seed", range(8))
def test_they_are_played_exactly(tmp_path, seed):
    path = write(tmp_path, Experiment(seed, roomy=True).text(), bench(tmp_path, **SETTINGS))
    keys, alone = YAML(typ="base").load(path), preparing.load(path)
    keys |= {
        "blocks": {"all": {"params": ["t"], "do": keys["sequence"]}},
        "sequence": [{"call": {"block": "all", "with": {"t": "t"}}}, {"wait": "400 us"}],
        "for_each": {"q": ["first", "second"]},
        "take_turns": "all",
        "sweep": {name: axis | {"order": "shuffled"} for name, axis in keys["sweep"].items()},
    }
    scan = preparing.prepare(preparing.load(Written(**keys)), seed=seed).scan
    assert list(scan.results) == [f"{target}.{name}" for target in ("first", "second") for name in alone.results]
    assert len(scan.steps) == 2 * len(alone.steps) + 2
