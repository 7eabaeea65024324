"""One process of a `ProcessPool`. It answers calls until its input closes, as that does even if qhil is killed."""

import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from queue import SimpleQueue


def _listen(requests: SimpleQueue[bytes]) -> None:
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to every process of a console.
    answers = os.fdopen(os.dup(1), "wb")
    # What a plugin prints must not get among the answers.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,)).start()
    while True:
        try:
            answer = False, pickle.loads(requests.get())()
        except Exception:
            answer = True, traceback.format_exc()
        with suppress(OSError):  # Nobody is left to hear it, and `_listen` ends the process.
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(1)
