"""Compiles for a Sampler: the samples due at one instant share a conversion, whose codes wait in the bus's FIFO."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import ClassVar, Self

from xdsl.dialects.builtin import ArrayAttr, IntAttr
from xdsl.irdl import irdl_op_definition, prop_def

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import REGAIN_SLACK, CompiledCard, SamplingChannel, Startup
from qhil.compile.artiq.dialect import Call, Placement, Reading, Work, integers
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.model.quantities.values import Value
from qhil.support.errors import Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.sampler import CONVERSION_MU, FULL_SCALE, PULSE_MU, SamplerAdc, transfers_for
from qhil.targets.artiq.costs import CpuCosts


@irdl_op_definition
class ReadSamplesOp(kernel.ReadOp):
    name = "kernel.read_samples"

    inputs = prop_def(ArrayAttr[IntAttr])
    words = prop_def(ArrayAttr[IntAttr])

    @property
    def reading(self) -> Reading:
        return Reading(transfers_for(integers(self.inputs)), statements_each=3)

    def call(self) -> Call:
        inputs, lines = integers(self.inputs), []
        for upper in range(7, 7 - 2 * transfers_for(inputs), -2):
            lines.append(f"pair = {self.driver}.bus_adc.read()")
            for pin, half in ((upper, "pair >> 16"), (upper - 1, "pair << 16 >> 16")):
                lines += [f"words[word + {{{n}:32}}] = {half}" for n, each in enumerate(inputs) if each == pin]
        return Call(tuple(lines), tuple(map(Value, integers(self.words))), is_timed=False)


@irdl_op_definition
class ConvertOp(kernel.FixedOp):
    """It starts a conversion, and shifts out enough of it for the `inputs`, whose results go to `words`."""

    name = "kernel.convert"
    STARTS_EARLY: ClassVar[bool] = False

    inputs = prop_def(ArrayAttr[IntAttr])
    words = prop_def(ArrayAttr[IntAttr])

    @property
    def what(self) -> str:
        return "conversion"

    @property
    def tail_mu(self) -> int:
        """A read always follows."""
        return 0

    @property
    def transfers(self) -> int:
        return transfers_for(integers(self.inputs))

    def call(self) -> Call:
        transfers = [f"{self.driver}.bus_adc.write(0)"] * self.transfers
        return Call((f"{self.driver}.cnv.pulse_mu({PULSE_MU})", f"delay_mu({CONVERSION_MU})", *transfers))

    def work(self, costs: CpuCosts) -> Work:
        events = 2 + self.transfers
        return Work.of(events, costs, statements=events)

    def joins(self, group: Sequence[kernel.FixedOp]) -> bool:
        return all(self.label != other.label for other in group)

    def place(self, group: Sequence[Self], sweep: SweepRegion) -> Placement:
        due, inputs = self.at.data, tuple(convert.inputs.data[0].data for convert in group)
        words = tuple(convert.words.data[0].data for convert in group)
        end = due + PULSE_MU + CONVERSION_MU + transfers_for(inputs) * self.span.data
        convert = self.companion(ConvertOp, due, card=self.card, span=self.span, inputs=inputs, words=words)
        read = self.companion(ReadSamplesOp, end, word=words[0], inputs=inputs, words=words)
        return Placement(due, end, [convert, read])

    def reads_due(self, unread: Sequence[kernel.ReadOp]) -> Sequence[kernel.ReadOp]:
        totals = accumulate([self.transfers, *(read.reading.reads for read in reversed(unread))])
        fitting = sum(total <= rules.SPI_INPUT_DEPTH for total in totals) - 1
        return unread[: len(unread) - fitting]


class SamplerChannel(SamplingChannel):
    device: SamplerAdc

    prefix = "sampler"
    full_scale = FULL_SCALE

    def sample(self, at: Value, word: int, origin: Location) -> list[kernel.KernelOp]:
        adc = self.device
        return [self.op(ConvertOp, at, origin, span=adc.transfer_mu, inputs=(adc.index,), words=(word,))]

    @classmethod
    def take_over_card(cls, on_card: Sequence[Self], startup: Startup) -> Iterator[str]:
        card = f"self.{on_card[0].card}"
        yield '"""Set the gain of the inputs in use to 1, and keep the others."""'
        yield f"{card}.cnv.off()  # a fault can leave it high, and the next conversion would be lost"
        yield from (f"{card}.init()  # configures its SPI buses and nothing else", f"{card}.get_gains_mu()")
        for bound in on_card:
            yield from (REGAIN_SLACK, f"{card}.set_gain_mu({bound.device.index}, 0)")


CARD = CompiledCard(SamplerAdc, SamplerChannel, [ConvertOp, ReadSamplesOp])
