import io

from vcd.reader import TokenKind, tokenize

import qhil
from qhil.results.views.sheet.text import write_vcd
from tests.support import write


def test_names_in_any_script_give_a_dump_that_reads(tmp_path):
    names = ["Δ", "Delta", "729 $end", "größe", "探测", "shot"]
    channels = "".join(f"\n  {name}: {{output: c.{2 + at // 4}.out{at % 4}}}" for at, name in enumerate(names))
    bench = f"instruments: {{c: {{type: qblox, modules: {{2: QCM, 3: QCM}}}}}}\nchannels:{channels}"
    pulse = f"pulse: {{channel: [{', '.join(names)}], duration: 1 us, amplitude: Δf}}"
    sheet = qhil.show(write(tmp_path, f"sweep: {{Δf: {{values: [0.1, 0.2]}}}}\nsequence: [{pulse}]", bench))
    write_vcd(sheet, text := io.StringIO())
    tokens = list(tokenize(io.BytesIO(text.getvalue().encode())))
    assert [each.data for each in tokens if each.kind is TokenKind.COMMENT] == ["experiment.yaml at Deltaf = 0.1"]
    scopes = {each.data.ident for each in tokens if each.kind is TokenKind.SCOPE}
    assert scopes == {"Delta", "Delta_1", "729__end", "gru00f6u00dfe", "u63a2u6d4b", "shot", "shot_1"}
