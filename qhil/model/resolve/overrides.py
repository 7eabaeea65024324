"""Applies `--set`, which replaces a param, `shots` or a calibration entry for one run."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from qhil.model.resolve.expand.substitution import changed
from qhil.model.spec.bench import Bench
from qhil.model.spec.experiment import Experiment
from qhil.model.spec.sequence import ChannelSettings
from qhil.model.wiring import Wiring
from qhil.model.yaml_text import Table, Text, text_at
from qhil.support.errors import InputError, Location, suggest


def with_params_set(experiment: Experiment, settings: Mapping[str, str]) -> tuple[Experiment, dict[str, str]]:
    """Return also the settings that are left, which must be of calibration entries."""
    texts: dict[str, str] = {name: text_at(text, Location(f"--set {name}")) for name, text in settings.items()}
    params = {name: texts.pop(name, text) for name, text in experiment.params.items()}
    return changed(experiment, params=params, shots=texts.pop("shots", experiment.shots)), texts


def with_entries_set(data: Any, entries: Mapping[str, str], prefix: str = "") -> Any:
    """Return a copy of a calibration's data. What an alias shares with another entry changes for this one alone."""
    if not isinstance(data, Table) or not any(name.startswith(prefix) for name in entries):
        return data
    copy = Table()
    copy.location = data.location
    for key, value in data.items():
        if isinstance(value, Text) and prefix + key in entries:
            copy[key] = text_at(entries[prefix + key], Location(f"--set {prefix}{key}"))
        else:
            copy[key] = with_entries_set(value, entries, f"{prefix}{key}.")
    return copy


def check_entries(entries: Collection[str], known: Collection[str], experiment: Experiment) -> None:
    for name in entries:
        if name not in known:
            remedy = suggest(name, ["shots", *experiment.params, *known])
            raise InputError(
                f"there is no param '{name}' to set, and no such calibration entry", remedy, experiment.location
            )


def with_biases_for_the_run(
    experiment: Experiment, written: Bench, wiring: Wiring, usual: Wiring
) -> tuple[Experiment, Wiring]:
    """A bias that follows a set entry is the experiment's own, so that the run leaves the bench at its `usual` one."""
    settings, channels = dict(experiment.channels), dict(wiring.channels)
    for name, channel in wiring.channels.items():
        if channel.offset != usual.channels[name].offset:
            channels[name] = replace(channel, offset=usual.channels[name].offset)
            own = settings.get(name, changed(ChannelSettings(), channel.location))
            settings[name] = (
                own if own.offset is not None else changed(own, offset=vars(written.channels[name])["offset"])
            )
    return changed(experiment, channels=settings), replace(wiring, channels=channels, hosts=usual.hosts)
