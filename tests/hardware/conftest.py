from pathlib import Path

import pytest

import qhil
from qhil.model.resolve.loading import load_bench

SIMULATED_BENCH = Path(__file__).with_name("loopback.yaml")


class Loopback:
    def __init__(self, lab):
        self._lab = lab
        self.wiring = load_bench(lab.bench or SIMULATED_BENCH).wiring

    def needs(self, *channels):
        if missing := [name for name in channels if name not in self.wiring.channels]:
            pytest.skip(f"the bench has no channel '{missing[0]}'")

    def run(self, **experiment):
        return self._lab.run(qhil.Experiment(**experiment), bench=SIMULATED_BENCH).dataset


@pytest.fixture
def loopback(qhil_lab):
    if qhil_lab.is_hardware and qhil_lab.bench is None:
        pytest.fail("name your own copy of loopback.yaml with --qhil-bench", pytrace=False)
    return Loopback(qhil_lab)
