# `python -m tests.model.steps_stub` writes this file from qhil/model/spec.
# fmt: off
# ruff: noqa
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qhil import units
from qhil.model.quantities.from_python import Symbol as Symbol
from qhil.model.spec import bench as _bench
from qhil.model.spec import experiment as _experiment
from qhil.model.spec import sequence as _sequence
from qhil.model.spec.sequence import Step as Step
from qhil.units import Quantities, Quantity

_Name: TypeAlias = str | Symbol | Path
_Whole: TypeAlias = int | np.integer[Any] | str | Symbol
_Number: TypeAlias = float | Fraction | np.floating[Any] | _Whole
_Level: TypeAlias = Quantity[units.Voltage] | _Number
_Time: TypeAlias = Quantity[units.Time] | str | Symbol | Literal[0]
_Frequency: TypeAlias = Quantity[units.Frequency] | str | Symbol | Literal[0]
_Angle: TypeAlias = Quantity[units.Angle] | str | Symbol | Literal[0]
_Attenuation: TypeAlias = Quantity[units.Attenuation] | str | Symbol | Literal[0]
_Value: TypeAlias = Quantity[Any] | _Number
_Array: TypeAlias = NDArray[Any] | Quantities[Any] | range

def load(path: str | Path) -> Experiment: ...

class Experiment(_experiment.Experiment):
    def __init__(
        self,
        *,
        qhil: int = ...,
        bench: _Name = ...,
        include: _Name | Sequence[_Name] = ...,
        blocks: Mapping[str, _sequence.Block | Mapping[str, Any]] = ...,
        params: Mapping[str, _Value] = ...,
        for_each: Mapping[str, Sequence[_Value | Mapping[str, _Value | Sequence[_Value] | _Array]]] = ...,
        take_turns: Literal['neighbours', 'all'] = ...,
        sweep: Mapping[str, _experiment.Axis | Mapping[str, Any] | _Array] = ...,
        shots: _Whole = ...,
        period: _Time = ...,
        between_shots: Literal['off', 'idle'] = ...,
        keep: Literal['averages', 'shots'] = ...,
        channels: Mapping[str, _sequence.ChannelSettings | Mapping[str, Any]] = ...,
        sequence: Sequence[_sequence.Step | Mapping[str, Any]] = ...,
        circuit: _Name = ...,
        transpile: bool = ...,
        max_turns: _Value = ...,
        derive: Mapping[str, _Value] = ...,
        fit: Mapping[str, _experiment.Fit | Mapping[str, Any]] = ...,
        compute: Mapping[str, _Value] = ...,
        expect: Mapping[str, _experiment.Expectation | Mapping[str, Any]] = ...,
        calibrate: Mapping[str, _Value] = ...,
        abort_if: _Value = ...,
        between_batches: Sequence[_experiment.BetweenBatches | Mapping[str, Any]] = ...,
        allow_jitter: bool = ...,
    ) -> None: ...

class Bench(_bench.Bench):
    def __init__(
        self,
        *,
        qhil: int = ...,
        name: _Name = ...,
        calibration: _Name = ...,
        instruments: Mapping[str, Mapping[str, Any]],
        channels: Mapping[str, Mapping[str, Any]],
        links: Sequence[Mapping[str, Any]] = ...,
        runners: Mapping[str, Mapping[str, _Name | Sequence[_Name]]] = ...,
        neighbours: Sequence[Sequence[_Name]] = ...,
        circuits: Mapping[str, Any] = ...,
        simulate: Mapping[str, Mapping[str, Any]] = ...,
    ) -> None: ...

def pulse(
    use: _Name = ...,
    *,
    beta: _Value = ...,
    sigma: _Time = ...,
    lifted: bool = ...,
    rise: _Time = ...,
    channel: _Name | Sequence[_Name] = ...,
    duration: _Time = ...,
    amplitude: _Level = ...,
    frequency: _Frequency = ...,
    phase: _Angle = ...,
    shape: _Name = ...,
    parameters: Mapping[str, _Value] = ...,
    samples: Sequence[_Number] | _Array = ...,
    samples_q: Sequence[_Number] | _Array = ...,
) -> Step: ...

def ramp(
    channel: _Name | Sequence[_Name],
    *,
    duration: _Time,
    steps: _Whole,
    amplitude: _sequence.Ramped | Mapping[str, Any] | _Level = ...,
    frequency: _sequence.Ramped | Mapping[str, Any] | _Frequency = ...,
    phase: _Angle = ...,
) -> Step: ...

def wait(value: _Time, /) -> Step: ...

def shift_phase(
    channel: _Name | Sequence[_Name],
    *,
    by: _Angle,
) -> Step: ...

def measure(
    use: _Name = ...,
    *,
    beta: _Value = ...,
    sigma: _Time = ...,
    lifted: bool = ...,
    rise: _Time = ...,
    channel: _Name | Sequence[_Name] = ...,
    duration: _Time = ...,
    amplitude: _Level = ...,
    frequency: _Frequency = ...,
    phase: _Angle = ...,
    shape: _Name = ...,
    parameters: Mapping[str, _Value] = ...,
    samples: Sequence[_Number] | _Array = ...,
    samples_q: Sequence[_Number] | _Array = ...,
    as_: _Name = ...,
    rotation: _Angle = ...,
    threshold: _Number = ...,
    window: _sequence.Window | Mapping[str, Any] = ...,
    weights: Sequence[_Number] | _Array = ...,
    weights_q: Sequence[_Number] | _Array = ...,
    trace: bool = ...,
) -> Step: ...

def count(
    channel: _Name,
    *,
    duration: _Time,
    as_: _Name,
    timestamps: _Whole = ...,
) -> Step: ...

def sample(
    channel: _Name,
    *,
    as_: _Name,
) -> Step: ...

def read(
    channel: _Name,
    *,
    as_: _Name,
) -> Step: ...

def wait_for(
    channel: _Name,
    *,
    edge: _Name = ...,
    timeout: _Time,
    during: _Name | Sequence[_Name] = ...,
    as_: _Name = ...,
) -> Step: ...

def parallel(*steps: Step | Mapping[str, Any] | Sequence[Step | Mapping[str, Any]]) -> Step: ...

def sequence(*steps: Step | Mapping[str, Any] | Sequence[Step | Mapping[str, Any]]) -> Step: ...

def repeat(
    times: _Whole,
    *,
    index: _Name = ...,
    until: _Value = ...,
    as_: _Name = ...,
    do: Sequence[_sequence.Step | Mapping[str, Any]],
) -> Step: ...

def if_(
    condition: _Value,
    *,
    then: Sequence[_sequence.Step | Mapping[str, Any]] = ...,
    else_: Sequence[_sequence.Step | Mapping[str, Any]] = ...,
) -> Step: ...

def choose(
    index: _Whole,
    *,
    cases: Sequence[Sequence[_sequence.Step | Mapping[str, Any]]],
) -> Step: ...

def cliffords(
    x90: _sequence.Pulse | Mapping[str, Any] | _Value,
    *,
    x180: _sequence.Pulse | Mapping[str, Any] | _Value = ...,
    length: _Whole,
    seed: _Whole = ...,
) -> Step: ...

def call(
    block: _Name,
    *,
    with_: Mapping[str, _Value | Sequence[_Value] | _Array] = ...,
) -> Step: ...

def axis(
    *,
    from_: _Value = ...,
    to: _Value = ...,
    points: _Whole = ...,
    step: _Value = ...,
    scale: Literal['linear', 'log'] = ...,
    values: Sequence[_Value] | _Array = ...,
    repeats: _Value = ...,
    every: _Time = ...,
    order: Literal['sequential', 'shuffled'] = ...,
    settle: _Time = ...,
) -> _experiment.Axis: ...

def between_batches(
    run: _Name,
    *,
    every: _Time = ...,
    when: _Value = ...,
    tries: _Value = ...,
) -> _experiment.BetweenBatches: ...

def block(
    do: Sequence[_sequence.Step | Mapping[str, Any]],
    *,
    params: Mapping[str, _Value | Sequence[_Value] | _Array] | Sequence[str] = ...,
) -> _sequence.Block: ...

def channel_settings(
    *,
    lo: _Frequency = ...,
    attenuation: _Attenuation = ...,
    offset: _Level = ...,
    value: _Value = ...,
) -> _sequence.ChannelSettings: ...

def expectation(
    *,
    min: _Value = ...,
    max: _Value = ...,
    near: _Value = ...,
    within: _Value = ...,
) -> _experiment.Expectation: ...

def fit(
    model: _Name,
    *,
    x: _Value,
    y: _Value,
    x2: _Value = ...,
    y2: _Value = ...,
    lines: _Value = ...,
    pool: _Value = ...,
    required: bool = ...,
    fixed: Mapping[str, _Value] = ...,
    guess: Mapping[str, _Value] = ...,
) -> _experiment.Fit: ...

def ramped(
    from_: _Value,
    *,
    to: _Value,
    curve: _Name = ...,
) -> _sequence.Ramped: ...

def window(
    *,
    delay: _Time = ...,
    duration: _Time = ...,
) -> _sequence.Window: ...
