"""`qhil opt` names the line and the cause of whatever it cannot take."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from qhil.compile.opt import optimise
from qhil.support.errors import InputError

MOVE = "%a = q1.ir.move () <{imm = #q1.su32_imm<1>}> : () -> !q1.reg<R0>"
UNNAMED = "%u = q1.ir.move () <{imm = #q1.su32_imm<1>}> : () -> !q1.reg"
WAIT = "q1.r.wait (%a) : (!q1.reg<R0>) -> ()"
LABEL = 'q1.x.label () <{reference = #q1.label"here"}> : () -> ()'
STOP = "q1..stop () : () -> ()"
YIELD = "q1_scf.yield () : () -> ()"
LINEARISE, ISA_1 = "linearise-q1-cf-to-q1", "rewrite-q1-for-isa1"
OPAQUE = "%x = q1.ir.not () <{imm = #q1.su32_imm<1>}> : () -> !q1.reg<R1>"
FORK = "q1_cf.unary_predicate_branch eqz %x : !q1.reg<R1>, ^join(), ^arm()"


def write(folder, *lines):
    path = folder / "input.mlir"
    path.write_text("\n".join(['"q1_sequence.sequence"() ({', *lines, '}) {sym_name = "s"} : () -> ()']))
    return path


@pytest.mark.parametrize(
    ("lines", "passes", "line", "cause"),
    [
        (["q1.i.wait () <{imm = #q1.duration_imm<3>}> : () -> ()", STOP], "", 2, "3 is outside .* 4 to 65535"),
        (["q1.i.wait () <{imm = #q1.su32_imm<3>}> : () -> ()", STOP], "", 2, "must be a #q1.duration_imm"),
        (["q1.i.wait () : () -> ()", STOP], "", 2, "property 'imm'"),
        (["q1.ii.fb_com_data () : () -> ()", STOP], "", 2, "q1.ii.fb_com_data is not registered"),
        ([MOVE.replace("R0", "R64"), STOP], "", 2, "no register R64"),
        ([MOVE.replace("!q1.reg<R0>", "i32"), STOP], "", 2, "only registers"),
        (["%c = arith.constant 1 : i32", STOP], "", 2, "arith.constant cannot stand in a sequence"),
        ([MOVE], "", 2, "without a branch or a halt"),
        ([STOP, STOP], "", 2, "must be the last op"),
        ([YIELD], "", 2, "can only end a region"),
        (["q1_cf.jmp_branch ^b()", "^b:", STOP, "^b:", STOP], "", 5, "'b' is defined twice"),
        (["q1_cf.jmp_branch ^nowhere()"], "", 2, "nowhere|missing block"),
        ([WAIT, MOVE, STOP], "", 2, "not defined on every path"),
        ([OPAQUE, FORK, "^arm:", MOVE, "q1_cf.jmp_branch ^join()", "^join:", WAIT, STOP], "", 8, "every path"),
        (["^entry(%a : !q1.reg<R0>):", STOP], "", 1, "entry block has arguments"),
        ([OPAQUE, FORK.replace("^join", "^arm"), "^arm:", STOP], "", 3, "2 distinct successors"),
        ([MOVE, "q1_cf.jmp_branch ^b(%a : !q1.reg<R0>)", "^b:", STOP], "", 3, "1 values to a block with 0"),
        (["^spin:", "q1_cf.jmp_branch ^spin()"], LINEARISE, 1, "no halt"),
        ([UNNAMED, STOP], "", 2, "no register yet"),
        ([UNNAMED, "q1_cf.jmp_branch ^b()", "^b:", STOP], LINEARISE, 2, "no register yet"),
        ([UNNAMED, MOVE, STOP], "allocate-q1-registers", 1, "some do not"),
        ([UNNAMED, LABEL, STOP], "allocate-q1-registers", 1, "across blocks, labels or jumps"),
        (["q1_cf.jmp_branch ^b()", "^b:", STOP], "", 1, "not a flat list"),
        ([MOVE, f'"q1_scf.repeat"(%a) ({{ {YIELD} }}) : (!q1.reg<R0>) -> ()', STOP], LINEARISE, 3, "lower-q1-scf"),
        ([LABEL, LABEL, STOP], "", 3, "defined twice"),
        (['q1.i.jmp () <{imm = #q1.label"gone"}> : () -> ()', STOP], "", 2, "no label 'gone'"),
        (["q1.i.jmp () <{imm = #q1.ui14_imm<1>}> : () -> ()", STOP], "pad-q1-hazards", 2, "goes to an address"),
        (["q1.i.stop () <{imm = #q1.si32_imm<3>}> : () -> ()"], ISA_1, 2, "ISA 1 has no exit codes"),
        ([LABEL, 'q1.i.jz () <{imm = #q1.label"here"}> : () -> ()', STOP], ISA_1, 3, "no flags for this jz"),
        ([MOVE, "%b = q1.rrr.mulu16 (%a, %a) : (!q1.reg<R0>, !q1.reg<R0>) -> !q1.reg<R1>", STOP], ISA_1, 3, "mulu16"),
    ],
)
def test_bad_input_is_refused_at_its_line(tmp_path, lines, passes, line, cause):
    with pytest.raises(InputError, match=cause) as raised:
        optimise(write(tmp_path, *lines), passes, "q1asm")
    assert raised.value.location.line == line


@pytest.mark.parametrize(
    ("passes", "target", "message"),
    [
        ("linearize-q1-cf-to-q1", "mlir", f"Did you mean '{LINEARISE}'"),
        (f"{LINEARISE}{{fast=true}}", "mlir", "fast"),
        ("{", "mlir", "Write passes as"),
        ("", "q1", "no target 'q1'"),
    ],
)
def test_bad_options_are_refused(tmp_path, passes, target, message):
    with pytest.raises(InputError, match=message):
        optimise(write(tmp_path, STOP), passes, target)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot be read"), (b"ML\xefR\xff", "not UTF-8"), (b"module {}", "no q1_sequence"), (b"`", r"mlir:1:1")],
)
def test_files_that_hold_no_program(tmp_path, content, message):
    if content is not None:
        (tmp_path / "input.mlir").write_bytes(content)
    with pytest.raises(InputError, match=message):
        optimise(tmp_path / "input.mlir", target="q1asm")


def test_a_fault_in_another_dialect_has_its_line(tmp_path):
    (tmp_path / "input.mlir").write_text('%a = arith.constant 1 : i32\n%b = "arith.addi"(%a) : (i32) -> i32\n')
    with pytest.raises(InputError, match=r"input.mlir:2:1: arith.addi"):
        optimise(tmp_path / "input.mlir")


def test_damaged_files_give_no_other_exception(tmp_path):
    rng = random.Random(0)
    tests = Path(__file__).parents[1]
    originals = sorted([*tests.glob("q1/qat_cases/*/input*.mlir"), *tests.glob("filecheck/q1/*.mlir")])
    refused = 0
    for _ in range(200):
        lines = [line for line in rng.choice(originals).read_text().splitlines() if not line.startswith("//")]
        first, second = rng.randrange(len(lines)), rng.randrange(len(lines))
        if rng.random() < 0.5:
            lines[first], lines[second] = lines[second], lines[first]
        else:
            words = lines[first].split(" ")
            words[rng.randrange(len(words))] = rng.choice(["", *lines[second].split()])
            lines[first] = " ".join(words)
        (tmp_path / "input.mlir").write_text("\n".join(lines))
        try:
            passes = f"allocate-q1-registers,lower-q1-scf-to-q1-cf,{LINEARISE},rewrite-q1-for-isa{rng.choice('12')}"
            optimise(tmp_path / "input.mlir", f"{passes},pad-q1-hazards", "q1asm")
        except InputError:
            refused += 1
    assert 50 < refused < 200


def test_the_command_exits_with_2_and_no_traceback(tmp_path):
    command = [sys.executable, "-c", "from qhil.cli.app import main; main()", "opt", str(write(tmp_path, MOVE))]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "input.mlir:2:1: a block ends" in done.stderr
    assert "Traceback" not in done.stderr
