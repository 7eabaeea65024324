"""The pass against QAT's recorded output."""

from pathlib import Path

import pytest

from qhil.compile.opt import optimise
from qhil.support.errors import InputError
from tests.compile.q1.running import Outcome, assemble, run_on_q1simulator

CASES = Path(__file__).parent / "qat_cases"
LINEARISE = "linearise-q1-cf-to-q1"
SAME = [
    *("back_edge_args", "const_fold", "diamond", "signed_vs_unsigned_folded"),
    *("two_illegals", "two_stops", "unreachable"),
]
MENDED = {
    "dead_chain": Outcome([], 0),
    "counter_reused_after_loop": Outcome([("wait", 100)] * 3, 0),
    "two_stop_codes": Outcome([("wait", 100)], 3),
}


@pytest.mark.parametrize("syntax", ["input.mlir", "input.generic.mlir"])
@pytest.mark.parametrize("case", SAME)
def test_the_output_is_qats(case, syntax):
    for target in ("mlir", "q1asm"):
        expected = (CASES / case / f"output.{target}").read_text()
        assert optimise(CASES / case / syntax, LINEARISE, target).strip() == expected.strip()


@pytest.mark.parametrize("case", [*SAME, *MENDED])
def test_the_generic_form_is_qats(case):
    expected = (CASES / case / "input.generic.mlir").read_text()
    assert optimise(CASES / case / "input.mlir", target="generic").strip() == expected.strip()


@pytest.mark.parametrize("case", MENDED)
def test_what_qat_gets_wrong_comes_out_right(case):
    text = optimise(CASES / case / "input.mlir", f"{LINEARISE},pad-q1-hazards", "q1asm")
    assert run_on_q1simulator(text, 2) == MENDED[case]


@pytest.mark.parametrize(
    ("case", "line", "reason"),
    [
        ("else_not_next", 5, "else block must be the next block"),
        ("no_halt", 2, "no halt can be reached"),
        ("register_mismatch", 4, "must share their register"),
        ("stop_and_illegal", 7, "clean stop here and an illegal trap on line 9.*cannot converge"),
    ],
)
def test_what_cannot_be_linearised_is_refused_at_its_line(case, line, reason):
    with pytest.raises(InputError, match=reason) as raised:
        optimise(CASES / case / "input.mlir", LINEARISE)
    assert raised.value.location.line == line


@pytest.mark.parametrize("case", [*SAME, *MENDED])
def test_the_vendors_assembler_takes_the_output(case, tmp_path):
    _, words = assemble(optimise(CASES / case / "input.mlir", LINEARISE, "q1asm"), tmp_path)
    assert words
