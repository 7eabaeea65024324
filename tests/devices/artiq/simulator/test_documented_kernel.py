import re

import pytest

from qhil.artefacts.trace import CLOSE, OPEN
from qhil.targets.artiq.device_db import read_device_db
from tests.devices.artiq.simulator.crates import play_source
from tests.support import KASLI, ROOT


def test_the_kernel_in_the_manual_plays_its_scan():
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/contributing/kernels.md").read_text(), re.DOTALL)[1]
    played = play_source(source, "urukul0_ch2", "pmt", words=200, reading=7, devices=read_device_db(KASLI))

    probe = played.rows("urukul0_ch2")
    rises, falls = probe[::2], probe[1::2]
    assert list(falls["time_ns"] - rises["time_ns"]) == [50_000, 60_000] * 100
    assert rises["frequency_hz"] == pytest.approx([200e6, 201e6] * 100, abs=0.12)
    assert rises["level"].real == pytest.approx(0.08, abs=0.5 / 16383)
    assert list(played.rows("pmt", OPEN)["time_ns"]) == list(falls["time_ns"])
    assert list(played.rows("pmt", CLOSE)["time_ns"]) == list(falls["time_ns"] + 300_000)
    assert played.words == [7] * 200
