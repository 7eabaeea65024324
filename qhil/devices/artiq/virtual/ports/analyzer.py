"""The analyzer's port, which sends what was captured and hangs up."""

from qhil.devices.artiq.virtual.crate import LiveCrate
from qhil.devices.artiq.virtual.ports.server import Client, Talk

ANALYZER_PORT = 1382


def send_dump(crate: LiveCrate, client: Client) -> Talk:
    client.send(crate.capture.dump(crate.clock_ns))
    yield from ()
