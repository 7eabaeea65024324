"""Keeps a resumed run from taking real instruments back to a state, or past a limit, that the bench has since left."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path

from qhil.model.resolve.loading import load_bench, reload_bench
from qhil.model.scan import Scan
from qhil.model.spec.files import display_name
from qhil.model.wiring import BackendName, Channel, Wiring
from qhil.support.errors import InputError
from qhil.targets.benches import fresh_files

log = logging.getLogger("qhil")


def bench_change(scan: Scan, backends: Mapping[str, BackendName], folder: Path) -> InputError | None:
    """Give the refusal, if the bench file of a stored `scan` cannot be read, or gives a real output another state.

    The run's paths start in `folder`. The current folder counts only for a result that was moved away.
    """
    real = {name for name, backend in backends.items() if backend == "hardware"}
    if not real:
        return None
    stored = reload_bench(scan.request, scan.inputs)
    path, files = folder / stored.path, fresh_files()
    if stored.is_built_in_python:  # Only its calibration has a file.
        files.texts[display_name(path)] = scan.inputs[display_name(stored.path)]
    elif not path.is_file() and stored.path.is_file():
        path = stored.path
    try:
        today = load_bench(path, files).wiring
    except InputError as error:
        return InputError(
            f"{error.cause}, so qhil cannot tell whether the bench still has the biases and limits of this run",
            "Its data is as it was. Put that file back or mend it, and resume. The result's `inputs` have its text.",
            error.location,
        )
    if stored.is_built_in_python:
        log.warning("the bench was built in Python, so only its calibration can be compared with today's")
    was, now = (_states(wiring, real) for wiring in (stored.wiring, today))
    for port in sorted(was.keys() | now.keys()):
        if changed := was.get(port, set()) ^ now.get(port, set()):
            keys = ", ".join(sorted({f"`{key}`" for key, _ in changed}))
            return InputError(
                f"the bench has changed {keys} on {port} since this run began, and the rest would be played as before",
                "Its data is as it was. Begin a new run, or undo that change and resume.",
                today.location,
            )
    return None


def _states(wiring: Wiring, instruments: set[str]) -> dict[str, set[tuple[str, object]]]:
    """Give each port's state and limits. A channel with no state and no limit may come and go."""
    states: dict[str, set[tuple[str, object]]] = {}
    for channel in wiring.channels.values():
        if channel.output is not None and channel.instrument in instruments:
            given = {(key, (channel.name, value)) for key, value in _state(channel).items() if value is not None}
            states.setdefault(str(channel.output), set()).update(given)
    for hosted in wiring.hosts.channels.values():
        if hosted.output is not None and hosted.instrument in instruments:
            instrument = wiring.hosts.instruments[hosted.instrument]
            states[f"{hosted.instrument}.{hosted.output}"] = {
                ("min", hosted.minimum),
                ("max", hosted.maximum),
                ("max_step", hosted.max_step),
                ("rate", hosted.rate_per_s),
                ("idle", (hosted.idle, hosted.is_kept)),
                ("unit", hosted.unit),
                ("arguments", repr(instrument.arguments)),
            }
    return states


def _state(channel: Channel) -> dict[str, object]:
    state: dict[str, object] = {
        "offset": channel.offset,
        "slew": channel.slew_per_s,
        "max_amplitude": channel.max_amplitude,
        "attenuation": channel.attenuation_db,
        "inverted": channel.inverted or None,
        "idle": channel.idle if channel.idle != "disabled" else None,
    }
    if channel.idle == "enabled":
        state |= {"amplitude": channel.amplitude, "frequency": channel.frequency_hz, "lo": channel.lo_hz}
    return state
