"""Moves the ports that a run drives between their states, through the settings that the host writes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from qhil.devices.qblox.driver.controls import Controls
from qhil.model.bench_state import HOST_STEP_NS
from qhil.targets.qblox.hardware import MODULE_TYPES, ModuleType, Setting
from qhil.targets.qblox.states import PortState, PortStates

State = Callable[[PortStates], PortState]
_STEP_S = HOST_STEP_NS / 1e9


class DrivenPorts:
    def __init__(
        self, states: Sequence[PortStates], modules: Mapping[int, str], sleep: Callable[[float], None]
    ) -> None:
        self.states = states
        self.found: dict[tuple[int, str], float] = {}
        """This holds, by slot and name, the levels that are kept and the attenuators that the bench does not set."""
        self._modules = modules
        self._sleep = sleep

    @property
    def driven(self) -> list[PortStates]:
        return [port for port in self.states if port.is_driven]

    def kind(self, port: PortStates) -> ModuleType:
        return MODULE_TYPES[self._modules[port.connector.slot]]

    def read_found(self, controls: Controls) -> None:
        for port in self.driven:
            slot, attenuator = port.connector.slot, f"out{port.connector.numbers[0]}_att"
            names = [port.offset_setting] if port.offset_setting and port.idle.as_found else []
            has_attenuator = self.kind(port).attenuation_range_db and port.connector.direction == "out"
            names += [attenuator] if has_attenuator and attenuator not in port.idle.module_settings else []
            self.found |= {(slot, name): controls.modules[slot].parameters[name].get() for name in names}

    def take_others_off(self, controls: Controls, port: PortStates, state: State) -> None:
        """Leave a port to the sequencers that hold this state. Those that hold a marker are never disturbed."""
        own, spared = port.connector, list[int]()
        for other in (each for each in self.states if each.connector.slot == own.slot):
            if own.direction == other.connector.direction == "marker":
                spared += [holder.index for holder in other.standing.holders]
            elif other.connector.direction == "out" and set(own.numbers) & set(other.connector.numbers):
                spared += [holder.index for holder in state(other).holders]
        controls.disconnect(own, self.kind(port), spared)

    def move_levels(self, controls: Controls, state: State) -> None:
        """All levels move together, each from where it is read back and no faster than its slew."""
        ramps = [self._ramp(controls, port, state(port)) for port in self.driven if port.offset_setting]
        while ramps := [ramp for ramp in ramps if next(ramp, False)]:
            self._sleep(_STEP_S)

    def _ramp(self, controls: Controls, port: PortStates, rest: PortState) -> Iterator[bool]:
        """Yield before each step, as the step before it may have been just now."""
        slot, name = port.connector.slot, str(port.offset_setting)
        module = controls.modules[slot]
        target = float(rest.module_settings[name]) + (self.found[slot, name] if rest.as_found else 0.0)
        if port.slew_volts_per_s is not None and not controls.has(module, name, target):
            start = float(module.parameters[name].get())
            steps = math.ceil(abs(target - start) / (port.slew_volts_per_s * _STEP_S))
            for step in range(1, steps + 1):
                yield True
                controls.write(module, {name: target if step == steps else start + (target - start) * step / steps})
        controls.write(module, {name: target})

    def hold(self, controls: Controls, port: PortStates, state: State) -> None:
        """The LO and the attenuator come first, so that no tone is heard at an experiment's."""
        slot, rest, attenuator = port.connector.slot, state(port), f"out{port.connector.numbers[0]}_att"
        settings: dict[str, Setting] = {k: v for k, v in rest.module_settings.items() if k != port.offset_setting}
        if (slot, attenuator) in self.found and port.connector.direction == "out":
            settings[attenuator] = self.found[slot, attenuator]
        controls.write(controls.modules[slot], settings)
        for holder in rest.holders:
            if port.connector.direction == "marker":
                controls.silence(slot, holder.index, self.kind(port), int(holder.settings["marker_ovr_value"]))
            else:
                controls.hold(slot, holder.index, self.kind(port), holder.settings)
