import json
import re
from pathlib import Path

import numpy as np
import pytest
from vcd.reader import TokenKind, tokenize

import qhil as api
from qhil.checker.errors import MismatchError
from qhil.results.views.sheet_plot import MOST_EDGES, sheet_figure
from qhil.runners import preparing
from qhil.runners.sheets import sheet_of, stored_sheet
from tests.checker.test_check_can_fail import corrupt, plus
from tests.support import EXPERIMENTS, run, with_programs, write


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
    ],
)
def test_bad_arguments(qhil, arguments, words):
    finished = qhil("show", EXPERIMENTS / "rabi.yaml", *arguments)
    assert (finished.code, words in finished.err) == (2, True)


@pytest.mark.parametrize(("name", "start"), [("s.png", b"\x89PNG"), ("s.svg", b"<?xml"), ("s.pdf", b"%PDF")])
def test_pictures(qhil, name, start):
    assert qhil("show", EXPERIMENTS / "mixed_rabi.yaml", "--at", "t=40ns", "-o", name).code == 0
    assert Path(name).read_bytes().startswith(start)


def test_a_short_pulse_stays_readable_beside_a_long_wait():
    figure = sheet_figure(api.show(EXPERIMENTS / "rabi.yaml", {"amp": 0.5}))
    drawn = figure.axes[0].collections[-1].get_paths()[0].vertices[:, 0]
    assert np.ptp(drawn) > 0.08 * np.ptp(figure.axes[0].get_xlim())


def test_a_long_shot_is_drawn_in_part_and_says_so(tmp_path):
    sheet = api.show(write(tmp_path, "sequence: [repeat: {times: 1000, do: [pulse: q0.x90]}]"))
    assert f"the first {MOST_EDGES - 1} of 1,000 pulses" in sheet_figure(sheet).texts[0].get_text()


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
