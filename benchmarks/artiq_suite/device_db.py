"""A crate with the devices that ARTIQ's hardware tests ask for. The 100 MHz reference suits ARTIQ 8 and 9 alike."""


def local(module, driver, **arguments):
    return {"type": "local", "module": f"artiq.coredevice.{module}", "class": driver, "arguments": arguments}


def dds(driver, pin):
    return local(driver.lower(), driver, chip_select=4 + pin, cpld_device="urukul_cpld", sw_device=f"urukul_sw{pin}")


device_db = {
    "core": local("core", "Core", host="core.invalid", ref_period=1e-9),
    "core_cache": local("cache", "CoreCache"),
    "core_dma": local("dma", "CoreDMA"),
    "i2c_switch": local("i2c", "I2CSwitch"),
    "loop_out": local("ttl", "TTLOut", channel=0),
    "loop_in": local("ttl", "TTLInOut", channel=1),
    "loop_in_counter": local("edge_counter", "EdgeCounter", channel=2),
    "loop_clock_out": local("ttl", "TTLClockGen", channel=3),
    "loop_clock_in": local("ttl", "TTLInOut", channel=4),
    "led": local("ttl", "TTLOut", channel=5),
    "ttl_out": "loop_out",
    "ttl_out_serdes": "loop_out",
    "spi_mmc": local("spi2", "SPIMaster", channel=6),
    **{f"ad9914dds{i}": local("ad9914", "AD9914", sysclk=3e9, bus_channel=7, channel=i) for i in range(2)},
    "urukul_spi": local("spi2", "SPIMaster", channel=8),
    "urukul_update": local("ttl", "TTLOut", channel=9),
    "urukul_sync": local("ttl", "TTLClockGen", channel=10, acc_width=4),
    **{f"urukul_sw{pin}": local("ttl", "TTLOut", channel=11 + pin) for pin in range(4)},
    "urukul_cpld": local(
        "urukul",
        "CPLD",
        spi_device="urukul_spi",
        io_update_device="urukul_update",
        sync_device="urukul_sync",
        refclk=100e6,
    ),
    "urukul_ch0": dds("AD9910", 0),
    "urukul_ch1": dds("AD9912", 1),
    "urukul_ch3": dds("AD9910", 3),
    "mirny0_spi": local("spi2", "SPIMaster", channel=15),
    "mirny0_sw0": local("ttl", "TTLOut", channel=16),
    "mirny0_cpld": local("mirny", "Mirny", spi_device="mirny0_spi"),
    "mirny0_ch0": local("adf5356", "ADF5356", channel=0, sw_device="mirny0_sw0", cpld_device="mirny0_cpld"),
}
