"""One process of a `ProcessPool`. It answers calls until its input closes, as that does even if qhil is killed."""

import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from queue import SimpleQueue
from typing import BinaryIO


def _listen(pipe: BinaryIO, requests: SimpleQueue[bytes]) -> None:
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to every process of a console.
    pipe, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # On Windows, a library that is being loaded would wait for the thread that reads standard input.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # What a plugin prints must not get among the answers.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, requests)).start()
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
