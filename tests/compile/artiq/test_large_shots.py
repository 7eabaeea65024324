"""What no kernel may hold is refused before it has been written out."""

import pytest

from qhil import InputError
from tests.support import plan_of


def test_a_repeat_of_too_many_calls_is_refused(tmp_path):
    body = "count: {channel: pmt, duration: 10 us, as: n}, pulse: {channel: pump, duration: 1 us}, wait: 10 us"
    with pytest.raises(InputError, match=r"yaml:1: written out, this `repeat` is past the limit of 2,000,000 calls"):
        plan_of(tmp_path, f"sequence: [repeat: {{times: 400001, do: [{body}]}}]", "ion")
