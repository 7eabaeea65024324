"""Times qhil beside its peers: `python benchmarks/speed --envs DIR`.

It prints the tables of `docs/reference/performance.md`.
"""

import argparse
import os
import platform
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path

import cliffords
import comparisons
import cores
import growth
import workloads
from environments import PEERS
from session import Session
from timing import Stopwatch

from qhil.model.quantities.units import format_ns
from qhil.runners import preparing

NAMES = [*comparisons.ROWS, *growth.ROWS, "memory", "first-run", "two-cores", "instrument", "cliffords"]
Cells = Sequence[str]


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 9.95 else f"{number:.1f}" if number >= 0.995 else f"{number:.2f}"


def _time(seconds: float) -> str:
    return f"{_figure(seconds)} s" if seconds >= 0.1 else f"{_figure(seconds * 1000)} ms"


def _verdict(target: object, holds: bool) -> str:
    return f"{target}: {'holds' if holds else '**missed**'}"


def _beside_peers(session: Session, names: Iterable[str]) -> Iterator[Cells]:
    for row in (row for name in names for row in comparisons.ROWS[name](session)):
        if isinstance(row.theirs_s, str):
            yield row.work, _time(row.ours_s), row.peer, row.theirs_s, "", ""
        else:
            ratio = row.theirs_s / row.ours_s
            target = "" if row.target is None else _verdict(row.target, ratio >= row.target)
            yield row.work, _time(row.ours_s), row.peer, _time(row.theirs_s), _figure(ratio), target


def _tenfold(session: Session, names: Iterable[str]) -> Iterator[Cells]:
    for row in map(growth.ROWS.__getitem__, names):
        small, large = row.seconds(session, row.size), row.seconds(session, row.factor * row.size)
        verdict = _verdict(row.most, large <= row.most * small)
        yield (
            f"{row.size:,} to {row.factor * row.size:,} {row.work}",
            _time(small),
            _time(large),
            f"{large / small:.1f}",
            verdict,
        )


def _memory(session: Session) -> Iterator[Cells]:
    for shots in (10**6, 10**7):
        peak = growth.peak_megabytes(session, shots)
        yield f"{shots:,}", f"{peak:.0f} MB", _verdict(f"{growth.MOST_MEGABYTES} MB", peak < growth.MOST_MEGABYTES)


def _first_run(session: Session) -> Iterator[Cells]:
    for example in ("rabi.yaml", "ion_scan.yaml"):
        first, later = growth.first_and_later_s(session, example)
        verdict = _verdict(growth.MOST_FOR_FIRST_RUN, first <= growth.MOST_FOR_FIRST_RUN * later)
        yield f"`qhil run {example}`", _time(first), _time(later), _figure(first / later), verdict


def _two_cores(session: Session) -> Iterator[Cells]:
    for run in cores.long_runs(session):
        alone, together = run.seconds(session)
        verdict = _verdict(cores.LEAST_GAIN, alone >= cores.LEAST_GAIN * together)
        yield f"{run.work}, {run.shots:,} shots", _time(alone), _time(together), f"{alone / together:.2f}", verdict


def _instrument_time() -> Iterator[Cells]:
    for path in sorted((workloads.CONFIGS / "experiments").glob("*.yaml")):
        if "\nbench:" not in path.read_text():  # It is a file of blocks.
            continue
        plan = preparing.plan_for(preparing.load(path))
        counts = map(str, (len(plan.batches), plan.uploads, plan.kernels))
        yield f"`{path.name}`", format_ns(plan.duration_ns, 3), f"{plan.setup_ns / plan.duration_ns:.2%}", *counts


def _cliffords(session: Session) -> Iterator[Cells]:
    for shots in (cliffords.ROUTINE_SHOTS, cliffords.FEW_SHOTS):
        run = cliffords.measure(session, shots)
        ratio = run.bench_s / run.own_s
        estimate = _time(run.own_s), _time(run.bench_s), f"{ratio:.2f}"
        verdict = _verdict(cliffords.MOST_RATIO, ratio < cliffords.MOST_RATIO)
        yield str(shots), str(run.uploads), *estimate, verdict, _time(run.compile_s), _time(run.check_s)


def _print_table(title: str, heads: Cells, rows: Iterable[Cells]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def _machine(cpu: bool) -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("llvmlite", "numpy", "xdsl"))
    return (
        f"{'CPU' if cpu else 'Wall'} time on {model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}, {versions}."
    )


def main() -> None:
    peers = [name.lower() for name in PEERS]
    parser = argparse.ArgumentParser("python benchmarks/speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"Default: all of {', '.join(NAMES)}.")
    parser.add_argument("--envs", type=Path, default=Path("build/peers"), help="Where the peers are installed: 4 GB.")
    parser.add_argument("--without", action="append", default=[], choices=[*peers, "all"], help="A peer to leave out.")
    parser.add_argument("--newer-python", default="python3.12", help="For q1pulse, if this Python is older than 3.12.")
    parser.add_argument("--cpu", action="store_true", help="Count CPU time, for a machine that is busy.")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(NAMES):
        parser.error(f"there is no row {', '.join(sorted(unknown))}; the rows are {', '.join(NAMES)}")
    chosen, left_out = options.rows or NAMES, peers if "all" in options.without else options.without
    print(_machine(options.cpu))
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(Stopwatch(options.cpu), Path(scratch), options.envs, options.newer_python, left_out)
        if names := [name for name in comparisons.ROWS if name in chosen]:
            heads = ("work", "qhil", "peer", "its time", "times faster", "target")
            _print_table("Beside the peers", heads, _beside_peers(session, names))
        if names := [name for name in growth.ROWS if name in chosen]:
            _print_table(
                "Ten times the work", ("work", "before", "after", "growth", "at most"), _tenfold(session, names)
            )
        if "memory" in chosen:
            _print_table("Memory", ("averaged shots in a `qhil run`", "peak", "under"), _memory(session))
        if "first-run" in chosen:
            heads = ("whole process", "first, compiling", "later", "ratio", "at most")
            _print_table("The first run", heads, _first_run(session))
        if "two-cores" in chosen:
            heads = ("whole process, in wall time", "one job", "`--jobs 2`", "times faster", "target")
            _print_table("Two cores", heads, _two_cores(session))
        if "instrument" in chosen:
            heads = ("example", "on the bench", "set-up", "batches", "uploads", "kernels")
            _print_table("The instruments' time", heads, _instrument_time())
        if "cliffords" in chosen:
            heads = ("shots", "uploads", "their own time", "on the bench, estimated", "ratio", "under")
            title = "1,000 random sequences of 100 Cliffords"
            _print_table(title, (*heads, "compile", "compile and check"), _cliffords(session))


if __name__ == "__main__":
    main()
