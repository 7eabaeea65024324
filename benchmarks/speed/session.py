"""What every row needs: a stopwatch, a scratch folder, the peers, and processes."""

import itertools
import json
import os
import subprocess
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from environments import PEERS, UnavailableError, install
from timing import Output, Stopwatch, Timed

HERE = Path(__file__).resolve().parent


def require(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"the work was not done as it should be: {what}")


@dataclass
class Session:
    stopwatch: Stopwatch
    scratch: Path
    environments: Path
    newer_python: str
    left_out: Collection[str]
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def new_path(self, suffix: str) -> Path:
        return self.scratch / f"{next(self._numbers)}{suffix}"

    def written(self, text: str, suffix: str) -> Path:
        path = self.new_path(suffix)
        path.write_text(text, encoding="utf-8")
        return path

    def ours(self, work: Callable[[Any], Output], given: Callable[[], Any] = lambda: None) -> Timed[Output]:
        """Time qhil, which remembers nothing of the run before."""

        def afresh() -> Any:
            start = given()
            _forget_results()
            return start

        return self.stopwatch.median(work, afresh)

    def programs_of(self, peer: str) -> Path:
        if peer.lower() in self.left_out:
            raise UnavailableError("left out")
        return install(PEERS[peer], self.environments, self.newer_python)

    def theirs(self, peer: str, job: Any) -> Timed[Any]:
        script = HERE / f"on_{peer.lower().replace('-', '_')}.py"
        request = json.dumps({"cpu": self.stopwatch.cpu, "job": job})
        answer = self.run([self.programs_of(peer) / "python", script], request).stdout
        return Timed(**json.loads(answer.splitlines()[-1]))

    def run(self, command: list[Any], stdin: str = "", **variables: str) -> "subprocess.CompletedProcess[str]":
        # Everybody's bytecode is kept, as it is after an ordinary install.
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, cwd=self.scratch, env=inherited | variables
        )
        if done.returncode:
            print(done.stderr, file=sys.stderr)
            raise UnavailableError(f"failed with exit code {done.returncode}")
        return done

    def qhil(self, *arguments: object, **variables: str) -> "subprocess.CompletedProcess[str]":
        return self.run([sys.executable, "-m", "qhil", *map(str, arguments)], **variables)


def _forget_results() -> None:
    """Empty each memo that depends on its arguments. The others hold what a process sets up once, such as a grammar."""
    for name, module in list(sys.modules.items()):
        for member in vars(module).values() if name.startswith("qhil.") else ():
            is_memo = hasattr(member, "cache_clear") and member.__wrapped__.__code__.co_argcount
            if is_memo and ".jit" not in member.__module__:  # Machine code is loaded once, and holds no result.
                member.cache_clear()
