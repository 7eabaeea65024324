"""From acquisitions, as `qblox-instruments` returns them, to a batch's results. Every backend decodes here."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from qhil.artefacts.data import Averages, BatchData, Shots
from qhil.artefacts.qblox import BinMap, ClusterProgram
from qhil.devices.qblox.routing import Routing
from qhil.support.errors import InstrumentError

Acquisitions = Mapping[tuple[int, int], Mapping[str, Any]]
"""Each slot and sequencer maps to what its `get_acquisitions` gives."""


def decode(program: ClusterProgram, acquisitions: Acquisitions) -> BatchData:
    data: dict[str, Shots | Averages] = {}
    for sequencer in program.sequencers:
        routing = Routing(program, sequencer)
        for bins in sequencer.bins:
            entry = acquisitions[sequencer.slot, sequencer.index].get(bins.acquisition)
            if entry is None:
                raise InstrumentError(f"{routing.name} returned no acquisition '{bins.acquisition}'")
            data |= _decode_bins(routing, bins, entry["acquisition"]["bins"])
            if bins.trace:
                data |= _decode_scope(routing, bins, entry["acquisition"]["scope"])
    return data


def _decode_bins(routing: Routing, bins: BinMap, raw: Mapping[str, Any]) -> BatchData:
    count = np.asarray(raw["avg_cnt"], np.int64)
    declared = routing.sequencer.sequence["acquisitions"][bins.acquisition]["num_bins"]
    if len(count) != declared:
        raise InstrumentError(f"{routing.name} returned {len(count)} bins for '{bins.name}', not {declared}")
    values = {
        f"{bins.name}_{quadrature}": np.asarray(raw["integration"][path], np.float64) / bins.length_ns
        for quadrature, path in (("i", "path0"), ("q", "path1"))
    }
    if bins.state:
        values[bins.name] = np.asarray(raw["threshold"], np.float64)
    if not bins.per_shot:
        shape = (-1, *bins.repeats)
        return {name: Averages(mean.reshape(shape), count.reshape(shape)) for name, mean in values.items()}
    if count.max(initial=0) > 1:
        raise InstrumentError(f"{routing.name} put {count.max()} shots of '{bins.name}' into a bin that is for one")
    shape = (-1, routing.program.points, *bins.repeats)
    values = {name: shots.reshape(shape) for name, shots in values.items()}
    if bins.tries_axis is not None:
        values = _of_last_turns(routing, bins, values, count.reshape(shape), 2 + bins.tries_axis)
    return {name: Shots(shots) for name, shots in values.items()}


def _of_last_turns(routing: Routing, bins: BinMap, values: dict[str, Any], count: Any, axis: int) -> dict[str, Any]:
    is_due = bins.tries_name or count.any()  # One in an arm that is never taken has no turns, and is missing.
    if (np.diff(count, axis=axis) > 0).any() or (is_due and not count.take(0, axis).all()):
        raise InstrumentError(f"{routing.name} skipped a turn of the `repeat` around '{bins.name}', and then played on")
    turns = count.sum(axis=axis, keepdims=True)
    values = {name: np.take_along_axis(shots, turns - 1, axis).squeeze(axis) for name, shots in values.items()}
    return values | ({bins.tries_name: turns.squeeze(axis).astype(np.float64)} if bins.tries_name else {})


def _decode_scope(routing: Routing, bins: BinMap, raw: Mapping[str, Any]) -> BatchData:
    if routing.program.points * math.prod(bins.repeats) != 1:
        raise InstrumentError(f"{routing.name}: the scope holds one trace, and '{bins.name}' needs several")
    paths = [raw[f"path{path}"] for path in routing.scope_paths] if raw else []
    if not paths or any(len(path["data"]) < bins.length_ns for path in paths):
        raise InstrumentError(f"{routing.name}: the scope recorded no trace of {bins.length_ns} ns for '{bins.name}'")
    shape = (1, *bins.repeats, bins.length_ns)
    traces = [np.asarray(path["data"][: bins.length_ns], np.float64).reshape(shape) for path in paths]
    count = np.full(shape, max(int(paths[0]["avg_cnt"]), 1))
    return {
        f"{bins.name}_trace_{quadrature}": Averages(trace, count)
        for quadrature, trace in zip("iq", [*traces, np.zeros(shape)], strict=False)
    }
