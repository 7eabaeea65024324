"""`repeat` with `until`, as a user meets it. Readings are scripted, so each shot's turns are known."""

from itertools import cycle

import numpy as np
import pytest

from qhil.artefacts.trace import CLOSE, OPEN
from qhil.checker.errors import MismatchError
from qhil.devices.cosimulator import Cosimulator
from qhil.runners.checking import simulators_of
from qhil.runners.sheets import sheet_of
from qhil.support.errors import InputError
from tests import support

COUNT = "count: {channel: pmt, duration: 100 us, as: c}, wait: 10 us"
MEASURE = "measure: {use: q0.measurement, as: c}, wait: 400 ns"
ON_IONS = "ion", COUNT, "c >= 7", "count: {channel: pmt, duration: 10 us, as: after}"
ON_TRANSMONS = "transmon", MEASURE, "c == 1", "measure: {use: q0.measurement, as: after}"


def loop(body, until, after="wait: 1 us", times=4, more=""):
    return f"sequence:\n- repeat: {{times: {times}, until: {until}, as: tries, do: [{body}], {more}}}\n- {after}\n"


class Script:
    def __init__(self, readings):
        self.readings, self.opened_ns = cycle(readings), []

    def respond(self, events, response):
        self.opened_ns += events["time_ns"][events["kind"] == OPEN].tolist()
        for row in np.flatnonzero(events["kind"] == CLOSE):
            response.readings[row] = next(self.readings)


def played(prepared, readings):
    """The data of the first batch, and when each window opened."""
    simulators, script = simulators_of(prepared.scan, prepared.plan.batches[0]), Script(readings)
    Cosimulator(simulators).run([script])
    (simulator,) = simulators.values()
    return {name: each.values[:, 0].tolist() for name, each in simulator.data().items()}, script.opened_ns


def test_artiq_leaves_at_once_and_keeps_the_last_turns_results(tmp_path):
    bench, body, until, after = ON_IONS
    prepared = support.checked(tmp_path, loop(body, until, after) + "shots: 3", bench)
    data, opened_ns = played(prepared, [9, 0, 1, 2, 8, 0, 3, 4, 5, 6, 0])
    assert (data["tries"], data["c"]) == ([1, 3, 4], [9, 8, 6])
    assert np.delete(np.diff(opened_ns), [1, 5]).tolist() == [110_000] * 8
    assert list(prepared.report.slack_by_exit) == ["first", "later", "never"]


def test_a_cluster_skips_the_turns_that_are_left_and_states_the_cost(tmp_path):
    bench, body, until, after = ON_TRANSMONS
    prepared = support.checked(tmp_path, loop(body, until, after) + "shots: 3\nkeep: shots", bench)
    data, opened_ns = played(prepared, [0.01, 0, 0.1, 0.2, 0.02, 0, 0.1, 0.2, 0.3, 0.4, 0])
    assert (data["tries"], data["c"]) == ([1, 3, 4], [1, 1, 0])
    assert data["c_i"] == pytest.approx([0.01, 0.02, 0.4])
    turn_ns, skip_ns = 1548, prepared.plan.batches[0].timing.skipped_turn_ns
    assert (np.delete(np.diff(opened_ns), [1, 5]) - turn_ns).tolist() == [3 * skip_ns, 0, 0, skip_ns, 0, 0, 0, 0]
    assert skip_ns < turn_ns / 8
    assert f"left in {skip_ns} ns" in prepared.plan.notes[0]


@pytest.mark.parametrize(("bench", "body", "until", "after"), [ON_IONS, ON_TRANSMONS], ids=["artiq", "qblox"])
def test_the_program_does_not_grow_with_times(tmp_path, bench, body, until, after):
    plans = [support.plan_of(tmp_path, loop(body, until, after, times), bench) for times in (10, 100_000)]
    texts = [
        program.source if bench == "ion" else program.sequencers[0].sequence["program"]
        for plan in plans
        for program in plan.batches[0].programs.values()
    ]
    assert texts[0].count("\n") == texts[1].count("\n")
    assert plans[1].duration_ns > 5 * plans[1].shortest_ns


def test_a_result_that_the_last_turn_does_not_give_is_missing(tmp_path):
    body = f"{COUNT}, if: {{condition: c < 7, then: [count: {{channel: pmt, duration: 10 us, as: retry}}]}}, wait: 9 us"
    data, _ = played(support.checked(tmp_path, loop(body, "c >= 7"), "ion"), [1, 2, 9])
    assert data["tries"] == [2]
    assert np.isnan(data["retry"]).all()


def test_on_a_cluster_so_is_one_in_an_arm_that_is_never_taken(tmp_path):
    never = "if: {condition: c and not c, then: [measure: {use: q0.measurement, as: d}]}"
    data, _ = played(support.checked(tmp_path, loop(f"{MEASURE}, {never}", "c == 1"), "transmon"), [0.1, 0.01])
    assert data["tries"] == [2]
    assert np.isnan(data["d"]).all()


def test_later_conditions_read_the_turns_and_the_last_result(tmp_path):
    after = "if: {condition: tries > 2 and c >= 7, then: [count: {channel: pmt, duration: 10 us, as: late}]}"
    data, _ = played(
        support.checked(tmp_path, loop(COUNT, "c >= 7", after) + "shots: 3", "ion"), [9, 0, 0, 9, 5, 0, 0, 0, 0]
    )
    assert np.nan_to_num(data["late"], nan=-1).tolist() == [-1, 5, -1]


def test_an_index_steps_a_search(tmp_path):
    probe = "pulse: {channel: probe, frequency: 220 MHz + k * 1 MHz, amplitude: 0.5, duration: 4 us}"
    body = f"wait: 30 us, {probe}, {COUNT}"
    prepared = support.checked(tmp_path, loop(body, "c >= 7", times=9, more="index: k"), "ion")
    sheet = sheet_of(prepared.scan, prepared.plan, {"tries": "3"})
    assert [round(pulse.frequency_hz / 1e6) for pulse in sheet.on("probe")] == [220, 221, 222]
    assert "tries = 3" in sheet.title


def test_until_can_follow_the_index_of_a_loop_around_it(tmp_path):
    inner = f"repeat: {{times: 3, until: c > k, as: tries, do: [{COUNT}]}}"
    prepared = support.checked(tmp_path, f"sequence: [repeat: {{times: 3, index: k, do: [{inner}]}}]", "ion")
    assert played(prepared, [1, 1, 2, 2, 2, 2])[0]["tries"] == [[1, 2, 3]]


def test_batches_that_follow_each_other_are_checked_without_playing_every_turn(tmp_path):
    prepared = support.checked(tmp_path, loop(COUNT, "c >= 7", times=1500) + "shots: 130", "ion")
    assert len(prepared.plan.batches) == 15


X = "pulse: q0.x180"


@pytest.mark.parametrize(
    ("bench", "text", "said"),
    [
        ("ion", f"sequence:\n- repeat: {{times: 2, as: n, do: [{COUNT}]}}", "with `until`"),
        ("ion", f"sequence:\n- repeat: {{times: 2, until: , do: [{COUNT}]}}", "until"),
        ("ion", loop(COUNT, "d > 1"), "no earlier result"),
        ("ion", loop(COUNT, "c > k", more="index: k"), "own loop's index"),
        ("ion", loop(COUNT, "c > 1", times=0), "times"),
        ("ion", f"sequence: [{COUNT},\n repeat: {{times: 2, until: c, do: [wait: 1 us]}}]", "no turn could change it"),
        ("ion", loop(f"{COUNT}, wait: k * 1 us", "c > 1", more="index: k"), "equally long"),
        ("ion", loop(COUNT.replace("10 us", "1 us"), "c > 1"), "feedback gap"),
        ("ion", loop(COUNT.replace("100 us", "1 s"), "c > 1", times=4000), "a shot may last"),
        ("transmon", loop(MEASURE.replace("400", "300"), "c == 1"), "before `until` can be tested"),
        ("transmon", loop(f"{MEASURE}, {X}", "c == 1"), "skips whatever follows"),
        ("transmon", loop(f"{MEASURE}, if: {{condition: c, then: [{X}]}}", "c == 1"), "skips whatever follows"),
        ("transmon", loop(f"shift_phase: {{channel: q0.drive, by: 9 deg}}, {X}, {MEASURE}", "c"), "how many turns"),
        ("transmon", loop(MEASURE, "c", f"if: {{condition: tries > 1, then: [{X}]}}"), "the host counts"),
        ("transmon", loop(MEASURE, "c") + "period: 1 ms", "cannot keep a `period`"),
        (
            "transmon",
            f"sequence: [{MEASURE.replace('as: c', 'as: b')}, repeat: {{times: 2, until: c, do: [{MEASURE}]}}, "
            f"if: {{condition: b, then: [{X}]}}]",
            "'b' is read after it",
        ),
    ],
)
def test_what_cannot_be_played_is_refused_with_a_remedy(tmp_path, bench, text, said):
    with pytest.raises(InputError, match=said) as caught:
        support.checked(tmp_path, text, bench)
    assert caught.value.remedy
    assert caught.value.location.line
    assert not isinstance(caught.value, MismatchError)
