"""What uploads add to 1,000 random Clifford sequences on a Cluster. No Cluster is used, so the total is an estimate."""

from dataclasses import dataclass

import workloads
from comparisons import compiled
from session import Session, require

import qhil
from qhil.compile.turns import HANDSHAKE_NS, UPLOAD_NS

SEQUENCES, LENGTH = 1000, 100
ROUTINE_SHOTS = 200
"""This and the wait of 400 us are the defaults of the routine `rb`."""
FEW_SHOTS = 20
MOST_RATIO = 1.3


@dataclass(frozen=True)
class Cliffords:
    uploads: int
    own_s: float
    """The shots last this long as they are written, each with its wait."""
    bench_s: float
    compile_s: float
    check_s: float
    """This includes compiling."""


def measure(session: Session, shots: int) -> Cliffords:
    experiment = workloads.clifford_sequences(SEQUENCES, LENGTH, shots)
    qhil.check(qhil.Experiment(**workloads.clifford_sequences(2, LENGTH, 2)))
    timed = session.ours(lambda _: compiled(experiment))
    plan, checked = timed.output, session.ours(lambda _: qhil.check(qhil.Experiment(**experiment)))
    require(
        sum(batch.points * len(batch.shots) for batch in plan.batches) == SEQUENCES * shots, "every shot is planned"
    )
    bench_ns = plan.duration_ns + plan.uploads * UPLOAD_NS + len(plan.batches) * HANDSHAKE_NS
    own_ns = plan.duration_ns - plan.setup_ns
    return Cliffords(plan.uploads, own_ns / 1e9, bench_ns / 1e9, timed.seconds, checked.seconds)
