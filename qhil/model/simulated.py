"""What a bench's `simulate:` section says is wired to the instruments. Channels are given by their bench names."""

from dataclasses import dataclass

from qhil.support.errors import Location


@dataclass(frozen=True)
class Resonator:
    frequency_hz: float
    linewidth_hz: float
    shift_hz: float
    noise: float


@dataclass(frozen=True)
class Transmon:
    location: Location
    drive: str | None
    readout: str | None
    frequency_hz: float
    rabi_rate_hz: float
    t1_s: float
    t2_s: float
    """Both are infinite where the bench leaves them out."""
    resonator: Resonator | None


@dataclass(frozen=True)
class Ion:
    location: Location
    drive: str | None
    reset: str | None
    detect: str
    counter: str
    frequency_hz: float
    rabi_rate_hz: float
    bright_hz: float
    dark_hz: float


@dataclass(frozen=True)
class Cable:
    """An output looped back to an input. The signal arrives `delay_ns` later, times `gain`, turned by `phase_turns`."""

    location: Location
    source: str
    target: str
    delay_ns: int
    gain: float
    phase_turns: float
    noise: float


@dataclass(frozen=True)
class ChainedIon:
    tones: tuple[str, ...]
    reset: str
    detect: str
    counter: str
    frequency_hz: float
    rabi_rate_hz: float


@dataclass(frozen=True)
class IonPair:
    ions: tuple[int, int]
    detuning_hz: float
    rate_hz: float


@dataclass(frozen=True)
class IonChain:
    location: Location
    cool: str
    ions: tuple[ChainedIon, ...]
    ms_frequency_hz: float
    pairs: tuple[IonPair, ...]
    bright_hz: float
    dark_hz: float
    t2_s: float


@dataclass(frozen=True)
class FluxCoupling:
    qubits: tuple[int, int]
    flux: str
    amplitude: float
    detuning_hz: float
    rate_hz: float


@dataclass(frozen=True)
class CoupledTransmons:
    location: Location
    qubits: tuple[Transmon, ...]
    couplings: tuple[FluxCoupling, ...]


SimulatedDevice = Transmon | Ion | Cable | IonChain | CoupledTransmons
