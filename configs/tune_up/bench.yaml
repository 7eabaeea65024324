# A simulated qubit that is 7.3 MHz from its calibration, and weaker than that assumes.
qhil: 1
name: tune-up
calibration: calibration.yaml

instruments:
  cluster:
    type: qblox
    address: cluster.invalid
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
    frequency: 5.1273 GHz
    rabi_rate: 64 MHz
    t1: 40 us
    t2: 20 us
    thermal_population: 0.01
    resonator: {frequency: 7.21 GHz, linewidth: 1.2 MHz, shift: -3 MHz, contrast: 0.95, noise: 0.019, delay: 148 ns}
