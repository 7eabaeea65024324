"""The state in which a simulation finds the bench."""

import math
from collections.abc import Sequence

import numpy as np

from qhil.artefacts.trace import EVENT, OUTPUT, Events, Source
from qhil.model.bench_state import Output


def rows_as_found(sources: Sequence[Source], outputs: Sequence[Output]) -> Events:
    """Return a row at time 0 for each source, in which an inverted line has level 1 when it is active."""
    inverted = {name for output in outputs if output.inverted for name in output.port_names}
    rows = np.zeros(len(sources), EVENT)
    rows["source"], rows["kind"] = np.arange(len(rows)), OUTPUT
    rows["wave_i"] = rows["wave_q"] = -1
    rows["level"] = [1 - each.found_level if each.output in inverted else each.found_level for each in sources]
    rows["frequency_hz"] = [source.found_frequency_hz for source in sources]
    rows["attenuation_db"] = [source.found_attenuation_db for source in sources]
    return rows


def idle_sources(output: Output) -> list[Source]:
    """Return what stands on an output of an instrument that takes no part in the run."""
    idle, port = output.idle, str(output.port)
    attenuation_db = math.nan if output.attenuation_db is None else float(output.attenuation_db)
    level = 1 - idle.level if output.inverted else idle.level
    played = [(level, 0), *((tone.amplitude, tone.frequency_hz) for tone in idle.tones)]
    return [
        Source(None, port, found_level=float(size), found_frequency_hz=float(hz), found_attenuation_db=attenuation_db)
        for size, hz in played
        if size
    ]
