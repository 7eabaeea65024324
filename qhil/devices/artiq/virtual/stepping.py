"""Runs a kernel ahead of the RTIO model, and back again when that was too far.

Between two calls into the firmware a kernel depends on nothing but its own memory. So its outputs are judged many at a
time, and when one of them turns out to raise, the stretch is played again from a checkpoint up to that very event.
"""

from qhil.devices.artiq.virtual import library
from qhil.devices.artiq.virtual.machine import Call, Checkpoint, Machine

READ_COUNTER = "rtio_get_counter"
_COMPUTATIONS_AT_A_TIME = 2000
_NEVER_MU = 2**62


def run_to_call(machine: Machine) -> str | None:
    """Run to the next call that does more than compute, or for a while."""
    for _ in range(_COMPUTATIONS_AT_A_TIME):
        name = machine.run()
        if name not in library.NAMES:
            return name
        library.compute(machine, name)
    return None


def replay(machine: Machine, checkpoint: Checkpoint, outputs: int) -> None:
    """Leave the kernel inside the call of `rtio_output` that is this many after the checkpoint."""
    machine.restore(checkpoint)
    machine.clear_outputs(stop_after=outputs)
    run_to_call(machine)
    machine.clear_outputs()


def end_of_busy_wait(machine: Machine, counter_mu: int) -> int | None:
    """Return the first reading of the RTIO counter at which a kernel that is reading it does not just read again.

    None if there is none. This is how `wait_until_mu` passes in no time.
    """
    checkpoint = machine.save()

    def spins(reading_mu: int) -> bool:
        states = []
        for _ in range(2):
            Call(machine).return_int64(reading_mu)
            if run_to_call(machine) != READ_COUNTER or len(machine.outputs()):
                break
            states.append((machine.preserved_registers(), machine.writable_memory()))
        machine.restore(checkpoint)
        machine.clear_outputs()
        return len(states) == 2 and states[0] == states[1]

    if not spins(counter_mu):
        return counter_mu
    early, late = counter_mu, max(machine.cursor_mu, counter_mu + 1)
    if spins(late - 1):  # Most waits are for the cursor.
        early = late - 1
    while spins(late):
        if late >= _NEVER_MU:
            return None
        early, late = late, min(late + 16 * (late - early), _NEVER_MU)
    while late - early > 1:
        middle = (early + late) // 2
        early, late = (middle, late) if spins(middle) else (early, middle)
    return late
