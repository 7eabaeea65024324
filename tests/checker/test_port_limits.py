"""A limit protects a port, whichever channels play on it."""

import re

import numpy as np
import pytest

from qhil import InputError
from qhil.checker.port_limits import check_limits
from qhil.runners import preparing
from tests.support import KASLI, checked, scan_of

PORTS = f"""
    instruments:
      cluster: {{type: qblox, modules: {{2: QCM, 4: QCM-RF, 6: QRM-RF}}}}
      kasli: {{type: artiq, device_db: {KASLI.with_name("kasli_analog.py")}}}
    channels:
      a: {{output: cluster.2.out0, max_amplitude: 0.4}}
      b: {{output: cluster.2.out0}}
      pair: {{output: cluster.2.out0_1}}
      biased: {{output: cluster.2.out2, offset: 0.3}}
      on_top: {{output: cluster.2.out2, max_amplitude: 0.5}}
      pump: {{output: cluster.4.out0, lo: 5 GHz, idle: enabled, amplitude: 0.8, frequency: 5.1 GHz}}
      drive: {{output: cluster.4.out0, lo: 5 GHz, frequency: 5.2 GHz}}
      weak: {{output: cluster.4.out1, lo: 5 GHz, frequency: 5.1 GHz, attenuation: 40 dB, max_amplitude: 0.1}}
      line: {{output: cluster.6.out0, input: cluster.6.in0, lo: 7 GHz, frequency: 7.1 GHz, time_of_flight: 148 ns}}
      coil: {{output: kasli.zotino0.1, max_amplitude: 0.7}}
      coil_again: {{output: kasli.zotino0.1}}
      aom: {{output: kasli.urukul0_ch0, frequency: 80 MHz, attenuation: 20 dB, max_amplitude: 0.5}}
      aom_again: {{output: kasli.urukul0_ch0, frequency: 80 MHz, attenuation: 10 dB}}
"""
MEASURED = "measure: {channel: line, duration: 1 us, amplitude: 0.1, threshold: 0, as: m}, wait: 1 us"


def pulse(channel, amplitude, more="", duration="1 us"):
    return f"pulse: {{channel: {channel}, duration: {duration}, amplitude: {amplitude}, {more}}}"


def when(condition, then, otherwise="wait: 0 ns"):
    return f"if: {{condition: {condition}, then: [{then}], else: [{otherwise}]}}"


def bells(apart):
    first, second = (pulse(name, 0.3, "shape: gaussian", "40 ns") for name in "ab")
    return f"sequence: [parallel: [{first}, sequence: [wait: {apart}, {second}]]]"


@pytest.mark.parametrize(
    ("experiment", "words"),
    [
        (f"sequence: [{pulse('b', 0.9)}]", "reaches 0.9, past the `max_amplitude` of 0.4 that 'a' gives"),
        (f"sequence: [{pulse('b', -0.41)}]", "reaches 0.41, past"),
        (f"sequence: [{pulse('[a, b]', 0.3)}]", "add up to 0.6, past"),
        (f"sequence: [{pulse('pair', 0.5, 'frequency: 10 MHz')}]", "that 'a' gives"),
        (f"sequence: [{pulse('coil_again', 0.9, duration='10 us')}]", "reaches 0.9, past the `max_amplitude` of 0.7"),
        (f"sequence: [{pulse('drive', 0.8)}]", "the idle tone of 'pump' add up to 1.6, past the full scale"),
        (f"sequence: [{pulse('on_top', 0.25)}]", "an offset of 0.3 add up to 0.55"),
        (f"sequence: [{pulse('on_top', -0.25, 'frequency: 1 MHz')}]", "add up to 0.55"),
        ("channels: {biased: {offset: 0.6}}\nsequence: [wait: 1 us]", "would reach 0.6"),
        (f"channels: {{weak: {{attenuation: 0 dB}}}}\nsequence: [{pulse('weak', 0.1)}]", "as strong as 10 at"),
        (f"sequence: [{pulse('aom_again', 0.5)}]", "as strong as 1.58114 at the bench's attenuation of 20 dB"),
        (f"sequence: [{pulse('weak', 0.1, 'shape: drag, beta: 2', '40 ns')}]", "reaches 0.137"),
        (bells("10 ns"), "add up to 0.52"),
        (
            "sweep: {t: {values: [2 us, 1 us, 999 ns]}}\n"
            f"sequence: [parallel: [{pulse('a', 0.3)}, sequence: [wait: t, {pulse('b', 0.3)}]]]",
            "999 ns into the shot, the pulse on 'a' and the pulse on 'b' add up to 0.6 at t = 999 ns",
        ),
        (
            f"sequence: [{MEASURED}, {MEASURED.replace('as: m', 'as: n')}, "
            f"parallel: [{when('m == 1', pulse('a', 0.3))}, {when('n == 0', pulse('b', 0.3))}]]",
            "add up to 0.6",
        ),
        (f"sequence: [{MEASURED}, {when('m == 1', pulse('b', 0.1), pulse('b', 0.5))}]", "reaches 0.5"),
        (f"sequence: [{pulse('a', '1e-6')}]", "an amplitude of 1e-06 rounds to 0 on 'a'"),
        (f"sweep: {{x: {{values: [0.1, 2e-5, 0.3]}}}}\nsequence: [{pulse('aom', 'x')}]", "2e-05 rounds to 0"),
    ],
)
def test_what_would_pass_a_limit_is_refused(tmp_path, experiment, words):
    with pytest.raises(InputError, match=re.escape(words)) as caught:
        preparing.plan_for(scan_of(tmp_path, experiment, PORTS))
    assert caught.value.location.file.endswith("experiment.yaml")


@pytest.mark.parametrize(
    "experiment",
    [
        f"sequence: [{pulse('a', 0.4)}, {pulse('b', 0.4)}]",
        f"sequence: [parallel: [{pulse('a', 0.5)}, {pulse('b', -0.3)}]]",
        f"sequence: [{pulse('on_top', -0.8)}]",
        f"sequence: [{pulse('drive', 0.2)}]",
        f"sequence: [{pulse('pump', 0.9)}, {pulse('drive', 0.9)}]",
        f"channels: {{weak: {{attenuation: 60 dB}}}}\nsequence: [{pulse('weak', 1)}]",
        bells("24 ns"),
        f"sequence: [{MEASURED}, {when('m == 1', pulse('a', 0.3), pulse('b', 0.3))}]",
        f"sequence: [{MEASURED}, {when('m == 1', pulse('b', 0.3), pulse('b', 0.35))}]",
        "sweep: {x: {from: 0, to: 1, points: 31}}\n"
        f"sequence: [{pulse('coil', '0.2 * exp(x * log(0.7 / 0.2))', duration='1 ms')}]",
        f"sequence: [{pulse('coil_again', 0.7 + 2**-19, duration='10 us')}]",
        f"sequence: [{pulse('a', 'sin(180 deg)')}]",
    ],
)
def test_what_stays_within_it_is_played(tmp_path, experiment):
    assert checked(tmp_path, experiment, PORTS).plan.batches


def test_an_idle_state_past_the_limit_is_refused_at_its_line_of_the_bench(tmp_path):
    with pytest.raises(InputError, match=r"bench\.yaml:8: cluster\.2\.out2 would idle at 0\.6"):
        checked(tmp_path, f"sequence: [{pulse('a', 0.1)}]", PORTS.replace("offset: 0.3", "offset: 0.6"))


@pytest.mark.parametrize("seed", range(40))
def test_random_pulses_on_one_port_are_refused_just_when_their_sum_passes_the_limit(tmp_path, seed):
    random = np.random.default_rng(seed)
    level, swing, branches = np.zeros(200), np.zeros(200), []
    for name in "ab":
        steps, now = [], 0
        for _ in range(2):
            wait, length, amplitude = random.integers(30), random.integers(8, 60), random.integers(-38, 39) / 100
            is_bell, is_tone = random.integers(2, size=2)
            x = 4 * (np.arange(length) + 0.5) / length - 2
            samples = amplitude * (np.exp(-x * x / 2) if is_bell else np.ones(length))
            (swing if is_tone else level)[now + wait : now + wait + length] += abs(samples) if is_tone else samples
            more = "shape: gaussian, " * is_bell + "frequency: 50 MHz" * is_tone
            steps += [f"wait: {wait} ns", pulse(name, amplitude, more, f"{length} ns")]
            now += wait + length
        branches.append(f"sequence: [{', '.join(steps)}]")
    scan = scan_of(tmp_path, f"sequence: [parallel: [{', '.join(branches)}]]", PORTS)
    if (abs(level) + swing).max() > 0.4 + 2**-16:
        with pytest.raises(InputError, match="max_amplitude"):
            check_limits(scan)
    else:
        check_limits(scan)
