"""Refuses a shot whose order of events a link's jitter could change."""

import numpy as np

from qhil.checker import rows
from qhil.checker.timeline import Timeline
from qhil.model.quantities.units import format_ns
from qhil.model.steps import Listening
from qhil.model.wiring import Link
from qhil.support.errors import InputError


def check_jitter(timeline: Timeline, link: Link) -> None:
    numbered = timeline.numbered
    is_triggered = np.array([channel.instrument == link.target.instrument for channel in numbered.channels])
    latency_ns = np.array([channel.latency_ns for channel in numbered.channels])
    only_listens = np.array([isinstance(step, Listening) for step in numbered.steps], bool)
    for asked in timeline.first_pass():
        asked = rows.picked(asked, (asked["step"] >= 0) & (asked["end_ns"] > asked["time_ns"]))
        to_device_ns = np.where(only_listens[asked["step"]], -1, 1) * latency_ns[asked["channel"]]
        edges_ns = np.concatenate([asked["time_ns"] + to_device_ns, asked["end_ns"] + to_device_ns])
        order = np.argsort(edges_ns, kind="stable")
        edges_ns, owners = edges_ns[order], order % len(asked)
        crosses = np.diff(is_triggered[asked["channel"][owners]])
        close = np.flatnonzero(crosses & (np.diff(edges_ns) < link.jitter_ns))
        if len(close):
            first, second = asked[owners[close[0]]], asked[owners[close[0] + 1]]
            names = [numbered.channels[row["channel"]].name for row in (first, second)]
            raise InputError(
                f"an edge on '{names[1]}' is {format_ns(int(np.diff(edges_ns)[close[0]]))} from one on '{names[0]}' "
                f"({numbered.steps[first['step']].location}){timeline.describe_point(int(second['point']))}, "
                f"but the link between their instruments jitters by {format_ns(link.jitter_ns)}",
                f"Keep them {format_ns(link.jitter_ns)} apart, or set `allow_jitter: true`.",
                numbered.steps[second["step"]].location,
            )
