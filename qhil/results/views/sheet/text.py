"""A pulse sheet in words, and as a value change dump."""

from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from qhil.artefacts.sheet import HeldSignal, Lane, PlayedPulse, PlayedShot, Span
from qhil.model.quantities.units import FREQUENCY, format_ns, format_quantity

SOURCE = "Recovered by executing the emitted programs on the simulators."


def time_words(time_ns: int) -> str:
    """Even in the longest shot, no nanosecond is rounded away."""
    return format_ns(time_ns, 13)


def window_words(window_ns: tuple[int, int]) -> str:
    return f"from {time_words(window_ns[0])} to {time_words(window_ns[1])}"


def pulse_words(pulse: PlayedPulse) -> tuple[str, str, str]:
    """Give the amplitude, frequency and phase. Each is empty where the channel has none."""
    return (
        "" if pulse.amplitude is None else f"{pulse.amplitude:.4g}",
        "" if pulse.frequency_hz is None else format_quantity(round(pulse.frequency_hz), FREQUENCY, 10),
        "" if pulse.phase_turns is None else f"{round(pulse.phase_turns * 360, 2) % 360:g} deg",
    )


def held_words(held: HeldSignal) -> tuple[str, str]:
    """Give the amplitude and frequency. Each is empty where the channel has none."""
    return pulse_words(PlayedPulse(held.channel, 0, 0, held.amplitude, held.frequency_hz, None))[:2]


def sheet_rows(sheet: PlayedShot) -> Sequence[Sequence[str]]:
    """Give a table, with its heading."""
    rows = [("start", "duration", "channel", "what", "amplitude", "frequency", "phase")]
    rows += [("", "", each.channel, "held", *held_words(each), "") for each in sheet.held]
    entries: list[PlayedPulse | Span] = [*sheet.pulses, *sheet.spans]
    for each in sorted(entries, key=lambda each: each.start_ns):
        what = (f"{each.kind} {each.name}", "", "", "") if isinstance(each, Span) else (each.shape, *pulse_words(each))
        duration = time_words(each.duration_ns) if each.duration_ns else ""
        rows.append((time_words(each.start_ns), duration, each.channel, *what))
    return rows


def write_vcd(sheet: PlayedShot, file: TextIO, window_ns: tuple[int, int] | None = None) -> None:
    """A VCD has no negative times, so it counts from the shot's set-up, and `shot.playing` marks the shot.

    With a window, it is that part of the whole shot's dump.
    """
    from vcd.writer import VCDWriter

    from qhil.results.views.vcd import new_scope, plain_text

    changes: list[tuple[int, str, str, float]] = [
        (0, "shot", "playing", True),
        (sheet.duration_ns, "shot", "playing", False),
    ]
    scopes = {"shot"}
    for lane in sheet.lanes:
        scope = new_scope(lane.name, scopes)
        changes += [(time_ns, scope, name, value) for time_ns, name, value in _changes(sheet, lane)]
    changes += [(time_ns, "shot", "rtio_slack_ns", float(slack_ns)) for time_ns, slack_ns in sheet.slack]
    in_order = sorted(changes, key=lambda change: change[0])
    first_ns = in_order[0][0]
    start_ns, end_ns = (max(time_ns - first_ns, 0) for time_ns in window_ns or (first_ns, in_order[-1][0]))
    title = plain_text(sheet.title)
    with VCDWriter(file, timescale="1 ns", date="", comment=title, init_timestamp=start_ns) as writer:
        variables: dict[tuple[str, str], Any] = {}
        for _, scope, name, value in changes:
            if (scope, name) not in variables:
                kind, size = ("wire", 1) if isinstance(value, bool) else ("real", None)
                variables[scope, name] = writer.register_var(scope, name, kind, size=size, init=0)
        for time_ns, scope, name, value in in_order:
            if time_ns - first_ns <= end_ns:
                writer.change(variables[scope, name], max(time_ns - first_ns, start_ns), value)
        writer.close(end_ns)


def _changes(sheet: PlayedShot, lane: Lane) -> Iterator[tuple[int, str, float]]:
    if lane.offset:
        yield 0, "level", lane.offset
    for held in sheet.held:
        if held.channel == lane.name and held.frequency_hz is not None:
            yield 0, "frequency_hz", held.frequency_hz
    for pulse in sheet.on(lane.name):
        yield from ((pulse.start_ns, "on", True), (pulse.end_ns, "on", False))
        for name in ("frequency_hz", "phase_turns"):
            if (value := getattr(pulse, name)) is not None:
                yield pulse.start_ns, name, value
        samples = [*zip(pulse.times_ns.tolist(), pulse.envelope, strict=True), (pulse.end_ns, 0j)]
        has_q = any(abs(sample.imag) > 2**-15 for _, sample in samples)  # A real shape's rounding is below one step.
        for time_ns, sample in samples if pulse.amplitude is not None else ():
            yield time_ns, "level", float(sample.real) + lane.offset
            if has_q:
                yield time_ns, "level_q", float(sample.imag)
    for span in sheet.spans:
        if span.channel == lane.name:
            yield from ((span.start_ns, span.kind, True), (max(span.end_ns, span.start_ns + 1), span.kind, False))
