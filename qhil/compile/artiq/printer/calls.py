"""The statements that each kernel op becomes, and the helper methods that they call."""

from collections.abc import Iterator
from typing import NamedTuple

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.binding import BoundChannel
from qhil.model.quantities.values import Value
from qhil.targets.artiq import rules
from qhil.targets.artiq.devices import Dds

_POW_SHIFT = rules.PHASE_BITS - 16
_FTW_SHIFT = rules.PHASE_BITS - 32


class Call(NamedTuple):
    """`lines` are format strings over `arguments`, and hold no text of the user's. Some need no cursor."""

    lines: tuple[str, ...]
    arguments: tuple[Value, ...] = ()
    is_timed: bool = True


def call_of(op: kernel.KernelOp) -> Call:
    """For any op but an `if` or a loop."""
    if isinstance(op, kernel.StoreOp):
        return Call(("words[word + {0:32}] = 0",), (Value(op.word.data),), is_timed=False)
    if isinstance(op, kernel.BurstOp):
        return Call((f"self.core_dma.playback_handle(burst_{op.index.data})",))
    if isinstance(op, kernel.ReadOp):
        read = _read(op)
        if op.guarded:
            return read._replace(lines=("if words[word + {0:32}] != MISSING:", *(f"    {line}" for line in read.lines)))
        return read
    assert isinstance(op, kernel.DeviceOp)
    return _output(op, op.device.data)


def _output(op: kernel.DeviceOp, name: str) -> Call:
    device = f"self.{name}"
    match op:
        case kernel.TtlOp():
            return Call((f"{device}.{'on' if op.is_high else 'off'}()",))
        case kernel.GateOp() if op.counter.data:
            opens = bool(op.level.data)
            return Call((f"{device}.set_config({opens}, False, {not opens}, {opens})",))
        case kernel.GateOp():
            return Call((f"{device}._set_sensitivity({op.level.data})",))
        case kernel.RetuneOp():
            method = f"self.{'restart' if op.clear.data else 'retune'}_{name}"
            arguments = op.ftw.data, op.asf.data, op.phase.data, op.carrier.data
            return Call((method + "({0:32}, {1:32}, {2:64}, start + {3})",), arguments)
        case kernel.SetFrequencyOp() if op.asf:
            return Call((device + ".set_mu({0:32}, 0, {1:32}, PHASE_MODE_CONTINUOUS)",), (op.ftw.data, op.asf.data))
        case kernel.SetFrequencyOp():
            return Call((device + ".set_mu({0:64}, 0)",), (op.ftw.data,))
        case kernel.ShiftOp():
            return Call((device + "_shift += {0:64}",), (op.by.data,), is_timed=False)
        case kernel.AttenuateOp() if op.code:
            return Call((device + ".set_att_mu({0:32})",), (op.code.data,))
        case kernel.AttenuateOp():
            return Call((f"{device}.set_att_mu({device}_found_att)",))
        case kernel.SwitchOp():
            return Call((f"self.switch_{op.card.data}" + "({0:32}, {1:32})",), (Value(op.on.data), Value(op.off.data)))
        case kernel.DacWriteOp() if op.kept:
            code = f"min({device}_found_{op.index.data} + {{1:32}}, {rules.DAC_TOP_CODE})"
            return Call((f"{device}.write_dac_mu({{0:32}}, {code})",), (Value(op.index.data), op.code.data))
        case kernel.DacWriteOp():
            clipped = op.code.data.maximum > rules.DAC_TOP_CODE
            code = f"min({{1:32}}, {rules.DAC_TOP_CODE})" if clipped else "{1:32}"
            return Call((f"{device}.write_dac_mu({{0:32}}, {code})",), (Value(op.index.data), op.code.data))
        case kernel.DacLoadOp():
            return Call((f"{device}.load()",))
        case kernel.ConvertOp():
            transfers = [f"{device}.bus_adc.write(0)"] * rules.adc_transfers(kernel.integers(op.inputs))
            pulse = f"{device}.cnv.pulse_mu({rules.ADC_PULSE_MU})"
            return Call((pulse, f"delay_mu({rules.ADC_CONVERSION_MU})", *transfers))
    raise AssertionError(op)


def _read(op: kernel.ReadOp) -> Call:
    device, word = f"self.{op.device.data}", Value(op.word.data)
    match op:
        case kernel.ReadEdgesOp() if op.stamps.data:
            stamps = Value(op.stamp_word.data), Value(op.stamps.data), op.gate.data
            reading = f"self.stamp_{op.device.data}" + "(words, word + {1:32}, {2:32}, {3:64})"
            return Call(("words[word + {0:32}] = " + reading,), (word, *stamps))
        case kernel.ReadEdgesOp():
            return Call((f"words[word + {{0:32}}] = {device}.count(now_mu())",), (word,))
        case kernel.ReadSamplesOp():
            inputs, lines = kernel.integers(op.inputs), []
            for upper in range(7, 7 - 2 * rules.adc_transfers(inputs), -2):
                lines.append(f"pair = {device}.bus_adc.read()")
                for pin, half in ((upper, "pair >> 16"), (upper - 1, "pair << 16 >> 16")):
                    lines += [f"words[word + {{{n}:32}}] = {half}" for n, each in enumerate(inputs) if each == pin]
            return Call(tuple(lines), tuple(map(Value, kernel.integers(op.words))), is_timed=False)
    return Call((f"words[word + {{0:32}}] = {device}.fetch_count()",), (word,), is_timed=False)


def phase_state(line: BoundChannel) -> Iterator[str]:
    """The attributes with which the kernel follows an AD9910's phase."""
    yield f"self.{line.driver}_ftw = int32(0)"
    yield f"self.{line.driver}_lag = int64(0)"
    yield f"self.{line.driver}_shift = int64(0)"


def tuning_methods(line: BoundChannel) -> str:
    assert isinstance(line.device, Dds)
    name, device, clock = line.driver, f"self.{line.driver}", line.device.sysclk_hz / 10**9

    def gathered(ftw: str, update_mu: int) -> str:
        """Statements for the phase that a tuning word gathers from the carrier's beginning to IO_UPDATE."""
        elapsed = f"elapsed = (now_mu() & -8) + {update_mu} - carrier"
        if clock == 1:
            return f"{elapsed}\n    {device}_lag += ({ftw} * elapsed) << {_FTW_SHIFT}"
        over, under = f"int64({clock.numerator})", f"int64({clock.denominator})"
        turns = f"{ftw} * cycles + {ftw} * (elapsed * {over} - cycles * {under}) // {under}"
        return f"{elapsed}\n    cycles = elapsed * {over} // {under}\n    {device}_lag += ({turns}) << {_FTW_SHIFT}"

    offset = f"int32((phase + {device}_shift + {device}_lag + int64({1 << _POW_SHIFT - 1})) >> {_POW_SHIFT}) & 0xFFFF"
    parameters = "self, ftw: TInt32, asf: TInt32, phase: TInt64, carrier: TInt64"
    return f'''\
@kernel
def restart_{name}({parameters}):
    """Clear the accumulator. `phase`, in 2**-{rules.PHASE_BITS} turn, is that of the tone at `carrier`."""
    {device}_lag = int64(0)
    {gathered("ftw", rules.AD9910_CFR1_MU + rules.AD9910_UPDATE_MU)}
    {device}_ftw = ftw
    {device}.set_mu(ftw, {offset}, asf, PHASE_MODE_ABSOLUTE)

@kernel
def retune_{name}({parameters}):
    """The accumulator runs on, and the phase word makes up for how far it lags the new carrier."""
    {gathered(f"(ftw - {device}_ftw)", rules.AD9910_UPDATE_MU)}
    {device}_ftw = ftw
    {device}.set_mu(ftw, {offset}, asf, PHASE_MODE_CONTINUOUS)
'''


def switch_method(line: BoundChannel) -> str:
    assert isinstance(line.device, Dds)
    card = f"self.{line.card}"
    pad = f"delay_mu({card}_pad_mu)\n    " if line.device.card.revision is None else ""
    return f"""\
@kernel
def switch_{line.card}(self, on: TInt32, off: TInt32):
    {pad}{card}.cfg_switches((int32({card}.cfg_reg) & 15 & ~off) | on)
"""


def stamp_method(line: BoundChannel) -> str:
    return f'''\
@kernel
def stamp_{line.driver}(self, words: TList(TInt32), first: TInt32, room: TInt32, gate_mu: TInt64) -> TInt32:
    """Count the edges of the gate that closes at the cursor, and keep the times of the first few."""
    edges = 0
    arrival = self.{line.driver}.timestamp_mu(now_mu())
    while arrival >= 0:
        if edges < room:
            words[first + edges] = int32(arrival - now_mu() + gate_mu)
        edges += 1
        arrival = self.{line.driver}.timestamp_mu(now_mu())
    return edges
'''
