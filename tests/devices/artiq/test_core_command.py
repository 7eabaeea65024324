"""`qhil core`, with a stand-in for ARTIQ that sends it one of our small kernels."""

import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from qhil.cli.app import main as qhil
from qhil.devices.artiq.driver.links import write_device_db
from qhil.devices.artiq.virtual.crate import LiveCrate
from qhil.devices.artiq.virtual.isolation import write_with_stand_ins
from qhil.runners import virtual_core
from qhil.targets.benches import read_bench
from tests.devices.artiq import recording
from tests.devices.artiq.programs import build, main, needs_linker, pulse_train
from tests.devices.artiq.test_driver import directly
from tests.devices.artiq.test_releases import with_clock
from tests.devices.artiq.test_vcd import changes_in
from tests.support import BENCHES, KASLI

pytestmark = directly
SECOND = 10**9


@pytest.fixture
def core(lab, tmp_path, monkeypatch, capfd):
    """Runs `qhil core` on a kernel's text, and gives the exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{lab.bin}{os.pathsep}{os.environ['PATH']}")
    Path("mine.py").touch()

    def core(kernel, *arguments):
        if kernel is not None:
            (lab.bin / "kernel.elf").write_bytes(build("rv32g", kernel))
        with pytest.raises(SystemExit) as exit:
            qhil(["core", *map(str, arguments)])
        return exit.value.code, *capfd.readouterr()

    return core


def edges(*rows):
    return "\n".join(f"call void @edge(i64 {SECOND + time}, i32 {channel}, i32 {data})" for time, channel, data in rows)


@needs_linker
def test_a_device_database_is_enough_for_slack_and_a_trace(core):
    Path("dataset_db.mdb").write_text("the lab's calibration")
    code, _, said = core(
        main("call void @train()", pulse_train(4, 1000)), KASLI, "mine.py", "--vcd=a.vcd", "--hdf5=a.h5"
    )
    assert code == 0
    assert "kernels run: 1" in said and "least slack (an estimate): 124." in said
    times, levels = zip(*changes_in(Path("a.vcd").read_text())["core_ttl4.level"][1:], strict=True)
    assert ([time - times[0] for time in times], levels) == ([0, 1000, 2000, 3000], (1, 0, 1, 0))
    assert (Path("a.h5").read_text(), Path("dataset_db.mdb").read_text()) == ("datasets", "the lab's calibration")


@needs_linker
@pytest.mark.parametrize(
    ("rows", "finding"),
    [
        ([(0, 4, 1), (3, 4, 0)], "error: RTIO collision: the falling edge on ttl4 ('pump')"),
        ([(0, channel, 1) for channel in range(4, 13)], "error: RTIO sequence error: the rising edge on ttl12"),
    ],
)
def test_dropped_events_fail_the_run_though_artiq_only_warns(core, rows, finding):
    code, _, said = core(main(edges(*rows)), BENCHES / "ion.yaml", "mine.py")
    assert code == 3 and finding in said


def counts_with(core, keys, cooling):
    bench = f"""
        instruments: {{kasli: {{type: artiq, device_db: {KASLI}}}}}
        channels: {{cool: {{output: kasli.ttl4, {keys}}}, pmt: {{input: kasli.pmt}}}}
        simulate:
          ion: {{model: ion, detect: cool, counter: pmt, frequency: 1 MHz, rabi_rate: 1 kHz,
                 bright: 100 kHz, dark: 1 kHz}}
    """
    Path("bench.yaml").write_text(bench)
    read = "\n%count = call i32 @rtio_input_data(i32 20)\n%word = zext i32 %count to i64\ncall void @tell(i64 %word)"
    body = edges(*cooling, (8, 20, 9), (SECOND // 10, 20, 4)) + read
    code, printed, _ = core(main(body, "declare i32 @rtio_input_data(i32)"), "bench.yaml", "mine.py")
    assert code == 0
    return int(printed)


@needs_linker
@pytest.mark.parametrize(("cooling", "least", "most"), [(1, 9500, 10500), (0, 50, 150)])
def test_the_benchs_device_model_answers_the_experiment(core, cooling, least, most):
    assert least < counts_with(core, "", [(0, 4, cooling)]) < most


@needs_linker
@pytest.mark.parametrize(
    ("keys", "level", "is_lit"),
    [("inverted: true", 0, True), ("inverted: true", 1, False), ("idle: enabled", None, True)],
)
def test_the_device_model_sees_the_benchs_idle_state_and_inverted_lines(core, keys, level, is_lit):
    counted = counts_with(core, keys, [] if level is None else [(0, 4, level)])
    assert (counted > 9500) if is_lit else (counted < 150)


@pytest.mark.parametrize(("version", "clock_hz"), [("8.1", 900e6), ("9.0", 990e6), ("9.0+prerelease", 900e6)])
def test_a_database_without_pll_n_is_read_as_the_artiq_at_hand_reads_it(
    core, lab, device_db, monkeypatch, version, clock_hz
):
    def noting(*arguments):
        crates.append(LiveCrate(*arguments))
        return crates[-1]

    crates = []
    monkeypatch.setattr(virtual_core, "LiveCrate", noting)
    (lab.bin / "version").write_text(version)
    core(None, write_device_db(Path(), with_clock(device_db, 90e6)), "mine.py")
    (source,) = (each for each in crates[0].sources if each.output == "core.urukul0_ch0")
    assert source.frequency_step_hz * 2**32 == pytest.approx(clock_hz)


@pytest.mark.parametrize(
    ("version", "given", "hint"), [("8.1", {}, "needs a `pll_n` of 32"), ("9.0", {"pll_n": 32}, "refuses `pll_n`")]
)
def test_a_database_of_the_other_release_gets_a_remedy(core, lab, device_db, version, given, hint):
    (lab.bin / "version").write_text(version)
    code, _, said = core(None, write_device_db(Path(), with_clock(device_db, 125e6, **given)), "mine.py")
    assert code == 3 and hint in said


@needs_linker
def test_for_ends_an_endless_kernel_and_judges_only_what_came_before(core):
    code, _, said = core(
        main("call void @train()", pulse_train(2**60, 10_000, 900)), KASLI, "mine.py", "--for=2 ms", "--vcd=a.vcd"
    )
    assert code == 0 and "kernels run: 1\nthe last kernel was still running after 2 ms" in said
    assert len(changes_in(Path("a.vcd").read_text())["core_ttl4.level"][1:]) == (2_000_000 - 125_080) // 10_000 + 1
    code, _, said = core(
        main(edges((0, 4, 1), (3, 4, 0)) + "\nbr label %loop\nloop:\nbr label %loop\nend:"),
        KASLI,
        "mine.py",
        "--for=50ms",
    )
    assert code == 3 and "collision" in said


def test_class_goes_to_artiq(core, lab):
    (lab.bin / "artiq_run").write_text('#!/bin/sh\necho "$@"')
    assert (
        "--class-name=Second mine.py n=1"
        in core(None, KASLI, "mine.py", "n=1", "--class=Second", "--artiq-version=9")[1]
    )


LAB = {
    "phaser0": {
        "type": "local",
        "module": "artiq.coredevice.phaser",
        "class": "Phaser",
        "arguments": {"channel_base": 99},
    },
    "wavemeter": {"type": "controller", "host": "wavemeter.invalid", "port": 1},
    "camera": {"type": "controller", "host": "camera.invalid", "port": 1},
    "scope": {"type": "controller", "host": "scope.invalid", "port": 1},
    "shutter": {"type": "local", "module": "lab.shutters", "class": "Shutter", "arguments": {"ttl": "ttl4"}},
}


def bench_with(device_db, keys):
    Path("db.json").write_text(json.dumps(device_db | LAB))
    Path("bench.yaml").write_text(
        f"instruments:\n  kasli:\n    type: artiq\n    device_db: db.json\n    {keys}\nchannels: {{}}"
    )
    return "bench.yaml"


@needs_linker
def test_a_card_with_no_model_fails_the_job_until_the_remedy_is_followed(core, device_db):
    bench_with(device_db, "")
    code, _, said = core(main(edges((0, 100, 1))), "db.json", "mine.py")
    assert code == 3 and "writes to 'phaser0' (Phaser)" in said and "`unmodelled: [phaser0]`" in said
    code, _, said = core(None, bench_with(device_db, "unmodelled: [phaser0, ttl4]"), "mine.py")
    assert code == 0 and "left unmodelled: 'phaser0' (Phaser); writes dropped: 1" in said
    assert "'ttl4' (TTLOut) is in `unmodelled`, but qhil has a model" in said


def test_stand_ins_answer_for_controllers_whose_addresses_are_gone(lab, tmp_path, monkeypatch, device_db):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("my_cameras.py").write_text("class Camera:\n    def pixels(self):\n        return 7\n")
    answers = "{frequency: 411.5 GHz, channel: 3, locked: true, name: red, powers: [1.0, 2 mV], tune: null}"
    keys = f"stand_ins: {{wavemeter: {answers}, camera: 'my_cameras:Camera', shutter: itself}}"
    core = read_bench(bench_with(device_db, keys)).wiring.instruments["kasli"]
    path = write_with_stand_ins(tmp_path, device_db | LAB, "127.0.0.9", core)
    copy = runpy.run_path(path)["device_db"]

    def device(name):
        return getattr(importlib.import_module(copy[name]["module"]), copy[name]["class"])(
            None, **copy[name]["arguments"]
        )

    assert ".invalid" not in path.read_text() and copy["shutter"] == LAB["shutter"]
    given = [
        getattr(device("wavemeter"), each)(1, a=2)
        for each in ("frequency", "channel", "locked", "name", "powers", "tune")
    ]
    assert repr(given) == repr([411.5e9, 3, True, "red", [1.0, 0.002], None])
    assert device("camera").pixels() == 7 and not hasattr(device("scope"), "close")
    with pytest.raises(NotImplementedError, match=r"stand_ins: {scope: {read: ANSWER}}"):
        device("scope").read()


def test_a_masters_workers_can_import_the_stand_ins(lab, tmp_path, monkeypatch, device_db):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "artiq.master.worker", sys)
    monkeypatch.setenv("PYTHONPATH", "the_labs_own")
    path = write_with_stand_ins(tmp_path, device_db, "127.0.0.9", recording.CORE)
    for _ in range(2):  # A master loads the database again when it is told to scan it.
        runpy.run_path(path)
    assert os.environ["PYTHONPATH"].split(os.pathsep)[:-1] == ["the_labs_own", str(tmp_path)]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("stand_ins: {wavemetre: {}}", "Did you mean 'wavemeter'"),
        ("stand_ins: {wavemeter: itself}", "would connect to an address"),
        ("stand_ins: {wavemeter: Meter}", "cannot stand in"),
        ("stand_ins: {core: {}}", "is the core device"),
        ("stand_ins: {wavemeter: {read: 5 parsecs}}", "parsecs"),
        ("unmodelled: Phasor", "Did you mean 'Phaser'"),
    ],
)
def test_a_mistake_in_the_bench_is_refused_at_its_line(core, device_db, keys, cause):
    code, _, said = core(None, bench_with(device_db, keys), "mine.py")
    assert code == 2 and cause in said and "bench.yaml:5" in said


def test_a_systems_description_is_not_taken_for_its_database(core):
    Path("kasli.json").write_text('{"target": "kasli", "peripherals": []}')
    assert "artiq_ddb_template" in core(None, "kasli.json", "mine.py")[2]


def test_an_experiment_that_does_not_compile_fails_though_artiq_exits_with_0(core):
    code, _, said = core(None, KASLI, "mine.py")
    assert code == 3 and "mine.py did not compile" in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["none.py"], "no device database at none.py"),
        ([KASLI, "none.py"], "no experiment at none.py"),
        ([KASLI, "mine.py", "--hdf5=mine.py"], "exists already"),
        ([KASLI, "mine.py", "--vcd=mine.py"], "mine.py does not end in .vcd"),
        ([KASLI, "--vcd=none/a.vcd"], "cannot write"),
        ([KASLI, "--for=1ms"], "need an experiment"),
        ([KASLI, "mine.py", "--for=5"], "the unit is missing"),
        ([KASLI, "mine.py", "--for=0"], "no time"),
        ([KASLI, "mine.py", "--for=1ms", "--hdf5=a.h5"], "no datasets"),
        ([KASLI, "--artiq-version=7"], "not of ARTIQ 7"),
        ([KASLI, "--address=kasli.invalid"], "not an IPv4 loopback address"),
        ([BENCHES / "transmon.yaml"], "0 ARTIQ core devices"),
        ([BENCHES / "ion.yaml", "--instrument=kasly"], "Did you mean 'kasli'?"),
    ],
)
def test_bad_input_is_refused(core, arguments, cause):
    code, _, said = core(None, *arguments)
    assert code == 2 and cause in said


@needs_linker
def test_with_no_experiment_it_serves_until_it_is_told_to_stop(lab, tmp_path):
    (lab.bin / "kernel.elf").write_bytes(build("cortexa9", main(edges((0, 4, 1)))))
    command = [sys.executable, "-m", "qhil", "core", KASLI, "--artiq-version=8"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            copy = server.stdout.readline().strip()
            assert "kasli.invalid" not in str(runpy.run_path(copy)["device_db"])
            options = ["--device-db", copy, "-o", "out.h5", "--dataset-db", "datasets"]
            subprocess.run([lab.bin / "artiq_run", *options], cwd=tmp_path, check=True)
        finally:
            server.send_signal(signal.SIGTERM)
        assert "kernels run: 1" in server.communicate()[1]
    assert server.returncode == 0
