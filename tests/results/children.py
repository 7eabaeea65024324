"""What the processes of `test_survival.py` do."""

import signal

from qhil.results.writer import ResultWriter
from qhil.runners import preparing
from qhil.support.errors import InputError
from tests.results.made_up import create, grid_plan, played_in, random_data


def write(experiment, path, pipe):
    """Begin or resume the run, and tell of each batch that is safe. The first of each pair waits to be confirmed."""
    scan = preparing.load(experiment)
    plan = grid_plan(scan)
    pipe.send("loaded")
    with ResultWriter.reopen(path, scan, plan) if path.exists() else create(path, scan, plan) as writer:
        pipe.send("open")
        pending = writer.pending
        for pair in (pending[first : first + 2] for first in range(0, len(pending), 2)):
            for batch in (plan.batches[index] for index in pair):
                writer.add(batch, random_data(scan, batch), played_in(batch), confirmed=False)
            writer.confirm(pair)
            pipe.send(pair)
        pipe.send("played")
        writer.finish("complete")


def write_within(limit, experiment, path, pipe):
    """The system refuses to let any file grow past `limit`, as a full disk would."""
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    try:
        write(experiment, path, pipe)
    except InputError as error:
        pipe.send(error)
