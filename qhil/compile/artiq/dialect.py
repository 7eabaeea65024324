"""The `kernel` dialect: the driver calls of an ARTIQ kernel, in machine units.

`at` is when an op's first RTIO event happens, from the beginning of the shot or of the enclosing loop's turn. Once
scheduled, ops stand in the order in which the CPU submits them. Numbers are `Value`s over the indices of the enclosing
`kernel.variant`, exact, and rounded only when they are printed. `device` is the driver's attribute in the kernel class,
`label` the user's name for the channel, and a `word` is an index into the shot's results.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Self, TypeVar, cast

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr
from xdsl.ir import Attribute, Block, Dialect, Region
from xdsl.irdl import IRDLOperation, irdl_op_definition, opt_prop_def, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from qhil.compile.fast_ops import QuickOp, block_of, detach_all, ops_of
from qhil.compile.pulse.dialect import ConditionAttr, OriginAttr, ValueAttr
from qhil.model.quantities.values import Box, Value
from qhil.support.errors import Location

_NOWHERE = OriginAttr(Location("<kernel>"))


class _Written(IRDLOperation, QuickOp):
    """Written as `kernel.ttl(at = 100, level = 1, ...)`, with whole numbers bare, and then its regions."""

    def print(self, printer: Printer) -> None:
        def one(name: str) -> None:
            content = self.properties[name]
            printer.print_string(f"{name} = ")
            if isinstance(content, ValueAttr) and content.data.is_constant and content.data.is_whole:
                printer.print_string(str(content.data.constant))
            elif isinstance(content, IntAttr):
                printer.print_string(str(content.data))
            elif isinstance(content, ArrayAttr):
                printer.print_string(str(list(integers(content))))
            else:
                printer.print_attribute(content)

        with printer.in_parens():
            printer.print_list([name for name, content in self.properties.items() if content != _NOWHERE], one)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        definitions = cls.get_irdl_definition().properties

        def one() -> tuple[str, Attribute]:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            if (number := parser.parse_optional_integer()) is not None:
                is_count = name in definitions and definitions[name].constr.verifies(IntAttr(number))
                return name, attribute(number if is_count else Value(number))
            numbers = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            return name, parser.parse_attribute() if numbers is None else attribute(tuple(numbers))

        properties = dict(parser.parse_comma_separated_list(parser.Delimiter.PAREN, one))
        if "origin" in definitions:
            properties.setdefault("origin", _NOWHERE)
        regions = []
        while (region := parser.parse_optional_region()) is not None:
            regions.append(region if region.blocks else Region(Block()))
        return cls.create(properties=properties, regions=regions)


class KernelOp(_Written):
    at = prop_def(ValueAttr)
    origin = prop_def(OriginAttr)


class DeviceOp(KernelOp):
    device = prop_def(StringAttr)
    label = prop_def(StringAttr)


class BusOp(DeviceOp):
    """Holds the SPI bus of `card` for `span`. Until it is placed, `at` is the time of its effect."""

    card = prop_def(StringAttr)
    span = prop_def(IntAttr)


class MovableOp(BusOp):
    """Until it is placed, `at` is the latest that it may end, and `free` the earliest that it may start."""

    free = opt_prop_def(ValueAttr)


class ReadOp(DeviceOp):
    """Blocks the CPU until `at`. A `guarded` read is skipped unless a `kernel.store` has marked its first word."""

    word = prop_def(IntAttr)
    guarded = opt_prop_def(IntAttr)


@irdl_op_definition
class TtlOp(DeviceOp):
    """A `level` of 1 is active, which is low if it is `inverted`. A shutter's edge comes `lag` early."""

    name = "kernel.ttl"

    level = prop_def(IntAttr)
    inverted = opt_prop_def(IntAttr)
    lag = opt_prop_def(IntAttr)

    @property
    def is_high(self) -> bool:
        return bool(self.level.data) == (self.inverted is None)


@irdl_op_definition
class GateOp(DeviceOp):
    """Opens or closes the gate of an EdgeCounter (`counter`) or of a TTLInOut."""

    name = "kernel.gate"

    level = prop_def(IntAttr)
    counter = prop_def(IntAttr)


@irdl_op_definition
class RetuneOp(MovableOp):
    """New words for an AD9910. `phase` is relative to a carrier that began at `carrier`, even inside a loop.

    With `clear` it restarts the phase accumulator, which the kernel follows from then on.
    """

    name = "kernel.retune"

    ftw = prop_def(ValueAttr)
    asf = prop_def(ValueAttr)
    phase = prop_def(ValueAttr)
    carrier = prop_def(ValueAttr)
    clear = prop_def(IntAttr)


@irdl_op_definition
class SetFrequencyOp(MovableOp):
    """A new tuning word for an AD9912, or for an AD9910 whose phase does not matter, which takes an `asf` too."""

    name = "kernel.set_frequency"

    ftw = prop_def(ValueAttr)
    asf = opt_prop_def(ValueAttr)


@irdl_op_definition
class ShiftOp(DeviceOp):
    """Adds to the phase of an AD9910's later retunes in this shot. It submits no event."""

    name = "kernel.shift"

    by = prop_def(ValueAttr)


@irdl_op_definition
class AttenuateOp(MovableOp):
    """Without a `code`, it restores the one that the kernel read when it started."""

    name = "kernel.attenuate"

    code = opt_prop_def(ValueAttr)


@irdl_op_definition
class SwitchOp(BusOp):
    """Sets and clears RF switch bits in an Urukul's CPLD. They change as its `span` ends."""

    name = "kernel.switch"

    on = prop_def(IntAttr)
    off = prop_def(IntAttr)


@irdl_op_definition
class DacWriteOp(BusOp):
    """It `closes` if it ends a pulse, or `follows` the one that it ends by beginning the next.

    If it is `kept`, its code adds to the one that the kernel read at its start.
    """

    name = "kernel.dac_write"

    index = prop_def(IntAttr)
    code = prop_def(ValueAttr)
    closes = opt_prop_def(IntAttr)
    follows = opt_prop_def(OriginAttr)
    kept = opt_prop_def(IntAttr)


@irdl_op_definition
class DacLoadOp(DeviceOp):
    name = "kernel.dac_load"


@irdl_op_definition
class ConvertOp(BusOp):
    """Starts a Sampler's conversion, and shifts out enough of it for the `inputs`, whose results go to `words`."""

    name = "kernel.convert"

    inputs = prop_def(ArrayAttr[IntAttr])
    words = prop_def(ArrayAttr[IntAttr])


@irdl_op_definition
class ReadCounterOp(ReadOp):
    """A `postponed` read fetches the count of the shot before."""

    name = "kernel.read_counter"

    postponed = opt_prop_def(IntAttr)


@irdl_op_definition
class ReadEdgesOp(ReadOp):
    """Counts a TTLInOut's edges, of which there are at most `most`, and stores the first `stamps` from `stamp_word`."""

    name = "kernel.read_edges"

    gate = prop_def(ValueAttr)
    gate_latency = prop_def(IntAttr)
    most = prop_def(IntAttr)
    stamps = prop_def(IntAttr)
    stamp_word = prop_def(IntAttr)


@irdl_op_definition
class ReadSamplesOp(ReadOp):
    name = "kernel.read_samples"

    inputs = prop_def(ArrayAttr[IntAttr])
    words = prop_def(ArrayAttr[IntAttr])


@irdl_op_definition
class StoreOp(KernelOp):
    """Sets a word to 0: the count of a gate of no length, or the mark of a gate in an arm that was taken."""

    name = "kernel.store"

    word = prop_def(IntAttr)


@irdl_op_definition
class IfOp(KernelOp):
    """The results in its `condition` are words, written as decimal numbers."""

    name = "kernel.if"

    condition = prop_def(ConditionAttr)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    traits = traits_def(NoTerminator())


@irdl_op_definition
class LoopOp(KernelOp):
    """Turn `k` begins at `base + k * period`. `times` is at least 2."""

    name = "kernel.loop"

    base = prop_def(ValueAttr)
    period = prop_def(ValueAttr)
    times = prop_def(ValueAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())


@irdl_op_definition
class BurstOp(KernelOp):
    """Plays back DMA recording `index`. The times inside count from `at`."""

    name = "kernel.burst"

    index = prop_def(IntAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())


@irdl_op_definition
class VariantOp(_Written):
    """The calls for a block of sweep points, at all of which they have one order."""

    name = "kernel.variant"

    starts = prop_def(ArrayAttr[IntAttr])
    stops = prop_def(ArrayAttr[IntAttr])
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @staticmethod
    def of(box: Box, ops: Sequence[KernelOp]) -> VariantOp:
        starts, stops = tuple(part.start for part in box), tuple(part.stop for part in box)
        properties = {"starts": attribute(starts), "stops": attribute(stops)}
        return VariantOp.create(properties=properties, regions=[Region(block_of(ops))])

    @property
    def box(self) -> Box:
        return tuple(map(range, integers(self.starts), integers(self.stops)))


Op = TypeVar("Op", bound=KernelOp)


def attribute(content: Any) -> Attribute:
    if isinstance(content, Value):
        return ValueAttr(content)
    if isinstance(content, Location):
        return OriginAttr(content)
    return _plain_attribute(content) if isinstance(content, (int, str, tuple)) else content


@lru_cache(maxsize=1024)
def _plain_attribute(content: int | str | tuple[int, ...]) -> Attribute:
    match content:
        case int():
            return IntAttr(int(content))
        case str():
            return StringAttr(content)
    return ArrayAttr([IntAttr(number) for number in content])


def make(kind: type[Op], *blocks: Sequence[KernelOp], **properties: Any) -> Op:
    """An op from plain values, with one region for each of `blocks`. A property that is None is left out."""
    attributes = {name: attribute(content) for name, content in properties.items() if content is not None}
    return kind.create(properties=attributes, regions=[Region(block_of(ops)) for ops in blocks] if blocks else ())


def integers(array: ArrayAttr[IntAttr]) -> tuple[int, ...]:
    return tuple(number.data for number in array)


def ops_in(region: Region) -> list[KernelOp]:
    return cast(list[KernelOp], ops_of(region.block))


def take(region: Region) -> list[KernelOp]:
    """Detach a region's ops, to be rearranged and `put` back."""
    return cast(list[KernelOp], detach_all(region.block))


def put(region: Region, ops: Iterable[KernelOp]) -> None:
    region.block.add_ops(ops)


Kernel = Dialect(
    "kernel",
    [
        TtlOp,
        GateOp,
        RetuneOp,
        SetFrequencyOp,
        ShiftOp,
        AttenuateOp,
        SwitchOp,
        DacWriteOp,
        DacLoadOp,
        ConvertOp,
        ReadCounterOp,
        ReadEdgesOp,
        ReadSamplesOp,
        StoreOp,
        IfOp,
        LoopOp,
        BurstOp,
        VariantOp,
    ],
)
