"""Plays two touching gates as one waveform, so that twice as many fit a sequencer, and a sweep needs fewer uploads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from qhil.compile.qblox.code import Instruction, Loop, Node, Table
from qhil.compile.qblox.waves import Wave
from qhil.targets.qblox.hardware import WAVEFORM_SAMPLES, WAVEFORMS


class NoRoomForPairs(Exception):
    pass


class Pairs:
    """One serves all the shots of a program, which share its waveform memory.

    Fewer and longer instructions only give the classical core more time, so the queue needs no second check.
    """

    def __init__(self) -> None:
        self._plays: dict[tuple[Wave, Wave], Instruction] = {}
        self._samples = 0

    def within(self, nodes: Sequence[Node]) -> list[Node]:
        return [self._paired(node) if isinstance(node, Table | Loop) else node for node in nodes]

    def _paired(self, node: Table | Loop) -> Node:
        if isinstance(node, Loop):
            return replace(node, body=self.within(node.body))
        waves = list(map(_unbroken_wave, node.entries))
        paired, numbers, row = Table([], [], []), dict[tuple[int, ...], int](), 0
        while row < len(node.order):
            group = tuple(node.order[row : row + 2])
            first, second = waves[group[0]], waves[group[1]] if len(group) == 2 else None
            group = group if first and second else group[:1]
            if group not in numbers:
                numbers[group] = len(numbers)
                entry = self._joined(first, second) if first and second else node.entries[group[0]]
                paired.entries.append(replace(entry, origin=node.origins[row]))
            paired.order.append(numbers[group])
            paired.origins.append(node.origins[row])
            row += len(group)
        return paired

    def _joined(self, first: Wave, second: Wave) -> Instruction:
        if (first, second) not in self._plays:
            later = (each._replace(start_ns=first.length_ns + each.start_ns) for each in second.segments)
            wave = Wave((*first.segments, *later))
            self._plays[first, second] = Instruction("play", (wave, wave.length_ns), None, wave.length_ns)
            self._samples += 2 * wave.length_ns  # It has an I and a Q.
            if self._samples > WAVEFORM_SAMPLES or 2 * len(self._plays) > WAVEFORMS:
                raise NoRoomForPairs
        return self._plays[first, second]


def _unbroken_wave(instruction: Instruction) -> Wave | None:
    """Return the wave of a `play` that is followed as soon as that wave ends."""
    if instruction.mnemonic != "play":
        return None
    wave, duration_ns = cast(tuple[Wave, int], instruction.operands)
    return wave if wave.length_ns == duration_ns else None
