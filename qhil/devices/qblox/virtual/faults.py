"""What a client can get wrong, by kind, and the record of it that decides the job."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum, auto

from qhil.support.errors import InputError, QhilError, suggest


class Kind(StrEnum):
    """A user may allow any of these but `MODEL`."""

    ASSEMBLY = auto()
    MEMORY = auto()
    HAZARD = auto()
    UNDERFLOW = auto()
    ILLEGAL = auto()
    EXIT_CODE = auto()
    DURATION = auto()
    RANGE = auto()
    INDEX = auto()
    BINNING = auto()
    SYNC = auto()
    TRIGGER = auto()
    RACE = auto()
    OVERFLOW = auto()
    COMMAND = auto()
    UNMODELLED = auto()
    CUT_OFF = auto()
    PROTOCOL = auto()
    MODEL = auto()


def read_kinds(names: Iterable[str]) -> frozenset[Kind]:
    kinds = {kind.value: kind for kind in Kind if kind != Kind.MODEL}
    for name in names:
        if name not in kinds:
            raise InputError(f"there is no kind of fault '{name}' to allow", suggest(name, kinds))
    return frozenset(kinds[name] for name in names)


@dataclass(frozen=True)
class ClusterFault:
    kind: Kind
    cause: str
    remedy: str = ""
    slot: int | None = None
    sequencer: int | None = None
    line: int | None = None
    """Lines count from 1 in the text that the driver sent. From release 1.1 on, that has no comments or blank lines."""
    statement: str = ""

    @property
    def summary(self) -> str:
        places = {"slot": self.slot, "sequencer": self.sequencer}
        where = [f"{name} {number}" for name, number in places.items() if number is not None]
        where += [self.statement] if self.statement else []
        return f"{', '.join(where)}{': ' if where else ''}{self.cause} [{self.kind}]"

    def __str__(self) -> str:
        return self.summary + (f"\n  {self.remedy}" if self.remedy else "")

    @property
    def on_one_line(self) -> str:
        """This fits into a reply, where a semicolon would begin another field."""
        text = " ".join(f"{self.summary} {self.remedy}".replace(";", ",").split())
        return text.encode("ascii", "backslashreplace").decode()


class RefusalError(Exception):
    """A command cannot be carried out. Whoever catches this knows the slot and the sequencer."""

    def __init__(self, kind: Kind, cause: str, remedy: str = "") -> None:
        super().__init__(kind, cause, remedy)
        self.kind, self.cause, self.remedy = kind, cause, remedy


def unmodelled(what: str, remedy: str = "Leave it out.") -> RefusalError:
    return RefusalError(Kind.UNMODELLED, f"qhil does not model {what}", remedy)


def model_fault(error: QhilError) -> ClusterFault:
    return ClusterFault(Kind.MODEL, f"{error.location}: {error.cause}" if error.location else error.cause, error.remedy)


class Report:
    """`say` is given each fault when it first occurs."""

    def __init__(self, allowed: frozenset[Kind], say: Callable[[str], None]) -> None:
        self.allowed = allowed
        self.faults: Counter[ClusterFault] = Counter()
        self.waived: Counter[ClusterFault] = Counter()
        self.assumptions: dict[str, dict[str, None]] = {}
        """Each thing that was taken for granted has the settings that it was taken of."""
        self.starts = 0
        self._say = say

    def add(self, fault: ClusterFault) -> None:
        is_allowed = fault.kind in self.allowed
        counts = self.waived if is_allowed else self.faults
        if fault not in counts:
            self._say(f"{'allowed' if is_allowed else 'error'}: {fault}")
        counts[fault] += 1

    def assume(self, assumption: str, setting: str) -> None:
        self.assumptions.setdefault(assumption, {})[setting] = None

    def summary(self) -> list[str]:
        lines = [f"sequencers started: {self.starts:,}"]
        lines += [f"{assumption}: {', '.join(settings)}" for assumption, settings in self.assumptions.items()]
        return lines + ([f"faults allowed: {tally(self.waived)}"] if self.waived else [])


def tally(faults: Counter[ClusterFault]) -> str:
    kinds = Counter(fault.kind for fault in faults.elements())
    return ", ".join(f"{kind} ({count:,})" for kind, count in kinds.items())
