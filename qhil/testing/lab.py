"""What the `qhil_lab` fixture gives a test."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from qhil import api
from qhil.model.spec.bench import Bench
from qhil.model.spec.experiment import Experiment
from qhil.runners import preparing
from qhil.support.errors import QhilError
from qhil.targets.benches import read_bench

if TYPE_CHECKING:
    from qhil.results.result import Result
    from qhil.results.sheet import Sheet

_TIMES_COMPILED_DURATION = 2


class Lab:
    """Paths are relative to the test's file. Bad input and faults fail the test, with their message."""

    def __init__(self, item: pytest.Item, timeout: Any) -> None:
        """`timeout` is pytest-timeout's settings for this test, or None."""
        self._item, self._timeout = item, timeout
        self._options = options = item.config.option
        self._started_in = item.config.invocation_params.dir
        self.runner: str = options.qhil_runner
        self.bench: Path | None = options.qhil_bench and self._started_in / Path(options.qhil_bench).expanduser()
        """The bench that `--qhil-bench` names takes the place of any other."""

    @property
    def is_hardware(self) -> bool:
        """A bench's own runner counts only with `--qhil-bench`."""
        if self.bench is None:
            return self.runner == "hardware"
        with self._failing():
            runner = read_bench(self.bench).wiring.runners.get(self.runner)
        return runner is not None and "hardware" in runner.backends.values()

    def run(
        self,
        experiment: Experiment | str | Path,
        *,
        bench: Bench | str | Path | None = None,
        overrides: Mapping[str, object] | None = None,
        targets: Iterable[str] | None = None,
        must_pass: bool = True,
    ) -> Result:
        """Fails the test if the run does not pass, unless `must_pass` is false."""
        from qhil.runners.rounds import host_waits_s
        from qhil.runners.running import run_prepared

        wait = self._options.qhil_wait or hasattr(self._item.config, "workerinput")
        with self._failing(), _Timer(self._item, self._timeout) as timer:
            scan = preparing.load(self._found(experiment), self._bench(bench), overrides, targets)
            path = preparing.result_path(scan, folder=self._started_in / self._options.qhil_results)
            prepared = preparing.prepare(scan, self.runner, seed=self._options.qhil_seed)
            waits_s = host_waits_s(prepared.scan, prepared.plan) if "hardware" in prepared.backends.values() else 0

            def start_timer(*progress: object) -> None:
                timer.start(_TIMES_COMPILED_DURATION * prepared.plan.duration_ns / 1e9 + waits_s)

            if not wait:  # Otherwise the first batch starts it, once the bench is ours.
                start_timer()
            result = run_prepared(prepared, path, self._options.qhil_seed, wait, start_timer)
        self._record(result)
        if must_pass and result.status != "passed":
            failed = [f"{each.location}: {each}" for each in result.verdicts if each.verdict == "failed"]
            lines = [*result.failures, *failed, *result.notes, f"{result.status}: {result.path}"]
            pytest.fail("\n".join(lines), pytrace=False)
        return result

    def show(
        self,
        experiment: Experiment | str | Path,
        at: Mapping[str, object] | None = None,
        *,
        bench: Bench | str | Path | None = None,
        overrides: Mapping[str, object] | None = None,
        targets: Iterable[str] | None = None,
    ) -> Sheet:
        """Return the pulses of one shot, as `qhil.show` gives them."""
        with self._failing(), _Timer(self._item, self._timeout):
            return api.show(
                self._found(experiment),
                at,
                runner=self.runner,
                bench=self._bench(bench),
                overrides=overrides,
                targets=targets,
            )

    def _found(self, experiment: Experiment | str | Path) -> Experiment | Path:
        return experiment if isinstance(experiment, Experiment) else self._item.path.parent / experiment

    def _bench(self, bench: Bench | str | Path | None) -> Bench | Path | None:
        return self.bench or (self._item.path.parent / bench if isinstance(bench, str | Path) else bench)

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if (partial := getattr(error, "result", None)) is not None:
                self._record(partial)
            if isinstance(error, QhilError):
                raise pytest.fail.Exception(str(error), pytrace=False) from None
            raise

    def _record(self, result: Result) -> None:
        """These become the test's properties in JUnit output."""
        properties = {"result": result.path, "status": result.status, "runner": result.runner}
        properties |= {f"backend.{instrument}": backend for instrument, backend in result.backends.items()}
        properties |= {f"target.{name}": status for name, status in result.targets.items()}
        values = {f"fit.{name}.{key}": each for name, fit in result.fits.items() for key, each in fit.items()}
        values |= {f"compute.{name}": each for name, each in result.computed.items()}
        for name, each in values.items():
            found = each.to_json()
            properties |= {name: found["value"]} | {f"{name}.{key}": found[key] for key in ("stderr", "unit")}
        self._item.user_properties += [(f"qhil.{name}", str(value)) for name, value in properties.items()]


class _Timer:
    """Holds pytest-timeout's timer while qhil compiles, and lengthens it for the run. Afterwards it starts afresh."""

    def __init__(self, item: pytest.Item, settings: Any) -> None:
        self._item, self._settings, self._started = item, settings, False

    def __enter__(self) -> _Timer:
        self._set(None)
        return self

    def __exit__(self, *exception: object) -> None:
        self._set(self._settings)

    def start(self, extra_s: float) -> None:
        if self._settings is not None and not self._started:
            self._started = True
            # The other method ends the process at once, and would leave the bench as it stood.
            can_signal = hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()
            method = "signal" if can_signal else self._settings.method
            self._set(self._settings._replace(timeout=self._settings.timeout + extra_s, method=method))

    def _set(self, settings: object) -> None:
        if self._settings is not None:
            self._item.config.hook.pytest_timeout_cancel_timer(item=self._item)
        if settings is not None:
            self._item.config.hook.pytest_timeout_set_timer(item=self._item, settings=settings)
