"""Finds a loopback address for a server whose clients have no setting for its ports."""

import contextlib
import ipaddress
import random
from collections.abc import Callable
from typing import TypeVar

from qhil.support.errors import BenchBusyError, InputError

Listening = TypeVar("Listening")


def on_loopback(listen: Callable[[str], Listening], address: str | None, ports: str) -> Listening:
    """Call `listen` with this loopback address, or else with one after another until it raises no `OSError`."""
    if address is not None:
        _require_loopback(address)
    failure = None
    for candidate in [address] if address else [f"127.0.0.{last}" for last in random.sample(range(2, 255), 253)]:
        try:
            return listen(candidate)
        except OSError as error:
            failure = error
    cause = f"cannot listen on {ports} of {address or 'any of 127.0.0.2 to 127.0.0.254'}: {failure}"
    raise BenchBusyError(cause, "End the program that has it. On macOS, add an address: ifconfig lo0 alias 127.0.0.2")


def _require_loopback(address: str) -> None:
    with contextlib.suppress(ValueError):
        if ipaddress.IPv4Address(address).is_loopback:
            return
    cause = f"'{address}' is not an IPv4 loopback address"
    raise InputError(cause, "A virtual instrument runs code for whoever connects, so give one like 127.0.0.1.")
