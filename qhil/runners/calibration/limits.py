"""Holds new calibration values to the bench's limits, in every pulse and every bias that follows them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from qhil.checker.port_limits import check_limits
from qhil.model import steps
from qhil.model.bench_state import bias_of
from qhil.model.quantities.units import NUMBER
from qhil.model.quantities.values import ZERO, Value
from qhil.model.resolve.loading import LoadedBench
from qhil.model.resolve.shot.checks import check_steps
from qhil.model.resolve.shot.steps import StepResolver
from qhil.model.scan import Scan
from qhil.model.spec import sequence
from qhil.model.spec.schema import Model
from qhil.model.wiring import Wiring
from qhil.runners.calibration.changes import CalibrationChange, unfit, with_changes
from qhil.runners.calibration.stored_run import StoredRun, entries_of
from qhil.support.errors import InputError, QhilError

_ANY_DURATION = "1 us"


def check_new_values(run: StoredRun, calibration: str, changes: Sequence[CalibrationChange]) -> None:
    """It raises `UnfitError` for what the changes would put past a limit. What is so without them is left alone."""
    values = ", ".join(f"'{change.entry}' at {change.new}" for change in changes)

    def refusal(reason: str) -> InputError:
        return unfit(run.scan, f"with {values}, {reason}", "Check the fit, or change the pulse and run again.")

    before = _Calibrated(run, calibration)
    try:
        after = _Calibrated(run, with_changes(calibration, changes))
    except QhilError as error:
        raise refusal(f"{error.cause} ({error.location})") from None
    for change in changes:
        new = after.bench.scope.lookup(change.entry)
        if change.entry.endswith(".amplitude") and new.dimension == NUMBER and not -1 <= new.value.constant <= 1:
            raise refusal("an amplitude would be past full scale")
    is_rewired = before.wiring.channels != after.wiring.channels
    for name, pulse in after.pulses.items():
        is_same = pulse == before.pulses.get(name)
        if (is_rewired or not is_same) and (cause := after.fault(name)):
            was_so = name in before.pulses and before.fault(name)
            if not (was_so and (is_same or isinstance(pulse, str))):
                raise refusal(f"{name} could not be played: {cause}")


class _Calibrated:
    """It has the bench under one text of its calibration, and each pulse of that or why it is refused."""

    def __init__(self, run: StoredRun, calibration: str) -> None:
        texts = {run.scan.calibration_file: calibration}
        self.bench = run.bench_with(texts)
        instruments = {
            name: each.with_stored(run.device_dbs.get(name)) for name, each in self.bench.wiring.instruments.items()
        }
        self.wiring = replace(self.bench.wiring, instruments=instruments)
        self.pulses = dict(_bench_pulses(self.bench, calibration))
        # A sweep about the new value may pass a limit though the value does not, and that is no reason to refuse it.
        with suppress(QhilError):
            self.pulses |= _steady_pulses(run.scan_with(texts))

    def fault(self, name: str) -> str | None:
        pulse = self.pulses[name]
        if isinstance(pulse, str):
            return pulse
        channel = self.wiring.channels[pulse.channel]
        scan = Scan(self.wiring.location, self.wiring, {channel.name: channel}, (), 1, (pulse,), {})
        instrument = self.wiring.instruments[channel.instrument]
        try:
            check_steps(scan.distinct_steps, scan.channels, scan.describe_point)
            if instrument.executes_a_file:
                _check_by_name(pulse, self.wiring)
            else:
                check_limits(scan)
        except InputError as error:
            return error.cause
        return None


def _check_by_name(pulse: steps.Pulse, wiring: Wiring) -> None:
    """The run did not use this crate, and calibrating executes no device database, so ports go by their names."""
    sharing = [each for each in wiring.channels.values() if each.output == wiring.channels[pulse.channel].output]
    level = abs(sum(map(bias_of, sharing), Fraction(pulse.amplitude.constant)))
    if level > (limit := min(Fraction(1) if each.max_amplitude is None else each.max_amplitude for each in sharing)):
        raise InputError(f"'{pulse.channel}' reaches {float(level):g}, past its port's limit of {float(limit):g}")


def _bench_pulses(bench: LoadedBench, calibration: str) -> Iterator[tuple[str, steps.Pulse | str]]:
    entries = {".".join(keys): value for keys, value in entries_of(calibration, bench.calibration_file).items()}
    written: dict[str, sequence.Pulse] = {}
    for group, _, key in (entry.rpartition(".") for entry in entries):
        if group and key in ("channel", "use"):
            written[f"'{group}'"] = sequence.Pulse(use=group)
    written |= {
        f"pulse {n + 1} under `circuits` ({each.location})": each
        for n, each in enumerate(_within(bench.written.circuits))
    }
    for name, channel in bench.wiring.channels.items():
        if channel.output is not None:
            silent = {"amplitude": "0"} if channel.amplitude is None else {}
            written[f"the channel '{name}'"] = sequence.Pulse.model_validate({"channel": name, **silent})
    resolver = StepResolver(bench.wiring.channels, bench.calibration, bench.scope, bench.files)
    for name, pulse in written.items():
        try:
            if not {"duration", "samples"} & bench.calibration.fields(pulse).keys():
                pulse = pulse.model_copy(update={"duration": _ANY_DURATION})
            first, *others = resolver.pulses(pulse, bench.wiring.location)
        except InputError as error:
            yield name, error.cause
        else:
            yield name, first
            yield from ((f"{name} on '{each.channel}'", each) for each in others)


def _within(written: Any) -> Iterator[sequence.Pulse]:
    if isinstance(written, sequence.Pulse):
        yield written
    elif isinstance(written, Model | tuple):
        for part in vars(written).values() if isinstance(written, Model) else written:
            yield from _within(part)


def _steady_pulses(scan: Scan) -> dict[str, steps.Pulse]:
    """Give the experiment's pulses whose strength is not swept. They tie a bare number's entry to a channel."""
    return {
        f"the pulse on '{step.channel}' at {step.location}": replace(
            step,
            duration_ns=Value(step.duration_ns.maximum),
            frequency_hz=step.frequency_hz and Value(step.frequency_hz.minimum),
            phase_turns=ZERO,
        )
        for step in steps.walk(scan.steps)
        if isinstance(step, steps.Pulse) and step.amplitude.is_constant and not step.envelope.is_swept
    }
