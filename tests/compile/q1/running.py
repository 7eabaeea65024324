"""Three ways to run Q1: an interpreter of the IR's values, q1simulator's core, and qhil's simulator."""

import operator
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

import pytest

from qhil.artefacts.qblox import ClusterProgram, SequencerProgram
from qhil.devices.qblox.simulator.cluster import ClusterSimulator

MASK = 2**32 - 1


def signed(bits):
    return bits - 2**32 if bits >> 31 else bits


ARITHMETIC = {
    "move": lambda a: a,
    "not": operator.invert,
    "add": operator.add,
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "asl": operator.lshift,
    "lsl": operator.lshift,
    "lsr": operator.rshift,
    "asr": lambda a, b: signed(a) >> b,
}
UNARY = {"eqz": lambda a: a == 0, "nez": lambda a: a != 0, "ltz": lambda a: a >= 2**31, "gez": lambda a: a < 2**31}
BINARY = {
    "eq": operator.eq,
    "ne": operator.ne,
    "ult": operator.lt,
    "ule": operator.le,
    "ugt": operator.gt,
    "uge": operator.ge,
    "slt": lambda a, b: signed(a) < signed(b),
    "sle": lambda a, b: signed(a) <= signed(b),
    "sgt": lambda a, b: signed(a) > signed(b),
    "sge": lambda a, b: signed(a) >= signed(b),
}


@dataclass
class Outcome:
    """The waits and gains that a program gave, in order, and its exit code or "illegal"."""

    effects: list = field(default_factory=list)
    halt: object = None
    core_ns: int = field(default=0, compare=False)

    @property
    def waited_ns(self):
        return sum(effect[1] for effect in self.effects if effect[0] == "wait")


class TooLongError(Exception):
    pass


class Interpreter:
    """Follows the values of a structured sequence or a graph. It knows nothing of registers."""

    def __init__(self, sequence, steps=1000):
        self.values, self.outcome, self.steps = {}, Outcome(), steps
        self.ran = []
        """Each op as it began, and each body of a loop as it ended."""
        following = sequence.body.first_block, []
        while following:
            following = self.run(*following)

    def run(self, block, arguments):
        self.values.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            self.ran.append(op)
            if len(self.ran) > self.steps:
                raise TooLongError
            operands = [self.values[value] for value in op.operands]
            if op.name == "q1_scf.yield":
                return operands
            if op.successors:
                return self.branch(op, operands)
            results = self.structured(op, operands) if op.regions else self.instruction(op, operands)
            self.values.update(zip(op.results, results, strict=True))
        return None

    def instruction(self, op, operands):
        _, kinds, mnemonic = op.name.split(".")
        constants = [op.properties[name].data & MASK for name in sorted(op.properties)]
        taken = [(operands if kind == "r" else constants).pop(0) for kind in kinds[: len(kinds) - len(op.results)]]
        if op.results:
            return [ARITHMETIC[mnemonic](*taken) & MASK]
        if mnemonic in ("stop", "illegal"):
            self.outcome.halt = "illegal" if mnemonic == "illegal" else signed(sum(taken))
        else:
            self.outcome.effects.append((mnemonic, *taken))
        return []

    def structured(self, op, operands):
        if op.name == "q1_scf.if":
            return self.run(op.regions[0 if self.holds(op, operands) else 1].block, [])
        count, *carried = operands
        for _ in range(count):
            carried = self.run(op.regions[0].block, carried)
            self.ran.append(op.regions[0].block)
        return carried

    def branch(self, op, operands):
        first = True
        if op.name == "q1_cf.loop_branch":
            first = self.values[op.operands[0]] = (operands[0] - 1) & MASK
        elif op.name != "q1_cf.jmp_branch":
            first = self.holds(op, operands)
        block, forwarded = op.edges()[0 if first else 1]
        return block, [self.values[value] for value in forwarded]

    def holds(self, op, operands):
        predicate = op.properties["predicate"].data.value
        if predicate in UNARY:
            return UNARY[predicate](operands[0])
        return BINARY[predicate](
            operands[0], op.properties["imm"].data & MASK if "imm" in op.properties else operands[1]
        )


def _q1simulator_core():
    # The package imports its Qt browser, and installs no Qt.
    sys.modules.setdefault("q1simulator.gui.program_browser", SimpleNamespace(Q1ProgramBrowser=None))
    os.environ.setdefault("MPLBACKEND", "Agg")
    from q1simulator.q1core import Q1Core

    return Q1Core


def run_on_q1simulator(text, isa):
    """Raises on a register hazard. Real time is left out, so the core never waits for the queue."""
    outcome = Outcome()
    renderer = SimpleNamespace(wait=lambda time: outcome.effects.append(("wait", int(time))), time=0)
    core = _q1simulator_core()("oracle", renderer, False, mock.Mock(), isa)
    # The real one keeps 16 bits, and the tests look at whole registers through it.
    core._set_awg_gain = lambda *gains: outcome.effects.append(("set_awg_gain", *(int(gain) & MASK for gain in gains)))
    core.max_core_cycles = 100_000
    # It has no `stop` from a register, so that register is shown as a gain, which is taken off again below.
    text, from_register = re.subn(r"\bstop\s+(R\d+)", r"set_awg_gain \1, \1\nstop", text)
    core.load(text)
    with mock.patch("q1simulator.q1core.CoreClock.schedule_rt", lambda clock, time: None):
        core.run()
    assert core.errors <= {"SEQUENCE PROCESSOR Q1 ILLEGAL INSTRUCTION"}
    outcome.halt = "illegal" if core.errors else signed(int(core.exit_code) & MASK)
    if from_register:
        outcome.halt = signed(outcome.effects.pop()[1])
    outcome.core_ns = core.clock.core_time + 40
    return outcome


def run_on_qhil(text, isa):
    """How long the program lasts. Raises on a register hazard, and on any halt but a plain stop."""
    sequencer = SequencerProgram("channel", 1, 0, {"program": text}, {})
    simulator = ClusterSimulator(ClusterProgram("cluster", isa, {1: "QCM"}, (sequencer,)))
    for _ in range(10):
        simulator.advance()
    return simulator.end_ns


def assemble(text, folder):
    """What Qblox's assembler prints for a program that it accepts, and the words that it makes of it."""
    command = os.environ.get("QHIL_Q1_ASSEMBLER") or pytest.skip("QHIL_Q1_ASSEMBLER is not set")
    (folder / "program.q1asm").write_text(text)
    done = subprocess.run(
        [*shlex.split(command), "-o", "program", "program.q1asm"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr, len((folder / "program.hex").read_text().splitlines())
