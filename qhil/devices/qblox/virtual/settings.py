"""A Cluster's settings as they travel: single numbers, and JSON documents that are read and written whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qhil.devices.qblox.virtual.faults import Kind, RefusalError, unmodelled
from qhil.targets.qblox import hardware
from qhil.targets.qblox.hardware import ModuleType

Document = dict[str, Any]

FILTER_STAGES = ("ihp", "exp0", "exp1", "exp2", "exp3", "fir")
FILTERS_DELAY_NS = 340
"""The four exponential filters and the FIR filter of an output delay it by this much in all."""

_RANGES: dict[str, tuple[float, float]] = {
    "freq_hz": (-hardware.NCO_RANGE_HZ, hardware.NCO_RANGE_HZ),
    "po": (0, 360),
    "delay_comp": (hardware.DELAY_COMPENSATION_NS[0], hardware.DELAY_COMPENSATION_NS[-1]),
    "gain_path": (-1, 1),
    "offs_path": (-1, 1),
    "val": (0, 15),
    "addr": (0, 15),
    "wave_idx_path": (0, hardware.WAVEFORMS - 1),
    "count_threshold": (0, 65535),
    "non_weighed_integration_len": (hardware.INTEGRATION_GRID_NS, hardware.MAX_INTEGRATION_NS),
    "sel_path": (0, 7),
}
_FILTER_STATES = ("disabled", "enabled", "comp_delay")


@dataclass(frozen=True)
class Knob:
    """A knob is a setting of one number. `name` is the driver's parameter."""

    name: str
    lowest: float = 0
    highest: float = 1
    step: float = 1
    """This is 0 where any fraction is taken."""
    default: float = 0

    def checked(self, value: float) -> float:
        if not self.lowest <= value <= self.highest or (self.step and value % self.step):
            steps = f", in steps of {self.step:g}" if self.step else ""
            cause = f"`{self.name}` cannot be {value:g}"
            raise RefusalError(Kind.COMMAND, cause, f"It takes {self.lowest:g} to {self.highest:g}{steps}.")
        return value


CLUSTER_KNOBS = {
    "STATUS:QUESTIONABLE:FREQUENCY:REFERENCE:SRC": Knob("reference_source", default=1),
    "TRG:IN:DLY": Knob("ext_trigger_input_delay", 0, 31 * 39, 39),
    "TRG:IN:MAP:ENABLE": Knob("ext_trigger_input_trigger_en"),
    "TRG:IN:MAP:ADDRESS": Knob("ext_trigger_input_trigger_address", 1, 15, default=1),
}


def module_knobs(kind: ModuleType) -> dict[str, Knob]:
    """Map each command to its knob. Where a command's first argument is a port, that follows it after a space."""
    if kind.name == "QRC":
        return dict(_qrc_knobs(kind))
    markers = {f"MRK{number}:INVERT:ENABLE": Knob(f"marker{number}_inv_en") for number in range(len(kind.marker_bits))}
    return markers | dict(_rf_knobs(kind) if kind.is_rf else _baseband_knobs(kind))


def _baseband_knobs(kind: ModuleType) -> Iterator[tuple[str, Knob]]:
    volts = kind.full_scale_volts or 0
    for n in range(kind.outputs):
        yield f"AFE:OFFSET:DAC{n}", Knob(f"out{n}_offset", -volts, volts, 0)
        if not kind.inputs:
            command, name = "PREDISTORTION:NETZERO:PULSE", f"out{n}_net_zero_pulse"
            yield f"{command}:ENABLE {n}", Knob(f"{name}_en")
            yield f"{command}:AMPLITUDE {n}", Knob(f"{name}_amplitude", 0, 1, 0, default=1)
            yield f"{command}:SLEWRATE {n}", Knob(f"{name}_slew_rate", 0, 1, 0, default=0.25)
    for n in range(kind.inputs):
        yield f"AFE:GAIN:INAMP{n}", Knob(f"in{n}_gain", -6, 26)
        yield f"AFE:OFFSET:IN{n}", Knob(f"in{n}_offset", -0.09, 0.09, 0)


def _rf_knobs(kind: ModuleType) -> Iterator[tuple[str, Knob]]:
    for n, lo in enumerate(kind.lo_names):
        number = 1 if kind.inputs else n
        yield f"STATUS:QUESTIONABLE:FREQUENCY:LO{number}", _within(f"{lo}_freq", kind.lo_range_hz)
        yield f"LO{number}:ENABLE", Knob(f"{lo}_en", default=1)
        yield f"AFE:ATT:OUT{n}", _within(f"out{n}_att", kind.attenuation_range_db)
        for path in (0, 1):
            yield f"AFE:OFFSET:OUTAMP{2 * n + path}", Knob(f"out{n}_offset_path{path}", -84, 73, 0)
    if kind.inputs:
        yield "AFE:ATT:IN0", Knob("in0_att", 0, 30, 2)
        yield from ((f"AFE:OFFSET:IN{path}", Knob(f"in0_offset_path{path}", -0.09, 0.09, 0)) for path in (0, 1))


def _qrc_knobs(kind: ModuleType) -> Iterator[tuple[str, Knob]]:
    yield "QRC:USER:FREQ:PLAN:SWITCH", Knob("user_freq_plan_switch")
    for n, lo in enumerate(kind.lo_names):
        yield f"AFE:OUT:FREQ {n}", _within(f"{lo}_freq", kind.lo_range_hz)
        yield f"AFE:OUT:ATT {n}", _within(f"out{n}_att", kind.attenuation_range_db)
    for n in range(kind.inputs):
        yield f"AFE:IN:FREQ {n}", _within(f"in{n}_lo_freq", kind.lo_range_hz)
        yield f"AFE:IN:ATT {n}", Knob(f"in{n}_att", 0, 47, 0.5)


def _within(name: str, allowed: hardware.Range | None) -> Knob:
    assert allowed is not None
    return Knob(name, float(allowed.lowest), float(allowed.highest), float(allowed.step))


def sequencer_document(kind: ModuleType, has_real_mode: bool) -> Document:
    """The driver casts a new value to the type of the old one, so the types here matter."""
    destination = {"en": False, "addr": 0, "inv": False}
    acquisition = {
        "demod": {"en": kind.always_modulates},
        "th_acq": {
            "non_weighed_integration_len": 1024,
            "rotation_matrix_a11": 1.0,
            "rotation_matrix_a12": 0.0,
            "discr_threshold": 0.0,
        },
        "th_acq_mrk_map": destination,
        "th_acq_trg_map": destination | {"addr": 1},
        "ttl": {"in": 0, "threshold": 0.0, "auto_bin_incr_en": False},
    }
    generator = {
        "nco": {"freq_hz": 0.0, "po": 0.0, "delay_comp": 0, "delay_comp_en": False},
        "mixer": {"en": kind.always_modulates, "corr_gain_ratio": 1.0, "corr_phase_offset_degree": 0.0},
        "gain_path": [1.0, 1.0],
        "offs_path": [0.0, 0.0],
        "marker_ovr": {"en": False, "val": 0},
        "cont_mode": {"en_path": [False, False], "wave_idx_path": [0, 0]},
        "upsample_rate_path": [0, 0],
        **({"real_mode_en": False} if has_real_mode else {}),
    }
    triggers = [{"count_threshold": 1, "threshold_invert": False}] * len(hardware.TRIGGER_ADDRESSES)
    return {"acq": [acquisition], "awg": [generator], "seq_proc": {"sync_en": False, "trg": triggers}}


def scope_document(paths: int) -> Document:
    trigger = {"mode_path": [False] * paths, "lvl_path": [0.0] * paths}
    return {"sel_acq": False, "sel_path": [0] * paths, "avg_en_path": [False] * paths, "trig": trigger}


def filters_document(kind: ModuleType) -> Document:
    """It has an entry for each DAC, which also holds the filters of the marker with the same number."""
    states = {"state": {f"stage{stage}": "disabled" for stage in range(len(FILTER_STAGES))}}
    entry: Document = {**states, "markers": states}
    if kind.name == "QCM":
        entry["IIR"] = {f"stage{stage}": {"tau": 6.0, "amp": 0.0} for stage in range(4)}
        entry["FIR"] = {"stage0": [1.0] + [0.0] * 31}
        entry["bias tee"] = {"reset": False, "stage0": {"tau": 10.0}}
    return {f"out{dac}": entry for dac in range(max(4, 2 * kind.outputs * kind.is_rf))}


def stages_in_use(entry: Document) -> list[str]:
    return [name for stage, name in enumerate(FILTER_STAGES) if entry["state"][f"stage{stage}"] != "disabled"]


def filter_delay_ns(entry: Document) -> int:
    """Only the sum is known, so each of the five stages is given a fifth, and the high-pass filter none."""
    return FILTERS_DELAY_NS // 5 * sum(name != "ihp" for name in stages_in_use(entry))


def updated(old: Any, new: Any, path: str = "") -> Any:
    """Return a document with a whole one, or a fragment, written over it. Neither is changed."""
    if new == old:
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        if unknown := new.keys() - old.keys():
            raise unmodelled(f"the setting `{f'{path}.{min(unknown)}'.lstrip('.')[:80]}`")
        return old | {key: updated(old[key], value, f"{path}.{key}") for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        return [updated(was, value, path) for was, value in zip(old, new, strict=True)]
    if isinstance(old, str) and new in _FILTER_STATES:
        return new
    lowest, highest = _RANGES.get(path.rpartition(".")[2], (-math.inf, math.inf))
    if isinstance(old, int | float) and isinstance(new, int | float) and lowest <= new <= highest and abs(new) < 1e15:
        return type(old)(new)
    remedy = f"It takes {lowest:,} to {highest:,}." if lowest > -math.inf else "Set it through the driver's parameter."
    raise RefusalError(Kind.COMMAND, f"the setting `{path.lstrip('.') or 'document'}` cannot be {new!r:.60}", remedy)
