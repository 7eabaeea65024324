"""Carries out a client's commands. One that is not in these tables is refused by name."""

import json
import re
from collections import deque
from collections.abc import Callable, Mapping

from qhil.devices.qblox.simulator.cores.state import WORD
from qhil.devices.qblox.virtual.faults import ClusterFault, Kind, RefusalError, model_fault, unmodelled
from qhil.devices.qblox.virtual.instrument import CANCELS, VirtualCluster
from qhil.devices.qblox.virtual.memory_commands import Reply, SequencerCommand, memory_commands
from qhil.devices.qblox.virtual.modules import Module, Sequencer
from qhil.devices.qblox.virtual.settings import CLUSTER_KNOBS, Knob, filter_delay_ns, updated
from qhil.devices.qblox.virtual.wire import LINE_END, Command, blocks, json_block
from qhil.support.errors import QhilError
from qhil.targets.qblox.hardware import REGISTERS, TRIGGER_ADDRESSES

_MOST_ERRORS = 100
_DEGREES_CELSIUS = 40.0
_REGISTERS = {f"R{number}": number for number in range(REGISTERS)}
_FOR_SEVERAL = ("ARM", "START", "STOP", "CLR:FLAGS")
_LATENCY = re.compile(r"PREDISTORTION:CONFIGURATION:IO:CHANNEL(\d{1,2}):DELAY\?")
_QRC_ACCESS = re.compile(r"(.*):(SET|GET)\??")


class _UploadError(Exception):
    """A program has not assembled, and its fault knows its line."""


class Conversation:
    """Each connection has its own queue of errors. `slot` is the module whose port it came to, if any."""

    def __init__(self, cluster: VirtualCluster, slot: int | None) -> None:
        self._cluster, self._slot = cluster, slot
        self._errors: deque[str] = deque(maxlen=_MOST_ERRORS)

    def answer(self, command: Command) -> bytes:
        """A query that fails gets an empty line, which the driver takes as a sign to read the errors."""
        slot, reply = self._slot if command.slot is None else command.slot or None, None
        try:
            reply = self._carry_out(slot, command)
        except RefusalError as error:
            slot, index = (None if number == -1 else number for number in (slot, command.sequencer))
            self.refuse(ClusterFault(error.kind, error.cause, error.remedy, slot, index), command.is_query)
        except QhilError as error:
            self.refuse(model_fault(error), tells_client=True)
        except _UploadError as error:
            self.refuse(error.args[0], tells_client=True)
        if not command.is_query:
            return b""
        if isinstance(reply, int | float):
            reply = str(int(reply) if reply == int(reply) else reply)
        return (reply.encode() if isinstance(reply, str) else reply or b"") + LINE_END

    def refuse(self, fault: ClusterFault, tells_client: bool) -> None:
        """A Cluster would take what qhil only lacks a model of, so the client is not told where that is allowed."""
        report = self._cluster.report
        report.add(fault)
        if tells_client or fault.kind != Kind.UNMODELLED or fault.kind not in report.allowed:
            self._errors.append(error_line(fault))

    def _carry_out(self, slot: int | None, command: Command) -> Reply:
        cluster, header = self._cluster, command.header
        if header == "SYSTEM:ERROR:COUNT?":
            return len(self._errors)
        if header == "SYSTEM:ERROR:NEXT?":
            return self._errors.popleft() if self._errors else '0,"No error"'
        if header == "*CLS":
            self._errors.clear()
            return None
        if slot not in (None, -1) and slot not in cluster.modules:
            raise RefusalError(Kind.COMMAND, "there is no module in this slot", "Add it to the bench's `modules`.")
        if not command.is_query or command.sequencer is not None or header.startswith("TNN"):
            cluster.execution.catch_up()
        try:
            if command.sequencer is not None:
                return _for_sequencers(cluster, slot, command)
            module = cluster.modules.get(slot or 0)
            return _for_cluster(cluster, command) if module is None else _for_module(cluster, module, command)
        finally:
            if not command.is_query:
                cluster.execution.settle_settings()


def error_line(fault: ClusterFault) -> str:
    return f"{-100 if fault.kind == Kind.PROTOCOL else -200},{fault.on_one_line}"


def _unknown(command: Command) -> RefusalError:
    return unmodelled(f"the command `{command.written}`")


def _for_cluster(cluster: VirtualCluster, command: Command) -> Reply:
    if action := _CLUSTER_COMMANDS.get(command.header):
        return action(cluster, command)
    return _for_either(cluster, None, CLUSTER_KNOBS, command)


def _for_module(cluster: VirtualCluster, module: Module, command: Command) -> Reply:
    header = command.header
    if action := _MODULE_COMMANDS.get(header):
        return action(cluster, module, command)
    if (latency := _LATENCY.fullmatch(header)) and f"out{latency[1]}" in module.filters:
        return filter_delay_ns(module.filters[f"out{latency[1]}"]) / 1e9
    if header.endswith(":MAX?") and (knob := module.knobs.get(header.removesuffix(":MAX?"))):
        return knob.highest
    if module.kind.name == "QRC" and (access := _QRC_ACCESS.fullmatch(header)):
        return _for_qrc(cluster, module, access[1], access[2] == "SET", command)
    return _for_either(cluster, module, module.knobs, command)


def _for_either(cluster: VirtualCluster, module: Module | None, knobs: Mapping[str, Knob], command: Command) -> Reply:
    name, place = command.header.removesuffix("?"), 0
    if command.header in _CONSTANTS:
        return _CONSTANTS[command.header]
    if command.is_query and name.startswith("STATUS:QUESTIONABLE:TEMPERATURE:"):
        return _DEGREES_CELSIUS
    if name not in knobs and command.arguments:
        name, place = f"{name} {command.text(0)}", 1
    if name not in knobs:
        raise _unknown(command)
    if command.is_query:
        return (module or cluster).values[knobs[name].name]
    cluster.turn(module, knobs[name], command.number(place))
    return None


def _for_qrc(cluster: VirtualCluster, module: Module, name: str, sets: bool, command: Command) -> Reply:
    """A QRC is set by queries, and takes its frequencies in megahertz."""
    place = int(name not in module.knobs and bool(command.arguments))
    knob = module.knobs.get(name.replace(":MAX:", ":") + (f" {command.text(0)}" if place else ""))
    if knob is None or (sets and ":MAX:" in name):
        raise _unknown(command)
    unit = 10**6 if name.endswith(":FREQ") else 1
    if sets:
        cluster.execution.catch_up()
        cluster.turn(module, knob, command.number(place) * unit)
        cluster.execution.settle_settings()
        return json_block("Ok")
    value = knob.highest if ":MAX:" in name else module.values[knob.name]
    return json_block({"frequency": round(value / unit)}) if unit > 1 else value


def _for_sequencers(cluster: VirtualCluster, slot: int | None, command: Command) -> Reply:
    modules = [module for module in cluster.modules.values() if slot in (None, -1, module.slot)]
    chosen = [each for module in modules for each in module.sequencers if command.sequencer in (-1, each.index)]
    is_single = command.sequencer != -1 and slot not in (None, -1)
    if not chosen:
        raise RefusalError(Kind.COMMAND, "there is no such sequencer", "Check the module's type in the bench.")
    if command.header in _FOR_SEVERAL:
        _control(cluster, chosen, command.header, is_single)
        return None
    if not is_single or command.header not in _SEQUENCER_COMMANDS:
        raise _unknown(command)
    return _SEQUENCER_COMMANDS[command.header](cluster, chosen[0], command)


def _control(cluster: VirtualCluster, chosen: list[Sequencer], header: str, is_single: bool) -> None:
    """A command for several sequencers passes over those that it does not apply to."""
    if header == "STOP":
        cluster.execution.stop(chosen)
    elif header == "START":
        if is_single and chosen[0].state != "ARMED":
            raise RefusalError(Kind.COMMAND, f"it is started while {chosen[0].state}", "Arm it before each start.")
        cluster.start([each for each in chosen if each.state == "ARMED"])
    for sequencer in chosen:
        if header == "CLR:FLAGS":
            sequencer.clear_flags()
        elif header == "ARM" and (sequencer.program or sequencer.refused_upload):
            cluster.execution.arm(sequencer)
        elif header == "ARM" and is_single:
            raise RefusalError(Kind.COMMAND, "it is armed with no program", "Upload a sequence first.")


def _state(cluster: VirtualCluster, sequencer: Sequencer, command: Command) -> str:
    cluster.execution.poll(sequencer)
    return sequencer.status()


def _upload(cluster: VirtualCluster, sequencer: Sequencer, command: Command) -> None:
    if fault := cluster.upload(sequencer, command.data().decode("ascii", "backslashreplace")):
        raise _UploadError(fault)


def _connect(cluster: VirtualCluster, sequencer: Sequencer, command: Command) -> None:
    if command.header.startswith("ACQ"):
        sequencer.inputs = sequencer.checked_inputs(command.document())
    else:
        sequencer.outputs = sequencer.checked_outputs(command.document())
    cluster.timeline.follow(sequencer)


def _register(name: object) -> int:
    if name not in _REGISTERS:
        raise RefusalError(Kind.COMMAND, f"there is no register {name!r:.40}", f"Name one from R0 to R{REGISTERS - 1}.")
    return _REGISTERS[str(name)]


def _read_registers(cluster: VirtualCluster, sequencer: Sequencer, command: Command) -> bytes:
    registers = cluster.timeline.records["registers"][sequencer.number]
    names = _REGISTERS if command.text(0) == "*" else command.text(0).split(",")
    return json_block({name: int(registers[_register(name)]) for name in names})


def _write_registers(cluster: VirtualCluster, sequencer: Sequencer, command: Command) -> None:
    values = command.document()
    if not isinstance(values, dict) or any(type(v) is not int or not -(2**31) <= v <= WORD for v in values.values()):
        cause = f"registers cannot be set to {values!r:.60}"
        raise RefusalError(Kind.COMMAND, cause, "Give each name a whole number of 32 bits.")
    for number, value in [(_register(name), value) for name, value in values.items()]:
        cluster.timeline.records["registers"][sequencer.number, number] = value & WORD
    cluster.execution.registers_changed(sequencer)


def _set_scope(cluster: VirtualCluster, module: Module, command: Command) -> None:
    module.scope = updated(module.scope, command.document())


def _calibrate(cluster: VirtualCluster, module: Module, command: Command) -> None:
    cluster.report.assume(CANCELS, f"slot {module.slot} {command.written.partition(':')[2]}")


def _monitored(command: Command) -> slice:
    """Address 0 stands for all of them."""
    address = int(Knob("address", 0, TRIGGER_ADDRESSES[-1]).checked(command.number(0)))
    return slice(address, address + 1 if address else None)


def _reset_monitor(cluster: VirtualCluster, command: Command) -> None:
    cluster.timeline.cluster["sent_to"][_monitored(command)] = 0


def _set_led(cluster: VirtualCluster, command: Command) -> None:
    cluster.led_brightness = command.text(0)


def _health(cluster: VirtualCluster, command: Command) -> str:
    state, flags = ("ERROR", ["PLL_UNLOCKED"]) if cluster.has_system_fault else ("OKAY", [])
    if command.header.startswith("STATUS"):
        return f"{state};{''.join(f'{flag},' for flag in flags)}"
    return json.dumps({"CLUSTER": {"STATE": state, "ACTIVE": flags, "RESOLVED": []}, "SLOTS": {}})


def _identity(module: Module) -> str:
    return module.firmware.identity(module.kind.name)


_CONSTANTS: Mapping[str, Reply] = {
    **dict.fromkeys(("*OPC?", "*TST?", "PING?", "ROUTED:PING?"), 1),
    **dict.fromkeys(("*STB?", "*ESR?", "*ESE?", "*SRE?"), 0),
    **{
        f"STATUS:{register}:{part}?": 0
        for register in ("OPERATION", "QUESTIONABLE")
        for part in ("CONDITION", "EVENT", "ENABLE")
    },
    # With no LINQ instruction modelled, a router has nothing to reset.
    **dict.fromkeys(("*OPC", "*WAI", "*IDENTIFY", "ROUTER:CONFIGUATION:RST", "TNN:CALIB:EXEC")),
    "SYSTEM:NAME?": "virtual-mm",
    "SYSTEM:VERSION?": "1999.0",
    "SYSTEM:IPCONFIG?": "dhcp",
    **dict.fromkeys(("TIMEKEEPING:STATUS?", "STATUS:HARDWARE:REVISIONS?"), json_block({})),
}
"""These commands change no signal."""

_CLUSTER_COMMANDS: Mapping[str, Callable[[VirtualCluster, Command], Reply]] = {
    "*IDN?": lambda cluster, _: cluster.firmware.identity(),
    "*DESCRIBE?": lambda cluster, _: json_block(cluster.firmware.description(cluster.types)),
    "*MODS?": lambda cluster, _: json_block({f"SLOT {n}": {"IDN": _identity(m)} for n, m in cluster.modules.items()}),
    "BP:MODULES?": lambda cluster, _: sum(1 << (slot - 1) for slot in cluster.modules),
    "*RST": lambda cluster, _: cluster.reset(),
    "STATUS:GENERAL:STATE?": _health,
    "STATE:GENERAL:STATE?": _health,
    "STATUS:QUESTIONABLE:LED:BRIGHTNESS": _set_led,
    "STATUS:QUESTIONABLE:LED:BRIGHTNESS?": lambda cluster, _: cluster.led_brightness,
    "TIMEKEEPING:CURRENT:TIMESTAMP?": lambda cluster, _: json_block({"ns": cluster.timeline.now_ns, "sub": 0}),
    "TNN:TRG:MON:COUNT?": lambda cluster, asked: int(cluster.timeline.cluster["sent_to"][_monitored(asked)].sum()),
    "TNN:TRG:MON:COUNT:RST": _reset_monitor,
    "TNN:TRG:MON:LAST?": lambda cluster, _: cluster.latest_trigger,
}

_MODULE_COMMANDS: Mapping[str, Callable[[VirtualCluster, Module, Command], Reply]] = {
    **dict.fromkeys(("*IDN?", "IDN?"), lambda _, module, __: _identity(module)),
    "STATUS:ASSEMBLER:SUCCESS?": lambda _, module, __: not module.assembler_log,
    "STATUS:ASSEMBLER:LOG?": lambda _, module, __: blocks((module.assembler_log or "assembled").encode()),
    "ACQ:SCOPE:CONFIGURATION": _set_scope,
    "ACQ:SCOPE:CONFIGURATION?": lambda _, module, __: json_block(module.scope),
    "PREDISTORTION:CONFIGURATION": lambda cluster, module, command: cluster.set_filters(module, command.document()),
    "PREDISTORTION:CONFIGURATION?": lambda _, module, __: json_block(module.filters),
    **dict.fromkeys(
        ("MIXER:LO:CALIB", "MIXER:SIDEBANDS:CALIB", "AFE:ADC:CALIBRATION", "PREDISTORTION:HIGH:PASS:FILTER:RESET"),
        _calibrate,
    ),
}

_SEQUENCER_COMMANDS: Mapping[str, SequencerCommand] = {
    "STATE?": _state,
    "PROGRAM": _upload,
    "ISAVERSION?": lambda cluster, _, __: json_block({"major": cluster.isa, "minor": 0}),
    "CONFIGURATION": lambda cluster, sequencer, command: cluster.configure(sequencer, command.document()),
    "CONFIGURATION?": lambda _, sequencer, __: json_block(sequencer.config),
    "CHANNELMAP": _connect,
    "CHANNELMAP?": lambda _, sequencer, __: json_block(sequencer.outputs),
    "ACQ:CHANNELMAP": _connect,
    "ACQ:CHANNELMAP?": lambda _, sequencer, __: json_block(sequencer.inputs),
    "REGISTERS": _write_registers,
    "REGISTERS?": _read_registers,
    **dict(memory_commands()),
}
