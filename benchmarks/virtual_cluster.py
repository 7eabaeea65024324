"""The server's share of a Rabi of 100 points by 1,000 shots: `python benchmarks/virtual_cluster.py PYTHON`.

PYTHON is one that has qblox-scheduler. It runs this file again, as the client. The server's time is all the CPU time
of this process from the client's first connection to its last, so it includes the sockets and the set-up.
"""

import ipaddress
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POINTS, SHOTS = 100, 1000
BENCH = Path(__file__).parents[1] / "configs" / "benches" / "transmon.yaml"


def run_rabi(address: str) -> None:
    import numpy as np
    import qblox_scheduler as qs

    modules = {"4": {"instrument_type": "QCM_RF"}, "6": {"instrument_type": "QRM_RF"}}
    wires = {"4.complex_output_0": "q0:mw", "6.complex_output_0": "q0:res", "6.complex_input_0": "q0:res"}
    oscillators = {"q0:mw-q0.01": {"lo_freq": 5e9}, "q0:res-q0.ro": {"lo_freq": 7.1e9}}
    hardware = {
        "config_type": "QbloxHardwareCompilationConfig",
        "hardware_description": {
            "c": {"instrument_type": "Cluster", "ref": "internal", "ip": address, "modules": modules}
        },
        "hardware_options": {"modulation_frequencies": oscillators},
        "connectivity": {"graph": [[f"c.module{connector}", port] for connector, port in wires.items()]},
    }
    schedule, readout = qs.Schedule("rabi", repetitions=SHOTS), {"port": "q0:res", "clock": "q0.ro"}
    schedule.add_resources([qs.ClockResource("q0.01", 5.12e9), qs.ClockResource("q0.ro", 7.21e9)])
    with schedule.loop(qs.linspace(0, 0.8, POINTS, qs.DType.AMPLITUDE)) as amplitude:
        schedule.add(qs.IdlePulse(200e-6))
        schedule.add(qs.GaussPulse(amplitude, 40e-9, sigma=10e-9, port="q0:mw", clock="q0.01"))
        schedule.add(qs.SquarePulse(0.1, 1e-6, **readout))
        window = qs.IQIntegration(duration=1e-6, acq_label="m", coords={"a": amplitude}, **readout)
        schedule.add(window, ref_pt="start", rel_time=148e-9)
        schedule.add(qs.IdlePulse(1e-6))
    with tempfile.TemporaryDirectory() as folder:
        data = qs.HardwareAgent(hardware, output_dir=folder).run(schedule, save_to_experiment=False)
    sizes = np.abs(np.ravel(data["m"].values))
    pi = np.linspace(0, 0.8, POINTS)[sizes.argmin()]
    print(f"the signal is least at an amplitude of {pi:.3f}")
    if not 0.3 < pi < 0.4:  # The scheduler lowers its Gaussian to start at 0, which moves pi from 0.261 to 0.348.
        raise SystemExit("that is no Rabi curve")


def measure(python: str) -> None:
    from qhil.runners.virtual_cluster import ClusterRequest, serving

    with serving(ClusterRequest(BENCH), print) as server:
        started_s = time.process_time()
        subprocess.run([python, __file__, "--client", server.address], check=True)
        server_s = time.process_time() - started_s
    bench_s = server.cluster.timeline.now_ns / 1e9
    print(f"bench time {bench_s:.2f} s, server {server_s:.2f} s of CPU: 1/{bench_s / server_s:.0f}")
    if server.cluster.report.faults or server_s > bench_s / 20:
        raise SystemExit("the server met faults, or took more than a twentieth")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--client"]:
        run_rabi(str(ipaddress.ip_address(sys.argv[2])))  # The driver would broadcast for anything else.
    elif len(sys.argv) == 2:
        measure(sys.argv[1])
    else:
        raise SystemExit(__doc__)
