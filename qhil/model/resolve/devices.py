"""From a bench's `simulate:` section to the numbers that the device models take."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Literal

from qhil.model import simulated
from qhil.model.limits import MAX_SIMULATED_QUBITS
from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import ANGLE, FREQUENCY, NUMBER, TIME, Dimension
from qhil.model.resolve.qubit_pairs import qubit_pair
from qhil.model.spec import bench
from qhil.model.spec.schema import Model
from qhil.model.wiring import Channel
from qhil.support.errors import InputError, Location, suggest


def resolve_simulated(
    devices: Mapping[str, bench.Device], channels: Mapping[str, Channel], scope: Scope
) -> dict[str, simulated.SimulatedDevice]:
    return {str(name): _device(device, _Fields(device, channels, scope)) for name, device in devices.items()}


class _Fields:
    def __init__(self, model: Model, channels: Mapping[str, Channel], scope: Scope) -> None:
        self.model = model
        self.channels = channels
        self.scope = scope

    def number(self, key: str, dimension: Dimension) -> float:
        return float(self.scope.constant(key, getattr(self.model, key), self.model.location, dimension))

    def size(self, key: str, dimension: Dimension, may_be_zero: bool = True) -> float:
        """A number that is not negative. One that is left out is infinite."""
        text = getattr(self.model, key)
        number = math.inf if text is None else self.number(key, dimension)
        if number < 0 or (number == 0 and not may_be_zero):
            wanted = "0 or more" if may_be_zero else "above 0"
            raise InputError(f"`{key}: {text}` must be {wanted}", "Correct it.", self.model.where(text))
        return number

    def of(self, part: Model) -> _Fields:
        return _Fields(part, self.channels, self.scope)

    def channel(self, name: str, *sides: Literal["output", "input"]) -> str:
        if name not in self.channels:
            raise InputError(f"unknown channel '{name}'", suggest(name, self.channels), self.model.where(name))
        for side in sides:
            if getattr(self.channels[name], side) is None:
                raise InputError(f"the channel '{name}' has no `{side}`", "Name one that has.", self.model.where(name))
        return str(name)


def _device(device: bench.Device, fields: _Fields) -> simulated.SimulatedDevice:
    match device:
        case bench.Transmon():
            return _transmon(device, fields)
        case bench.Ion():
            return simulated.Ion(
                device.location,
                drive=device.drive and fields.channel(device.drive, "output"),
                reset=device.reset and fields.channel(device.reset, "output"),
                detect=fields.channel(device.detect, "output"),
                counter=fields.channel(device.counter, "input"),
                frequency_hz=fields.size("frequency", FREQUENCY),
                rabi_rate_hz=fields.size("rabi_rate", FREQUENCY),
                bright_hz=fields.size("bright", FREQUENCY),
                dark_hz=fields.size("dark", FREQUENCY),
            )
        case bench.IonChain():
            return _ion_chain(device, fields)
        case bench.CoupledTransmons():
            return _coupled_transmons(device, fields)
        case bench.Cable():
            return simulated.Cable(
                device.location,
                source=fields.channel(device.from_, "output"),
                target=fields.channel(device.to, "input"),
                delay_ns=fields.scope.constant_ns("delay", device.delay, device.location),
                gain=fields.number("gain", NUMBER),
                phase_turns=fields.number("phase", ANGLE),
                noise=fields.size("noise", NUMBER),
            )


def _transmon(device: bench.Transmon, fields: _Fields) -> simulated.Transmon:
    t1_s, t2_s = fields.size("t1", TIME, may_be_zero=False), fields.size("t2", TIME, may_be_zero=False)
    if device.t2 is not None and t2_s > 2 * t1_s:
        raise InputError("`t2` cannot be more than twice `t1`", "Lower `t2`, or raise `t1`.", device.where(device.t2))
    if (device.readout is None) != (device.resonator is None):
        raise InputError("`readout` and `resonator` go together", "Give both, or neither.", device.location)
    resonator = None
    if device.resonator is not None:
        inner = _Fields(device.resonator, fields.channels, fields.scope)
        resonator = simulated.Resonator(
            frequency_hz=inner.size("frequency", FREQUENCY),
            linewidth_hz=inner.size("linewidth", FREQUENCY, may_be_zero=False),
            shift_hz=inner.number("shift", FREQUENCY),
            noise=inner.size("noise", NUMBER),
        )
    return simulated.Transmon(
        device.location,
        drive=device.drive and fields.channel(device.drive, "output"),
        readout=device.readout and fields.channel(device.readout, "output", "input"),
        frequency_hz=fields.size("frequency", FREQUENCY),
        rabi_rate_hz=fields.size("rabi_rate", FREQUENCY),
        t1_s=t1_s,
        t2_s=t2_s,
        resonator=resonator,
    )


def _check_size(key: str, qubits: int, location: Location) -> None:
    if not 1 <= qubits <= MAX_SIMULATED_QUBITS:
        raise InputError(f"`{key}` lists {qubits}", f"This model takes 1 to {MAX_SIMULATED_QUBITS}.", location)


def _ion_chain(chain: bench.IonChain, fields: _Fields) -> simulated.IonChain:
    _check_size("ions", len(chain.ions), chain.location)
    ions = (
        simulated.ChainedIon(
            tones=tuple(fields.channel(tone, "output") for tone in ion.tones),
            reset=fields.channel(ion.reset, "output"),
            detect=fields.channel(ion.detect, "output"),
            counter=fields.channel(ion.counter, "input"),
            frequency_hz=fields.of(ion).size("frequency", FREQUENCY),
            rabi_rate_hz=fields.of(ion).size("rabi_rate", FREQUENCY),
        )
        for ion in chain.ions
    )
    pairs = (
        simulated.IonPair(
            qubit_pair("ions", pair.ions, len(chain.ions), pair.location, fields.scope),
            detuning_hz=fields.of(pair).size("detuning", FREQUENCY),
            rate_hz=fields.of(pair).size("rate", FREQUENCY, may_be_zero=False),
        )
        for pair in chain.pairs
    )
    return simulated.IonChain(
        chain.location,
        cool=fields.channel(chain.cool, "output"),
        ions=tuple(ions),
        ms_frequency_hz=fields.size("ms_frequency", FREQUENCY),
        pairs=tuple(pairs),
        bright_hz=fields.size("bright", FREQUENCY),
        dark_hz=fields.size("dark", FREQUENCY),
        t2_s=fields.size("t2", TIME, may_be_zero=False),
    )


def _coupled_transmons(chip: bench.CoupledTransmons, fields: _Fields) -> simulated.CoupledTransmons:
    _check_size("qubits", len(chip.qubits), chip.location)
    couplings = (
        simulated.FluxCoupling(
            qubit_pair("qubits", coupling.qubits, len(chip.qubits), coupling.location, fields.scope),
            flux=fields.channel(coupling.flux, "output"),
            amplitude=fields.of(coupling).size("amplitude", NUMBER, may_be_zero=False),
            detuning_hz=fields.of(coupling).size("detuning", FREQUENCY),
            rate_hz=fields.of(coupling).size("rate", FREQUENCY),
        )
        for coupling in chip.couplings
    )
    qubits = tuple(_transmon(qubit, fields.of(qubit)) for qubit in chip.qubits)
    return simulated.CoupledTransmons(chip.location, qubits, tuple(couplings))
