"""The base class of every device model, whether it is built in or a lab's own."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qhil.artefacts.trace import Listener
from qhil.devices.physics.connections import Connections
from qhil.devices.physics.keys import Keys, channels_named

if TYPE_CHECKING:
    from qhil.devices.physics.signals import Window


class DeviceModel(Keys):
    """A device model declares its keys as annotated attributes, and answers the windows of its inputs.

    A model in plain numpy defines whichever of `read_counts`, `read_level` and `read_iq` its inputs need. Each batch
    gets a fresh copy, which may keep its state in any attribute. A compiled model overrides `connect` instead.
    """

    if TYPE_CHECKING:
        random: np.random.Generator
        """The run's seed, the batch and the device's name decide what it draws."""

    def start_batch(self) -> None:
        """Override this to set the state in which each batch finds the device."""

    def read_counts(self, window: Window) -> ArrayLike:
        """Return how many edges a counter sees, or an array of their times."""
        raise NotImplementedError

    def read_level(self, window: Window) -> float:
        """Return what an ADC sees, in fractions of its full scale."""
        raise NotImplementedError

    def read_iq(self, window: Window) -> ArrayLike:
        """Return I + iQ, as one number or as an array with one for each of `window.times`."""
        raise NotImplementedError

    def connect(self, connections: Connections) -> Listener | None:
        """Return what hears the trace for this device, or None if no input of the batch listens to it."""
        # A compiled model never needs this, and every command that loads a bench would wait for it.
        from qhil.devices.physics.numpy_listener import NumpyListener

        outputs, inputs = channels_named(self, "output"), channels_named(self, "input")
        if not any(connections.inputs(name) for name in inputs):
            return None
        self.random = np.random.default_rng(connections.seed)
        self.start_batch()
        methods = {reads: f"read_{reads}" for reads in ("counts", "level", "iq")}
        readers = {reads: getattr(self, name) for reads, name in methods.items() if overrides(type(self), name)}
        return NumpyListener(connections, outputs, inputs, readers)


def overrides(kind: type[DeviceModel], method: str) -> bool:
    return getattr(kind, method) is not getattr(DeviceModel, method)
