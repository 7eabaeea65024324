"""`wait_for`, `read` and the `clock` model, as a user meets them. Times are read from the simulated outputs."""

import os
import subprocess
import sys

import numpy as np
import pytest

from qhil import steps
from qhil.artefacts.trace import OUTPUT
from qhil.checker.errors import MismatchError
from qhil.devices.cosimulator import Cosimulator
from qhil.devices.physics.building import build_devices
from qhil.devices.qblox.driver import cluster as cluster_driver
from qhil.devices.qblox.simulator.cluster import ClusterSimulator
from qhil.runners.checking import simulators_of
from qhil.runners.sheets import sheet_of
from qhil.support.errors import InputError, InstrumentError
from tests import support

CRATE = """
    instruments:
      kasli: {type: artiq, device_db: KASLI}
    channels:
      line: {input: kasli.ttl1}
      pmt: {input: kasli.pmt}
      out: {output: kasli.ttl4}
      lamp: {output: kasli.ttl5}
      beam: {output: kasli.urukul0_ch0, frequency: 80 MHz}
    simulate:
      source: {%s}
"""
CLUSTER = """
    instruments:
      cluster: {type: qblox, modules: {2: QCM}}
    channels:
      line: {input: cluster.trigger_in}
      out: {output: cluster.2.marker0}
      lamp: {output: cluster.2.marker1}
      beam: {output: cluster.2.out0, frequency: 80 MHz}
    simulate:
      source: {%s}
"""
PERIOD_NS, FIRST_NS = 20_000_000, 1_234_567
MAINS = f"model: clock, to: line, frequency: 50 Hz, duty: 0.25, delay: {FIRST_NS} ns"
PULSE = "pulse: {channel: out, duration: 1 us}"


def experiment(wait="timeout: 25 ms", reaction="10 us", more=""):
    return f"sequence:\n- wait_for: {{channel: line, {wait}}}\n- wait: {reaction}\n- {PULSE}\nshots: 5\n{more}"


def edges_of(prepared, channel, level):
    scan, batch, recorder = prepared.scan, prepared.plan.batches[0], support.Recorder()
    simulators = simulators_of(scan, batch)
    if "cluster" in simulators:
        simulators["cluster"] = ClusterSimulator(batch.programs["cluster"], at_connector=True)
    lab = Cosimulator(simulators)
    lab.run([*build_devices(scan.simulated, scan.wiring, lab.sources, lab.waves, np.random.SeedSequence(0)), recorder])
    events, port = np.concatenate(recorder.parts), str(scan.channels[channel].output)
    own = events[np.isin(events["source"], [n for n, s in enumerate(lab.sources) if s.output == port])]
    own = own[own["kind"] == OUTPUT]
    return own["time_ns"][np.diff(own["level"].real, prepend=0) == (1 if level else -1)]


@pytest.mark.parametrize(("edge", "offset_ns"), [("rising", 0), ("falling", PERIOD_NS // 4)])
def test_on_artiq_what_follows_keeps_its_time_from_the_edge_exactly(tmp_path, edge, offset_ns):
    prepared = support.checked(tmp_path, experiment(f"timeout: 25 ms, edge: {edge}, during: lamp"), CRATE % MAINS)
    rises = edges_of(prepared, "out", 1)
    assert ((rises - FIRST_NS - offset_ns) % PERIOD_NS).tolist() == [10_000] * 5
    assert set(np.diff(rises)) == {PERIOD_NS}
    assert edges_of(prepared, "lamp", 0).tolist() == rises.tolist()
    assert (edges_of(prepared, "lamp", 1)[1:] - rises[:-1]).max() < 20_000


def test_on_a_cluster_it_does_so_to_the_networks_grid(tmp_path):
    prepared = support.checked(tmp_path, experiment("timeout: 25 ms, during: lamp"), CLUSTER % MAINS)
    rises = edges_of(prepared, "out", 1)
    early_ns = 10_000 - (rises - FIRST_NS) % PERIOD_NS
    assert len(rises) == 5
    assert 0 <= early_ns.min() < early_ns.max() < 28
    assert edges_of(prepared, "lamp", 0).tolist() == rises.tolist()


def test_a_ramp_of_a_dds_has_the_edge_rounded_to_the_clock_and_says_so(tmp_path):
    ramp = "ramp: {channel: beam, duration: 200 us, steps: 4, amplitude: {from: 0.1, to: 0.4}}"
    prepared = support.checked(tmp_path, experiment().replace("shots:", f"- {ramp}\nshots:"), CRATE % MAINS)
    assert set((edges_of(prepared, "out", 1) - FIRST_NS) % PERIOD_NS) == {10_000 + -FIRST_NS % 8}
    assert "up to 7 ns late" in prepared.plan.notes[0]


@pytest.mark.parametrize("bench", [CRATE, CLUSTER], ids=["artiq", "qblox"])
def test_the_least_reaction_time_is_reported_and_less_is_refused(tmp_path, bench):
    (note,) = support.plan_of(tmp_path, experiment(reaction="3 ms"), bench % MAINS).notes
    least = note.partition("this edge is ")[2].replace(",", " ").split()[:2]
    support.checked(tmp_path, experiment(reaction=" ".join(least)), bench % MAINS)
    with pytest.raises(InputError, match="least reaction time") as caught:
        support.plan_of(tmp_path, experiment(reaction=f"{' '.join(least)} - 8 ns"), bench % MAINS)
    assert caught.value.location.line == 2
    assert "a `wait` that is 8 ns longer" in caught.value.remedy


@pytest.mark.parametrize("bench", [CRATE, CLUSTER], ids=["artiq", "qblox"])
def test_a_timeout_is_a_fault_at_its_line(tmp_path, bench):
    with pytest.raises(InstrumentError, match="no edge came") as caught:
        support.run(tmp_path, experiment("timeout: 5 ms"), bench % MAINS)
    assert (caught.value.location.line, caught.value.exit_code) == (2, 3)


def test_a_simulated_cluster_holds_each_wait_to_its_own_timeout(tmp_path):
    text = experiment().replace("shots:", f"- {WAIT}\n- wait: 10 us\n- {PULSE}\nshots:")
    with pytest.raises(InstrumentError, match="no edge came") as caught:
        support.run(tmp_path, text, CLUSTER % MAINS)
    assert caught.value.location.line == 5


def test_on_the_virtual_cluster_a_clock_starts_each_shot(qhil_cluster, tmp_path):
    support.write(tmp_path, experiment(), CLUSTER % MAINS)
    served = qhil_cluster(tmp_path / "bench.yaml")
    bench = (CLUSTER % MAINS).replace("type: qblox,", f"type: qblox, address: '{served.address}',")
    support.run(tmp_path, experiment(), bench, runner="hardware")
    starts_ns = [pulse.start_ns for pulse in served.trace.pulses("out")]
    assert np.diff(starts_ns) == pytest.approx([PERIOD_NS] * 4, abs=28)


def test_on_the_virtual_cluster_the_host_ends_a_wait_that_no_edge_does(qhil_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_driver, "GRACE_S", 0.3)
    text, silent = experiment("timeout: 5 ms, during: [lamp, beam]"), CLUSTER % MAINS.replace("0.25", "0")
    silent = silent.replace("80 MHz", "80 MHz, amplitude: 0.5")
    support.write(tmp_path, text, silent)
    served = qhil_cluster(tmp_path / "bench.yaml", allow=["trigger"])  # It then waits for ever, as a Cluster would.
    bench = silent.replace("type: qblox,", f"type: qblox, address: '{served.address}',")
    with pytest.raises(InstrumentError, match="no edge came on 'line'") as caught:
        support.run(tmp_path, text, bench, runner="hardware")
    assert (caught.value.location.line, caught.value.exit_code) == (2, 3)
    assert not served.trace.pulses("out")
    for lit in (served.trace.pulses("lamp"), served.trace.pulses("beam")):
        assert lit
        assert all(pulse.duration_ns is not None for pulse in lit)


def test_with_as_a_timeout_is_a_result(tmp_path):
    result = support.run(
        tmp_path,
        experiment("timeout: 12 ms, as: missed", more="keep: shots"),
        CRATE % "model: clock, to: line, frequency: 50 Hz, delay: 9 ms",
    )
    assert result.dataset["missed_shots"].values.tolist() == [0, 1, 0, 1, 0]


def test_an_edge_that_no_model_can_foretell_is_still_found(tmp_path):
    cable = "model: cable, from: out, to: line, delay: 7003 ns"
    text = (
        f"sequence: [{PULSE}, wait_for: {{channel: line, timeout: 1 ms}}, wait: 5 us, {PULSE.replace('out', 'lamp')}]"
    )
    prepared = support.checked(tmp_path, text, CRATE % cable)
    assert (edges_of(prepared, "lamp", 1) - edges_of(prepared, "out", 1)).tolist() == [7003 + 5000]


def test_read_gives_a_level_that_if_and_abort_if_can_use(tmp_path):
    text = """
        sequence:
          - read: {channel: line, as: locked}
          - wait: 1 ms
          - if: {condition: locked, then: [count: {channel: pmt, duration: 10 us, as: counts}]}
        shots: 200
        keep: shots
    """
    data = support.run(tmp_path, text, CRATE % MAINS).dataset
    assert float(data["locked"]) == pytest.approx(0.25, abs=0.03)
    assert (np.isnan(data["counts_shots"]) == (data["locked_shots"] == 0)).all()
    assert support.run(tmp_path, text + "    abort_if: locked < 0.9", CRATE % MAINS).status == "aborted"


def test_a_clock_can_be_counted(tmp_path):
    text = "sequence: [count: {channel: pmt, duration: 1 ms, as: edges}]\nshots: 3"
    assert (
        float(support.run(tmp_path, text, CRATE % "model: clock, to: pmt, frequency: 3 MHz").dataset["edges"]) == 3000
    )


def test_the_run_time_is_a_range_and_the_sheet_marks_the_edge(tmp_path):
    prepared = support.checked(tmp_path, experiment(), CRATE % MAINS)
    assert prepared.plan.duration_ns - prepared.plan.shortest_ns == 5 * 25_000_000
    sheet = sheet_of(prepared.scan, prepared.plan)
    assert [(span.kind, span.name, span.start_ns) for span in sheet.spans] == [("trigger", "rising edge", 0)]
    assert [pulse.start_ns for pulse in sheet.on("out")] == [10_000]


def test_a_period_holds_across_a_wait_on_artiq(tmp_path):
    text = f"period: 30 ms\nshots: 3\nsequence: [{PULSE}, wait_for: {{channel: line, timeout: 25 ms}}, wait: 9 us]"
    assert set(np.diff(edges_of(support.checked(tmp_path, text, CRATE % MAINS), "out", 1))) == {30_000_000}
    with pytest.raises(InputError, match=r"the longest shot lasts 25\.01 ms"):
        support.plan_of(tmp_path, text.replace("30 ms", "20 ms"), CRATE % MAINS)


def test_typed_steps_wait_and_read():
    assert steps.wait_for("line", timeout="1 ms", during=["lamp"]).wait_for.during == ("lamp",)
    assert steps.repeat(5, until="locked", as_="n", do=[steps.read("line", as_="locked")]).repeat.as_ == "n"


WAIT = "wait_for: {channel: line, timeout: 1 ms}"


@pytest.mark.parametrize(
    ("bench", "step", "said"),
    [
        (CRATE, "wait_for: {channel: line, timeout: 1 ms, edge: up}", "`edge` cannot be 'up'"),
        (CRATE, "wait_for: {channel: line, timeout: 0 ms}", "`timeout` of 0"),
        (CRATE, "wait_for: {channel: line}", "timeout"),
        (CRATE, "wait_for: {channel: out, timeout: 1 ms}", "has no `input`"),
        (CRATE, "wait_for: {channel: pmt, timeout: 1 ms}", "cannot `wait_for`"),
        (CRATE, "read: {channel: pmt, as: level}", "cannot `read`"),
        (CRATE, f"parallel: [{WAIT}, {PULSE}]", "nothing can run beside a `wait_for`"),
        (CLUSTER, "wait_for: {channel: line, timeout: 1 ms, as: missed}", "a timeout is the host's"),
        (CLUSTER, "wait_for: {channel: line, timeout: 1 ms, edge: falling}", "only rising edges"),
        (CLUSTER, "read: {channel: line, as: level}", "cannot `read`"),
        (CLUSTER, "count: {channel: line, duration: 1 us, as: n}", "not supported"),
        (
            CLUSTER,
            f"sequence: [pulse: {{channel: beam, duration: 1 us, frequency: 9 MHz}}, {WAIT}, wait: 1 us, "
            "pulse: {channel: beam, duration: 1 us}]",
            "plays several frequencies",
        ),
    ],
)
def test_what_cannot_be_played_is_refused_at_its_line(tmp_path, bench, step, said):
    with pytest.raises(InputError, match=said) as caught:
        support.checked(tmp_path, f"sequence:\n- {step}\n- wait: 10 us\n- {PULSE}", bench % MAINS)
    assert caught.value.location.line == 2
    assert not isinstance(caught.value, MismatchError)


def test_linked_instruments_cannot_wait_and_one_of_them_alone_can(tmp_path):
    bench = (CRATE % MAINS).replace("    channels:", "      cluster: {type: qblox, modules: {2: QCM}}\n    channels:")
    bench = bench.replace("kasli.ttl4", "cluster.2.marker0")
    bench += "    links: [{from: kasli.ttl7, to: cluster.trigger_in, latency: 250 ns, jitter: 28 ns}]\n"
    with pytest.raises(InputError, match="share one trigger for each shot"):
        support.plan_of(tmp_path, experiment(), bench)
    assert support.run(tmp_path, experiment().replace("channel: out", "channel: lamp"), bench).status == "passed"


@pytest.mark.slow
def test_a_kernel_is_the_same_in_every_process(tmp_path):
    """These two seeds put the names of the example's `during` channels into a set in opposite orders."""
    for seed in "12":
        command = [
            sys.executable,
            "-m",
            "qhil",
            "compile",
            support.EXPERIMENTS / "line_ramsey.yaml",
            "-o",
            tmp_path / seed,
        ]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, check=True, capture_output=True)
    first, second = ([path.read_text() for path in sorted((tmp_path / seed).rglob("*.py"))] for seed in "12")
    assert first and first == second
