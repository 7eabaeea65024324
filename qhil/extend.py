"""What a lab needs to write its own pulse shapes, fit models and device models.

A lab names its own as `package.module:name` wherever a built-in's name can stand. A shape or a fit model is a plain
function, and needs nothing from here.
"""

from qhil.devices.physics.device_model import DeviceModel
from qhil.devices.physics.keys import (
    Angle,
    Decibels,
    Frequency,
    Input,
    Keys,
    NotNegative,
    Number,
    Output,
    OutputAndInput,
    Outputs,
    Positive,
    Time,
    WholeNumber,
)
from qhil.devices.physics.signals import Segment, Signal, Window

__all__ = [
    "Angle",
    "Decibels",
    "DeviceModel",
    "Frequency",
    "Input",
    "Keys",
    "NotNegative",
    "Number",
    "Output",
    "OutputAndInput",
    "Outputs",
    "Positive",
    "Segment",
    "Signal",
    "Time",
    "WholeNumber",
    "Window",
]
