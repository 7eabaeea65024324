# Wiring and limits. Numbers that change from day to day are in the calibration.
qhil: 1
name: my bench
calibration: calibration.yaml

instruments:
  cluster:
    type: qblox
    address: cluster.invalid  # your Cluster's; only `--runner hardware` connects to it
    modules: {4: QCM-RF, 6: QRM-RF}  # by slot

channels:
  q0.drive: {output: cluster.4.out0, lo: 5 GHz}
  q0.readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}

# What the simulated instruments are wired to. The compiler never reads this.
simulate:
  q0:
    model: transmon
    drive: q0.drive
    readout: q0.readout
    frequency: 5.12 GHz
    rabi_rate: 80 MHz
    t1: 40 us
    t2: 20 us
    thermal_population: 0.01
    resonator: {frequency: 7.21 GHz, linewidth: 1.2 MHz, shift: -3 MHz, contrast: 0.95, noise: 0.019, delay: 148 ns}
