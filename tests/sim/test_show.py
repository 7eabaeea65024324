import json
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_hex
from vcd.reader import TokenKind, tokenize

import qhil as api
from qhil.checker.errors import MismatchError
from qhil.results.views.sheet.clocks import ROW_INCHES
from qhil.results.views.sheet.lanes import PULSE
from qhil.results.views.sheet.picture import sheet_figure
from qhil.runners import preparing
from qhil.runners.sheets import sheet_of, stored_sheet
from qhil.units import ns
from tests.checker.test_check_can_fail import corrupt, plus
from tests.support import EXPERIMENTS, ROOT, run, with_programs, write


def pulses(qhil, name, *arguments):
    return json.loads(qhil("show", EXPERIMENTS / f"{name}.yaml", "--json", *arguments).out)["pulses"]


def test_json_has_the_played_values_at_the_chosen_point(qhil):
    first, second, readout = pulses(qhil, "ramsey", "--at", "tau=1 us")
    assert first == {
        "channel": "q0.drive",
        "start_ns": 200_000,
        "duration_ns": 40,
        "amplitude": pytest.approx(round(0.1306 * 2**15) / 2**15, abs=1e-9),
        "frequency_hz": 5.12e9,
        "phase_turns": 0,
    }
    assert (second["start_ns"], second["phase_turns"], readout["start_ns"]) == (201_040, 0.25, 201_080)


def test_both_vendors_share_one_sheet_and_a_ttl_has_nulls(qhil):
    shown = pulses(qhil, "mixed_rabi", "--at", "t=2us")
    times = [(each["channel"], each["start_ns"], each["duration_ns"]) for each in shown]
    assert times == [
        ("cool", 0, 10**6),
        ("pump", 10**6, 20_000),
        ("microwave", 1_021_000, 2000),
        ("cool", 1_024_000, 300_000),
    ]
    assert [shown[1][key] for key in ("amplitude", "frequency_hz", "phase_turns")] == [None] * 3
    assert shown[0]["frequency_hz"] == round(0.2 * 2**32) * 1e9 / 2**32
    assert "microwave" not in [each["channel"] for each in pulses(qhil, "mixed_rabi")]
    sheet = api.show(EXPERIMENTS / "mixed_rabi.yaml")
    assert {span.kind for span in sheet.spans} == {"window", "programming", "trigger"}
    assert min(slack for _, slack in sheet.slack) > 0


def test_a_dds_with_no_phase_shows_0_and_not_nearly_a_turn(qhil):
    assert [each["phase_turns"] for each in pulses(qhil, "ion_scan")] == [0, 0, None, 0, 0, 0]


def test_either_arm_of_an_if_can_be_shown(qhil):
    assert [len(pulses(qhil, "active_reset", *at)) for at in ([], ["--at", "before=1"], ["--at", "before=0"])] == [
        4,
        4,
        3,
    ]


def test_envelopes_offsets_signs_and_pulses_that_touch(tmp_path):
    text = """
        sweep: {a: {values: [0.1, -0.3]}, lo: {values: [5 GHz, 5.05 GHz]}}
        channels: {q0.flux: {offset: 0.05}, q0.drive: {lo: lo}}
        sequence:
          - pulse: {use: q0.x90, amplitude: a, shape: drag, beta: 0.5, phase: 45 deg}
          - repeat: {times: 3, do: [pulse: {channel: q0.flux, duration: 100 ns, amplitude: a}]}
    """
    drive, flux = api.show(write(tmp_path, text), {"a": -0.3, "lo": "5.05 GHz"}).pulses
    assert (drive.amplitude, drive.phase_turns, drive.frequency_hz) == pytest.approx((-0.3, 0.125, 5.12e9), abs=1e-4)
    x = (np.arange(40) - 19.5) / 10
    assert drive.envelope == pytest.approx(-0.3 * np.exp(-x * x / 2) * (1 - 0.5j * x), abs=1e-4)
    assert (flux.start_ns, flux.duration_ns, flux.frequency_hz) == (40, 300, None)
    assert flux.amplitude == pytest.approx(-0.3, abs=1e-4)


def test_a_wrong_program_is_not_drawn():
    scan = preparing.load(EXPERIMENTS / "t1.yaml")
    with pytest.raises(MismatchError):
        sheet_of(scan, with_programs(preparing.plan_for(scan), corrupt("q0.drive", r"set_awg_gain (\d+)", plus(99))))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--at", "amp=0.123"], "The nearest is 0.12"),
        (["--at", "am=0"], "Did you mean 'amp'"),
        (["-o", "a.doc"], ".png"),
        (["--from", "5"], "the unit is missing"),
        (["--from", "2 us", "--to", "1 us"], "is empty"),
        (["--to", "0.5 ns"], "whole number of nanoseconds"),
        (["--to", "1e200 s"], "far outside"),
        (["--from", "1 s"], "The shot runs from 0 ns to 201.188 us"),
    ],
)
def test_bad_arguments(qhil, arguments, words):
    finished = qhil("show", EXPERIMENTS / "rabi.yaml", *arguments)
    assert (finished.code, words in finished.err) == (2, True)


@pytest.mark.parametrize(("name", "start"), [("s.png", b"\x89PNG"), ("s.svg", b"<?xml"), ("s.pdf", b"%PDF")])
def test_pictures(qhil, name, start):
    assert qhil("show", EXPERIMENTS / "mixed_rabi.yaml", "--at", "t=40ns", "-o", name).code == 0
    assert Path(name).read_bytes().startswith(start)


def drawn_pulses(sheet):
    """Give where each pulse begins and ends in the picture, as fractions of a row."""
    (axes,) = sheet_figure(sheet, sheet.window_ns).axes
    areas = [each for each in axes.collections if isinstance(each, PolyCollection)]
    paths = [path for each in areas if to_hex(each.get_facecolor()[0]) == PULSE for path in each.get_paths()]
    return np.array([path.get_extents().intervalx for path in paths]) / ROW_INCHES


def test_a_short_pulse_stays_readable_beside_a_long_wait():
    assert np.ptp(drawn_pulses(api.show(EXPERIMENTS / "rabi.yaml", {"amp": 0.5}))[0]) > 0.08


@pytest.mark.parametrize("times", [100, 400])
def test_a_long_shot_is_drawn_whole(tmp_path, times):
    text = f"sequence: [wait: 1 s, repeat: {{times: {times}, do: [pulse: q0.x90]}}, wait: 1 s, pulse: q0.x180]"
    assert len(drawn_pulses(api.show(write(tmp_path, text)))) == times + 1


def test_pulses_too_thin_to_have_a_shape_are_still_drawn(tmp_path):
    sheet = api.show(write(tmp_path, "sequence: [repeat: {times: 3, do: [wait: 1 s, pulse: q0.x90]}]")).between(0)
    paths = [
        path.vertices for each in sheet_figure(sheet, sheet.window_ns).axes[0].collections for path in each.get_paths()
    ]
    strokes = [path for path in paths if len(path) == 2 and 0.4 < np.ptp(path[:, 1]) < 0.5]
    assert [path[0, 0] / ROW_INCHES for path in strokes] == pytest.approx([1 / 3, 2 / 3, 1])


def test_a_window_is_drawn_in_linear_time():
    sheet = api.show(EXPERIMENTS / "ramsey.yaml", {"tau": "1 us"}).between(200_020 * ns, "201.22 us")
    assert drawn_pulses(sheet) * 1200 == pytest.approx(np.array([[0, 20], [1020, 1060], [1060, 1200]]))
    assert len(sheet.between(end="200.04 us").pulses) == 1


def test_a_window_of_the_table_and_the_json_has_what_plays_in_it(qhil):
    window = ["--at", "tau=1 us", "--from", "200.04 us", "--to", "201.041 us"]
    assert [(each["start_ns"], each["duration_ns"]) for each in pulses(qhil, "ramsey", *window)] == [(201_040, 40)]
    heading, _, row = qhil("show", EXPERIMENTS / "ramsey.yaml", *window).out.splitlines()
    assert (heading.endswith("shown from 200.04 us to 201.041 us"), row.split()[0]) == (True, "201.04")
    set_up = qhil("show", EXPERIMENTS / "mixed_rabi.yaml", "--from", "-1us", "--to", "0").out
    assert ("trigger" in set_up, "square" in set_up) == (True, False)


def lines(sheet, channel):
    return [[each.line for each in pulse.locations] for pulse in sheet.on(channel)]


def test_each_pulse_has_its_own_line(tmp_path):
    text = """
        sequence:
          - pulse: q0.x90
          - pulse: q0.x90
          - pulse: {channel: q0.flux, duration: 100 ns, amplitude: 0.1}
          - repeat: {times: 3, do: [pulse: {channel: q0.flux, duration: 100 ns, amplitude: 0.1}]}
          - measure: {use: q0.measurement, as: m}
    """
    sheet = api.show(write(tmp_path, text))
    assert [lines(sheet, name) for name in ("q0.drive", "q0.flux", "q0.readout")] == [[[2], [3]], [[4, 5]], [[6]]]


@pytest.mark.parametrize(("bench", "channel"), [("two_transmons", "q0.drive"), ("ion_chain", "ion0.blue")])
def test_each_gate_of_a_circuit_has_its_own_line(tmp_path, bench, channel):
    gates = "sx q[0];\nbarrier q;\ndelay[20us] q[0];\n" * 40
    (tmp_path / "c.qasm").write_text(
        f'OPENQASM 3;\ninclude "stdgates.inc";\nqubit[1] q;\nbit c;\n{gates}c = measure q[0];'
    )
    sheet = api.show(write(tmp_path, "circuit: c.qasm", bench))
    assert lines(sheet, channel) == [[5 + 3 * gate] for gate in range(40)]
    assert Path(sheet.on(channel)[0].locations[0].file).name == "c.qasm"


def test_a_result_shows_what_its_experiment_did_though_the_file_has_gone(qhil, tmp_path):
    text = """
        sweep: {a: {values: [0.1, 0.2, 0.3, 0.4, 0.5], order: shuffled}}
        sequence: [pulse: {use: q0.x180, amplitude: a}, measure: {use: q0.measurement, as: m}]
    """
    result, points = run(tmp_path, text, seed=3), ([], ["--at", "a=0.2"], ["--at", "a=0.5"])
    wanted = [qhil("show", "experiment.yaml", *at).out for at in points]
    Path("experiment.yaml").unlink()
    assert [qhil("show", result.path, *at).out for at in points] == wanted
    assert api.show(result, {"a": 0.3}).pulses[0].amplitude == pytest.approx(0.3, abs=1e-4)
    assert qhil("show", result.path, "-o", "s.html").code == 0
    assert "pulse: {use: q0.x180, amplitude: a}" in Path("s.html").read_text(encoding="utf-8")
    refused = qhil("show", result.path, "--set", "shots=3")
    assert (refused.code, "as it was played" in refused.err) == (2, True)


@pytest.mark.parametrize("path", sorted((ROOT / "tests/results/version_1").glob("*.nc")), ids=lambda path: path.stem)
def test_results_of_the_first_release(qhil, path):
    shown = qhil("show", path, "-o", "s.html", "--json")
    assert json.loads(shown.out)["windows"]
    assert Path("s.html").stat().st_size


def test_a_page_replaces_only_an_earlier_page(qhil):
    assert [qhil("show", EXPERIMENTS / "t1.yaml", "-o", "s.html").code for _ in range(2)] == [0, 0]
    Path("s.html").write_text("<p>notes")
    assert "is not a qhil pulse sheet" in qhil("show", EXPERIMENTS / "t1.yaml", "-o", "s.html").err
    assert Path("s.html").read_text() == "<p>notes"


def test_pulses_that_look_alike_are_read_back_apart(tmp_path):
    text = """
        sequence:
          - repeat:
              times: 4
              index: n
              do:
                - pulse: {use: q0.x90, amplitude: 0.1 + n / 10}
                - pulse: q0.x90
                - shift_phase: {channel: q0.drive, by: 45 deg}
    """
    played = api.show(write(tmp_path, text)).pulses
    assert [each.amplitude for each in played[::2]] == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=1e-4)
    assert [each.phase_turns for each in played[1::2]] == pytest.approx([0, 0.125, 0.25, 0.375], abs=1e-6)


def test_names_stay_text_in_a_picture(qhil, tmp_path):
    bench = "instruments: {c: {type: qblox, modules: {2: QCM}}}\nchannels:\n  '$\\bad{$<b>': {output: c.2.out0}\n"
    path = write(tmp_path, "sequence: [pulse: {channel: '$\\bad{$<b>', duration: 1 us}]", bench)
    assert [qhil("show", path, "-o", name).code for name in ("s.svg", "s.vcd")] == [0, 0]
    assert "<b>" not in Path("s.svg").read_text()


def test_the_table_and_the_vcd(qhil):
    rows = [re.split(r" {2,}", line.strip()) for line in qhil("show", EXPERIMENTS / "t1.yaml").out.splitlines()]
    assert ["200 us", "40 ns", "q0.drive", "gaussian", "0.2612", "5.12 GHz", "0 deg"] in rows
    qhil("show", EXPERIMENTS / "t1.yaml", "-o", "s.vcd")
    with Path("s.vcd").open("rb") as file:
        tokens = list(tokenize(file))
    assert {0, 200_000, 200_019, 200_140, 201_288} <= {
        each.data for each in tokens if each.kind is TokenKind.CHANGE_TIME
    }


def dump_of(sheet, path):
    """Give each signal's changes, and the last time."""
    sheet.save(path)
    changes, now = {}, None
    with path.open("rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.CHANGE_TIME:
                now = token.data
            elif token.kind in (TokenKind.CHANGE_SCALAR, TokenKind.CHANGE_REAL):
                changes.setdefault(token.data.id_code, []).append((now, token.data.value))
    return changes, now


def test_a_window_of_a_vcd_is_that_part_of_the_whole(tmp_path):
    sheet = api.show(EXPERIMENTS / "mixed_rabi.yaml", {"t": "1 us"})
    whole, _ = dump_of(sheet, tmp_path / "whole.vcd")
    part, last = dump_of(sheet.between("1.0215 ms", "1.1 ms"), tmp_path / "part.vcd")
    (zero,) = (time for time, value in whole["!"] if value == "1")  # `shot.playing`
    assert (zero > 0, last, part.keys()) == (True, zero + 1_100_000, whole.keys())
    for signal, changes in whole.items():
        standing = [value for time, value in changes if time <= zero + 1_021_500][-1]
        inside = [(time, value) for time, value in changes if zero + 1_021_500 < time <= last]
        assert part[signal] == [(zero + 1_021_500, standing), *inside]
    assert [(zero + 1_021_500, 3.2e9)] in part.values()
    assert [(zero + 1_021_500, "1"), (zero + 1_022_000, "0")] in part.values()


def test_a_misspelt_channel_is_not_taken_for_a_silent_one():
    sheet = api.show(EXPERIMENTS / "rabi.yaml")
    assert sheet.on("q0.flux") == []
    with pytest.raises(api.InputError, match=r"Did you mean 'q0\.drive'"):
        sheet.on("q0.driev")


def test_a_reports_sheet_has_the_swept_pulse(tmp_path):
    text = "sweep: {a: {values: [0, -0.1, 0, 0.1, 0]}}\nsequence: [pulse: {use: q0.x180, amplitude: a}]"
    (pulse,) = stored_sheet(run(tmp_path, text).path).pulses
    assert pulse.amplitude == pytest.approx(0.1, abs=1e-4)


def test_a_short_pulse_is_labelled_with_its_phase():
    figure = sheet_figure(api.show(EXPERIMENTS / "ramsey.yaml", {"tau": "1 us"}))
    assert any("90 deg" in text.get_text() for text in figure.axes[0].texts)
