"""Experiments that are hard on a pulse sheet."""

import json

from tests.results.labels import HOSTILE, LONG
from tests.support import write

NAMES = [*HOSTILE, LONG]


def bench_of(names):
    modules = ", ".join(f"{slot + 1}: QCM" for slot in range(-(-len(names) // 4)))
    channels = "".join(f"  {quoted(name)}: {{output: c.{1 + n // 4}.out{n % 4}}}\n" for n, name in enumerate(names))
    return f"instruments: {{c: {{type: qblox, modules: {{{modules}}}}}}}\nchannels:\n{channels}"


def quoted(name):
    return json.dumps(name, ensure_ascii=False)


def with_hard_names(folder, more=0):
    """Line 2 + n plays 100 ns on channel n, from 200 n ns."""
    names = [*NAMES, *(f"c{n}" for n in range(more))]
    lines = (
        f"- sequence: [pulse: {{channel: {quoted(name)}, duration: 100 ns, amplitude: -0.{n + 1}}}, wait: 100 ns]"
        for n, name in enumerate(names)
    )
    path = write(folder, "\n".join(["sequence:", *lines]), bench_of(names))
    return path.rename(path.with_name(f"<i>$a_^$ & {LONG}.yaml"))


def with_many_edges(folder):
    """It has 40 channels with 1,250 pulses each. Line 44 plays a last one on c0, of 21 ns from 3.000515 s."""
    branches = (
        f"  - repeat: {{times: 1250, do: [wait: {200 + 4 * n} ns, pulse: {{channel: c{n}, "
        f"duration: {40 + 4 * (n % 9)} ns, amplitude: 0.{10 + n}, shape: {'gaussian' if n % 2 else 'square'}}}]}}"
        for n in range(40)
    )
    last = "- pulse: {channel: c0, duration: 21 ns, amplitude: 0.5}"
    text = "\n".join(["sequence:", "- parallel:", *branches, "- wait: 3 s", last, "- wait: 1 s", "shots: 1"])
    return write(folder, text, bench_of([f"c{n}" for n in range(40)]))
