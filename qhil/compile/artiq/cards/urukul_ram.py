"""Plays shaped pulses from an AD9910's RAM, whose words each hold an amplitude and a phase for one step.

Every IO_UPDATE starts the RAM afresh, so a shaped pulse keeps its card to itself. The RAM leaves no word for the
carrier's phase. So the accumulator is cleared ahead of the pulse, and runs to that phase at a frequency chosen for it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import ClassVar, NamedTuple, Self

import numpy as np
from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import BoundChannel
from qhil.compile.artiq.cards.urukul_stairs import NO_FALL, Staircase, over_sweep, refuse_lost_edges
from qhil.compile.artiq.dialect import Call, Placement, Work
from qhil.compile.artiq.refusals import needs_gap, require_grid
from qhil.compile.artiq.shape_memory import ShapeMemory
from qhil.compile.artiq.sweep_region import SweepRegion, TurnsDiffer
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.limits import MAX_SHAPE_NS
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Box, Value
from qhil.model.shapes.builtin.flat_top import FlatTop
from qhil.model.steps import Envelope
from qhil.support.errors import InputError, Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.urukul import AD9910_CFR1_MU, AD9910_UPDATE_MU, ASF_FULL_SCALE, RAM_STAIRS, RAM_WORDS
from qhil.targets.artiq.costs import CpuCosts

_MOST_TABLE_WORDS = 1_000_000
_PAGE_WORDS = 32
"""One call loads this many words, so that the lanes hold several calls."""
_UPDATE_MU = 2 * rules.COARSE_MU
_CUE_MU = AD9910_CFR1_MU + AD9910_UPDATE_MU
_AIM_MU = 2 * AD9910_CFR1_MU + AD9910_UPDATE_MU
_PAGE_MU = AD9910_UPDATE_MU + _UPDATE_MU + 176 + _PAGE_WORDS * rules.spi_transfer_mu(32, 2)
_SAMPLE_BITS, _SCALE_BITS = 31, 17
"""A sample's size and an amplitude word carry this many bits of fraction, so that their product is rounded once."""


def _page_work(costs: CpuCosts) -> Work:
    return Work.of(12 + _PAGE_WORDS, costs, statements=10 + 4 * _PAGE_WORDS)


class _RamOp(kernel.DeviceOp):
    @property
    def what(self) -> str:
        return "shaped pulse"


@irdl_op_definition
class LoadOp(kernel.MovableOp):
    """It loads one page at `address`, from `entry` of the channel's table, times `scale`."""

    name = "kernel.ram_load"
    LONGEST_MU: ClassVar[int] = _PAGE_MU

    address = prop_def(IntAttr)
    entry = prop_def(ValueAttr)
    scale = prop_def(ValueAttr)

    @property
    def what(self) -> str:
        return "loading of a shape"

    def call(self) -> Call:
        line = f"self.load_{self.device.data}({{0:32}}, {{1:32}}, {{2:64}})"
        return Call((line,), (Value(self.address.data), self.entry.data, self.scale.data))

    def work(self, costs: CpuCosts) -> Work:
        return _page_work(costs)


@irdl_op_definition
class CueOp(_RamOp):
    """After the next update the accumulator runs from 0 for `run`, to the carrier's phase `ahead` of this op."""

    name = "kernel.ram_cue"
    FOLLOWS_PHASE: ClassVar[bool] = True

    ftw = prop_def(ValueAttr)
    phase = prop_def(ValueAttr)
    carrier = prop_def(ValueAttr)
    ahead = prop_def(IntAttr)
    run = prop_def(IntAttr)

    def call(self) -> Call:
        line = f"self.cue_{self.device.data}({{0:32}}, {{1:64}}, now_mu() - start + {{2}}, {{3:64}})"
        return Call(
            (line,), (self.ftw.data, self.phase.data, -self.carrier.data + self.ahead.data, Value(self.run.data))
        )

    def work(self, costs: CpuCosts) -> Work:
        return Work.of(10, costs, statements=3)


@irdl_op_definition
class AimOp(_RamOp):
    """The next update plays the words from `first` to `last`, each for `ticks`."""

    name = "kernel.ram_aim"

    ftw = prop_def(ValueAttr)
    first = prop_def(IntAttr)
    last = prop_def(IntAttr)
    ticks = prop_def(ValueAttr)

    def call(self) -> Call:
        lines = (
            "set_cfr1(ram_destination=3, ram_enable=1)",
            "set_ftw({0:32})",
            "set_profile_ram({1:32}, {2:32}, {3:32}, 7)",
        )
        arguments = self.ftw.data, Value(self.first.data), Value(self.last.data), self.ticks.data
        return Call(tuple(f"{self.driver}.{line}" for line in lines), arguments)

    def work(self, costs: CpuCosts) -> Work:
        return Work.of(14, costs, statements=2)


@irdl_op_definition
class FallOp(_RamOp):
    """The next update leaves a held top for the words from `first` to `last`. The carrier runs on."""

    name = "kernel.ram_fall"

    first = prop_def(IntAttr)
    last = prop_def(IntAttr)
    ticks = prop_def(ValueAttr)

    def call(self) -> Call:
        line = f"{self.driver}.set_profile_ram({{0:32}}, {{1:32}}, {{2:32}}, 7)"
        return Call((line,), (Value(self.first.data), Value(self.last.data), self.ticks.data))

    def work(self, costs: CpuCosts) -> Work:
        return Work.of(6, costs)


@irdl_op_definition
class UpdateOp(_RamOp):
    name = "kernel.ram_update"

    def call(self) -> Call:
        return Call((f"self.update_{self.device.data}()",))

    def work(self, costs: CpuCosts) -> Work:
        return Work.of(2, costs, statements=4)


@irdl_op_definition
class LeaveOp(kernel.BusOp):
    """The next update, whoever sends it, returns the chip to its single tone."""

    name = "kernel.ram_leave"
    EVENTS: ClassVar[int] = 4

    @property
    def what(self) -> str:
        return "shaped pulse"

    @property
    def tail_mu(self) -> int:
        return AD9910_CFR1_MU

    def call(self) -> Call:
        return Call((f"{self.driver}.set_cfr1()",))


@irdl_op_definition
class ShapeOp(kernel.FixedOp):
    """It stands for a whole shaped pulse until it is placed. The second half of its words begins after `fall`."""

    name = "kernel.shape"
    NEEDS_GRID: ClassVar[bool] = True

    ftw = prop_def(ValueAttr)
    phase = prop_def(ValueAttr)
    carrier = prop_def(ValueAttr)
    first = prop_def(IntAttr)
    last = prop_def(IntAttr)
    ticks = prop_def(ValueAttr)
    duration = prop_def(ValueAttr)
    fall = prop_def(ValueAttr)
    free = opt_prop_def(ValueAttr)

    @property
    def what(self) -> str:
        return "shaped pulse"

    @property
    def middle(self) -> int:
        return int(self.first.data + self.last.data + 1) // 2

    def call(self) -> Call:
        raise NotImplementedError

    def joins(self, group: Sequence[kernel.FixedOp]) -> bool:
        return isinstance(group[0], ShapeOp)

    def place(self, group: Sequence[Self], sweep: SweepRegion) -> Placement:
        """Pulses that begin together share their updates."""
        require_grid(self, "starts a shaped pulse", sweep)
        due, run_mu = self.at.data, _UPDATE_MU + _AIM_MU * len(group)
        lead_mu = run_mu + _CUE_MU * len(group)
        held = [shape for shape in group if sweep.not_negative(shape.fall.data - NO_FALL - 1)]
        ops: list[kernel.KernelOp] = [self.companion(UpdateOp, due - run_mu), self.companion(UpdateOp, due)]
        end = due + _UPDATE_MU
        for shape in group:
            if shape in held:
                ops.append(shape.companion(FallOp, end, first=shape.middle, last=shape.last, ticks=shape.ticks))
            else:
                ops.append(shape.companion(LeaveOp, end, card=self.card, span=self.span))
            end += AD9910_UPDATE_MU if shape in held else AD9910_CFR1_MU
        if held:
            _require_one_fall(group, held, sweep)
            ops.append(held[0].companion(UpdateOp, due + held[0].fall.data))
            end = due + held[0].fall.data + _UPDATE_MU
        for shape in held:
            ops.append(shape.companion(LeaveOp, end, card=self.card, span=self.span))
            end += AD9910_CFR1_MU
        for place, shape in enumerate(group):
            if shape.free and (due - shape.free.data).minimum < lead_mu:
                lost = f"'{shape.label.data}' would not be off while its shaped pulse is made ready"
                raise needs_gap(lost, "SPI bus", due - shape.free.data, lead_mu, shape.origin.data, sweep)
            ahead_mu = lead_mu - _CUE_MU * place
            phase = {"phase": shape.phase, "carrier": shape.carrier, "ahead": ahead_mu, "run": run_mu}
            words = {"first": shape.first, "last": shape.middle - 1 if shape in held else shape.last}
            ops += [
                shape.companion(CueOp, due - ahead_mu, ftw=shape.ftw, **phase),
                shape.companion(AimOp, due - _AIM_MU * (place + 1), ftw=shape.ftw, ticks=shape.ticks, **words),
            ]
            end = sweep.later(end, due + shape.duration.data)
        return Placement(due - lead_mu, end, ops)


def _require_one_fall(group: Sequence[ShapeOp], held: Sequence[ShapeOp], sweep: SweepRegion) -> None:
    """The update that begins a falling edge reaches every chip of the card."""
    for shape in group:
        if shape in held:
            is_safe = sweep.is_zero(shape.fall.data - held[0].fall.data)
        else:
            is_safe = sweep.not_negative(held[0].fall.data - shape.duration.data)
        if not is_safe:
            raise InputError(
                f"the flat top of '{held[0].label.data}' and the shaped pulse of '{shape.label.data}' share an Urukul, "
                f"so one's falling edge would disturb the other{sweep.describe(())}",
                "Make them flat tops of one `duration` and `rise`, or play them on different cards.",
                shape.origin.data,
            )


OPS = LoadOp, CueOp, AimOp, FallOp, UpdateOp, LeaveOp, ShapeOp


class _Pulse(NamedTuple):
    envelope: Envelope
    duration: Value
    size: Value

    @staticmethod
    def of(op: pulse.PlayOp, box: Box) -> "_Pulse":
        amplitude, duration = op.amplitude.data.within(box), op.duration.data.within(box).rounded()
        return _Pulse(op.envelope.data.within(box), duration, -amplitude if amplitude.maximum <= 0 else amplitude)

    def stored(self) -> "_Pulse":
        """Flat tops that differ only in how long they are held share their words."""
        return self._replace(duration=over_sweep(Staircase.stored_ns, self.envelope, self.duration))

    @property
    def shape(self) -> tuple[int, ...]:
        """It is the longest of its values' shapes, and so goes on with the turns that they follow."""
        values = self.duration, self.size, *(value for _, value in self.envelope.parameters)
        return max((value.shape for value in values), key=len)


@dataclass(frozen=True)
class _Region:
    """A pulse has `words` of the RAM from `address`. Its samples begin at `entry` of the table."""

    address: int
    words: int
    entry: Value
    ticks: Value
    error: float
    """No step of a pulse of amplitude 1 is further than this from the shape."""
    origin: Location


class Ram(ShapeMemory):
    def __init__(self, bound: BoundChannel, plays: Sequence[pulse.PlayOp], box: Box, costs: CpuCosts) -> None:
        self._bound, self._box, self._table = bound, box, list[int]()
        self._page_mu = rules.whole_cycles_mu(
            max(_PAGE_MU, _page_work(costs).cpu_ns + rules.TABLE_STATEMENTS * costs.statement)
        )
        self._sampled: dict[tuple[object, ...], tuple[int, float]] = {}
        self._regions: dict[_Pulse, _Region] = {}
        for op in plays:
            for turns in np.ndindex(_Pulse.of(op, box).shape[len(box) :]):
                shaped = _Pulse.of(op, (*box, *(range(turn, turn + 1) for turn in turns))).stored()
                if shaped not in self._regions:
                    self._regions[shaped] = self._new_region(shaped, op.origin.data)

    def _new_region(self, shaped: _Pulse, origin: Location) -> _Region:
        envelope, duration, _ = shaped
        if duration.maximum > MAX_SHAPE_NS and isinstance(envelope.shape, FlatTop):
            most = format_ns((MAX_SHAPE_NS - RAM_STAIRS.least_held_ns) // 2000 * 1000)
            raise InputError("this pulse's edges are too long", f"Keep `rise` within {most}, or use a `ramp`.", origin)
        if duration.maximum > MAX_SHAPE_NS:
            cause = f"a shaped pulse lasts {format_ns(duration.maximum)}; the limit is {format_ns(MAX_SHAPE_NS)}"
            raise InputError(cause, "Shorten it, or use a `ramp`.", origin)
        steps = over_sweep(Staircase.words, envelope, duration)
        words = max(1, ceil(steps.maximum / _PAGE_WORDS)) * _PAGE_WORDS
        address = sum(region.words for region in self._regions.values())
        if address + words > RAM_WORDS:
            raise self._bound.lacks(
                f"has {RAM_WORDS} words of RAM, and its shaped pulses up to this one need {address + words}",
                f"Use fewer shapes, lengths and amplitudes in a shot: each pulse that differs in one of these takes a "
                f"word for every {RAM_STAIRS.tick_ns} ns, and at most {RAM_STAIRS.most_steps}.",
                origin,
            )
        refuse_lost_edges(envelope, duration, origin)
        errors = [0.0]

        def entry_at(stairs: Staircase) -> int:
            key = envelope.shape, words, stairs.length_ns, *stairs.parameters.items()
            if key not in self._sampled:
                self._sampled[key] = len(self._table), self._add_steps(stairs, words, origin)
            errors.append(self._sampled[key][1])
            return self._sampled[key][0]

        entry = over_sweep(entry_at, envelope, duration)
        return _Region(address, words, entry, over_sweep(Staircase.ticks, envelope, duration), max(errors), origin)

    def _add_steps(self, stairs: Staircase, words: int, origin: Location) -> float:
        """Return the largest difference from the shape."""
        if len(self._table) + words > _MOST_TABLE_WORDS:
            cause = (
                f"over the sweep, the shapes of '{self._bound.channel.name}' need more than {_MOST_TABLE_WORDS:,} words"
            )
            raise InputError(cause, "Use fewer points on the axes that change a shape or its length.", origin)
        padded, error = stairs.means(words)
        sizes = np.rint(np.abs(padded) * 2**_SAMPLE_BITS).astype(np.int64)
        self._table += (
            sizes << 16 | np.rint(np.angle(padded) / (2 * np.pi) * 2**16).astype(np.int64) & 0xFFFF
        ).tolist()
        return error

    def loads(self, swept: bool, at: Value, sweep: SweepRegion) -> list[LoadOp]:
        ops = []
        for shaped, region in self._regions.items():
            if swept != (region.entry.is_constant and shaped.size.is_constant):
                scale = rules.rounded_if_constant(shaped.size.within(sweep.box) * (ASF_FULL_SCALE << _SCALE_BITS))
                for page in range(0, region.words, _PAGE_WORDS):
                    source = {"address": region.address + page, "entry": region.entry.within(sweep.box) + page}
                    ops.append(self._bound.op(LoadOp, at, region.origin, span=self._page_mu, scale=scale, **source))
        return ops

    def play(self, op: pulse.PlayOp, ftw: Value, turns: Value, at: Value, free: Value | None, box: Box) -> ShapeOp:
        shaped = _Pulse.of(op, (*self._box, *box[len(self._box) :]))
        if len(shaped.shape) > len(self._box):
            raise TurnsDiffer(len(shaped.shape) - 1, range(1, shaped.shape[-1]))
        region, fall = self._regions[shaped.stored()], over_sweep(Staircase.fall_ns, shaped.envelope, shaped.duration)
        carrier = {"ftw": ftw, "phase": rules.phase_word(turns), "carrier": Value(-self._bound.channel.latency_ns)}
        words = {"first": region.address, "last": region.address + region.words - 1}
        times = {"ticks": region.ticks.within(box), "duration": shaped.duration.within(box), "free": free}
        times["fall"] = fall.within(box)
        return self._bound.op(ShapeOp, at, op.origin.data, span=AD9910_CFR1_MU, **carrier, **words, **times)

    @property
    def tables(self) -> dict[str, Sequence[int]]:
        return {f"{self._bound.driver}_shapes": self._table}

    def methods(self) -> Iterator[str]:
        name, dds, fraction_bits = self._bound.driver, f"self.{self._bound.driver}", _SAMPLE_BITS + _SCALE_BITS
        yield f'''\
@kernel
def update_{name}(self):
    due = now_mu()
    delay_mu(int64({dds}.sync_data.io_update_delay))
    self.{self._bound.card}.io_update.pulse_mu(8)
    at_mu(due + {_UPDATE_MU})

@kernel
def load_{name}(self, address: TInt32, entry: TInt32, scale: TInt64):
    """The chip fills a profile's words from its last address down."""
    page = [0] * {_PAGE_WORDS}
    for step in range({_PAGE_WORDS}):
        sample = {dds}_shapes[entry + step]
        size = int32(((sample >> 16) * max(scale, -scale) + int64({1 << fraction_bits - 1})) >> {fraction_bits})
        page[{_PAGE_WORDS - 1} - step] = int32(sample) << 16 | min(size, {ASF_FULL_SCALE}) << 2
    at_mu(now_mu() & -8)
    {dds}.set_profile_ram(address, address + {_PAGE_WORDS - 1}, 1, 7)
    self.update_{name}()
    {dds}.write_ram(page)

@kernel
def cue_{name}(self, ftw: TInt32, phase: TInt64, elapsed: TInt64, run: TInt64):
    """Choose the tuning word that gathers, in `run`, the phase that the carrier has after `elapsed`."""
    turns = (phase + {dds}_shift + ((ftw * elapsed) << 16)) & int64({(1 << rules.PHASE_BITS) - 1})
    {dds}.set_cfr1(phase_autoclear=1)
    {dds}.write64(0x15, 0, int32((turns + (run << 15)) // (run << 16)))
'''

    def notes(self) -> Iterator[str]:
        for (envelope, _, size), region in self._regions.items():
            shortest, longest = (
                format_ns(n * RAM_STAIRS.tick_ns) for n in (region.ticks.minimum, region.ticks.maximum)
            )
            step = shortest if shortest == longest else f"{shortest} to {longest}"
            error = region.error * float(max(size.maximum, -size.minimum)) + 0.5 / ASF_FULL_SCALE
            note = (
                f"{region.origin}: '{self._bound.channel.name}' plays `{envelope.kind}` from its RAM in steps of "
                f"{step} and of 1/{ASF_FULL_SCALE} of full scale, which differ from the shape by up to {error:.2g}"
            )
            if not (region.entry.is_constant and size.is_constant):
                load = format_ns(region.words // _PAGE_WORDS * self._page_mu)
                note += f"; it changes over the sweep, so it is loaded before every shot, which takes {load}"
            yield note
