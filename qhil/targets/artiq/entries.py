"""Reads one entry of a device database, and says what is wrong with it."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from qhil.support.errors import InputError, Location, suggest


def resolve_alias(devices: Mapping[str, Any], name: str, location: Location | None = None) -> str:
    """Return the name of the entry that `name` leads to, through any aliases."""
    chain = [name]
    while isinstance(target := devices.get(chain[-1]), str):
        if target in chain:
            cause = f"the device database's aliases go round in a circle: {' -> '.join([*chain, target])}"
            raise InputError(cause, "Point one of them at a device.", location)
        chain.append(target)
    if not isinstance(target, dict):
        route = f", which '{name}' is an alias of" if len(chain) > 1 else ""
        others = (other for other in devices if other not in chain)
        raise InputError(
            f"the device database has no device '{chain[-1]}'{route}", suggest(chain[-1], others), location
        )
    return chain[-1]


class Entry:
    """`kind` is the driver's class, and `modules` gives the module in `artiq.coredevice` of each known class."""

    def __init__(
        self, devices: Mapping[str, Any], name: str, location: Location | None, modules: Mapping[str, str]
    ) -> None:
        self._modules = modules
        self.devices = devices
        self.location = location
        self.name = resolve_alias(devices, name, location)
        self._entry = devices[self.name]
        self.kind = str(self._entry.get("class"))
        arguments = self._entry.get("arguments")
        self.arguments: dict[str, Any] = arguments if isinstance(arguments, dict) else {}

    def expect(self, *kinds: str) -> "Entry":
        if self._entry.get("type") != "local":
            cause = f"'{self.name}' is of type '{self._entry.get('type')}', and a kernel can only use local devices"
            raise InputError(cause, "qhil never starts or contacts a controller. Name an RTIO device.", self.location)
        module = self._entry.get("module")
        if "actual_class" not in self._entry and module != f"artiq.coredevice.{self._modules.get(self.kind)}":
            raise InputError(
                f"'{self.name}' has the driver {module}.{self.kind}, which qhil does not know",
                f"If it behaves as one of {', '.join(kinds)}, give the instrument `acts_as: {{{self.kind}: CLASS}}`.",
                self.location,
            )
        if self.kind not in kinds:
            cause = f"'{self.name}' is a {self.kind}, which cannot be used here"
            raise InputError(cause, f"Name a device of one of these classes: {', '.join(kinds)}.", self.location)
        return self

    def linked(self, argument: str, *kinds: str) -> "Entry":
        """Return the entry that one of this one's arguments names."""
        name = self.arguments.get(argument)
        if not isinstance(name, str):
            raise self.wrong(argument, "the name of a device")
        return Entry(self.devices, name, self.location, self._modules).expect(*kinds)

    def all_linked(self, argument: str, *kinds: str) -> list["Entry"]:
        """Return the entries that one of this one's arguments lists."""
        names = self.arguments.get(argument)
        if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
            raise self.wrong(argument, "a list of the names of devices")
        return [Entry(self.devices, name, self.location, self._modules).expect(*kinds) for name in names]

    def whole(self, argument: str, default: int | None = None, within: range = range(2**24)) -> int:
        number = self.arguments.get(argument)
        number = default if number is None else number
        if not isinstance(number, int) or number not in within:
            raise self.wrong(argument, f"a whole number from {within.start} to {within[-1]}")
        return int(number)

    def number(self, argument: str, default: float | None = None) -> Fraction:
        number = self.arguments.get(argument, default)
        if not isinstance(number, int | float) or not 0 < number < 1e12:
            raise self.wrong(argument, "a positive number")
        return Fraction(f"{number:.15g}")

    def wrong(self, argument: str, wanted: str) -> InputError:
        found = repr(self.arguments[argument]) if argument in self.arguments else "missing"
        cause = f"the argument `{argument}` of '{self.name}' is {found}; qhil needs {wanted}"
        return InputError(cause, "Correct the device database, or use another device.", self.location)
