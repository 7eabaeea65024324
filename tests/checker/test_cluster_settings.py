"""The check refuses a Cluster program in which any setting is wrong, on any port."""

from dataclasses import replace

import pytest

from qhil.checker.cluster.settings import check_cluster_settings
from qhil.checker.errors import MismatchError
from qhil.runners.checking import check_plan
from qhil.targets.qblox.settings import Parameter
from tests.support import checked, with_programs

BENCH = """
    instruments:
      cluster: {type: qblox, modules: {2: QCM, 4: QCM-RF, 6: QRM-RF}, settings: {reference_source: external}}
    channels:
      drive: {output: cluster.4.out0, lo: 5 GHz, frequency: 5.1 GHz, settings: {mixer_corr_gain_ratio: 1.1}}
      other: {output: cluster.4.out1, lo: 6 GHz}
      flux: {output: cluster.2.out0, offset: 0.1, slew: 1 / ms}
      spare: {output: cluster.2.out1}
      pump: {output: cluster.2.out2_3, frequency: 100 MHz, amplitude: 0.2, idle: enabled}
      gate: {output: cluster.2.marker0, inverted: true}
      read: {output: cluster.6.out0, input: cluster.6.in0, lo: 7 GHz, frequency: 7.1 GHz, time_of_flight: 148 ns,
             attenuation: 10 dB, settings: {in0_att: 6}}
"""
EXPERIMENT = """
    sequence:
      - pulse: {channel: drive, duration: 40 ns, amplitude: 0.3}
      - measure: {channel: read, duration: 1 us, amplitude: 0.1, threshold: 0.01, as: m}
"""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return checked(tmp_path_factory.mktemp("settings"), EXPERIMENT, BENCH)


def changed(settings, changes):
    return {name: value for name, value in {**settings, **changes}.items() if value is not None}


def module(slot, **changes):
    return lambda p: replace(p, module_settings={**p.module_settings, slot: changed(p.module_settings[slot], changes)})


def sequencer(channel, **changes):
    def change(each):
        return replace(each, settings=changed(each.settings, changes)) if each.channel == channel else each

    return lambda p: replace(p, sequencers=tuple(map(change, p.sequencers)))


def port(name, change):
    return lambda p: replace(p, ports=tuple(change(each) if each.port == name else each for each in p.ports))


def state(name, when, change):
    return port(name, lambda each: replace(each, **{when: change(getattr(each, when))}))


def holder(name, when, **changes):
    def change(rest):
        return replace(rest, holders=(replace(rest.holders[0], settings=changed(rest.holders[0].settings, changes)),))

    return state(name, when, change)


def given(name, **changes):
    def change(p):
        kept = [
            replace(each, **changes) if each.name == name else each for each in p.given if changes or each.name != name
        ]
        return replace(p, given=tuple(kept))

    return change


CORRUPTIONS = {
    "an attenuator": module(4, out0_att=40),
    "the bench's attenuation lost": module(6, out0_att=None),
    "2 V on an unnamed port": module(2, out1_offset=2.0),
    "a lost bias": module(2, out0_offset=None),
    "a wrong bias": module(2, out0_offset=0.26),
    "the LO of an unnamed port": module(4, out1_lo_freq=7_000_000_000),
    "a filter": module(4, out0_fir_config="delay_comp"),
    "markers": sequencer("drive", marker_ovr_value=15),
    "a mixer correction": sequencer("drive", mixer_corr_phase_offset_degree=5.0),
    "no delay compensation": sequencer("read", nco_prop_delay_comp_en=None),
    "a wrong delay compensation": sequencer("read", nco_prop_delay_comp=3),
    "a threshold": sequencer("read", thresholded_acq_threshold=10.001),
    "another sequencer": lambda p: replace(p, sequencers=(replace(p.sequencers[0], index=1), *p.sequencers[1:])),
    "the clock": lambda p: replace(p, cluster_settings={"reference_source": "internal"}),
    "a port left out": lambda p: replace(p, ports=p.ports[1:]),
    "a bias that is not driven": port("2.out0", lambda each: replace(each, is_driven=False)),
    "a lost slew": port("2.out0", lambda each: replace(each, slew_volts_per_s=None)),
    "an idle bias": state("2.out0", "idle", lambda rest: replace(rest, module_settings={"out0_offset": 0.0})),
    "a standing bias": state("2.out0", "standing", lambda rest: replace(rest, as_found=True)),
    "an idle attenuator": state("6.out0", "idle", lambda rest: replace(rest, module_settings={"out0_att": 0})),
    "an idle tone's frequency": holder("2.out2_3", "idle", nco_freq=101e6),
    "a standing tone's amplitude": holder("2.out2_3", "standing", offset_awg_path0=0.3),
    "a lost tone": state("2.out2_3", "in_batch", lambda rest: replace(rest, holders=())),
    "an idle marker": state("2.marker0", "idle", lambda rest: replace(rest, holders=())),
    "a dropped setting": given("reference_source"),
    "an altered setting": given("in0_att", value=8),
    "a misplaced setting": given("mixer_corr_gain_ratio", index=1),
    "an added setting": lambda p: replace(p, given=(*p.given, Parameter("in0_offset_path0", 0.01, 6))),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_corrupted_setting_is_refused(prepared, corruption):
    plan = with_programs(prepared.plan, CORRUPTIONS[corruption])
    with pytest.raises(MismatchError):
        check_cluster_settings(prepared.scan, plan)
    with pytest.raises(MismatchError):
        check_plan(prepared.scan, plan)
