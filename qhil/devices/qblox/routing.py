"""Where a sequencer's settings really connect it, and through which LO, attenuator and RF switch."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from qhil.artefacts.qblox import ClusterProgram, SequencerProgram, Settings
from qhil.artefacts.trace import Source
from qhil.devices.qblox.programs import SequenceError
from qhil.targets.qblox.hardware import (
    MODULE_TYPES,
    ModulePort,
    ModuleType,
    neutral_module_settings,
    neutral_sequencer_settings,
)


def sequencer_name(instrument: str, slot: int, index: int) -> str:
    return f"{instrument}.{slot} sequencer {index}"


def overridden_markers(program: ClusterProgram, slot: int) -> int:
    """Return the marker bits of a module that its sequencers' settings hold high."""
    settings = [each.settings for each in program.sequencers if each.slot == slot]
    settings += [
        each.settings for port in program.ports if port.connector.slot == slot for each in port.in_batch.holders
    ]
    return reduce(or_, (int(each.get("marker_ovr_value", 0)) for each in settings if each.get("marker_ovr_en")), 0)


@dataclass(frozen=True)
class Routing:
    program: ClusterProgram
    sequencer: SequencerProgram

    @property
    def name(self) -> str:
        name = sequencer_name(self.program.instrument, self.sequencer.slot, self.sequencer.index)
        return f"{name} ({self.sequencer.channel})"

    @property
    def kind(self) -> ModuleType:
        return MODULE_TYPES[self.program.modules[self.sequencer.slot]]

    @cached_property
    def settings(self) -> Settings:
        return {**neutral_sequencer_settings(self.kind, self.sequencer.index), **self.sequencer.settings}

    @cached_property
    def module_settings(self) -> Settings:
        return {**neutral_module_settings(self.kind), **self.program.settings_of_module(self.sequencer.slot)}

    @cached_property
    def output(self) -> ModulePort | None:
        paths = ((number, self.settings.get(f"connect_out{number}", "off")) for number in range(self.kind.outputs))
        routes = sorted((str(path), number) for number, path in paths if path not in ("off", False))
        if not routes:
            return None
        if len(routes) > 1 if self.kind.is_rf else [path for path, _ in routes] not in (["I"], ["I", "Q"]):
            listed = ", ".join(f"{path} to out{number}" for path, number in routes)
            raise SequenceError(f"it routes {listed}; qhil simulates one output or one I/Q pair for each sequencer")
        return ModulePort(self.sequencer.slot, "out", tuple(number for _, number in routes))

    @cached_property
    def input(self) -> ModulePort | None:
        names = ["connect_acq"] if self.kind.is_rf else ["connect_acq_I", "connect_acq_Q"]
        routes = [str(self.settings.get(name, "off")) for name in names]
        if not routes[0].startswith("in"):
            return None
        return ModulePort(
            self.sequencer.slot, "in", tuple(int(route[2:]) for route in routes if route.startswith("in"))
        )

    @property
    def scope_paths(self) -> tuple[int, ...]:
        """These paths of the scope record the sequencer's I and, if it has one, its Q."""
        if self.input is None:
            return ()
        first = self.input.numbers[0]
        return (2 * first, 2 * first + 1) if self.kind.is_rf else self.input.numbers

    @property
    def has_scope(self) -> bool:
        selected = self.module_settings.get("scope_acq_sequencer_select") == self.sequencer.index
        return selected and any(bins.trace for bins in self.sequencer.bins)

    @property
    def lo_hz(self) -> float:
        """An LO that is off or not set counts as 0 Hz."""
        port = self.output or self.input
        if not self.kind.is_rf or port is None:
            return float(self.sequencer.external_lo_hz)
        lo = self.kind.lo_names[port.numbers[0]]
        enabled = not self.kind.lo_has_enable or self.module_settings.get(f"{lo}_en", False)
        return float(self.module_settings.get(f"{lo}_freq", 0)) if enabled else 0.0

    @property
    def attenuation_db(self) -> float:
        return float(
            self.module_settings.get(f"out{self.output.numbers[0]}_att", math.nan) if self.output else math.nan
        )

    @property
    def switch_mask(self) -> int:
        """The program must set this marker bit to be heard. It is 0 if there is no switch, or an override closes it."""
        if self.output is None or not self.kind.switch_bits:
            return 0
        mask = 1 << self.kind.switch_bits[self.output.numbers[0]]
        return 0 if overridden_markers(self.program, self.sequencer.slot) & mask else mask

    @property
    def is_tuned(self) -> bool:
        return self.output is not None and (self.lo_hz > 0 or not self.kind.is_rf)

    @property
    def audible(self) -> bool:
        return self.is_tuned and not (self.switch_mask and self.settings["marker_ovr_en"])

    @property
    def compensated_ns(self) -> int:
        """The demodulator runs this far behind the NCO."""
        extra_ns = int(self.settings.get("nco_prop_delay_comp", 0))
        return self.kind.delay_compensation_ns + extra_ns if self.settings["nco_prop_delay_comp_en"] else 0

    @property
    def modulates(self) -> bool:
        return bool(self.settings.get("mod_en_awg", True))

    @property
    def static_offset(self) -> complex:
        return complex(*(float(self.settings[f"offset_awg_path{path}"]) for path in (0, 1)))

    @property
    def source(self) -> Source:
        instrument = self.program.instrument
        attenuator = self.kind.attenuation_range_db
        return Source(
            self.sequencer.channel,
            output=f"{instrument}.{self.output}" if self.output else None,
            input=f"{instrument}.{self.input}" if self.input else None,
            lo_hz=self.lo_hz,
            reads="iq" if self.input else None,
            amplitude_step=2**-15,
            twos_complement=True,
            frequency_step_hz=0.25,
            phase_step_turns=1e-9,
            attenuation_step_db=float(attenuator.step) if attenuator else 0.0,
            reads_q=self.input is not None and (self.kind.is_rf or len(self.input.numbers) > 1),
        )
