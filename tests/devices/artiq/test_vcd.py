import io

import numpy as np
from vcd.reader import TokenKind, tokenize

from qhil.artefacts.trace import CLOSE, EVENT, MARK, OPEN, OUTPUT, Response, Source, Waves
from qhil.results.views.vcd import VcdListener


def changes_in(text):
    """By `scope.signal`, a list of times and values."""
    changes, by_code, scope, time = {}, {}, None, 0
    for token in tokenize(io.BytesIO(text.encode())):
        if token.kind is TokenKind.SCOPE:
            scope = token.data.ident
        elif token.kind is TokenKind.VAR:
            by_code[token.data.id_code] = changes[f"{scope}.{token.data.reference}"] = []
        elif token.kind is TokenKind.CHANGE_TIME:
            time = token.data
        elif token.kind in (TokenKind.CHANGE_SCALAR, TokenKind.CHANGE_REAL):
            by_code[token.data.id_code].append((time, float(token.data.value)))
    return changes


def dumped(sources, rows, waves=(), reading=0):
    file = io.StringIO()
    listener = VcdListener(file, sources, Waves.of(list(waves)))
    for time_ns, source, kind, fields in rows:
        event = np.zeros(1, EVENT)
        plain = {"time_ns": time_ns, "source": source, "kind": kind, "wave_i": -1, "wave_q": -1}
        for name, value in (plain | {"attenuation_db": np.nan} | fields).items():
            event[name] = value
        listener.respond(event, Response(np.array([reading], complex)))
    listener.close()
    return changes_in(file.getvalue())


def test_a_ttl_a_dds_and_a_counter_get_the_signals_that_they_have():
    sources = [
        Source("729 gate", "kasli.ttl4"),
        Source("probe", "kasli.dds", amplitude_step=1e-4, frequency_step_hz=0.2, attenuation_step_db=0.125),
        Source(None, input="kasli.pmt"),
    ]
    rows = [
        (10, 0, OUTPUT, {"level": 1}),
        (10, 1, OUTPUT, {"level": 0.5, "frequency_hz": 2e8, "phase_turns": 0.25, "attenuation_db": 6}),
        (20, 2, OPEN, {}),
        (25, 0, MARK, {"level": 77}),
        (30, 2, CLOSE, {}),
        (40, 0, OUTPUT, {}),
    ]
    assert {name: changes[1:] for name, changes in dumped(sources, rows, reading=17).items()} == {
        "729_gate.level": [(10, 1), (40, 0)],
        "probe.level": [(10, 0.5)],
        "probe.level_q": [],
        "probe.frequency_hz": [(10, 2e8)],
        "probe.phase_turns": [(10, 0.25)],
        "probe.attenuation_db": [(10, 6)],
        "kasli_pmt.gate": [(20, 1), (30, 0)],
        "kasli_pmt.reading": [(30, 17)],
    }


def test_waveforms_are_written_sample_by_sample_among_other_changes():
    sources = [Source("drive", "cluster.4.out0", frequency_step_hz=0.25), Source("drive", "kasli.ttl4")]
    rows = [(5, 0, OUTPUT, {"wave_i": 0, "gain_i": 0.5, "wave_start_ns": 5}), (6, 1, OUTPUT, {"level": 1})]
    changes = dumped(sources, rows, [np.array([0.5, 1, -0.5])])
    assert changes["drive.level"][1:] == [(5, 0.25), (6, 0.5), (7, -0.25), (8, 0)]
    assert changes["drive_1.level"][1:] == [(6, 1)]
