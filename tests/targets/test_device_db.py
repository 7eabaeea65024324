"""Device databases as labs keep them."""

import json
import textwrap

import pytest

from qhil.cli.app import main
from qhil.support.errors import InputError
from qhil.targets.artiq import device_db
from qhil.targets.artiq.device_db import read_device_db
from qhil.targets.artiq.draft_bench import draft_bench
from tests import support
from tests.compile.artiq import crate
from tests.compile.artiq.crate import Playback, count, pulse, steps

START = """\
def local(module, cls, **arguments):
    return {"type": "local", "module": "artiq.coredevice." + module, "class": cls, "arguments": arguments}

device_db = {"core": local("core", "Core", host="kasli.invalid", ref_period=1e-9)}
"""
URUKUL = """
device_db["spi"], device_db["update"] = local("spi2", "SPIMaster", channel=8), local("ttl", "TTLOut", channel=9)
device_db["cpld"] = local("urukul", "CPLD", spi_device="spi", io_update_device="update", refclk=100e6)
device_db["lamp"] = local("ad9910", "AD9910", chip_select=5, cpld_device="cpld")
"""


def write(folder, text):
    (folder / "device_db.py").write_text(START + textwrap.dedent(text), encoding="utf-8")
    return folder / "device_db.py"


def use_lamp(folder, text, instrument="", settings="", step=pulse("lamp", "2 us"), direction="output"):  # noqa: B008
    write(folder, text)
    bench = f"""
        instruments: {{kasli: {{type: artiq, device_db: device_db.py, {instrument}}}}}
        channels: {{lamp: {{{direction}: kasli.lamp, {settings}}}}}
    """
    return Playback(support.checked(folder, steps(step, shots=1), bench), reading=3)


def rtio_channels(played):
    return set((played.raw[:, 1] >> 8).tolist())


def test_loops_format_update_and_later_edits(tmp_path):
    text = """
        device_db.update({"ttl{}".format(i): local("ttl", "TTLOut", channel=i) for i in range(4)})
        device_db["lamp"] = device_db.pop("ttl2")
        device_db["lamp"]["arguments"]["channel"] += 10
    """
    assert rtio_channels(use_lamp(tmp_path, text)) == {12}


def test_enums_dataclasses_and_the_file_s_own_name_become_plain_data(tmp_path):
    text = """
        import dataclasses, enum, os
        @dataclasses.dataclass
        class Line:
            channel: "int"
        class Name(str, enum.Enum):
            LAMP = "ttl"
        class Volts(float): ...
        lamp = Line(enum.IntEnum("Channel", {"LAMP": 5}).LAMP)
        device_db["more"] = {7: (lamp.channel, Name.LAMP, Volts(0.5), True, None, os.path.basename(__file__))}
    """
    more = read_device_db(write(tmp_path, text))["more"]
    assert repr(more) == "{'7': [5, 'ttl', 0.5, True, None, 'device_db.py']}"


def test_a_mistake_is_located_beside_a_file_with_the_name_of_a_standard_module(tmp_path):
    (tmp_path / "token.py").write_text("KEY = 1\n")
    (path := tmp_path / "device_db.py").write_text("device_db = {}\ndevice_db['core']\n")
    with pytest.raises(InputError, match=r"device_db.py:2: .*KeyError"):
        read_device_db(path)


def test_sibling_modules_the_environment_and_printing(tmp_path, monkeypatch, capfd):
    (tmp_path / "wiring.py").write_text("FIRST = 20\n")
    monkeypatch.setenv("LAMP", "3")
    text = """
        import os, wiring
        print("loading")
        device_db["lamp"] = local("ttl", "TTLOut", channel=wiring.FIRST + int(os.environ["LAMP"]))
    """
    assert rtio_channels(use_lamp(tmp_path, text)) == {23}
    assert "loading" not in "".join(capfd.readouterr())
    assert not (tmp_path / "__pycache__").exists()


def test_chains_of_aliases_and_drtio_channels(tmp_path):
    text = 'device_db.update(lamp="led", led="ttl0", ttl0=local("ttl", "TTLOut", channel=(2 << 16) + 5))'
    assert rtio_channels(use_lamp(tmp_path, text)) == {0x20005}


def test_aliases_in_a_circle(tmp_path):
    with pytest.raises(InputError, match="lamp -> led -> lamp"):
        use_lamp(tmp_path, 'device_db.update(lamp="led", led="lamp")')


def test_what_is_not_used_may_be_anything_and_no_controller_is_started(tmp_path):
    text = f"""
        device_db["lamp"] = local("ttl", "TTLOut", channel=1)
        device_db["laser"] = {{"type": "local", "module": "lab.laser", "class": "Laser", "arguments": {{"f": len}}}}
        device_db["wavemeter"] = {{"type": "local", "module": "lab", "class": "Meter", "arguments": {{"channel": "B"}}}}
        device_db["i2c"] = local("i2c", "PCA9548", channel=1)
        device_db["log"] = {{"type": "controller", "host": "log.invalid", "command": "touch {tmp_path}/started"}}
        device_db["gone"], device_db["nothing"] = "no_such_device", {{"type": "dummy"}}
    """
    assert use_lamp(tmp_path, text).levels("lamp") == [(0, 1), (2000, 0)]
    assert not (tmp_path / "started").exists()


def test_a_controller_cannot_be_a_channel(tmp_path):
    with pytest.raises(InputError, match="never starts or contacts a controller"):
        use_lamp(tmp_path, 'device_db["lamp"] = {"type": "controller", "host": "lamp.invalid", "port": 3251}')


@pytest.mark.parametrize("named", ["AD9910_alt", "lamp"])
def test_a_renamed_class_is_an_error_until_it_acts_as_a_known_one(tmp_path, named):
    text = URUKUL + 'device_db["lamp"].update({"module": "lab.dds", "class": "AD9910_alt"})'
    with pytest.raises(InputError, match=r"lab\.dds\.AD9910_alt(.|\n)*acts_as"):
        use_lamp(tmp_path, text, settings="frequency: 80 MHz")
    played = use_lamp(tmp_path, text, f"acts_as: {{{named}: AD9910}}", "frequency: 80 MHz")
    assert played.levels("lamp") == [(0, 1), (2000, 0)]


@pytest.mark.parametrize("sync", ["", 'sync_delay_seed="eeprom:64", io_update_delay="eeprom:64"', "io_update_delay=3"])
def test_no_switch_ttl_no_target_and_any_sync_settings(tmp_path, sync):
    text = URUKUL + f'device_db["lamp"]["arguments"].update({sync})'
    assert use_lamp(tmp_path, text, settings="frequency: 80 MHz").levels("lamp") == [(0, 1), (2000, 0)]


def test_counting_without_an_edge_counter(tmp_path):
    text = 'device_db["lamp"] = local("ttl", "TTLInOut", channel=0)'
    played = use_lamp(tmp_path, text, step=count(channel="lamp"), direction="input")
    assert played.simulator.data()["c"].values.item() == 3


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [("import no_such_module", "ModuleNotFoundError", 5), ("x = (", "SyntaxError", 5), ("del device_db", "no `dev", 0)],
)
def test_a_database_that_fails_is_reported_at_its_line(tmp_path, text, cause, line):
    with pytest.raises(InputError, match=cause) as caught:
        device_db.read_device_db(write(tmp_path, text))
    assert (caught.value.location.file, caught.value.location.line) == (str(tmp_path / "device_db.py"), line)


def test_a_database_that_never_ends_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(device_db, "TIME_LIMIT_S", 0.3)
    with pytest.raises(InputError, match="still running"):
        device_db.read_device_db(write(tmp_path, "import time; time.sleep(60)"))


def test_a_core_with_another_clock_is_refused(tmp_path):
    devices = crate.devices(core={"ref_period": 1.25e-9})
    assert "ref_period" in crate.refused(tmp_path, steps(pulse("t0", "1 us")), device_db=devices).cause


def test_a_drafted_bench_loads_and_plays(tmp_path):
    devices = crate.devices(urukul1_ch3={"chip_select": 3})
    devices |= {"397 é: {on}\n#": "urukul0_ch1", "no": "ttl5", "null": "ttl6", "lost": "nowhere", "zotino0_1": "ttl7"}
    devices["mine"] = {"type": "local", "module": "lab", "class": "AD9910_alt"}
    path = tmp_path / "my: db #1.json"
    path.write_text(json.dumps(devices))
    draft = draft_bench(path, path.name).text
    assert "#   AD9910_alt: AD9910\n" in draft
    assert "`chip_select` of 'urukul1_ch3'" in draft.partition("# Left out:")[2]
    sequence = [
        pulse("[no, 'null', zotino0_1, zotino0_31]", "8 us"),
        pulse("397_____on___", "1 us", "frequency: 9 MHz"),
    ]
    text = steps(*sequence, count(), count("d", channel="ttl1"), "sample: {channel: sampler0_7, as: s}")
    channels = support.checked(tmp_path, text, draft).scan.wiring.channels
    assert str(channels["397_____on___"].output) == "kasli.397 é: {on}\n#"
    assert not [name for name in channels if "_sw" in name or "io_update" in name or "ldac" in name]
    assert len(channels) == 4 + 4 + 16 + 8 + 15 + 32 + 8


def test_a_draft_offers_every_card_that_a_step_can_play(tmp_path):
    path = support.ROOT / "device_db" / "kasli_servo.py"
    draft = draft_bench(path, str(path))
    tones = {"suservo0_ch7": "90 MHz", "mirny0_ch3": "2 GHz", "clock0": "1 MHz"}
    sequence = [pulse(name, "8 us", f"frequency: {frequency}") for name, frequency in tones.items()]
    support.checked(tmp_path, steps(*sequence, pulse("fastino0_31", "8 us", "amplitude: 1 V"), shots=1), draft.text)
    for card in ("Grabber", "AlmaznyChannel"):
        assert any(f"({card}): only your own kernels" in line for line in draft.left_out)


MORE_CARDS = """
device_db["oven"], device_db["sw"] = local("ttl", "TTLOut", channel=1), local("ttl", "TTLOut", channel=2)
device_db["dac"] = local("zotino", "Zotino", spi_device="spi_dac", ldac_device="ldac")
device_db["spi_dac"], device_db["ldac"] = local("spi2", "SPIMaster", channel=3), local("ttl", "TTLOut", channel=4)
device_db["mystery0"] = local("mystery", "Mystery", channel=5)
device_db["mirny0_ch0"] = local("adf5356", "ADF5356", channel=0, sw_device="sw")
device_db["wavemeter"] = {"type": "controller", "host": "wavemeter.invalid"}
"""


def qhil(*arguments):
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, arguments)))
    return exit.value.code


@pytest.mark.parametrize("cards", [URUKUL, MORE_CARDS], ids=["a DDS first", "an oven first"])
def test_the_starter_passes_on_sim_and_cannot_reach_the_crate(tmp_path, capsys, cards):
    assert qhil("init", tmp_path / "lab", "--device-db", write(tmp_path, cards)) == 0
    assert qhil("run", tmp_path / "lab" / "experiment.yaml", "-o", tmp_path / "sim.nc") == 0
    assert qhil("run", tmp_path / "lab" / "experiment.yaml", "-o", tmp_path / "real.nc", "--runner", "hardware") == 2
    assert "'made_up' has no address" in capsys.readouterr().err


def test_the_starter_plays_on_the_crate_once_its_advice_is_followed(tmp_path):
    assert qhil("init", tmp_path, "--device-db", write(tmp_path, URUKUL + MORE_CARDS)) == 0
    text = (tmp_path / "experiment.yaml").read_text().replace("bench: practice", "bench: bench")
    text = text.replace("  - pulse: {channel: practice, duration: t}\n", "").replace("# - pulse", "- pulse")
    for placeholder, channel in {"YOUR_TTL": "oven", "YOUR_DDS": "lamp", "YOUR_DAC": "dac_0"}.items():
        text = text.replace(placeholder, channel)
    (tmp_path / "experiment.yaml").write_text(text)
    assert qhil("run", tmp_path / "experiment.yaml", "-o", tmp_path / "sim.nc") == 0


def test_every_device_that_the_draft_leaves_out_is_listed(tmp_path, capsys):
    assert qhil("init", tmp_path, "--device-db", write(tmp_path, URUKUL + MORE_CARDS)) == 0
    for text in (capsys.readouterr().err.partition("Next:")[0], (tmp_path / "bench.yaml").read_text()):
        listed = [line.lstrip("# ").partition(":")[0] for line in text.partition("Left out")[2].splitlines()[1:]]
        assert listed == ["mirny0_ch0 (ADF5356)", "sw (TTLOut)", "mystery0 (Mystery)", "wavemeter (controller)"]


def test_there_is_no_bench_to_draft_without_a_usable_device(tmp_path):
    with pytest.raises(InputError, match="nothing that a channel could use"):
        draft_bench(write(tmp_path, ""), "device_db.py")


def test_a_database_is_executed_once_for_a_scan(tmp_path):
    text = 'device_db["lamp"] = local("ttl", "TTLOut", channel=4)\nprint("x", end="", file=open("executions", "a"))'
    write(tmp_path, text)
    bench = "instruments: {kasli: {type: artiq, device_db: device_db.py}}\nchannels: {lamp: {output: kasli.lamp}}"
    scan = support.checked(tmp_path, steps(pulse("lamp", "2 us"), shots=1), bench).scan
    assert "lamp" in device_db.load_device_db(scan.instruments[0])
    assert (tmp_path / "executions").read_text() == "x"
