"""Single operations on a `qblox_instruments.Cluster`. Each write is a round trip, so unchanged settings are skipped."""

import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

from qhil.artefacts.qblox import Settings
from qhil.support.errors import InstrumentError, QhilError
from qhil.targets.qblox.hardware import (
    MODULE_TYPES,
    ModulePort,
    ModuleType,
    Setting,
    marker_settings,
    neutral_sequencer_settings,
)
from qhil.targets.qblox.settings import Parameter

_SILENCE = "set_cond 0,0,0,4\nset_mrk {}\nset_awg_gain 32767,32767\nset_awg_offs 0,0\nreset_ph\nupd_param 4\nstop\n"
"""A sequencer keeps these from one program to the next. They are put to what the simulator starts with."""
_SILENCE_TIMEOUT_MINUTES = 1
_STDOUT = threading.Lock()


@contextmanager
def reported(what: str) -> Iterator[None]:
    """The vendor's driver raises built-in errors of every kind."""
    try:
        yield
    except QhilError:
        raise
    except Exception as error:
        # QCoDeS appends the value that was being set, which can be a whole sequence.
        reason = error.args[0] if error.args and isinstance(error.args[0], str) else str(error)
        raise InstrumentError(f"{what}: {' '.join(reason.split())[:400] or type(error).__name__}") from error


def module_type_name(module: Any) -> str:
    name = str(module.module_type.name)
    return f"{name}-RF" if module.is_rf_type and name != "QRC" else name


class Controls:
    def __init__(self, instrument: Any) -> None:
        self.instrument = instrument
        self.modules: Mapping[int, Any] = instrument.get_connected_modules()
        self._written: dict[tuple[str, str], Setting] = {}
        self._given: dict[tuple[int | None, int | None, str], object] = {}

    def sequencer(self, slot: int, index: int) -> Any:
        return self.modules[slot].sequencers[index]

    def part(self, slot: int | None, index: int | None = None) -> Any:
        """Return the Cluster itself, a module or a sequencer."""
        if slot is None:
            return self.instrument
        return self.modules[slot] if index is None else self.sequencer(slot, index)

    def give(self, parameters: Iterable[Parameter]) -> None:
        """Only what differs is written, as setting the clock or a filter anew may disturb the outputs."""
        for each in parameters:
            if self._given.get(place := (each.slot, each.index, each.name)) == each.value:
                continue
            parameter = self.part(each.slot, each.index).parameters[each.name]
            value = list(each.value) if isinstance(each.value, tuple) else each.value
            if parameter.get() != value:
                parameter.cache.invalidate()
                parameter.set(value)
            self._given[place] = each.value

    def sequencers(self) -> Iterator[tuple[int, int, Any]]:
        """Yield every sequencer of the Cluster, with its slot and index."""
        for slot, module in self.modules.items():
            for index, sequencer in enumerate(module.sequencers):
                yield slot, index, sequencer

    def forget(self) -> None:
        """Assume nothing about what is set."""
        self._written.clear()

    def has(self, target: Any, name: str, value: Setting) -> bool:
        """Tell whether this value is the one that was last written."""
        return self._written.get((target.full_name, name)) == value

    def write(self, target: Any, settings: Settings) -> None:
        for name, value in settings.items():
            key = target.full_name, name
            if not self.has(target, name, value):
                self._written.pop(key, None)
                # The vendor's own cache would drop a change of under a billionth, such as 4 Hz of an LO.
                target.parameters[name].cache.invalidate()
                target.parameters[name].set(value)
                self._written[key] = value
                if name.endswith("_lo_freq"):  # A QRC's attenuator has another range at each LO, so it is set anew.
                    self._written.pop((target.full_name, f"{name.partition('_')[0]}_att"), None)

    def configure(self, slot: int, index: int, kind: ModuleType, settings: Settings) -> None:
        """Routes are cut first and made last, so that no output hears a mixture of old and new settings."""
        sequencer, wanted = self.sequencer(slot, index), {**neutral_sequencer_settings(kind, index), **settings}
        if "real_mode_en" in sequencer.parameters:
            self.write(sequencer, {"real_mode_en": False})
        gates = {name: value for name, value in wanted.items() if name.startswith(("connect_out", "marker_ovr_en"))}
        self.write(sequencer, {name: value for name, value in gates.items() if value in ("off", False)})
        self.write(sequencer, {name: value for name, value in wanted.items() if name not in gates})
        self.write(sequencer, gates)

    def silence(self, slot: int, index: int, kind: ModuleType, markers: int = 0) -> None:
        """Stop and disconnect a sequencer, and zero the offset that a pulse cut short leaves in it.

        `markers` are high from then on, and stay so when a program's settings lift the override.
        """
        self.sequencer(slot, index).stop_sequencer()
        self.configure(slot, index, kind, marker_settings(markers))
        self.load(slot, index, {"program": _SILENCE.format(markers)})
        self._run_briefly(slot, index)

    def hold(self, slot: int, index: int, kind: ModuleType, settings: Settings) -> None:
        """Leave a sequencer stopped, playing only what its settings say. One that already does plays on with no gap."""
        sequencer = self.sequencer(slot, index)
        sequencer.stop_sequencer()
        self.write(sequencer, {"sync_en": False})
        self.load(slot, index, {"program": _SILENCE.format(0)})
        self._run_briefly(slot, index)
        self.configure(slot, index, kind, settings)
        self._run_briefly(slot, index)  # New NCO settings wait for an `upd_param`.

    def load(self, slot: int, index: int, sequence: Mapping[str, Any]) -> None:
        with _STDOUT, redirect_stdout(sys.stderr):  # The vendor's driver prints the log of a failed assembly.
            self.sequencer(slot, index).update_sequence(erase_existing=True, **sequence)

    def mute_on_network(self, slot: int, index: int) -> None:
        """Keep a sequencer from holding up `wait_sync`, and from sending triggers."""
        sequencer = self.sequencer(slot, index)
        kind = MODULE_TYPES.get(module_type_name(self.modules[slot]))
        # The driver gives a QRC's control sequencers the settings of an acquisition, which the firmware may not know.
        names = ["sync_en", *(["thresholded_acq_trigger_en"] if not kind or index < kind.readout_sequencers else [])]
        self.write(sequencer, {name: False for name in names if name in sequencer.parameters})

    def _run_briefly(self, slot: int, index: int) -> None:
        sequencer = self.sequencer(slot, index)
        sequencer.arm_sequencer()
        sequencer.start_sequencer()
        sequencer.get_sequencer_status(timeout=_SILENCE_TIMEOUT_MINUTES)

    def disconnect(self, port: ModulePort, kind: ModuleType, spared: Collection[int]) -> None:
        """Take sequencers off an output, and open its RF switch. Their other outputs play on."""
        for index in (index for index in range(kind.sequencers) if index not in spared):
            sequencer = self.sequencer(port.slot, index)
            if port.direction == "marker":  # Only the override can undo what an earlier program left set.
                others = sequencer.marker_ovr_value.get() if sequencer.marker_ovr_en.get() else 0
                self.write(sequencer, {"marker_ovr_value": others & ~(1 << port.numbers[0]), "marker_ovr_en": True})
                continue
            self.write(sequencer, {f"connect_out{n}": "off" for n in port.numbers if kind.reaches(index, n)})
            if kind.switch_bits:
                markers = sequencer.marker_ovr_value.get()
                if markers & (bit := 1 << kind.switch_bits[port.numbers[0]]):
                    self.write(sequencer, {"marker_ovr_value": markers & ~bit})

    def free_bins(self, slot: int, kind: ModuleType) -> None:
        """A module's sequencers share their bin memory."""
        for index in range(kind.readout_sequencers):
            self.load(slot, index, {"acquisitions": {}})
