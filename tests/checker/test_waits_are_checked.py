"""The check refuses programs that wait, read or leave a loop wrongly."""

import re
from dataclasses import replace

import pytest

from qhil.runners.checking import check_plan
from qhil.support.errors import InputError
from tests import support
from tests.compile.artiq.crate import changed, checked

ON_A_CRATE = """
sequence:
  - read: {channel: edges, as: level}
  - wait: 10 us
  - wait_for: {channel: edges, timeout: 1 ms, during: t1, as: missed}
  - wait: 10 us
  - repeat:
      times: 6
      until: c >= 3
      as: tries
      do: [pulse: {channel: d0, duration: 1 us}, count: {channel: pmt, duration: 20 us, as: c}, wait: 10 us]
  - pulse: {channel: t0, duration: 1 us}
shots: 4
"""
ON_A_CLUSTER = """
sequence:
  - wait_for: {channel: line, timeout: 1 ms}
  - wait: 1 us
  - repeat:
      times: 6
      until: c == 0
      as: tries
      do: [pulse: q0.x180, measure: {use: q0.measurement, as: c}, wait: 400 ns]
  - pulse: q0.x90
shots: 4
"""


@pytest.fixture(scope="module")
def on_a_crate(tmp_path_factory):
    return checked(tmp_path_factory.mktemp("crate"), ON_A_CRATE)


@pytest.fixture(scope="module")
def on_a_cluster(tmp_path_factory):
    bench = (support.BENCHES / "transmon.yaml").read_text()
    bench = bench.replace("channels:", "channels:\n  line: {input: cluster.trigger_in}")
    bench = bench.replace("transmon_calibration", str(support.BENCHES / "transmon_calibration"))
    return support.checked(tmp_path_factory.mktemp("cluster"), ON_A_CLUSTER, bench)


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("now_mu() - 88", "now_mu() - 87", "'t1'|amplitude"),
        ("(waited + grid_mu - 1) & -grid_mu", "(waited + 7) & -8", "amplitude"),
        ("_set_sensitivity(1)", "_set_sensitivity(3)", "does not wait for a rising edge"),
        ("now_mu() + timeout_mu)", "now_mu() + timeout_mu - 200)", "amplitude|astray|gate"),
        ("return 1 if waited", "return 0 if waited", "'missed' goes astray"),
        (".count(now_mu())", ".gate_latency_mu", "astray|unread|amplitude|left"),
        (".sample_get()", ".sample_get() * 0", "'level' goes astray"),
        ("tries_0 == 6", "tries_0 == 5", "amplitude|window"),
        ("tries_0 == 6", "tries_0 == 7", "amplitude|window"),
        (">= 3)", ">= 4)", "amplitude|window"),
        ("] = tries_0", "] = min(tries_0, 5)", "'tries' goes astray"),
        ("self.waited_mu += int64(31000)", "self.waited_mu += int64(31008)", "amplitude|window"),
        ("start += self.waited_mu", "start += 0", ""),
    ],
)
def test_a_wrong_kernel_is_refused(on_a_crate, old, new, found):
    assert re.search(found, changed(on_a_crate, old, new).cause)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"wait_trigger +15,", "wait "),
        (r"(wait_trigger +15, *)(\d+)", lambda match: f"{match[1]}{int(match[2]) + 1}"),
        (r"(set_cond +1, *1, *)0", r"\g<1>1"),
        (r"(set_cond +1, *\d+, *\d, *)4\b", r"\g<1>8"),
        (r"(move +)5,", r"\g<1>4,"),
    ],
)
def test_a_wrong_sequence_is_refused(on_a_cluster, old, new):
    def broken(program):
        first, *others = program.sequencers
        text, count = re.subn(old, new, first.sequence["program"])
        assert count, first.sequence["program"]
        return replace(program, sequencers=(replace(first, sequence={**first.sequence, "program": text}), *others))

    with pytest.raises(InputError):
        check_plan(on_a_cluster.scan, support.with_programs(on_a_cluster.plan, broken))
