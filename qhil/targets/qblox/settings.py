"""A bench's `settings` for a Cluster: where each belongs, and what kind of setting it is.

Names and values are checked against `qblox-instruments`, which is imported only for a bench that gives some.
"""

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from qhil.model.settings import KEEP, GivenSetting, GivenValue, as_written
from qhil.model.wiring import Channel, Cluster, Wiring
from qhil.support.errors import InputError, Location, suggest
from qhil.targets.qblox.hardware import MODULE_TYPES, parse_port

_OWNED = {
    r"connect_.*|real_mode_en|marker_ovr_.*": "Use the channel's `output` and `input`.",
    r".*_lo_(freq|en)": "Use the channel's `lo`.",
    r"out\d_att": "Use the channel's `attenuation`.",
    r"nco_(freq|phase_offs)|(de)?mod_en_.*": "Use a pulse's `frequency` and `phase`.",
    r"(gain|offset|upsample_rate)_awg_.*|cont_mode_.*": "Use a pulse's `amplitude`, or the channel's `offset`.",
    r"(integration_length|thresholded|ttl|scope)_acq.*": "Use the keys of `measure`.",
    r"sequence|sync_en|trigger\d+_.*|ext_trigger_input_trigger_.*": "Remove it.",
}
_NEUTRAL: Mapping[str, GivenValue] = {
    r"(out|marker)\d_\w+_config": "bypassed",
    r"marker\d_inv_en|out\d_net_zero_pulse_en": False,
    r"in\d_(gain|att|offset(_path\d)?)|ext_trigger_input_delay": 0,
}
FILTER = re.compile(r"(out|marker)\d_(fir|exp\d|ihp)_\w+")
CORRECTION = re.compile(
    rf"{FILTER.pattern}|mixer_corr_.*|(in|out)\d_offset(_path\d)?|.*_cal_type_default|ext_trigger_input_delay"
)
"""These are there to make a signal ideal, as the simulator has it already."""
INPUT_GAIN = re.compile(r"in(\d)_(gain|att)")
DELAY_COMPENSATION = ("nco_prop_delay_comp", "nco_prop_delay_comp_en")
_SHAPES_NOTHING = re.compile(r"reference_source|led_brightness|user_freq_plan_switch|out\d_net_zero_pulse_(?!en).*")


@dataclass(frozen=True)
class Parameter:
    """The bench gives a parameter for the Cluster, for the module in `slot`, or for the sequencer of `channel`."""

    name: str
    value: GivenValue
    slot: int | None = None
    channel: str | None = None
    index: int | None = None
    location: Location | None = None

    @property
    def is_kept(self) -> bool:
        return self.value == KEEP


def describe_given(given: Iterable[Parameter]) -> dict[str, str]:
    return {setting_key(each.slot, each.channel, each.name): as_written(each.value) for each in given}


def setting_key(slot: int | None, owner: str | None, name: str) -> str:
    """A result file records a setting under this name."""
    return ".".join(str(part) for part in ("settings", slot, owner, name) if part is not None)


def neutral_value(name: str) -> GivenValue | None:
    """Return the value, if any, at which a setting that qhil never writes unasked leaves the signal alone."""
    return next((value for pattern, value in _NEUTRAL.items() if re.fullmatch(pattern, name)), None)


def is_simulated(name: str, value: GivenValue) -> bool:
    """Tell whether the simulator plays what a Cluster with this setting is meant to."""
    known = any(kind.fullmatch(name) for kind in (CORRECTION, INPUT_GAIN, _SHAPES_NOTHING))
    return known or name in DELAY_COMPENSATION or value in (KEEP, neutral_value(name))


def given_parameters(wiring: Wiring, cluster: Cluster) -> tuple[Parameter, ...]:
    """Raise `InputError` for a name or a value that the vendor's driver does not take, or that is qhil's to set."""
    parameters: dict[tuple[object, ...], Parameter] = {}
    for each in _parameters(wiring, cluster):
        first = parameters.setdefault((each.slot, each.channel, each.name), each)
        if first.value != each.value:
            cause = f"`{each.name}` of the module in slot {each.slot} has another value at {first.location}"
            raise InputError(cause, "Give it once, or give both the same value.", each.location)
    return tuple(parameters.values())


def placed(parameters: Iterable[Parameter], *places: Mapping[str, tuple[int, int]]) -> tuple[Parameter, ...]:
    """List the parameters that the driver writes, with each channel's on its sequencer. Later `places` prevail."""
    written = [each for each in parameters if not each.is_kept and each.name not in DELAY_COMPENSATION]
    found = {(each.slot, each.index, each.name): each for each in written if each.channel is None}
    for sequencers in places:
        for each in written:
            if each.channel is not None and each.channel in sequencers:
                slot, index = sequencers[each.channel]
                found[slot, index, each.name] = replace(each, slot=slot, index=index)
    return tuple(found.values())


def _parameters(wiring: Wiring, cluster: Cluster) -> Iterator[Parameter]:
    for name, given in cluster.settings.items():
        vendor = _vendors_cluster(next(iter(cluster.modules.values()), "QCM"))
        if name not in _settable(vendor):
            remedy = f"{suggest(name, _settable(vendor))} A module's or a sequencer's setting goes under a channel."
            raise InputError(f"a Cluster has no setting `{name}`", remedy, given.location)
        _check(vendor.parameters[name], given)
        yield Parameter(name, given.value, location=given.location)
    for channel in wiring.channels.values():
        for name, given in channel.settings.items() if channel.instrument == cluster.name else ():
            yield _of_channel(wiring, cluster, channel, name, given)


def _of_channel(wiring: Wiring, cluster: Cluster, channel: Channel, name: str, given: GivenSetting) -> Parameter:
    is_of_input = name.startswith("in") or name in DELAY_COMPENSATION
    wired = (channel.input or channel.output) if is_of_input else (channel.output or channel.input)
    port = parse_port(wired.name) if wired else None
    if port is None or port.slot not in cluster.modules:
        cause = f"'{channel.name}' has `settings`, and '{wired}' is no port of '{cluster.name}'"
        raise InputError(cause, "Correct the port, or the Cluster's `modules`.", given.location)
    kind = cluster.modules[port.slot]
    module = _vendors_cluster(kind).modules[0]
    owner = next((each for each in (module.sequencers[0], module) if name in _settable(each)), None)
    if owner is None:
        known = [each for each in (*_settable(module.sequencers[0]), *_settable(module)) if not _remedy_if_owned(each)]
        is_of_cluster = name in _settable(_vendors_cluster(kind))
        remedy = f"Put it under the `settings` of '{cluster.name}'." if is_of_cluster else suggest(name, known)
        raise InputError(f"neither a {kind} nor its sequencers have a setting `{name}`", remedy, given.location)
    outputs = {str(each.output) for each in wiring.channels.values()}
    if name.endswith("_offset") and f"{cluster.name}.{port.slot}.{name.removesuffix('_offset')}" in outputs:
        raise InputError(f"qhil sets `{name}` itself", "Use the channel's `offset`, or `idle: keep`.", given.location)
    if name in DELAY_COMPENSATION and (given.value == KEEP or channel.input is None):
        cause = f"`{name}` takes a value, on a channel with an `input`, as qhil would otherwise set it"
        raise InputError(cause, "Give it a value there, or remove it.", given.location)
    _check(owner.parameters[name], given)
    return Parameter(name, given.value, port.slot, None if owner is module else channel.name, None, given.location)


def _remedy_if_owned(name: str) -> str | None:
    return next((remedy for pattern, remedy in _OWNED.items() if re.fullmatch(pattern, name)), None)


def _check(parameter: Any, given: GivenSetting) -> None:
    name, value = parameter.name, given.value
    if remedy := _remedy_if_owned(name):
        raise InputError(f"qhil sets `{name}` itself", remedy, given.location)
    if value == KEEP:
        return
    takes = str(parameter.vals)
    try:
        parameter.validate(value)
    except (TypeError, ValueError, RuntimeError):
        is_taken = False
    else:  # The driver would cut off a fraction, and take `true` for 1.
        is_cut = parameter.set_parser is int and isinstance(value, float)
        is_taken = not is_cut and isinstance(value, bool) == ("Boolean" in takes)
    if not is_taken:
        shown = re.sub(r",? [\w.]+ object at \w+>|[\w.]+Validator\(\w+\), ", "", takes).strip("<>")
        whole = ", whole" if parameter.set_parser is int else ""
        raise InputError(
            f"`{name}` cannot be {as_written(value)}", f"Qblox's driver takes: {shown}{whole}.", given.location
        )


def _settable(target: Any) -> list[str]:
    return [name for name, parameter in target.parameters.items() if parameter.settable]


@cache
def _vendors_cluster(module: str) -> Any:
    """Make a dummy Cluster with one module, which opens no connection."""
    from qblox_instruments import Cluster, ClusterType

    return Cluster(f"qhil_{uuid.uuid4().hex}", dummy_cfg={1: ClusterType[MODULE_TYPES[module].dummy_type]})
