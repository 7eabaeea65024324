"""A sequencer's program as a light tree, which is cheap to count, to time and to throw away.

Operands that change from turn to turn are described here, and become registers only in `lowering`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from qhil.compile.qblox.affine import Affine, LoopCounter, Number, below, fixed, highest, lowest
from qhil.compile.qblox.waves import Wave
from qhil.model.quantities.values import Exact
from qhil.support.errors import Location
from qhil.targets.qblox.q1_isa import MAX_DURATION_NS, MIN_DURATION_NS

FRACTION_BITS = 30
_ONE = 1 << FRACTION_BITS
_HALF = Fraction(1, 2)
LONGEST_SWEPT_NS = 2**31
_MOST_WAITS_IN_A_ROW = 4
APPROACH = "approach"
"""This stands for the instructions that latch an offset nearer to its first operand, by no more than its second."""


@dataclass(frozen=True)
class SweptWord:
    """This word is `(start + sum(step * counter)) >> FRACTION_BITS`, modulo `wraps_at` if that is set."""

    start: int
    steps: frozenset[tuple[LoopCounter, int]]
    wraps_at: int | None = None

    @property
    def has_fraction(self) -> bool:
        return any(step % _ONE for _, step in self.steps)

    @property
    def registers(self) -> int:
        return 1 + self.has_fraction

    def step(self, counter: LoopCounter | None) -> int:
        return next((step for key, step in self.steps if key == counter), 0)


@dataclass(frozen=True)
class OffsetWord:
    """This lies a constant away from a swept word, so that the bins of written-out points can share a register."""

    swept_word: SweptWord
    by: int


Operand = int | SweptWord | OffsetWord | Wave
CHANGING = (SweptWord, OffsetWord)


@dataclass(slots=True)
class Instruction:
    """A `Wave` stands for both of a `play`'s waveforms. A real-time instruction lasts `least_ns` or more."""

    mnemonic: str
    operands: tuple[Operand, ...]
    origin: Location | None = None
    least_ns: int = 0


@dataclass(slots=True)
class Table:
    """These are many instructions with no swept operand. Each distinct one stands once, in order of first use."""

    entries: list[Instruction]
    order: list[int]
    origins: list[Location | None]

    @property
    def origin(self) -> Location | None:
        return self.origins[0]


@dataclass(slots=True)
class LongWait:
    """This is a swept wait that one instruction cannot hold. It lasts `MIN_DURATION_NS` more than its word says."""

    beyond_shortest_ns: SweptWord
    origin: Location | None
    least_ns: int


@dataclass(slots=True)
class Ending:
    """This is a shot's last instruction. It lasts `rest_ns`, plus a set-up time that is settled later."""

    mnemonic: str
    operands: tuple[Operand, ...]
    rest_ns: Number
    origin: Location | None


@dataclass(eq=False)
class Loop:
    """A loop turns at least once, and at most `most_turns` times."""

    turns: int | SweptWord
    most_turns: int
    body: Sequence[Node]
    counter: LoopCounter | None = None
    origin: Location | None = None
    skipped_ns: int = 0
    """Where its turns can be skipped, that takes at least this long for each."""

    def __post_init__(self) -> None:
        self.changing: tuple[SweptWord, ...] = swept_words_in(self.body)
        """These are the swept words inside it, in order of first use."""
        self.swept_words = [each for each in self.changing if each.step(self.counter)]
        """These are the swept words that this loop steps."""
        self.slews: bool = False
        """This says whether it carries the offset that `APPROACH` moves."""
        registers_inside = 0
        for node in self.body:
            if isinstance(node, Loop):
                self.slews |= node.slews
                registers_inside = max(registers_inside, node.registers)
            elif isinstance(node, Instruction) and node.mnemonic == APPROACH:
                self.slews = True
        self.carried = sum(each.registers for each in self.swept_words) + self.slews
        self.registers: int = 1 + self.carried + registers_inside
        """It holds this many registers at once, with the loops inside it."""


Node = Instruction | Table | LongWait | Ending | Loop


def swept_words_in(nodes: Sequence[Node]) -> tuple[SweptWord, ...]:
    found: list[object] = []
    for node in nodes:
        if isinstance(node, Instruction):
            found += node.operands
        elif isinstance(node, Ending):
            found += (*node.operands, whole(node.rest_ns))
        elif isinstance(node, LongWait):
            found.append(node.beyond_shortest_ns)
        elif isinstance(node, Loop):
            found += (node.turns, *node.changing)
    changing = (each for each in found if isinstance(each, CHANGING))
    return tuple(dict.fromkeys(each.swept_word if isinstance(each, OffsetWord) else each for each in changing))


def least_words(nodes: Sequence[Node]) -> int:
    """Return a lower bound on the instruction memory that they take."""
    words = len(nodes)
    for node in nodes:
        if isinstance(node, Loop):
            words += 1 + node.carried + least_words(node.body)
        elif isinstance(node, Table):
            words += len(node.order) - 1
    return words


def instructions(nodes: Sequence[Node]) -> Iterator[Instruction | Ending]:
    """Of a table, this gives each entry once."""
    for node in nodes:
        if isinstance(node, Loop):
            yield from instructions(node.body)
        elif isinstance(node, Table):
            yield from node.entries
        elif not isinstance(node, LongWait):
            yield node


def origins(nodes: Sequence[Node]) -> Iterator[Location | None]:
    """Give the origin of each instruction, in the order of the program."""
    for node in nodes:
        if isinstance(node, Loop):
            yield from origins(node.body)
        elif not isinstance(node, LongWait):
            yield from node.origins if isinstance(node, Table) else (node.origin,)


def tabled(pieces: Sequence[Sequence[Node]], order: Sequence[int], places: Sequence[Location]) -> list[Node]:
    """Return the nodes that play these pieces in this order, each time for another line of the user's."""
    plain = [node for piece in pieces for node in piece if isinstance(node, Instruction)]
    if len(plain) < sum(map(len, pieces)) or swept_words_in(plain):
        return [_placed(node, place) for piece, place in zip(order, places, strict=True) for node in pieces[piece]]
    entries: dict[object, tuple[int, Instruction]] = {}
    numbers = iter([entries.setdefault((node.mnemonic, node.operands), (len(entries), node))[0] for node in plain])
    numbered = [list(itertools.islice(numbers, len(piece))) for piece in pieces]
    rows = list(map(numbered.__getitem__, order))
    each_place: list[Location | None] = list(places)
    if len(plain) > len(pieces):
        each_place = [place for row, place in zip(rows, places, strict=True) for _ in row]
    return [Table([node for _, node in entries.values()], list(itertools.chain.from_iterable(rows)), each_place)]


def _placed(node: Node, origin: Location) -> Node:
    if isinstance(node, Loop):
        return replace(node, body=[_placed(each, origin) for each in node.body], origin=origin)
    assert isinstance(node, Instruction)
    return Instruction(node.mnemonic, node.operands, origin, node.least_ns)


def swept_word(steps: Affine, wraps_at: int | None = None) -> SweptWord:
    """Return the swept word that gives `round_half_up(steps)` at every point."""
    start = steps.constant + _HALF
    slopes = steps.slopes
    if wraps_at is not None:
        turns = math.floor(lowest(steps + _HALF) / wraps_at)
        if highest(steps + _HALF) < (turns + 1) * wraps_at:
            start, wraps_at = start - turns * wraps_at, None
        else:
            start, slopes = start % wraps_at, {counter: slope % wraps_at for counter, slope in slopes.items()}
    if not _rounding_up_is_harmless(start, dict(slopes)):
        longest = max(slopes, key=lambda counter: counter.size)
        raise longest.split("a register's fraction would drift", [longest.size // 2])
    fixed_steps = frozenset((counter, math.ceil(slope * _ONE)) for counter, slope in slopes.items())
    return SweptWord(math.ceil(start * _ONE), fixed_steps, wraps_at)


def _rounding_up_is_harmless(start: Exact, slopes: dict[LoopCounter, Exact]) -> bool:
    """Return whether every whole part stays as it is when the start and slopes are rounded up to `FRACTION_BITS`."""
    scale = math.lcm(start.denominator, *(slope.denominator for slope in slopes.values()))
    if (1 + sum(counter.size for counter in slopes)) * scale <= _ONE:
        return True
    # No whole part can fall, so they are all the same if their sum is.
    sizes = [counter.size for counter in slopes]
    exact = _sum_of_floors([int(number * scale) for number in (start, *slopes.values())], sizes, scale)
    return exact == _sum_of_floors([math.ceil(number * _ONE) for number in (start, *slopes.values())], sizes, _ONE)


def _sum_of_floors(numerators: list[int], sizes: list[int], denominator: int) -> int:
    start, *slopes = numerators
    *others, (size, slope) = sorted(zip(sizes, slopes, strict=True))
    starts = itertools.product(*([index * step for index in range(count)] for count, step in others))
    return sum(_floors_along(size, start + sum(parts), slope, denominator) for parts in starts)


def _floors_along(size: int, start: int, slope: int, denominator: int) -> int:
    """Return `sum((start + slope * i) // denominator for i in range(size))`, by Euclid's descent."""
    total = 0
    while size:
        total += size * (start // denominator) + size * (size - 1) // 2 * (slope // denominator)
        start, slope = start % denominator, slope % denominator
        size, start = divmod(start + slope * size, denominator)
        slope, denominator = denominator, slope
    return total


def whole(number: Number) -> int | SweptWord:
    return swept_word(number) if isinstance(number, Affine) else int(number)


def settle_duration(duration_ns: Number) -> None:
    """Split the patch until `lasting` can take this duration."""
    if isinstance(duration_ns, Affine) and (
        below(duration_ns, 2 * MIN_DURATION_NS) or not below(duration_ns, LONGEST_SWEPT_NS)
    ):
        fixed(duration_ns, "a swept time is too short or too long for a register")


def lasting(duration_ns: Number, origin: Location | None) -> tuple[int, list[Node]]:
    """Return the duration to give an instruction, and the waits to follow it, so that they take this long together."""
    if isinstance(duration_ns, Affine):
        return MIN_DURATION_NS, [_swept_wait(duration_ns - MIN_DURATION_NS, origin)]
    if duration_ns <= MAX_DURATION_NS:
        return int(duration_ns), []
    count, first = divmod(int(duration_ns) - MIN_DURATION_NS, MAX_DURATION_NS - MIN_DURATION_NS)
    longest = wait(MAX_DURATION_NS - MIN_DURATION_NS, origin)
    waits: list[Node] = [longest] * min(count, _MOST_WAITS_IN_A_ROW)
    return first + MIN_DURATION_NS, waits if len(waits) == count else [Loop(count, count, [longest], origin=origin)]


def timed(mnemonic: str, operands: tuple[Operand, ...], duration_ns: Number, origin: Location | None) -> list[Node]:
    own_ns, waits = lasting(duration_ns, origin)
    return [Instruction(mnemonic, (*operands, own_ns), origin, own_ns), *waits]


def wait(duration_ns: int, origin: Location | None) -> Instruction:
    return Instruction("wait", (duration_ns,), origin, duration_ns)


def _swept_wait(duration_ns: Number, origin: Location | None) -> Node:
    assert isinstance(duration_ns, Affine)
    least_ns = int(lowest(duration_ns))
    if highest(duration_ns) <= MAX_DURATION_NS:
        return Instruction("wait", (swept_word(duration_ns),), origin, least_ns)
    return LongWait(swept_word(Affine(duration_ns.constant - MIN_DURATION_NS, duration_ns.slopes)), origin, least_ns)
