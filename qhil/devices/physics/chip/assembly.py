"""From the keys of transmons and their couplings to the record and the taps of a chip."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from qhil.devices.physics.chip.couplings import repulsion
from qhil.devices.physics.chip.keys import Coupling, TransmonKeys
from qhil.devices.physics.chip.loop import respond
from qhil.devices.physics.chip.records import CHIP, DEFINITE, DRIVE, FLUX, READOUT
from qhil.devices.physics.compiled.listener import CompiledListener
from qhil.devices.physics.compiled.spans import LONG_AGO_NS, Record
from qhil.devices.physics.connections import INPUT, Connections, Tap
from qhil.support.errors import Location

_NEAR_RATES = 4
"""The states 11 and 02 are always exchanged while they are within this many times their rate of one another."""


def connect_chip(
    qubits: Sequence[TransmonKeys], couplings: Sequence[Coupling], connections: Connections, location: Location
) -> CompiledListener | None:
    assembly = _Assembly(qubits, connections)
    for number, keys in enumerate(qubits):
        assembly.add_qubit(number, keys)
    for coupling in couplings:
        assembly.add_coupling(coupling)
    if all(tap.role != INPUT for tap in assembly.taps):
        return None
    return CompiledListener(respond, assembly.state, assembly.taps, connections, location)


def round_trip_ns(qubit: TransmonKeys, connections: Connections) -> int:
    assert qubit.readout is not None and qubit.resonator is not None
    delay_ns = qubit.resonator.delay
    return connections.wiring.channels[qubit.readout].time_of_flight_ns if delay_ns is None else delay_ns


def band(qubit: TransmonKeys, connections: Connections, frame_hz: float) -> tuple[float, float]:
    """Resonators on one line share out the spectrum, so that a window gets one answer and one helping of noise."""
    assert qubit.readout is not None and qubit.resonator is not None
    channels, own_hz = connections.wiring.channels, qubit.resonator.frequency
    others_hz = [
        other.resonator.frequency
        for other in connections.bench_keys
        if isinstance(other, TransmonKeys) and other.readout and other.resonator
        if channels[other.readout].input == channels[qubit.readout].input
    ]
    below_hz = max((each for each in others_hz if each < own_hz), default=-math.inf)
    above_hz = min((each for each in others_hz if each > own_hz), default=math.inf)
    return ((below_hz + own_hz) / 2 - frame_hz) * 1e-9, ((above_hz + own_hz) / 2 - frame_hz) * 1e-9


def jump_rates(qubit: TransmonKeys) -> tuple[float, float, float]:
    """Return the rates from 1 to 0, from 0 to 1 and of pure dephasing, a second, that give the qubit's keys."""
    hot, relaxation = qubit.thermal_population, 1 / (qubit.t1 or math.inf)
    if qubit.levels == 2:
        down, up = relaxation * (1 - hot), relaxation * hot
        lost = relaxation / 2
    else:
        ratio = 2 * hot / (1 - hot + math.sqrt((1 - hot) ** 2 - 4 * hot**2))
        # The populations of three levels relax at two rates, of which `t1` gives the slower.
        down = relaxation / (1.5 * (1 + ratio) - math.sqrt(0.25 + 2.5 * ratio + 0.25 * ratio**2))
        up = down * ratio
        lost = (down + 3 * up) / 2
    return down, up, max(1 / (qubit.t2 or math.inf) - lost, 0.0)


def _fill(record: Record, **fields: object) -> None:
    for name, value in fields.items():
        record[name] = value


class _Assembly:
    def __init__(self, qubits: Sequence[TransmonKeys], connections: Connections) -> None:
        self.state = np.zeros(1, CHIP)
        self.taps: list[Tap] = []
        self._chip, self._qubits, self._connections = self.state[0], qubits, connections
        self._feedlines: dict[tuple[Tap, ...], int] = {}
        self._parabolas: dict[tuple[int, object], int] = {}
        _fill(self._chip, qubit_count=len(qubits), projected_ns=LONG_AGO_NS)

    def add_qubit(self, number: int, keys: TransmonKeys) -> None:
        qubit, anharmonicity_hz = self._chip["qubits"][number], keys.anharmonicity or 0.0
        down, up, dephasing = (rate * 1e-9 for rate in jump_rates(keys))
        third = keys.levels - 2
        _fill(
            qubit,
            levels=keys.levels,
            anharmonicity=anharmonicity_hz * 1e-9,
            rabi_rad_per_ns=2e-9 * math.pi * keys.rabi_rate,
            down_per_ns=down,
            up_per_ns=up,
            dephasing_per_ns=dephasing,
            jump_rates=(up + 2 * dephasing, down + 2 * up * third, 2 * (down + dephasing) * third),
            drives=self._add_taps(self._connections.outputs(keys.drive, DRIVE, keys.frequency)),
            group=DEFINITE,
        )
        if noise := keys.frequency_noise:
            _fill(qubit, deviation=noise.deviation * 1e-9, redraws_per_ns=1e-9 / noise.correlation_time)
        if arc := keys.flux:
            shape = {"period": arc.period, "sweet_spot": arc.sweet_spot, "asymmetry": arc.asymmetry}
            self._add_line(number, arc.channel, plasma=(keys.frequency - anharmonicity_hz) * 1e-9, **shape)
        self._add_resonator(qubit["resonator"], keys)

    def add_coupling(self, keys: Coupling) -> None:
        (first, second), line, rate = keys.qubits, -1, keys.rate * 1e-9
        if keys.flux is None:
            first, second = sorted(keys.qubits, key=lambda number: self._qubits[number].frequency)
            low, high = self._qubits[first], self._qubits[second]
            gap = (high.frequency + (high.anharmonicity or 0.0) - low.frequency) * 1e-9
        else:
            assert keys.amplitude is not None and keys.detuning is not None
            # A line tunes its qubit once, however many couplings name it.
            if (tuned := (second, self._connections.wiring.channels[keys.flux].output)) not in self._parabolas:
                curvature = keys.detuning * 1e-9 / keys.amplitude**2
                self._parabolas[tuned] = self._add_line(second, keys.flux, curvature=curvature)
            line = self._parabolas[tuned]
            gap = self._chip["lines"][line]["curvature"] * keys.amplitude**2
        zz, near = keys.zz * 1e-9, _NEAR_RATES * rate
        zz_rest, is_parked_far = zz - repulsion(gap, rate), keys.flux is None and abs(gap) > near
        _fill(
            self._chip["couplings"][self._next("coupling_count")],
            first=first,
            second=second,
            line=line,
            rate=rate,
            parked_gap=gap,
            parked_mixing=cmath.rect(1, math.atan(rate / gap)) if is_parked_far else 1,
            gap=gap,
            reach=max(abs(gap) / 2, near) if rate else 0.0,
            driven_reach=near,
            zz_rest=zz_rest,
            zz_near=zz_rest if is_parked_far else zz,
            zz_far=zz,
            stay=1,
        )

    def _next(self, count: str) -> int:
        self._chip[count] += 1
        return int(self._chip[count]) - 1

    def _add_taps(self, taps: Sequence[Tap]) -> tuple[int, int]:
        self.taps += taps
        return len(self.taps) - len(taps), len(self.taps)

    def _add_line(self, qubit: int, channel: str, **shape: float) -> int:
        index, taps = self._next("line_count"), self._add_taps(self._connections.outputs(channel, FLUX))
        _fill(self._chip["lines"][index], qubit=qubit, taps=taps, level=math.nan, **shape)
        return index

    def _way_back_ns(self, qubit: TransmonKeys) -> int:
        assert qubit.readout is not None
        return round_trip_ns(qubit, self._connections) - self._connections.wiring.channels[qubit.readout].latency_ns

    def _add_feedline(self, qubit: TransmonKeys, frame_hz: float) -> int:
        assert qubit.readout is not None
        back_ns = self._way_back_ns(qubit)
        if any(each.resonator and each.resonator.delay is not None for each in self._qubits):
            # Windows must close at the chip in the order in which they do at the instrument, wherever a bench puts
            # them. So all lines share the shortest way back, and have the rest of their delay on the way there.
            back_ns = min(self._way_back_ns(each) for each in self._qubits if each.resonator)
        windows = self._connections.inputs(qubit.readout, back_ns, frame_hz)
        tones = self._connections.outputs(qubit.readout, READOUT, frame_hz, self._way_back_ns(qubit) - back_ns)
        if (taps := (*windows, *tones)) not in self._feedlines:
            index = self._feedlines[taps] = self._next("feedline_count")
            self._chip["feedlines"][index] = self._add_taps(windows), self._add_taps(tones)
        return self._feedlines[taps]

    def _add_resonator(self, record: Record, qubit: TransmonKeys) -> None:
        if qubit.readout is None or (keys := qubit.resonator) is None:
            record["feedline"] = -1
            return
        frame_hz = next((tap.lo_hz for tap in self._connections.inputs(qubit.readout)), 0.0)
        record["band_low"], record["band_high"] = band(qubit, self._connections, frame_hz)
        _fill(
            record,
            feedline=self._add_feedline(qubit, frame_hz),
            bare=(keys.frequency - keys.lamb_shift - frame_hz) * 1e-9,
            lamb_shift=keys.lamb_shift * 1e-9,
            shift=keys.shift * 1e-9,
            above_qubit=(keys.frequency - qubit.frequency) * 1e-9 if keys.lamb_shift else math.inf,
            linewidth=keys.linewidth * 1e-9,
            punch_out=keys.punch_out or math.inf,
            background=keys.background,
            weight=keys.weight,
            noise=keys.noise,
            rings=keys.ring_up,
            sees_decay=keys.sees_decay,
        )
