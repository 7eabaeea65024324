"""The `dummy` runner from end to end, and the assembler behind it."""

import shlex
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from qhil.devices.qblox import assembler
from qhil.devices.qblox.assembler import SETTING, find_assembler
from qhil.results.store.reader import read_stored
from qhil.support.errors import InputError, InstrumentError
from tests.devices.qblox.clusters import STOP, batch_of, connected, play
from tests.devices.qblox.oracle import cluster, sequencer
from tests.support import EXPERIMENTS, run, scan_of


@pytest.fixture(autouse=True)
def _no_network(monkeypatch):
    def refuse(*arguments):
        pytest.fail(f"the network was used: {arguments}")

    for name in ("connect", "connect_ex", "bind", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


@pytest.mark.parametrize("example", ["rabi", "ramsey", "t1", "resonator"])
def test_examples_pass_as_installed_and_leave_only_their_result(qhil, tmp_path, monkeypatch, example):
    monkeypatch.delenv(SETTING, raising=False)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    done = qhil("run", EXPERIMENTS / f"{example}.yaml", "--runner", "dummy", "-o", "out.nc")
    assert done.code == 0, done.err
    used = read_stored(tmp_path / "out.nc").provenance.details["cluster.assembler"]
    assert used.startswith(("Qblox's assembler", "qhil's parser")) and used in done.err
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out.nc", "scratch"]


LOOPBACK = """
    qhil: 1
    instruments: {{cluster: {{type: qblox, address: cluster.invalid, modules: {{3: {0}}}, isa: {1}}}}}
    channels: {{line: {{output: cluster.3.{2}, input: cluster.3.{3}, {4}}}}}
    simulate: {{cable: {{model: cable, from: line, to: line, gain: 0.5, phase: 30 deg, noise: 0.01}}}}
"""
SWEPT = """
    qhil: 1
    sweep: {lo: {values: [5 GHz, 5.1 GHz]}, att: {values: [0 dB, 6 dB]}, amp: {from: -0.6, to: 0.6, points: 3}}
    channels: {line: {lo: lo, attenuation: att}}
    shots: 5
    keep: shots
    sequence:
      - measure: {channel: line, duration: 1 us, amplitude: amp, as: a, rotation: 20 deg, threshold: 0.1}
      - measure: {channel: line, duration: 8 ns, amplitude: amp, as: b, weights: [1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5]}
"""
TRACED = """
    qhil: 1
    sweep: {amp: {values: [0.3, 0.6]}}
    shots: 4
    sequence: [measure: {channel: line, duration: 100 ns, amplitude: amp, shape: gaussian, as: a, trace: true}]
"""
RF = "lo: 5 GHz, frequency: 5.05 GHz"


@pytest.mark.parametrize(
    ("experiment", "bench"),
    [
        (SWEPT, ("QRM-RF", 1, "out0", "in0", RF)),
        (SWEPT, ("QRC", 2, "out1", "in1", RF)),
        (TRACED, ("QRM", 2, "out0_1", "in0_1", "frequency: 50 MHz")),
        (TRACED, ("QRM", 2, "out1", "in1", "")),
        (TRACED, ("QRC", 2, "out1", "in1", RF)),
    ],
    ids=["swept-QRM-RF", "swept-QRC", "traced-pair", "traced-single", "traced-QRC"],
)
def test_compiled_experiments_give_the_data_of_sim(tmp_path, experiment, bench):
    ours, theirs = (
        run(tmp_path, experiment, LOOPBACK.format(*bench), runner=name).dataset for name in ("sim", "dummy")
    )
    assert np.abs(ours["a_i"]).max() > 0.05 and set(ours.data_vars) == set(theirs.data_vars)
    for name in ours.data_vars:
        np.testing.assert_allclose(theirs[name], ours[name], atol=2**-11 if "trace" in name else 1e-6, err_msg=name)


@pytest.mark.parametrize("own_parser", [True, False])
def test_dummies_in_parallel_each_get_their_own_verdict(tmp_path, monkeypatch, own_parser):
    scan = scan_of(tmp_path, "qhil: 1\nsequence: [pulse: q0.x90]")
    (folder := tmp_path / "a folder").mkdir()
    monkeypatch.chdir(folder)
    if own_parser:
        monkeypatch.setattr(assembler, "_find", lambda setting: assembler.Assembler("qhil's parser", None))

    def passes(text):
        with connected(scan) as backend:
            verdicts = []
            for _ in range(8):
                try:
                    verdicts.append(play(backend, batch_of(cluster(sequencer(text, 4)))) == {})
                except InstrumentError as error:
                    verdicts.append("assembly failed" not in error.cause)
            return verdicts

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(passes, [STOP, "plya 0,0,4"])) == [[True] * 8, [False] * 8]
    assert not list(folder.iterdir())


def test_the_parser_stands_in_where_the_bundled_assembler_does_not_start(monkeypatch):
    monkeypatch.setattr(assembler, "_BINARIES", {sys.platform: "absent"})
    found = assembler._find.__wrapped__("")
    assert found.description.startswith("qhil's parser")
    assert found.refusal("stop", 2) is None and "line 2 `jnz 0`" in found.refusal("nop\njnz 0", 1)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("no-such-assembler", "did not run"),
        ("'unclosed", "not a command line"),
        (shlex.join([sys.executable, "-c", "pass"]), "wrote no machine code"),
    ],
)
def test_a_named_assembler_that_does_not_work_is_never_replaced_in_silence(monkeypatch, setting, words):
    monkeypatch.setenv(SETTING, setting)
    with pytest.raises(InputError, match=f"{SETTING} .*{words}"):
        find_assembler()
