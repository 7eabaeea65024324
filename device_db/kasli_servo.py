"""The crate of `kasli.py`, with a Fastino, a clock, a Mirny with its Almazny, a Grabber and a SUServo of two Urukuls.

The SUServo's entries are those of ARTIQ 9. ARTIQ 8 has an `AD9910` with `chip_select=3` in place of each `SharedDDS`.
"""

from kasli import device_db, local

device_db.update(
    fastino0=local("fastino", "Fastino", channel=36),
    clock0=local("ttl", "TTLClockGen", channel=37),
    grabber0=local("grabber", "Grabber", channel_base=38),
    spi_mirny0=local("spi2", "SPIMaster", channel=40),
    mirny0_cpld=local("mirny", "Mirny", spi_device="spi_mirny0", refclk=100e6, clk_sel="MMCX"),
    suservo0=local(
        "suservo",
        "SUServo",
        channel=53,
        pgia_device="spi_sampler0_pgia",
        cpld_devices=["urukul2_cpld", "urukul3_cpld"],
        dds_devices=["urukul2_dds", "urukul3_dds"],
    ),
    spi_sampler0_pgia=local("spi2", "SPIMaster", channel=54),
)

for i in range(4):
    switch = f"ttl_mirny0_sw{i}"
    device_db[switch] = local("ttl", "TTLOut", channel=41 + i)
    device_db[f"mirny0_ch{i}"] = local("adf5356", "ADF5356", channel=i, sw_device=switch, cpld_device="mirny0_cpld")
    device_db[f"mirny0_almazny{i}"] = local("almazny", "AlmaznyChannel", host_mirny="mirny0_cpld", channel=i)

for i in range(8):
    device_db[f"suservo0_ch{i}"] = local("suservo", "Channel", channel=45 + i, servo_device="suservo0")

for i, name in enumerate(["urukul2", "urukul3"]):
    device_db[f"spi_{name}"] = local("spi2", "SPIMaster", channel=55 + i)
    device_db[f"{name}_cpld"] = local("urukul", "CPLD", spi_device=f"spi_{name}", refclk=100e6, clk_sel=1)
    device_db[f"{name}_dds"] = local("suservo", "SharedDDS", cpld_device=f"{name}_cpld")
