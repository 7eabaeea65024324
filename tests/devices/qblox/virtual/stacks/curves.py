"""What the scripts of all stacks share. They run in the stacks' own environments, and know nothing of qhil."""

import ipaddress
import json
import sys
from pathlib import Path

import numpy as np

DETUNING_HZ = 2e6
"""A Ramsey experiment drives this far above where the qubit is believed to be."""
AMPLITUDES = np.linspace(-0.4, 0.4, 21)
"""Stronger pulses would reach a third level, and bend the cosine."""
RAMSEY_NS = 40 + 80 * np.arange(30)
T1_NS = 40 + 4000 * np.arange(15)


def loopback_address():
    """The driver would broadcast a search for anything but a literal address."""
    address = ipaddress.ip_address(sys.argv[1])
    assert address.is_loopback
    return str(address)


def _best(candidates, curves_of, readings):
    """Return the candidate whose curves, with a constant, fit the readings best. These may be complex."""

    def misfit(candidate):
        columns = np.stack([*curves_of(candidate), np.ones(len(readings))], axis=1)
        return np.linalg.lstsq(columns, readings, rcond=None)[1].sum()

    return float(min(candidates, key=misfit))


def _cosine_frequency(x, readings):
    candidates = np.arange(0.5, len(x) / 3, 0.002) / np.ptp(x)
    return _best(candidates, lambda f: (np.cos(2 * np.pi * f * x), np.sin(2 * np.pi * f * x)), readings)


def pi_amplitude(readings):
    return 0.5 / _cosine_frequency(AMPLITUDES, readings)


def qubit_frequency(believed_hz, readings):
    return believed_hz + DETUNING_HZ - _cosine_frequency(RAMSEY_NS * 1e-9, readings)


def t1_ns(readings):
    return _best(np.geomspace(1e3, 1e5, 1000), lambda t1: [np.exp(-T1_NS / t1)], readings)


def report(found):
    Path("found.json").write_text(json.dumps(found))
