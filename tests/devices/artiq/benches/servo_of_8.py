"""The example crate with the SUServo of ARTIQ 8, and a Fastino that is written two outputs at a time."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[4] / "device_db"))
from kasli_servo import device_db, local

device_db["fastino0"]["arguments"]["log2_width"] = 1
for name in ("urukul2", "urukul3"):
    device_db[f"{name}_dds"] = local("ad9910", "AD9910", pll_n=40, chip_select=3, cpld_device=f"{name}_cpld")
