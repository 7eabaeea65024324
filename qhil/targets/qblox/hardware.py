"""The modules of a Qblox Cluster: their ports, their limits, and the settings that route and tune them.

Settings go by the parameter names of `qblox-instruments`.

A port is `SLOT.outN` or `SLOT.inN`. On a QCM or a QRM it carries the sequencer's I path alone, and `SLOT.outN_M` or
`SLOT.inN_M` is an I/Q pair, with I on N and Q on M. Such a module has no LO: a channel's `lo` is then an external one,
which qhil cannot set, and which a simulator learns from `SequencerProgram.external_lo_hz`.

`SLOT.markerN` is bit N of a module's markers, where that bit reaches the front panel.

An RF output is silent unless its switch is closed. The sequencer that plays it holds the switch's marker bit high, with
`marker_ovr_en` and `marker_ovr_value`; a module's markers are the OR of its sequencers'.

A state is 1 when the real part of `(I + iQ) * exp(1j * radians(thresholded_acq_rotation))` reaches
`thresholded_acq_threshold`, with I and Q summed over the window and not divided by its length. It is sent on the
trigger network when `thresholded_acq_trigger_en`, to `thresholded_acq_trigger_address`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Literal, cast

Setting = bool | int | float | str
Settings = Mapping[str, Setting]
Direction = Literal["out", "in", "marker"]

REGISTERS = 64
WAVEFORMS = 1024
WAVEFORM_SAMPLES = 16_384
WEIGHTS = 32
WEIGHT_SAMPLES = 16_384
ACQUISITIONS = 32
SCOPE_SAMPLES = 16_384
AVERAGES_PER_BIN = 2**16
INTEGRATION_GRID_NS = 4
MAX_INTEGRATION_NS = 16_777_212
NCO_RANGE_HZ = 500_000_000
DELAY_COMPENSATION_NS = range(-50, 110)
"""`nco_prop_delay_comp` takes these values."""

ACQUISITION_BURST = 7
"""This many acquisitions of one sequencer may wait to be binned."""

TRIGGER_ADDRESSES = range(1, 16)
EXTERNAL_TRIGGER_ADDRESS = 15
EXTERNAL_LATENCY_NS = 248
"""A sequencer goes on at most this long after an edge at the trigger input, and up to a step of the grid sooner."""
TRIGGER_GRID_NS = 28
TRIGGER_TRAVEL_NS = 212
TRIGGER_SPACING_NS = 252
FEEDBACK_LATENCY_NS = 364
"""An instruction may depend on a window's state this long after the window ends."""


@dataclass(frozen=True)
class Range:
    """A setting takes the values from `lowest` to `highest`, in multiples of `step`."""

    lowest: Fraction | int
    highest: Fraction | int
    step: Fraction | int


@dataclass(frozen=True)
class ModuleType:
    name: str
    dummy_type: str
    """This names its member of `qblox_instruments.ClusterType`."""
    outputs: int
    inputs: int
    sequencers: int
    readout_sequencers: int
    """This many sequencers, counted from the first, can acquire."""
    instructions: int
    bins: int = 0
    full_scale_volts: float | None = None
    """Only a baseband output has a full scale in volts."""
    lo_range_hz: Range | None = None
    lo_names: tuple[str, ...] = ()
    """Each output's LO has this prefix on its `_freq` and `_en` settings. Input N shares the LO of output N."""
    lo_has_enable: bool = False
    attenuation_range_db: Range | None = None
    """`outN_att` takes these values."""
    switch_bits: tuple[int, ...] = ()
    """Each output's RF switch is closed by this marker bit."""
    marker_bits: tuple[int, ...] = (0, 1, 2, 3)
    """These marker bits reach the front panel."""
    delay_compensation_ns: int = 146
    """`nco_prop_delay_comp` adds to this delay."""
    always_modulates: bool = False
    """A module that always modulates has no `mod_en_awg` or `demod_en_acq`."""

    @property
    def is_rf(self) -> bool:
        return self.lo_range_hz is not None

    @property
    def reserved_bits(self) -> range:
        """These marker bits work switches inside the module."""
        return range(self.marker_bits[0])

    def reaches(self, sequencer: int, output: int) -> bool:
        """Tell whether a sequencer can be routed to an output."""
        if self.name != "QRC":
            return True
        if sequencer >= self.readout_sequencers:
            return output >= 2
        return output in (0, 1, 2 + sequencer % 4)


_MIXER_LO = Range(2 * 10**9, 18 * 10**9, 1)
_STEP_ATTENUATOR = Range(0, 60, 2)

MODULE_TYPES: Mapping[str, ModuleType] = {
    kind.name: kind
    for kind in (
        ModuleType("QCM", "CLUSTER_QCM", 4, 0, 6, 0, 16_384, full_scale_volts=2.5),
        ModuleType("QRM", "CLUSTER_QRM", 2, 2, 6, 6, 12_288, bins=3_000_000, full_scale_volts=0.5),
        ModuleType(
            "QCM-RF",
            "CLUSTER_QCM_RF",
            outputs=2,
            inputs=0,
            sequencers=6,
            readout_sequencers=0,
            instructions=16_384,
            lo_range_hz=_MIXER_LO,
            lo_names=("out0_lo", "out1_lo"),
            lo_has_enable=True,
            attenuation_range_db=_STEP_ATTENUATOR,
            switch_bits=(0, 1),
            marker_bits=(2, 3),
        ),
        ModuleType(
            "QRM-RF",
            "CLUSTER_QRM_RF",
            outputs=1,
            inputs=1,
            sequencers=6,
            readout_sequencers=6,
            instructions=12_288,
            bins=3_000_000,
            lo_range_hz=_MIXER_LO,
            lo_names=("out0_in0_lo",),
            lo_has_enable=True,
            attenuation_range_db=_STEP_ATTENUATOR,
            switch_bits=(1,),
            marker_bits=(2, 3),
        ),
        ModuleType(
            "QRC",
            "CLUSTER_QRC",
            outputs=6,
            inputs=2,
            sequencers=12,
            readout_sequencers=8,
            instructions=12_288,
            bins=7_000_000,
            lo_range_hz=Range(500_000_000, 10_100_000_000, 100_000_000),
            lo_names=("out0_in0_lo", "out1_in1_lo", "out2_lo", "out3_lo", "out4_lo", "out5_lo"),
            attenuation_range_db=Range(0, Fraction(63, 2), Fraction(1, 2)),
            marker_bits=(0,),
            delay_compensation_ns=267,
            always_modulates=True,
        ),
    )
}


def acquisition_interval_ns(acquiring_sequencers: int) -> int:
    """Return how long a module takes to bin one acquisition of each of its sequencers."""
    return 300 * -(-acquiring_sequencers // 2)


@dataclass(frozen=True)
class ModulePort:
    """A module's port has one number, or the two of an I/Q pair."""

    slot: int
    direction: Direction
    numbers: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.slot}.{self.direction}{'_'.join(map(str, self.numbers))}"


@lru_cache(maxsize=256)
def parse_port(name: str) -> ModulePort | None:
    """Read a name such as `4.out0`, `6.in0`, `2.out0_1` or `2.marker0`. Anything else gives None."""
    match = re.fullmatch(r"([1-9][0-9]?)\.(out|in|marker)([0-9])(?:_([0-9]))?", name)
    if match is None:
        return None
    numbers = tuple(int(number) for number in match.groups()[2:] if number is not None)
    return ModulePort(int(match[1]), cast(Direction, match[2]), numbers)


def connectors(kind: ModuleType, slot: int, direction: Direction) -> list[ModulePort]:
    """List every port that a module has in one direction."""
    if direction == "marker":
        return [ModulePort(slot, direction, (bit,)) for bit in kind.marker_bits]
    count = kind.outputs if direction == "out" else kind.inputs
    pairs = [] if kind.is_rf else [(number, number + 1) for number in range(0, count, 2)]
    return [ModulePort(slot, direction, numbers) for numbers in [*((number,) for number in range(count)), *pairs]]


def route_settings(kind: ModuleType, port: ModulePort) -> dict[str, Setting]:
    """Return the settings that connect a sequencer to a port, and close that port's RF switch."""
    first = port.numbers[0]
    if port.direction == "marker":
        return {}
    if port.direction == "in":
        if kind.is_rf:
            return {"connect_acq": f"in{first}"}
        return {f"connect_acq_{path}": f"in{number}" for path, number in zip("IQ", port.numbers, strict=False)}
    if not kind.is_rf:
        return {f"connect_out{number}": path for path, number in zip("IQ", port.numbers, strict=False)}
    settings: dict[str, Setting] = {f"connect_out{first}": "IQ"}
    if kind.switch_bits:
        settings |= marker_settings(1 << kind.switch_bits[first])
    return settings


def marker_settings(bits: int) -> dict[str, Setting]:
    """Return the sequencer settings that hold marker bits high, whatever its program does."""
    return {"marker_ovr_en": bool(bits), "marker_ovr_value": bits}


def neutral_sequencer_settings(kind: ModuleType, index: int) -> dict[str, Setting]:
    """The driver sets these on a sequencer that it uses, before the program's own settings.

    Mixer corrections are the lab's calibration, and are left alone.
    """
    settings: dict[str, Setting] = {
        f"connect_out{output}": "off" for output in range(kind.outputs) if kind.reaches(index, output)
    }
    settings |= {"sync_en": False, "nco_freq": 0.0, "nco_phase_offs": 0.0, "nco_prop_delay_comp_en": False}
    settings |= marker_settings(0)
    for path in (0, 1):
        settings |= {f"gain_awg_path{path}": 1.0, f"offset_awg_path{path}": 0.0}
        settings |= {f"cont_mode_en_awg_path{path}": False, f"upsample_rate_awg_path{path}": 0}
    for address in TRIGGER_ADDRESSES:
        settings |= {f"trigger{address}_count_threshold": 1, f"trigger{address}_threshold_invert": False}
    if not kind.always_modulates:
        settings["mod_en_awg"] = False
    if index < kind.readout_sequencers:
        settings |= _neutral_acquisition_settings(kind)
    return settings


def _neutral_acquisition_settings(kind: ModuleType) -> dict[str, Setting]:
    routes = ["connect_acq"] if kind.is_rf else ["connect_acq_I", "connect_acq_Q"]
    settings: dict[str, Setting] = dict.fromkeys(routes, "off")
    settings |= {"integration_length_acq": 1024, "thresholded_acq_rotation": 0.0, "thresholded_acq_threshold": 0.0}
    settings |= {"thresholded_acq_marker_en": False}
    settings |= {"thresholded_acq_trigger_en": False, "thresholded_acq_trigger_invert": False}
    if not kind.always_modulates:
        settings["demod_en_acq"] = False
    return settings


def neutral_module_settings(kind: ModuleType) -> dict[str, Setting]:
    """The driver sets these on a module that it uses, before the program's own settings.

    LOs, attenuators and output offsets are not among them: a port that the run does not drive is not touched.
    A program that takes a trace sets `scope_acq_sequencer_select`, and `scope_acq_avg_mode_en_pathN` for its input.
    """
    settings: dict[str, Setting] = {}
    for path in range(kind.inputs * (2 if kind.is_rf else 1)):
        settings |= {f"scope_acq_trigger_mode_path{path}": "sequencer", f"scope_acq_avg_mode_en_path{path}": False}
    return settings


NEUTRAL_CLUSTER_SETTINGS: Mapping[str, Setting] = {"ext_trigger_input_trigger_en": False}
"""A program with a link enables the input, and sets `ext_trigger_input_trigger_address`."""
