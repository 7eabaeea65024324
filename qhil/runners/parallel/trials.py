"""Plays a run's first batch in the run's own process too, to learn what the devices keep and to test a lab's models."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from qhil.artefacts.data import BatchData
from qhil.artefacts.trace import START, Events, Response
from qhil.devices.physics.history import History
from qhil.runners.parallel import tasks
from qhil.runners.playing import Conditions
from qhil.support.plugins import PluginError

_ROUNDING = 1e-9
"""Another kind of computer may round differently."""


class _HeardError(Exception):
    pass


class _Until:
    """This listener ends a batch once those before it have heard this much of it."""

    def __init__(self, length_ns: int) -> None:
        self._length_ns, self._start_ns = length_ns, np.inf

    def respond(self, events: Events, response: Response) -> None:
        self._start_ns = min([self._start_ns, *events["time_ns"][events["kind"] == START]])
        if not self._length_ns or events["time_ns"][-1] > self._start_ns + self._length_ns:
            raise _HeardError


def rehearse(conditions: Conditions, kept: str, length_ns: int = 0) -> str:
    """Play the beginning of a batch, and return what the devices keep by then, such as when each ion will leave.

    This also compiles the device models once, so that the workers on this computer find the machine code.
    """
    history = History().restore(kept)
    with suppress(_HeardError):
        tasks.play(tasks.simulated_backends(conditions.scan), conditions, history, _Until(length_ns))
    return history.snapshot()


def own_data(conditions: Conditions, kept: str) -> BatchData:
    """One pass is played first, so that whatever a model keeps outside its attributes differs from a worker's."""
    rehearse(conditions, kept, conditions.batch.duration_ns // len(conditions.batch.shots))
    return tasks.play(tasks.simulated_backends(conditions.scan), conditions, History().restore(kept))


def check_same_data(own: BatchData, workers: BatchData, conditions: Conditions) -> None:
    for name in own:
        pairs = zip(vars(own[name]).values(), vars(workers[name]).values(), strict=True)
        if not all(np.allclose(*pair, rtol=_ROUNDING, atol=_ROUNDING**2, equal_nan=True) for pair in pairs):
            devices = [each for each in conditions.devices.values() if each.plugin]
            models = " or ".join(dict.fromkeys(f"'{each.model}'" for each in devices))
            raise PluginError(
                f"the device model {models} gave another '{name}' on a worker than here, for the same batch and seed",
                "Draw from `self.random`, and keep its state in its own attributes and its settings in its keys, "
                "as workers do not share a module's variables. Or run without workers.",
                devices[0].location,
            )
