"""Collapses a `q1_cf` graph into the flat stream of instructions that a sequencer runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from qhil.compile.fast_ops import (
    block_of,
    blocks_of,
    detach_all,
    discard,
    operands_of,
    ops_of,
    replace_uses,
    set_blocks,
    successors_of,
    walk,
)
from qhil.compile.locations import origin_of, refusal
from qhil.compile.q1.dialects.attributes import REGISTER_TYPES, register_of
from qhil.compile.q1.dialects.q1 import Halt, Instruction, LabelOp, TableOp, instruction
from qhil.compile.q1.dialects.q1_cf import Branch, LoopBranchOp, PredicateBranch, UnaryBranchOp, predicate_of
from qhil.compile.q1.dialects.q1_sequence import SequenceOp, sequences
from qhil.compile.q1.dialects.verifier import reverse_postorder
from qhil.compile.q1.passes.flat import used_registers
from qhil.compile.q1.passes.fold import fold_and_prune

_TRAP = "an illegal trap"
_JUMPS = {
    **{"eqz": "jz", "nez": "jnz", "ltz": "js", "gez": "jns", "eq": "jz", "ne": "jnz"},
    **{"slt": "jl", "sle": "jle", "sgt": "jg", "sge": "jge", "ult": "jb", "ule": "jbe", "ugt": "ja", "uge": "jae"},
}


@dataclass(frozen=True)
class LineariseQ1CfToQ1Pass(ModulePass):
    """The pass turns an allocated `q1_cf` graph into one block of `q1` ops that ends in its only halt.

    Branches that constants decide are folded and dead blocks pruned. Blocks keep their order, but for the last one that
    halts, which goes to the end. Block arguments are erased, as the registers carry their values. Terminators become
    jumps, and no jump to the next instruction or label without a jump is left. A body that is flat is left alone.
    Stops with different exit codes each move theirs to one register, which the only stop reads. A stop and a trap
    cannot become one, and are refused.
    """

    name = "linearise-q1-cf-to-q1"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sequence in sequences(op):
            linearise(sequence)


def linearise(sequence: SequenceOp) -> None:
    body = sequence.body
    for op in walk(sequence)[1:]:
        if op.regions and not isinstance(op, TableOp):
            raise refusal(op, f"{op.name} is not part of a graph yet", "Run lower-q1-scf-to-q1-cf first.")
    if not sequence.is_graph:
        return
    fold_and_prune(body)
    blocks = blocks_of(body)
    halting = [block for block in blocks if isinstance(block.last_op, Halt)]
    if not halting:
        raise refusal(sequence, "no halt can be reached, so the program would never end", "Lead a path to q1..stop.")
    if len(halting) > 1:
        _converge(sequence, [cast(Halt, block.last_op) for block in halting])
    _erase_arguments(blocks)
    labels = _Labels.of(blocks, halting[-1])
    layout = [*(block for block in blocks if block is not halting[-1]), halting[-1]]
    stream = _tidy([*chain(*(_flatten(block, labels, is_last=block is layout[-1]) for block in layout))])
    set_blocks(body, [block_of(stream)])


def _erase_arguments(blocks: Sequence[Block]) -> None:
    """Rename each argument to the value that the nearest earlier predecessor forwards, which shares its register."""
    forwarded: dict[Block, Sequence[SSAValue]] = {}
    renamed: dict[SSAValue, SSAValue] = {}
    position = {block: index for index, block in enumerate(blocks)}
    source: dict[Block, Block] = {}
    # In this order some predecessor of each block has been renamed already, whatever the layout.
    for block in reverse_postorder(blocks[0]):
        for argument, value in zip(block.args, forwarded.get(block, ()), strict=True):
            renamed[argument] = renamed.get(value, value)
        last = block.last_op
        for successor, values in last.edges() if isinstance(last, Branch) else ():
            if successor not in source or position[source[successor]] < position[block] < position[successor]:
                source[successor], forwarded[successor] = block, values
    for old, new in renamed.items():
        replace_uses(old, new)


def _converge(sequence: SequenceOp, halts: Sequence[Halt]) -> None:
    """One halt will stand for all, so make them alike, without changing what a host sees of any."""
    final = _terminal_state(halts[-1])
    for halt in halts:
        if (state := _terminal_state(halt)) != final and _TRAP in (state, final):
            other = origin_of(halts[-1])
            raise refusal(
                halt,
                f"both {state} here and {final}{f' on line {other.line}' if other else ''} can be reached. A flat "
                "program ends in one halt, and these cannot converge: only the trap raises an error flag",
                "End every path in the same way. A stop may have an exit code.",
            )
    if all(_terminal_state(halt) == final for halt in halts):
        return
    # Nothing reads a register after a halt, so any would do. One that is free leaves the others for the host to read.
    used = used_registers(walk(sequence))
    register = next((each for each in REGISTER_TYPES if each.data not in used), REGISTER_TYPES[-1])
    for halt in halts:
        move = instruction("move", next(iter(halt.arguments()), 0), into=register, at=halt.location)
        Rewriter.replace_op(halt, [move, instruction("stop", move.results[0], at=halt.location)], ())


def _terminal_state(halt: Halt) -> str:
    if halt.form.mnemonic == "illegal":
        return _TRAP
    code = next(iter(halt.arguments()), 0)
    if isinstance(code, SSAValue):
        return f"a stop with the exit code in R{register_of(code)}"
    return f"a stop with exit code {code}" if code else "a clean stop"


@dataclass(frozen=True)
class _Labels:
    heads: Mapping[Block, str]
    halt: str

    @staticmethod
    def of(blocks: Sequence[Block], final: Block) -> _Labels:
        used = set()
        for op in chain(*map(ops_of, blocks)):
            if isinstance(op, LabelOp):
                used.add(op.label)
            elif isinstance(op, Instruction) and op.form.jumps:
                used.add(op.target())

        def fresh(name: str) -> str:
            while name in used:
                name += "_"
            return name

        heads = {block: fresh(f"bb{index}") for index, block in enumerate(blocks)}
        return _Labels(heads, heads[final] if final.first_op is final.last_op else fresh(f"{heads[final]}_halt"))


class _Head(NamedTuple):
    """This becomes a label if something jumps to it."""

    label: str


_NAMING = (_Head, LabelOp)


class _Jump(NamedTuple):
    """This becomes a `jmp` unless it leads to the next instruction."""

    label: str
    at: LocationAttr


def _flatten(block: Block, labels: _Labels, is_last: bool) -> list[Operation | _Head | _Jump]:
    *work, terminator = detach_all(block)
    head = [] if labels.heads[block] == labels.halt else [_Head(labels.heads[block])]
    if is_last:
        return [*head, *work, _Head(labels.halt), terminator]
    if isinstance(terminator, Branch):
        ending = [*_jumps(terminator, [labels.heads[successor] for successor in successors_of(terminator)])]
    else:
        ending = [_Jump(labels.halt, terminator.location)]
    discard(terminator)
    return [*head, *work, *ending]


def _jumps(branch: Branch, targets: Sequence[str]) -> Iterator[Instruction | _Jump]:
    at = branch.location
    if isinstance(branch, PredicateBranch):
        compared = branch.compared()
        if isinstance(branch, UnaryBranchOp):
            yield instruction("test", *compared, *compared, at=at)
        else:
            yield instruction("cmp", *compared, at=at)
        yield instruction(_JUMPS[predicate_of(branch)], targets[0], at=at)
    elif isinstance(branch, LoopBranchOp):
        yield instruction("loop", targets[0], into=operands_of(branch)[0].type, at=at)
    yield _Jump(targets[-1], at)


def _tidy(stream: Sequence[Operation | _Head | _Jump]) -> list[Operation]:
    """Drop each `jmp` to the next instruction, and then each label that no jump goes to."""
    kept: list[Operation | _Head] = []
    labels_here: set[str] = set()
    targets: set[str] = set()
    for op in reversed(stream):
        if isinstance(op, _Jump):
            if op.label in labels_here:
                continue
            op = instruction("jmp", op.label, at=op.at)
        if isinstance(op, _NAMING):
            labels_here.add(op.label)
        elif isinstance(op, Instruction) and op.form.jumps:
            if op.form.mnemonic == "jmp" and op.target() in labels_here:
                continue
            targets.add(op.target())
            labels_here.clear()
        else:
            labels_here.clear()
        kept.append(op)
    return [
        LabelOp.named(op.label) if isinstance(op, _Head) else op
        for op in reversed(kept)
        if not isinstance(op, _NAMING) or op.label in targets
    ]
