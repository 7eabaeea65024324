"""A lab's device model answers a kernel under `qhil core`."""

from pathlib import Path

import pytest

from tests.devices.artiq.programs import main, needs_linker
from tests.devices.artiq.test_core_command import core, edges, pytestmark  # noqa: F401
from tests.support import KASLI

MODEL = """
from qhil.extend import DeviceModel, Frequency, Input, Output

class Glow(DeviceModel):
    beam: Output
    counter: Input
    rate: Frequency

    def read_counts(self, window):
        return round(self.rate * window.during(self.beam).on_time)
"""
BENCH = f"""
instruments: {{kasli: {{type: artiq, device_db: {KASLI}}}}}
channels: {{beam: {{output: kasli.ttl4}}, pmt: {{input: kasli.pmt}}}}
simulate:
  glow: {{model: "glow:Glow", beam: beam, counter: pmt, rate: RATE}}
"""


@needs_linker
@pytest.mark.parametrize(("rate", "code", "said"), [("1 MHz", 0, "250\n"), ("1 us", 2, "bench.yaml:5:")])
def test_the_model_is_read_and_heard(core, rate, code, said):  # noqa: F811
    Path("glow.py").write_text(MODEL)
    Path("bench.yaml").write_text(BENCH.replace("RATE", rate))
    read = "\n%count = call i32 @rtio_input_data(i32 20)\n%word = zext i32 %count to i64\ncall void @tell(i64 %word)"
    body = edges((8, 20, 9), (1000, 4, 1), (251_000, 4, 0), (10**6, 20, 4)) + read
    ended, out, err = core(main(body, "declare i32 @rtio_input_data(i32)"), "bench.yaml", "mine.py")
    assert (ended, said in (err if code else out)) == (code, True), out + err
