"""From a bench's `simulate:` section to the listeners of one batch."""

from __future__ import annotations

import copy
import inspect
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from qhil.artefacts.trace import Events, Listener, Response, Source, Waves
from qhil.devices.physics.catalogue import model_class
from qhil.devices.physics.connections import AnswerError, Connections
from qhil.devices.physics.device_model import DeviceModel, overrides
from qhil.devices.physics.forecast import EdgeForecast
from qhil.devices.physics.history import History
from qhil.devices.physics.keys import Keys, channels_named, read_keys
from qhil.model.simulated import SimulatedDevice
from qhil.model.wiring import TRIGGER_INPUT, Wiring
from qhil.support.errors import InputError, located
from qhil.support.plugins import PluginError


def check_devices(simulated: Mapping[str, SimulatedDevice], imports_plugins: bool = True) -> None:
    """Raise `InputError` at the first mistake in a device's keys. A lab's model must be imported to tell."""
    for device in simulated.values():
        if imports_plugins or device.plugin is None:
            _groups_of_keys(device)


def channels_of(device: SimulatedDevice) -> tuple[list[str], list[str]]:
    """List the outputs that a device hears, and the inputs that it answers."""
    keys = _groups_of_keys(device)[-1]
    return channels_named(keys, "output"), channels_named(keys, "input")


def comparable_keys(simulated: Mapping[str, SimulatedDevice]) -> dict[str, object]:
    """Give each built-in's keys as numbers, however they are written. A lab's model is not imported for this."""
    return {
        name: device
        if device.plugin
        else {"model": device.model, **_groups_of_keys(device)[-1].model_dump(warnings=False)}
        for name, device in simulated.items()
    }


def build_devices(
    simulated: Mapping[str, SimulatedDevice],
    wiring: Wiring,
    sources: Sequence[Source],
    waves: Waves,
    seed: np.random.SeedSequence,
    history: History | None = None,
) -> list[Listener]:
    """Make fresh devices for one batch, leaving out those that no input listens to.

    Each draws from a stream of its own, picked by its name, so adding a device leaves the others' data as it was.
    """
    bench_keys = [group for device in simulated.values() for group in _groups_of_keys(device)]
    history = history or History()
    listeners: list[Listener] = []
    wired: dict[str, list[Listener]] = {}
    for name, device in simulated.items():
        stream = np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *name.encode()))
        own_seed, kept = int(stream.generate_state(1, np.uint64)[0]), history.kept.setdefault(name, {})
        connections = Connections(wiring, sources, waves, own_seed, bench_keys, history.elapsed_ns, kept)
        with _blamed(device):
            model = _fresh_copy(_groups_of_keys(device)[-1])
            assert isinstance(model, DeviceModel)
            listener = model.connect(connections)
        if listener is not None:
            is_compiled = device.plugin is None and overrides(type(model), "connect")
            listeners.append(listener if is_compiled else _BlamedListener(listener, device))
            for port in {str(wiring.channels[each].input) for each in channels_named(model, "input")}:
                wired.setdefault(port, []).append(listener)
    ports = (each.input.name for each in wiring.channels.values() if each.input)
    can_wait = TRIGGER_INPUT in ports or any(source.is_bidirectional for source in sources)
    return [*listeners, EdgeForecast(wired)] if can_wait else listeners


def _fresh_copy(original: Keys) -> Keys:
    """A list that the class's body makes would otherwise carry its state into the next batch, and the next run."""
    model = copy.deepcopy(original)
    for name in {name for kind in type(model).__mro__ for name in vars(kind)} - set(dir(DeviceModel)):
        value = inspect.getattr_static(model, name)
        if isinstance(value, list | dict | set | deque | np.ndarray) and name not in vars(model):
            setattr(model, name, copy.deepcopy(value))
    return model


def _groups_of_keys(device: SimulatedDevice) -> list[Keys]:
    if not device.read:
        kind = model_class(device)
        with _blamed(device):
            groups = read_keys(kind, device)
            if not overrides(kind, "connect") and not channels_named(groups[-1], "input"):
                raise AnswerError("is wired to no input", "Give it a key of type `Input`, and the key a channel.")
        device.read.extend(groups)
    return device.read


@contextmanager
def _blamed(device: SimulatedDevice) -> Iterator[None]:
    try:
        with located(device.location), device.plugin.blamed() if device.plugin else nullcontext():
            yield
    except AnswerError as error:
        kind = PluginError if device.plugin else InputError
        raise kind(f"the device model '{device.model}' {error.cause}", error.remedy, device.location) from None


@dataclass(frozen=True)
class _BlamedListener:
    listener: Listener
    device: SimulatedDevice

    def respond(self, events: Events, response: Response) -> None:
        with _blamed(self.device):
            self.listener.respond(events, response)
