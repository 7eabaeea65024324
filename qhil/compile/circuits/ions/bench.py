"""What a bench's `circuits:` section says of its ions, and what its crate needs to play on their channels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from qhil.compile.circuits.ions.calibration import read_calibration
from qhil.model import steps
from qhil.model.quantities.units import FREQUENCY
from qhil.model.quantities.values import Value
from qhil.model.resolve.circuit import CircuitRequest
from qhil.model.spec import bench, sequence
from qhil.model.spec.files import display_name
from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError
from qhil.targets.artiq.crate_rules import CrateRules


@dataclass(frozen=True)
class Ion:
    """The scheduler copies these steps. Only those of `reset` have their duration."""

    tones: tuple[steps.Pulse, ...]
    reset: tuple[steps.Pulse, ...]
    detect: tuple[steps.Pulse, ...]
    counter: steps.Count
    threshold: Value


class SwitchingLead(NamedTuple):
    """A channel is switched this long before a pulse's start and its end. A shutter's two times differ."""

    on_ns: int
    off_ns: int


class IonBench:
    def __init__(self, request: CircuitRequest, gates: bench.IonGates) -> None:
        self._request = request
        self.location = gates.location
        self.has_virtual_z = request.files.has_virtual_z
        self.describe_point = request.scope.describe_point
        self.prepare = request.resolver.block(gates.prepare, {})
        self.raman_hz = float(
            request.scope.constant("raman_reference", gates.raman_reference, self.location, FREQUENCY)
        )
        self.ions = [self._ion(qubit) for qubit in gates.qubits]
        calibration = read_calibration(*self._file(gates.qubit_toml, gates), *self._file(gates.gate_toml, gates))
        if not 0 < len(self.ions) <= len(calibration.carriers):
            cause = f"`qubits` lists {len(self.ions)} ions, and the gate file has beams for {len(calibration.carriers)}"
            raise InputError(cause, "List at least one, and give each an entry in `beams1`.", self.location)
        self.calibration = replace(calibration, carriers=calibration.carriers[: len(self.ions)])
        self.shared: set[str] = set()
        """These beams reset or detect several ions at once."""
        self._find_devices()

    def _file(self, name: str, gates: bench.IonGates) -> tuple[str, str]:
        path = self._request.bench_folder / Path(name).expanduser()
        return self._request.files.read(path, gates.where(name)), display_name(path)

    def _ion(self, qubit: bench.IonQubit) -> Ion:
        resolver, location = self._request.resolver, qubit.location

        def light(channels: tuple[str, ...]) -> tuple[steps.Pulse, ...]:
            return resolver.pulses(sequence.Pulse(channel=channels, duration="0"), location)

        gate = sequence.Count.model_validate({"channel": qubit.counter, "duration": "0", "as": "measure"})
        counter = resolver.block([sequence.Step.model_validate({"count": gate})], {})[0]
        assert isinstance(counter, steps.Count)
        threshold = Value(self._request.scope.count("threshold", qubit.threshold, location, 1))
        reset = resolver.pulses(qubit.reset, location)
        return Ion(light(qubit.tones), reset, light(qubit.detect), replace(counter, location=location), threshold)

    def _find_devices(self) -> None:
        wiring = self._request.wiring
        owners: dict[str, int] = {}
        private = {tone.channel for ion in self.ions for tone in ion.tones} | {ion.counter.channel for ion in self.ions}
        for number, ion in enumerate(self.ions):
            own: list[steps.Pulse | steps.Count] = [*ion.tones, *ion.reset, *ion.detect, ion.counter]
            for step in own:
                if owners.setdefault(step.channel, number) == number:
                    continue
                if step.channel in private:
                    cause = f"ions {owners[step.channel]} and {number} share the channel '{step.channel}'"
                    raise InputError(cause, "Give each its own `tones` and `counter`.", step.location)
                self.shared.add(step.channel)
        channels = [wiring.channels[name] for name in owners]
        core = wiring.of_kind(CoreDevice).get(channels[0].instrument)
        if core is None or any(channel.instrument != core.name for channel in channels):
            raise InputError("the ions' channels must all be on one ARTIQ crate", "Rewire them.", self.location)
        self.crate = CrateRules(core, channels)
        slower_ns = self.crate.extra_settle_ns
        self.leads = {
            each.name: SwitchingLead(each.latency_ns + each.opening_lag_ns, each.latency_ns + each.closing_lag_ns)
            for each in channels
        }
        self.tone_skew_ns = 2 * max((self.leads[name].on_ns for name in self.crate.buses), default=0) + slower_ns
        """This is `skew_ns` among the DDS channels alone, so that a slow shutter does not slow every gate."""
        self.skew_ns = max(map(max, self.leads.values())) + max(each.latency_ns for each in channels) + slower_ns
        """The channels' latencies, and a DDS with a slow clock, can move one event against another by this much."""
