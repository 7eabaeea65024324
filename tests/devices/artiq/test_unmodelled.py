"""What the virtual core device does with cards that it has no model of, with wide writes, and with I2C."""

import contextlib

import pytest

from qhil.devices.artiq.simulator.state import QUEUE_SIZE, ErrorKind
from qhil.support.errors import InputError
from tests.devices.artiq.programs import TARGETS, Host, build, main, needs_linker
from tests.devices.artiq.simulator.crates import local

pytestmark = needs_linker
SECOND = 10**9
DEVICES = {
    "mirny0_ch3": local("ADF5356", channel=3, cpld_device="mirny0_cpld"),
    "servo": local("SUServo", channel=124, cpld_devices=["own_cpld"], dds_devices=["own_dds"]),
    "beam": local("Channel", channel=120, servo_device="servo"),
    "own_cpld": local("CPLD_alt"),
    "own_dds": local("AD9910_alt"),
    "phaser0": local("Phaser", channel_base=100),
    "shuttler0_dcbias0": local("DCBias", channel=1 << 16 | 5),
    "dds_spi": local("SPIMaster", channel=110),
    "dds0": local("AD9834", spi_device="dds_spi"),
    "bare_spi": local("SPIMaster", channel=111),
    "old_dds": local("AD9914", bus_channel=112, channel=4),
    "i2c_switch0": local("I2CSwitch", address=0xE0),
    "i2c_switch1": local("I2CSwitch", address=0xE2),
    "eeprom0": local("KasliEEPROM", port="EEM0"),
    "eeprom8": local("KasliEEPROM", port="EEM8"),
    "expander": local("PCF8574A"),
}
CARDS = [
    (100, "'phaser0' (Phaser)"),
    (104, "'phaser0' (Phaser)"),
    (1 << 16 | 5, "'shuttler0_dcbias0' (DCBias)"),
    (110, "'dds0' (AD9834)"),
    (111, "'bare_spi' (SPIMaster)"),
    (112, "'old_dds' (AD9914)"),
]
LISTED = ("Phaser", "DCBias", "dds0", "bare_spi", "AD9914", "expander")


def crate(*unmodelled):
    return contextlib.closing(Host(devices=DEVICES, unmodelled=unmodelled))


def edges(*channels):
    calls = (
        f"call void @edge(i64 {SECOND + 999 * i}, i32 {each}, i32 {1 - i // 2})" for i, each in enumerate(channels)
    )
    return build("rv32g", main("\n".join(calls)))


@pytest.mark.parametrize(("channel", "card"), [*CARDS, (999, "RTIO channel 0x3e7")])
def test_a_write_ends_the_kernel_there_and_names_the_card(channel, card):
    with crate() as host:
        assert f"writes to {card}" in host.fail(edges(4, channel, 4))[1]
        assert [finding.kind for finding in host.crate.findings()] == [ErrorKind.UNMODELLED]
        assert len(host.trace("pump")) == 1
        assert host.run(build("rv32g", main(""))) == 0


@pytest.mark.parametrize(("channel", "card"), [(124, "'servo' (SUServo)"), (120, "'beam' (Channel)")])
def test_a_known_card_that_is_built_on_a_labs_own_class_is_refused_with_that_reason(channel, card):
    with crate() as host:
        host.fail(edges(channel))
        (fault,) = (finding.fault for finding in host.crate.findings())
        assert card in fault.cause and "CPLD_alt" in fault.cause and "`acts_as`" in fault.remedy


def test_a_synthesisers_place_on_its_mirny_is_no_rtio_channel():
    with crate() as host:
        assert "mirny0_ch3" not in host.crate.owners.names.get(3, [])


def test_a_destination_with_no_device_is_unreachable_as_on_a_crate():
    with crate() as host:
        assert host.fail(edges(7 << 16, 4))[0] == 2
        assert [host.crate.reaches(number) for number in (1, 7)] == [True, False]


def test_writes_to_listed_devices_are_dropped_and_counted_but_a_read_gets_no_answer():
    with crate(*LISTED) as host:
        assert host.run(edges(*(channel for channel, _ in CARDS))) == 0
        assert host.crate.dropped == {"phaser0": 2, "shuttler0_dcbias0": 1, "dds0": 1, "bare_spi": 1, "old_dds": 1}
        read = main("call i32 @rtio_input_data(i32 100)", "declare i32 @rtio_input_data(i32)")
        assert "reads 'phaser0' (Phaser)" in host.fail(build("rv32g", read))[1]


def test_a_name_that_the_database_lacks_is_refused():
    with pytest.raises(InputError, match="Did you mean 'phaser0'"):
        Host(devices=DEVICES, unmodelled=("phasor0",))


@pytest.mark.parametrize("target", TARGETS)
def test_a_wide_write_is_one_event_with_all_its_words(target):
    before = """
      @words = constant [3 x i32] [i32 1, i32 -2, i32 3]
      @list = constant {ptr, i32} {ptr @words, i32 3}
      declare void @rtio_output_wide(i32, ptr)"""
    with crate("Phaser") as host:
        host.run(
            build(
                target,
                main(f"call void @at_mu(i64 {SECOND})\ncall void @rtio_output_wide(i32 25600, ptr @list)", before),
            )
        )
        state = host.crate.states[0]
        event = state["queue"][state["head"] % QUEUE_SIZE]
        further = state["wide_words"][event["wide_at"] :][: event["wide_count"]]
        assert (state["tail"] - state["head"], event["data"], further.tolist()) == (1, 1, [2**32 - 2, 3])


I2C = """
  declare void @i2c_start(i32)
  declare i1 @i2c_write(i32, i32)
  declare i32 @i2c_read(i32, i1)
  declare void @i2c_switch_select(i32, i32, i32)
  define internal void @put(i32 %byte) uwtable {
    %acknowledged = call i1 @i2c_write(i32 0, i32 %byte)
    br i1 %acknowledged, label %done, label %unheard
  unheard:
    call void @tell(i64 -1)
    br label %done
  done:
    ret void
  }
  define internal void @get() uwtable {
    %byte = call i32 @i2c_read(i32 0, i1 1)
    %word = zext i32 %byte to i64
    call void @tell(i64 %word)
    ret void
  }"""


def select(first, second):
    return "".join(
        f"call void @i2c_switch_select(i32 0, i32 {0x70 + i}, i32 {m})\n" for i, m in enumerate((first, second))
    )


def transfer(*written, read=0):
    puts = "".join(f"call void @put(i32 {byte})\n" for byte in written)
    return "call void @i2c_start(i32 0)\n" + puts + "call void @get()\n" * read


def on_i2c(*steps):
    return build("rv32g", main("".join(steps), I2C))


def test_each_eeprom_is_blank_lies_behind_its_switch_and_outlives_a_kernel():
    read = (transfer(0xA0, 64), transfer(0xA1, read=2))
    with crate() as host:
        host.run(on_i2c(transfer(0xA0), select(1 << 7, 0), transfer(0xE1, read=1), transfer(0xA0, 71, 5, 6)))
        assert host.told == [-1, 1 << 7]
        host.run(on_i2c(*read, select(0, 1 << 4), *read))
        assert host.told[2:] == [6, 255, 255, 255]  # The write wrapped round its page.


def test_a_missing_bus_or_switch_is_an_i2c_error():
    with crate() as host:
        assert host.fail(on_i2c("call void @i2c_start(i32 255)"))[:2] == (4, "there is no I2C bus 255")
        assert host.fail(on_i2c("call void @i2c_switch_select(i32 0, i32 116, i32 1)"))[0] == 4


def test_an_i2c_chip_with_no_model_is_named_or_left():
    with crate() as host:
        assert "writes to 'expander' (PCF8574A)" in host.fail(on_i2c(transfer(0x7C, 1)))[1]
    with crate("expander") as host:
        host.run(on_i2c(transfer(0x7C, 1)))
        assert (host.told, host.crate.dropped) == ([], {"expander": 1})
