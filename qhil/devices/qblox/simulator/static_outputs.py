"""What a Cluster plays with no program: its modules' offsets, and the tones of stopped sequencers."""

import dataclasses
from collections.abc import Iterator

from qhil.artefacts.qblox import ClusterProgram, SequencerProgram
from qhil.artefacts.trace import Source
from qhil.devices.qblox.routing import Routing
from qhil.targets.qblox.hardware import MODULE_TYPES


def static_sources(program: ClusterProgram) -> list[Source]:
    """None of these sources has a channel, or a row in the trace."""
    return [*_offsets(program), *_tones(program)]


def holders_of(program: ClusterProgram) -> list[SequencerProgram]:
    """List the sequencers that stay stopped through the batch, with their settings."""
    return [
        SequencerProgram(each.channel, port.connector.slot, each.index, {}, each.settings, (), {}, each.external_lo_hz)
        for port in program.ports
        for each in port.in_batch.holders
    ]


def _offsets(program: ClusterProgram) -> Iterator[Source]:
    levels = {port.port for port in program.ports if port.offset_setting}
    pairs = [port.connector for port in program.ports if len(port.connector.numbers) > 1]
    trims = {f"{pair.slot}.out{number}" for pair in pairs for number in pair.numbers}
    for slot, name in program.modules.items():
        kind, settings = MODULE_TYPES[name], program.settings_of_module(slot)
        for number in range(kind.outputs) if kind.full_scale_volts else ():
            port, volts = f"{slot}.out{number}", float(settings.get(f"out{number}_offset", 0))
            if port in levels or (volts and port not in trims):
                yield Source(
                    None,
                    f"{program.instrument}.{port}",
                    amplitude_step=2**-15,
                    twos_complement=True,
                    found_level=volts / (kind.full_scale_volts or 1),
                )


def _tones(program: ClusterProgram) -> Iterator[Source]:
    for holder in holders_of(program):
        routing = Routing(program, holder)
        if routing.output is not None:
            yield dataclasses.replace(
                routing.source,
                channel=None,
                input=None,
                reads=None,
                found_level=routing.static_offset.real if routing.audible and not routing.switch_mask else 0.0,
                found_frequency_hz=round(4 * float(routing.settings["nco_freq"])) / 4 * routing.modulates,
                found_attenuation_db=routing.attenuation_db,
            )
