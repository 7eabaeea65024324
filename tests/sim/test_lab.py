"""The simulators' rows reach the listeners in one order."""

import numpy as np
import pytest

from qhil.artefacts.trace import EVENT, MARK
from qhil.devices.time_order import in_time_order


@pytest.mark.parametrize("runs", [0, 1, 2, 3, 7, 8, 9, 200])
def test_merging_is_a_stable_sort_by_time_and_kind(runs):
    random = np.random.default_rng(runs)
    for _ in range(30):
        times = [np.sort(random.integers(-20, 40, random.integers(30))) + random.integers(50) for _ in range(runs)]
        rows = np.zeros(sum(map(len, times)), EVENT)
        rows["time_ns"], rows["tag"] = np.concatenate([[], *times]), np.arange(len(rows))
        rows["kind"] = random.integers(random.choice([1, MARK + 1]), size=len(rows))
        held, new = np.split(rows, [random.integers(len(rows) + 1)])
        assert in_time_order(held, new)["tag"].tolist() == np.lexsort((rows["kind"], rows["time_ns"])).tolist()
