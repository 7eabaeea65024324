"""`qhil cluster`, and the `qhil_cluster` fixture as a lab's own tests use it."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.devices.qblox.virtual.clients import BENCH, connected, load, play, scope_of, signal_of
from tests.support import BENCHES

CLIENT = """
import os, socket, sys
assert sys.argv[1] == os.environ["QHIL_CLUSTER_ADDRESS"]
program, prefix = sys.argv[2].encode(), b"SLOT2:SEQuencer1:"
with socket.create_connection((sys.argv[1], 5025)) as connection:
    for command in (b"PROGram #3%03d%s" % (len(program), program), b"ARM", b"START"):
        connection.sendall(prefix + command + b"\\n")
sys.exit(int(sys.argv[3]))
"""
GOOD = "set_mrk 1\nupd_param 100\nset_mrk 0\nupd_param 4\nstop"
HAZARD = "move 9000,R1\nwait 100\ntop: wait 60000\nloop R1,@top\nmove 1,R0\nadd R0,1,R0\nstop"


def wrapping(program, code=0):
    """The client starts a program, and leaves without a look at it."""
    return "--", sys.executable, "-S", "-c", CLIENT, "{address}", program, code


@pytest.mark.parametrize("code", [0, 7])
def test_it_exits_as_the_command_did_and_writes_a_vcd(qhil, code):
    finished = qhil("cluster", BENCH, "--vcd", "played.vcd", *wrapping(GOOD, code))
    assert finished.code == code and finished.err.endswith("sequencers started: 1\n")
    dump = Path("played.vcd").read_text()
    gate = dump.partition("$scope module gate $end\n")[2].split()[3]
    instants = [part.split() for part in dump.split("\n#")[2:]]
    rise, fall = (int(time) for time, *changes in instants if {f"1{gate}", f"0{gate}"} & {*changes})
    assert fall - rise == 100


def test_a_fault_that_the_client_ignores_fails_the_job(qhil):
    finished = qhil("cluster", BENCH, *wrapping(HAZARD))
    assert finished.code == 3
    assert "error: slot 2, sequencer 1, Q1ASM line 6 `add R0,1,R0`: hazard: R0 is read" in finished.err
    assert "Put a `nop` between them." in finished.err and "met faults: hazard (1)" in finished.err
    finished = qhil("cluster", BENCH, "--allow", "hazard", *wrapping(HAZARD))
    assert finished.code == 0 and "faults allowed: hazard (1)" in finished.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((BENCH, "--allow", "hazards"), "Did you mean 'hazard'?"),
        ((BENCH, "--firmware", "0.17"), "0.12 for qblox-instruments 0.17.1"),
        ((BENCH, "--address", "nowhere"), "not an IPv4 loopback address"),
        ((BENCH, "--instrument", "clutser"), "Did you mean 'cluster'?"),
        ((BENCH, "--vcd", "bench.yaml"), "does not end in .vcd"),
        ((BENCH, "--", "./absent"), "cannot run './absent'"),
        ((BENCHES / "ion.yaml",), "the bench has 0 Clusters"),
    ],
)
def test_bad_input_is_refused(qhil, arguments, words):
    finished = qhil("cluster", *arguments)
    assert finished.code == 2 and words in finished.err


def test_a_command_that_never_connects_is_warned_of(qhil):
    finished = qhil("cluster", BENCH, "--", sys.executable, "-S", "-c", "")
    assert finished.code == 0 and "nothing connected" in finished.err


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGTERM")
def test_a_qubit_that_another_cluster_drives_is_named(qhil):
    text = (BENCHES / "transmon.yaml").read_text().replace("calibration: transmon_calibration.yaml", "")
    text = text.replace("instruments:", "instruments:\n  second: {type: qblox, modules: {4: QCM-RF}}")
    Path("bench.yaml").write_text(text.replace("cluster.4.out0", "second.4.out0"))
    finished = qhil("cluster", "bench.yaml", "--instrument", "cluster", *wrapping(GOOD))
    assert finished.code == 0 and finished.err.endswith("cut off from their device models: q0.drive (q0)\n")


def test_it_serves_until_it_is_told_to_stop():
    command = [sys.executable, "-m", "qhil", "cluster", BENCHES / "transmon.yaml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("127.0.0.")
            client = [sys.executable, "-S", "-c", CLIENT, address, HAZARD, "0"]
            subprocess.run(client, env={"QHIL_CLUSTER_ADDRESS": address}, check=True)
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 3 and "hazard (1)" in server.stderr.read()
        finally:
            server.kill()


def test_a_fault_fails_the_test_unless_it_is_taken(pytester, monkeypatch):
    for snapshot in ("SysModulesSnapshot", "SysPathsSnapshot"):
        monkeypatch.setattr(f"_pytest.pytester.{snapshot}.restore", lambda self: None)
    pytester.makepyfile(
        f"""
        import subprocess, sys, pytest

        @pytest.fixture
        def served(qhil_cluster):
            served = qhil_cluster({str(BENCHES / "transmon.yaml")!r})
            subprocess.run([sys.executable, "-S", "-c", {CLIENT!r}, served.address, {HAZARD!r}, "0"], check=True)
            return served

        def test_ignores(served): pass
        def test_fails_too(served): assert 1 == 2
        def test_takes(served): assert served.take_faults()[0].line == 6
        """
    )
    result = pytester.runpytest_inprocess("--import-mode=importlib")
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["*test_ignores*", "*Q1ASM line 6*", "*assert 1 == 2*", "*Q1ASM line 6*"])


def test_a_device_model_in_numpy_lasts_and_its_failure_is_a_fault(qhil_cluster, tmp_path):
    (tmp_path / "tally_model.py").write_text(
        "from qhil.extend import DeviceModel, Input\n"
        "class Tally(DeviceModel):\n"
        "    to: Input\n"
        "    def start_batch(self): self.windows = 0\n"
        "    def read_iq(self, window):\n"
        "        self.windows += window.duration < 2e-6\n"
        "        return 0.1 * self.windows + 0 / (3 - self.windows)\n"
    )
    (tmp_path / "bench.yaml").write_text(
        "qhil: 1\nname: own\ninstruments: {cluster: {type: qblox, modules: {8: QRM}}}\n"
        "channels: {probe: {input: cluster.8.in0}}\nsimulate: {tally: {model: 'tally_model:Tally', to: probe}}\n"
    )
    served = qhil_cluster(tmp_path / "bench.yaml")
    with connected(served) as cluster:
        reader = load(cluster.module8.sequencer0, "acquire 0,0,4\nstop", bins=1, integration_length_acq=100)
        play(reader)
        assert scope_of(reader)["path0"]["data"][0] == pytest.approx(0.1, abs=1e-3)
        play(reader)
        assert signal_of(reader)[0] == pytest.approx(15)
        assert play(reader).status.name == "ERROR"
        (fault,) = served.take_faults()
        assert fault.kind == "model" and "tally_model.py:7" in fault.cause
        assert play(reader).status.name == "OKAY"


@pytest.mark.parametrize("allow", [(), ("race", "cut_off")])
def test_a_race_and_a_reading_of_a_qubit_that_is_cut_off_are_faults(qhil_cluster, tmp_path, allow):
    text = BENCH.read_text().replace("instruments:", "instruments:\n  second: {type: qblox, modules: {4: QCM-RF}}")
    (tmp_path / "bench.yaml").write_text(text.replace("cluster.4.out1", "second.4.out1"))
    served = qhil_cluster(tmp_path / "bench.yaml", instrument="cluster", allow=allow)
    with connected(served) as cluster:
        status = play(load(cluster.module6.sequencer0, "acquire 0,0,4\nstop", "io0", bins=1))
        faults = served.take_faults()
        assert [(each.kind, "'memory.drive' of 'memory'" in each.cause) for each in faults] == [("cut_off", True)] * (
            not allow
        )
        assert status.status.name == ("OKAY" if allow else "ERROR")
        program = "set_latch_en 1,4\nacquire 0,0,400\nlatch_rst 400\nset_cond 1,1,0,4\nset_mrk 1\nupd_param 4\nstop"
        line = {"integration_length_acq": 100, "thresholded_acq_threshold": -50}
        trigger = {"thresholded_acq_trigger_en": True, "thresholded_acq_trigger_address": 1}
        status = play(load(cluster.module8.sequencer0, program, bins=1, **line, **trigger))
        assert [(each.kind, each.line) for each in served.take_faults()] == [("race", 6)] * (not allow)
        assert status.status.name == ("OKAY" if allow else "ERROR")
    assert ("faults allowed: cut_off (1), race (1)" in served.summary) == bool(allow)
