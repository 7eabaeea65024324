"""`qhil check` on sequences that others wrote."""

import json

import pytest

from qhil.devices.qblox.simulator import sequence_check
from qhil.devices.qblox.simulator.sequence_check import check_sequence
from qhil.support.errors import InputError
from qhil.targets.qblox.q1_isa import UNSUPPORTED
from tests.support import ROOT

PUBLIC = ROOT.parent / "shared" / "public" / "q1"
HEALTHY = "move 3,R0  # µ\nwait_sync 4\ntop: play 0,0,100\nacquire 0,0,900\nloop R0,@top\nstop\n"
WAVE = {"w": {"data": [0.5, -1], "index": 0}}
BINS = {"a": {"num_bins": 1, "index": 0}}


def saved(folder, program, **sections):
    """As JSON, with the program as a list whose line N is on line N + 2 of the file."""
    path = folder / "sequence.json"
    path.write_text(json.dumps({"program": program.split("\n"), **sections}, indent=1))
    return path


def refusal(path, **options):
    with pytest.raises(InputError) as raised:
        check_sequence(path, **options)
    assert raised.value.location.file == str(path)
    assert raised.value.remedy
    return raised.value


@pytest.mark.parametrize("isa", [1, 2])
@pytest.mark.parametrize(
    ("program", "line", "words"),
    [
        ("move 8,R1\n\n# only a comment\nwait R1\nstop", 4, "hazard: R1 is read"),
        ("move 2,R1\nnop\ntop: wait 100\nadd R1,0,R1\nloop R1,@top\nstop", 5, "hazard: R1"),
        ("move 900,R0\nwait 1000\ntop: wait 8\nloop R0,@top\nstop", 3, "underflows"),
        ("wait 100\nupd_param 4", 2, "no `stop`"),
        ("jmp @end\nstop\nend:", 1, "no `stop`"),
        ("wait 100\ntop: wait 100\njmp @top\nstop", 3, "never ends"),
        ("top: wait 100\nadd R0,1,R0\njmp @top\nstop", 3, "no path leads from it to `stop`"),
        ("top: wait 100\nadd R0,2147483648,R0\nnop\njge R0,0,@top\nstop", 4, "never ends"),
        ("nop\nillegal\nstop", 2, "reaches `illegal`"),
        ("wait 1\nstop", 1, "it takes 4 to 65535\n  Split a long wait"),
        ("set_awg_gain 32768,0\nstop", 1, "Full scale is 32767"),
        (f"wait {'0' * 1000}4\nstop", 1, "line of its own"),
        ("move 3,R1\nnop\nwait R1\nstop", 3, "duration is 3 ns"),
        ("move 65536,R1\nnop\nwait R1\nstop", 3, "duration is 65536 ns"),
        ("set_freq 2000000001\nstop", 1, "frequency word"),
        ("move 1000000001,R1\nnop\nset_ph R1\nstop", 3, "phase word"),
        ("set_cond 1,1,6,4\nstop", 1, "operator is 6"),
        ("nop\nplya 0,0,4\nstop", 2, "Did you mean 'play'"),
        ("top: nop\njmp @tpo", 2, "Did you mean 'top'"),
        ("a: nop\na: stop", 2, "defined twice"),
        ("move 1,R64\nstop", 1, "R0 to R63"),
        ("wait 4 ; soon\nstop", 1, "# comment"),
        ("play 0,R1,4\nstop", 1, "takes I,I,I or R,R,I"),
    ],
)
def test_a_fault_is_given_with_its_line(tmp_path, isa, program, line, words):
    bare = tmp_path / "program.q1asm"
    bare.write_text(program)
    for path, file_line in ((bare, line), (saved(tmp_path, program), line + 2)):
        error = refusal(path, isa=isa)
        assert words in str(error) and f"Q1ASM line {line} `" in error.cause
        assert error.location.line == file_line


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("nop\nplay 0,1,4\nstop", "no waveform with index 1"),
        ("set_cond 1,1,0,4\nplay 7,0,4\nstop", "no waveform with index 7"),
        ("set_cond 1,1,1,4\nplay 7,0,4\nstop", "no waveform with index 7"),
        ("nop\nacquire 1,0,4\nstop", "no acquisition with index 1"),
        ("nop\nacquire 0,1,4\nstop", "no bin 1"),
        ("nop\nacquire_weighed 0,0,0,3,4\nstop", "no weight with index 3"),
        ("move 50,R0\ntop: acquire 0,0,100\nloop R0,@top\nstop", "ACQ_BINNING_FIFO_ERROR"),
    ],
)
def test_what_an_instruction_needs_must_be_in_the_upload(tmp_path, program, words):
    error = refusal(saved(tmp_path, program, waveforms=WAVE, weights=WAVE, acquisitions=BINS))
    assert words in error.cause and error.location.line == 4


def many(count, **entry):
    return {f"e{index}": {**entry, "index": index} for index in range(count)}


@pytest.mark.parametrize(
    ("section", "fits", "too_much", "words"),
    [
        ("waveforms", many(2, data=[0] * 8192), many(5, data=[0] * 3277), "16,385 waveform samples"),
        ("waveforms", many(1024, data=[0]), many(1025, data=[0]), "indices run from 0 to 1023"),
        ("waveforms", many(1, data=[1, -1]), many(1, data=[0, 1.5]), "sample 1 of 'e0'"),
        ("waveforms", many(1, data=[0]), many(1, data=[float("nan")]), "is nan"),
        ("waveforms", many(1, data=[0]), many(1, data=["0.5"]), "not a list of numbers"),
        ("waveforms", {"a": {"data": [0]}, "b": {"data": [0]}}, WAVE | many(1, data=[0]), "both have index 0"),
        ("weights", many(32, data=[0]), many(33, data=[0]), "33 weights"),
        ("weights", many(1, data=[0] * 16384), many(1, data=[0] * 16385), "16,385 weight samples"),
        ("acquisitions", many(32, num_bins=1), many(33, num_bins=1), "indices run from 0 to 31"),
        ("acquisitions", many(2, num_bins=1_500_000), many(2, num_bins=1_500_001), "3,000,002 bins"),
        ("acquisitions", {}, [], "not a mapping"),
    ],
)
def test_memory_is_checked_to_the_last_place(tmp_path, section, fits, too_much, words):
    assert check_sequence(saved(tmp_path, "stop", **{section: fits})).executed == 1
    error = refusal(saved(tmp_path, "stop", **{section: too_much}))
    assert words in error.cause and error.location.line == 5


@pytest.mark.parametrize(("module", "words"), [("QCM", 16_384), ("QRM", 12_288)])
def test_instruction_memory_counts_a_macro_twice_on_isa_2(tmp_path, module, words):
    path = tmp_path / "long.q1asm"
    path.write_text("wait 100\n" * (words - 2) + "jlt R0,0,0\nstop")
    assert check_sequence(path, module, isa=1).instructions == words
    error = refusal(path, module_type=module)
    assert error.location.line == words and "instructions" in error.cause and "--isa 1" in error.remedy


def test_a_module_that_cannot_acquire_is_refused(tmp_path):
    path = saved(tmp_path, HEALTHY, waveforms=WAVE, acquisitions=BINS)
    assert check_sequence(path).module_type == "QRM"
    assert "line 4 `acquire 0,0,900`: this sequencer of a QCM cannot" in refusal(path, module_type="QCM").cause


def test_linq_and_qtm_instructions_are_refused_by_name(tmp_path):
    for mnemonic, what in UNSUPPORTED.items():
        assert f"'{mnemonic}' is {what}" in refusal(saved(tmp_path, f"{mnemonic} 1,4\nstop")).cause
    assert (UNSUPPORTED["fb_pop_data"], UNSUPPORTED["set_digital"]) == ("a LINQ instruction", "a QTM instruction")


def test_a_loop_on_a_counter_of_zero_meets_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(sequence_check, "MAX_INSTRUCTIONS", 1_000_000)
    error = refusal(saved(tmp_path, "top: wait 100\nloop R0,@top\nstop"))
    assert "line 2" in error.cause and "not within 1,000,000 instructions" in error.cause


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, encoding, line_end):
    sequence = {"program": HEALTHY.replace("\n", line_end), "waveforms": WAVE, "acquisitions": BINS, "by": "me"}
    texts = {"a.q1asm": HEALTHY.replace(" ", "\t"), "b.JSON": json.dumps(sequence, indent=2, ensure_ascii=False)}
    for name, text in texts.items():
        (path := tmp_path / name).write_text(text, encoding, newline=line_end)
        report = check_sequence(path)
        assert (report.instructions, report.executed, report.duration_ns) == (7, 15, 3004)
        path.write_text(text.replace("stop", "illegal"), encoding, newline=line_end)
        assert refusal(path).location.line == (6 if name == "a.q1asm" else 2)
    assert report.notes == ("An upload ignores the keys by.",)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"program": "stop"\n"weights": {}}', "sequence.json:2:1: this is not JSON"),
        (b"", "not JSON"),
        (b"[]", "no 'program'"),
        (b'{"program": 4}', "not text"),
        (b'{"program": [4]}', "not text"),
        (b'{"program": []}', "no instructions"),
        (b'{"program": "stop", "waveforms": {"a": {"data": [0]}, "a": {"data": [1]}}}', "'a' is repeated"),
        ('{"program": "stop"}'.encode("utf-16"), "not UTF-8"),
        (b"[" * 100_000, "nests too deeply"),
        (b'{"program": "' + b"nop\\n" * 700_000 + b'"}', "more than 16,384 instructions"),
        (b'{"program": "' + b"a" * 3_000_000 + b'"}', "limit of 1,000 characters"),
        (b" " * 4_000_001, "larger than the limit"),
    ],
    ids=range(12),
)
def test_bad_files_get_a_short_reason(tmp_path, content, words):
    (path := tmp_path / "sequence.json").write_bytes(content)
    message = str(refusal(path))
    assert words in message and len(message) < 500


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public files are not beside this checkout")
@pytest.mark.parametrize("isa", [1, 2])
def test_public_sequences(isa):
    durations_ns = {
        "q1pulse__array_loop.json": 4304,
        "q1pulse__feedback.json": 1504,
        "q1pulse__feedback_R1.json": 1504,
        "q1simulator__demo_R1.json": 896,
        "q1simulator__demo_q1.json": 896,
        "qibolab__basic.q1asm": 4 + sum(1044 + 20 * turn for turn in range(1, 101)),
        "quantify__ssro_append.json": 12 + 256 * (4 + 200_000 + 104 + 201_016 + 104 + 996),
    }
    assert {name: check_sequence(PUBLIC / name, isa=isa).duration_ns for name in durations_ns} == durations_ns
    error = refusal(PUBLIC / "overshiki__tight_loop_underflow.json", isa=isa)
    assert "underflows" in error.cause and error.location.line == 9


def test_a_subtraction_whose_order_is_in_doubt_is_refused(tmp_path):
    error = refusal(saved(tmp_path, "move 1,R0\nnop\nsub 5,R0,R1\nstop"), isa=2)
    assert "ambiguous" in error.cause and error.location.line == 5
    assert check_sequence(saved(tmp_path, "move 1,R0\nmove 5,R2\nnop\nsub R2,R0,R1\nstop")).executed
