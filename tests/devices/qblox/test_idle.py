"""What a Cluster's outputs do between batches, read from the dummy's settings."""

import pytest

from qhil.runners.preparing import prepare
from qhil.support.errors import InputError
from tests.devices.qblox.clusters import STOP, batch_of, connected, play, routed, stand_in_for_hardware
from tests.devices.qblox.oracle import cluster, sequencer
from tests.support import checked, scan_of

FLUX = sequencer(STOP, 2, **routed("QCM", "2.out0"))
DRIVE = sequencer(STOP, 4, 1, **routed("QCM-RF", "4.out0"))
PUMP = (
    "pump: {output: cluster.4.out0, lo: 5 GHz, frequency: 5.1 GHz, amplitude: 0.3, attenuation: 10 dB, idle: enabled}"
)


def scan_with(folder, *channels, pulse="channel: flux, amplitude: 0.1"):
    modules = "2: QCM" if "cluster.2" in channels[0] else "4: QCM-RF"
    instrument = f"instruments: {{cluster: {{type: qblox, address: cluster.invalid, modules: {{{modules}}}}}}}"
    bench = "\n  ".join([f"qhil: 1\n{instrument}\nchannels:", *channels])
    return scan_of(folder, f"qhil: 1\nsequence:\n  - pulse: {{{pulse}, duration: 1 us}}", bench)


def stages(backend, line, look):
    """What `look` sees when idle, in a batch, between batches, and idle again."""
    backend.idle()
    seen, batch = [look()], batch_of(cluster(line))
    backend.upload(batch)
    backend.arm()
    seen.append(look())
    play(backend, batch)
    seen.append(look())
    backend.idle()
    return [*seen, look()]


@pytest.fixture
def biased(monkeypatch):
    """A `hardware` Cluster that is found with 0.75 V on two outputs of its QCM."""
    import qblox_instruments

    stand_in_for_hardware(monkeypatch, {2: "QCM"})
    open_dummy = qblox_instruments.Cluster

    def open_biased(*where, **options):
        instrument = open_dummy(*where, **options)
        instrument.module2.out0_offset(0.75)
        instrument.module2.out1_offset(0.75)
        return instrument

    monkeypatch.setattr(qblox_instruments, "Cluster", open_biased)


@pytest.mark.parametrize(
    ("channels", "idle_volts", "batch_volts"),
    [
        (["flux: {output: cluster.2.out0}"], 0, 0),
        (["flux: {output: cluster.2.out0, offset: 0.2, idle: enabled}"], 0.5, 0.5),
        (["flux: {output: cluster.2.out0, offset: 0.2}"], 0.5, 0.5),
        (["flux: {output: cluster.2.out0, offset: 0.2, idle: disabled}"], 0, 0.5),
        (["flux: {output: cluster.2.out0, idle: keep}"], 0.75, 0.75),
        (["flux: {output: cluster.2.out0, offset: 0.2, idle: keep}"], 0.75, 0.5),
        (["flux: {output: cluster.2.out0}", "bias: {output: cluster.2.out0, offset: -0.2, idle: enabled}"], -0.5, -0.5),
        (["flux: {output: cluster.2.out0, offset: 0.1}", "bias: {output: cluster.2.out0, idle: keep}"], 0.75, 1),
    ],
)
def test_levels(tmp_path, biased, channels, idle_volts, batch_volts):
    with connected(scan_with(tmp_path, *channels, "other: {output: cluster.2.out1}"), "hardware") as backend:
        module = backend.controls.modules[2]
        module.sequencer3.connect_out0("I")
        module.sequencer3.connect_out1("Q")

        def look():
            return module.out0_offset(), [unit.seq_idx for unit in module.sequencers if unit.connect_out0() != "off"]

        idle = (idle_volts, [])
        assert stages(backend, FLUX, look) == [idle, (batch_volts, [0]), (batch_volts, [0]), idle]
        assert (module.out1_offset(), module.sequencer3.connect_out1()) == (0.75, "Q")


@pytest.mark.parametrize("override", ["{}", "{offset: 0.3}"])
def test_a_bias_that_is_also_the_idle_level_never_drops(tmp_path, biased, override):
    bench = """
        qhil: 1
        instruments: {cluster: {type: qblox, address: cluster.invalid, modules: {2: QCM}}}
        channels: {flux: {output: cluster.2.out0, offset: 0.2, idle: enabled}}
        """
    pulse = "pulse: {channel: flux, amplitude: -0.5, duration: 1 us}"
    prepared = checked(tmp_path, f"channels: {{flux: {override}}}\nsequence: [{pulse}, wait: 1 us]", bench)
    with connected(prepared.scan, "hardware") as backend:
        backend.upload(prepared.plan.batches[0])
        backend.arm()
        assert backend.controls.modules[2].out0_offset() == 0.5


def test_a_kept_level_counts_towards_the_limit(tmp_path, biased):
    scan = scan_with(tmp_path, "flux: {output: cluster.2.out0, idle: keep, max_amplitude: 0.35}")
    words = r"experiment\.yaml:3.* keeps an offset of 0\.3, so this pulse reaches 0\.4"
    with pytest.raises(InputError, match=words), connected(scan, "hardware"):
        pass


@pytest.mark.parametrize(
    ("port", "pulse"),
    [("out0", "channel: [flux, other], amplitude: A / 2"), ("out0_1", "channel: other, amplitude: A")],
)
def test_a_kept_level_counts_with_every_channel_on_its_pin(tmp_path, biased, port, pulse):
    bench = f"""
        instruments: {{cluster: {{type: qblox, address: cluster.invalid, modules: {{2: QCM}}}}}}
        channels:
          flux: {{output: cluster.2.out0, idle: keep, max_amplitude: 0.35}}
          other: {{output: cluster.2.{port}}}
    """

    def connect(amplitude):
        experiment = f"sequence: [pulse: {{duration: 1 us, {pulse.replace('A', amplitude)}}}]"
        with connected(checked(tmp_path, experiment, bench).scan, "hardware"):
            pass

    with pytest.raises(InputError, match=r"keeps an offset of 0\.3, so this pulse.* reaches 0\.38"):
        connect("0.08")
    connect("0.04")


@pytest.mark.parametrize("named", ["pump", "drive"])
def test_a_tone_plays_whenever_the_experiment_is_not_playing_its_channel(tmp_path, named):
    drive = "drive: {output: cluster.4.out0, lo: 5 GHz, frequency: 5.2 GHz}"
    with connected(scan_with(tmp_path, PUMP, drive, pulse=f"channel: {named}")) as backend:
        module = backend.controls.modules[4]

        def tones():
            return [
                (module.out0_lo_freq() + unit.nco_freq(), unit.offset_awg_path0(), module.out0_att())
                for unit in module.sequencers
                if unit.connect_out0() == "IQ" and unit.offset_awg_path0() and unit.mod_en_awg()
                if unit.marker_ovr_en() and unit.marker_ovr_value() & 1 and module.out0_lo_en()
            ]

        tone = [(5.1e9, 0.3, 10)]
        assert stages(backend, DRIVE, tones) == [tone, tone if named == "drive" else [], tone, tone]


def test_an_attenuator_that_the_bench_does_not_set_is_left_as_it_was_found(tmp_path, monkeypatch):
    import qblox_instruments

    stand_in_for_hardware(monkeypatch, {4: "QCM-RF"})
    instrument = qblox_instruments.Cluster("attenuated", None)
    instrument.module4.out0_att(12)
    monkeypatch.setattr(qblox_instruments, "Cluster", lambda *where, **options: instrument)
    scan = scan_with(tmp_path, "drive: {output: cluster.4.out0, lo: 5 GHz, frequency: 5.2 GHz}", pulse="channel: drive")
    with connected(scan, "hardware") as backend:
        play(backend, batch_of(cluster(DRIVE, module_settings={4: {"out0_att": 40}})))
        assert instrument.module4.out0_att() == 40
        backend.idle()
        assert instrument.module4.out0_att() == 12
        assert backend.describe()["settings.4.out0_att"] == "12"


def test_the_tone_of_another_channel_is_not_taken_over(tmp_path):
    drives = [f"d{n}: {{output: cluster.4.out1, lo: 5 GHz, frequency: 5.2 GHz, amplitude: 0.1}}" for n in range(6)]
    prepare(scan_with(tmp_path, PUMP, *drives, pulse="channel: [d0, d1, d2, d3, d4]"))
    with pytest.raises(InputError, match="holds the idle state of 'pump'"):
        prepare(scan_with(tmp_path, PUMP, *drives, pulse="channel: [d0, d1, d2, d3, d4, d5]"))


@pytest.mark.parametrize(
    ("channel", "words"),
    [
        ("flux: {output: cluster.2.out0_1, amplitude: 0.2, idle: enabled}", "a tone but no level"),
        ("flux: {output: cluster.2.out0, frequency: 1 GHz, amplitude: 0.1, idle: enabled}", "1000 MHz from its LO"),
        (
            "flux: {output: cluster.2.out0, offset: 0.3, amplitude: 0.3, max_amplitude: 0.5, idle: enabled}",
            "past the `max_amplitude`",
        ),
    ],
)
def test_the_check_refuses_an_idle_state_that_cannot_be_held(tmp_path, channel, words):
    other = f"other: {{output: {channel.split()[2]} frequency: 10 MHz}}"
    with pytest.raises(InputError, match=rf"bench\.yaml:4.*{words}"):
        prepare(scan_with(tmp_path, channel, other, pulse="channel: other, amplitude: 0.1"))


@pytest.mark.parametrize(
    ("setting", "words"), [("lo: 1.9 GHz", "an LO of 1.9 GHz"), ("lo: 2 GHz, attenuation: 70 dB", "of 70 dB")]
)
def test_a_tone_is_checked_even_if_the_experiment_overrides_its_settings(tmp_path, setting, words):
    bench = f"""
    instruments: {{cluster: {{type: qblox, modules: {{4: QCM-RF}}}}}}
    channels: {{pump: {{output: cluster.4.out0, frequency: 2.1 GHz, idle: enabled, {setting}}}}}
    """
    experiment = "channels: {pump: {lo: 2 GHz, attenuation: 0 dB}}\nsequence: [pulse: {channel: pump, duration: 1 us}]"
    with pytest.raises(InputError, match=rf"bench\.yaml:2.*{words}"):
        checked(tmp_path, experiment, bench)


def test_a_tone_is_attenuated_as_a_pulse_is_and_the_rounding_is_told(tmp_path):
    scan = scan_with(tmp_path, PUMP.replace("10 dB", "5 dB"), pulse="channel: pump")
    plan = prepare(scan).plan
    assert plan.batches[0].programs["cluster"].module_settings[4]["out0_att"] == 6
    (note,) = plan.notes
    assert note.endswith("bench.yaml:4: the attenuator of 'pump' has steps of 2 dB, so 5 dB is played as 6 dB")
    with connected(scan) as backend:
        backend.idle()
        assert backend.controls.modules[4].out0_att() == 6


@pytest.mark.parametrize(
    ("bias", "fast", "named"),
    [
        ("max_amplitude: 0.4", "", True),
        ("", "max_amplitude: 0.4", True),
        ("max_amplitude: 0.4, amplitude: 0, idle: enabled", "", False),
    ],
)
def test_the_limit_of_a_port_holds_for_one_channels_offset_and_anothers_pulse(tmp_path, bias, fast, named):
    bench = f"""
    instruments: {{cluster: {{type: qblox, modules: {{2: QCM}}}}}}
    channels:
      bias: {{output: cluster.2.out0, offset: 0.3, {bias}}}
      fast: {{output: cluster.2.out0, {fast}}}
    """

    def check(highest):
        return checked(
            tmp_path,
            f"""
            sweep: {{a: {{from: -0.4, to: {highest}, points: 3}}}}
            sequence: [pulse: {{channel: fast, duration: 1 us, amplitude: a}}]
            channels: {"{bias: {offset: 0.3}}" if named else "{}"}
            """,
            bench,
        )

    check(0.1)
    with pytest.raises(InputError, match=r"experiment\.yaml:2.* 0\.41 at a = 0\.11, past the `max_amplitude` of 0\.4"):
        check(0.11)


def test_a_played_offset_adds_to_one_that_is_held(tmp_path):
    held = "bias: {output: cluster.2.out0, offset: 0.7, idle: enabled}"
    with pytest.raises(InputError, match=r"an offset of 0\.95 add up to 1\.05"):
        prepare(scan_with(tmp_path, held, "flux: {output: cluster.2.out0, offset: 0.25}"))
    with pytest.raises(InputError, match=r"bench\.yaml:\d.* 1\.1, past the full scale"):
        prepare(scan_with(tmp_path, held, "flux: {output: cluster.2.out0, offset: 0.4}"))


def test_an_attenuator_is_set_after_each_change_of_its_lo(tmp_path):
    """A QRC's attenuator has another range at each LO."""
    prepared = checked(
        tmp_path,
        """
        sweep: {f: {values: [5 GHz, 6 GHz]}}
        channels: {drive: {lo: f}}
        sequence: [pulse: {channel: drive, duration: 1 us, frequency: f}]
        """,
        """
        instruments: {cluster: {type: qblox, modules: {4: QRC}}}
        channels: {drive: {output: cluster.4.out2, attenuation: 25 dB}}
        """,
    )
    with connected(prepared.scan) as backend:
        module, set_at_hz = backend.controls.modules[4], []
        module._set_out_att = lambda output, decibels: set_at_hz.append((module.out2_lo_freq(), decibels))
        for batch in prepared.plan.batches[:2]:
            backend.upload(batch)
    assert set_at_hz == [(5e9, 25), (6e9, 25)]
