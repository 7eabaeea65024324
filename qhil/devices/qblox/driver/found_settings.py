"""What another tool may have left in a Cluster. Nothing that shapes a signal of the run goes unseen."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from qhil.devices.qblox.driver.controls import Controls
from qhil.model.scan import Scan
from qhil.model.settings import KEEP, GivenValue, as_written
from qhil.model.steps import Measure, Pulse, walk
from qhil.model.wiring import Channel, Cluster
from qhil.support.errors import InputError
from qhil.targets.outputs import outputs_of
from qhil.targets.qblox.hardware import MODULE_TYPES, ModulePort, parse_port
from qhil.targets.qblox.home_sequencers import home_sequencers
from qhil.targets.qblox.settings import FILTER, Parameter, describe_given, is_simulated, neutral_value, setting_key

_LEFT_ON_SEQUENCER = re.compile(r"mixer_corr_.*|nco_freq_cal_type_default")
_LEFT_ON_PORT = re.compile(r"out\d_(offset_path\d|latency|.*_cal_type_default)")


class FoundSettings:
    def __init__(self, scan: Scan, cluster: Cluster, given: Sequence[Parameter]) -> None:
        self._scan = scan
        self._cluster = cluster
        self._given = given
        self._ports = list(_ports_in_use(scan, cluster))

    def refuse_stale(self, controls: Controls) -> None:
        """Raise `InputError` for settings that are not neutral, unless the bench gives or keeps them."""
        seen = {(each.slot, each.name) for each in self._given}
        stale: dict[str, dict[str, GivenValue]] = {}
        owners: dict[str, Channel | Cluster] = {}
        for owner, slot, name in self._shaping(controls):
            if (slot, name) not in seen and (value := _read(controls.part(slot), name)) != neutral_value(name):
                title = f"the {'instrument' if slot is None else 'channel'} '{owner.name}' ({owner.location})"
                owners[title], stale.setdefault(title, {})[name] = owner, value
            seen.add((slot, name))
        if not stale:
            return
        listed = ", ".join(f"{name} is {as_written(value)}" for each in stale.values() for name, value in each.items())
        lines = ["Give each a value in the bench, or `keep` to accept it as it is found."]
        for title, found in stale.items():
            own = {name: each.value for name, each in owners[title].settings.items()}
            reset = {name: neutral for name in found if (neutral := neutral_value(name)) is not None}
            same = {name: value if is_simulated(name, value) else KEEP for name, value in found.items()}
            lines += [f"For {title}, this resets them:", _line(own | reset), "This plays with them:", _line(own | same)]
        cause = f"'{self._cluster.name}' has settings that would shape this run's signals: {listed}"
        raise InputError(cause, "\n  ".join(lines), next(iter(owners.values())).location)

    def describe(self, controls: Controls) -> dict[str, str]:
        """List the settings that the bench gives and those left as found. Call this once the bench's are written."""
        places = [(slot, name) for _, slot, name in self._shaping(controls)]
        places += [(each.slot, each.name) for each in self._given if each.is_kept and each.channel is None]
        places += [(None, "reference_source"), *self._left_on_modules(controls)]
        found = {setting_key(slot, None, name): as_written(_read(controls.part(slot), name)) for slot, name in places}
        homes = home_sequencers(self._scan.wiring, self._cluster)
        for channel, port in (pair for pair in self._ports if pair[1].direction == "out"):
            sequencers = controls.modules[port.slot].sequencers
            has_home = channel.name in homes
            for index in [homes[channel.name][1]] if has_home else range(len(sequencers)):
                owner = channel.name if has_home else f"sequencer{index}"
                for name in filter(_LEFT_ON_SEQUENCER.fullmatch, sequencers[index].parameters):
                    found[setting_key(port.slot, owner, name)] = as_written(_read(sequencers[index], name))
        given = describe_given(self._given)
        return given | found | {key: value for key, value in given.items() if value != KEEP}

    def _shaping(self, controls: Controls) -> Iterator[tuple[Channel | Cluster, int | None, str]]:
        if any(link.target.instrument == self._cluster.name for link in self._scan.links):
            yield self._cluster, None, "ext_trigger_input_delay"
        for channel, port in self._ports:
            for name in self._names(controls, port):
                if neutral_value(name) is not None:
                    yield channel, port.slot, name
        # No filter matters to a marker that only rests, as under `qhil idle`, but its inversion does.
        for channel, port in _named_markers(self._scan, self._cluster):
            yield from ((channel, port.slot, name) for name in self._names(controls, port) if name.endswith("_inv_en"))

    def _left_on_modules(self, controls: Controls) -> Iterator[tuple[int, str]]:
        for _, port in self._ports:
            module = controls.modules[port.slot]
            yield from ((port.slot, name) for name in ("user_freq_plan_switch",) if name in module.parameters)
            for name in self._names(controls, port):
                is_trim = len(port.numbers) > 1 and name.endswith("_offset")
                # The vendor's driver warns of `time_constant`, which `tau_constant` repeats.
                stage = None if name.endswith(("_time_constant", "_reset")) else FILTER.fullmatch(name)
                is_filtering = stage and _read(module, f"{name.partition('_')[0]}_{stage[2]}_config") == "enabled"
                if is_trim or is_filtering or _LEFT_ON_PORT.fullmatch(name):
                    yield port.slot, name

    def _names(self, controls: Controls, port: ModulePort) -> list[str]:
        prefixes = [f"{port.direction}{number}_" for number in port.numbers]
        if port.direction == "marker" and MODULE_TYPES[self._cluster.modules[port.slot]].reserved_bits:
            prefixes += ["marker0_inv", "marker1_inv"]  # The driver numbers an RF module's two from 0.
        return [name for name in controls.modules[port.slot].parameters if name.startswith(tuple(prefixes))]


def _ports_in_use(scan: Scan, cluster: Cluster) -> Iterator[tuple[Channel, ModulePort]]:
    """Yield the ports whose signal changes in a shot."""
    steps = list(walk(scan.steps))
    playing = {step.channel for step in steps if isinstance(step, Pulse)}
    measuring = {step.pulse.channel for step in steps if isinstance(step, Measure)}
    for name, named in scan.channels.items():
        channel = scan.wiring.channels[name]
        plays = name in playing or named.offset != channel.offset
        for wired, is_used in ((channel.output, plays), (channel.input, name in measuring)):
            if is_used and wired and wired.instrument == cluster.name and (port := parse_port(wired.name)):
                yield channel, port


def _named_markers(scan: Scan, cluster: Cluster) -> Iterator[tuple[Channel, ModulePort]]:
    for output in outputs_of(scan, cluster):
        if output.named and (port := parse_port(output.port.name)) and port.direction == "marker":
            yield scan.wiring.channels[output.named[0].name], port


def _read(target: Any, name: str) -> GivenValue:
    value = target.parameters[name].get()
    return value if isinstance(value, bool | int | float | str) else tuple(map(float, value))


def _line(settings: dict[str, GivenValue]) -> str:
    return f"  settings: {{{', '.join(f'{name}: {as_written(value)}' for name, value in settings.items())}}}"
