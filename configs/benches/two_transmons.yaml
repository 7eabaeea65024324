# Two transmons on one readout line. A flux pulse on the second makes a CZ gate.
qhil: 1
name: two_transmons
calibration: two_transmons_calibration.yaml

instruments:
  cluster:
    type: qblox
    address: cluster.invalid  # only the hardware runner uses it
    modules: {2: QCM, 4: QCM-RF, 6: QRM-RF}

channels:
  q0.drive: {output: cluster.4.out0, lo: 5 GHz}
  q1.drive: {output: cluster.4.out1, lo: 5.9 GHz}
  q1.flux: {output: cluster.2.out0, max_amplitude: 0.4}
  q0.readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
  q1.readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}

circuits:
  type: transmons
  prepare:
    - wait: 600 us
  qubits:
    - {x90: q0.x90, x180: q0.x180, measure: q0.measurement}
    - {x90: q1.x90, x180: q1.x180, measure: q1.measurement}
  cz:
    - {qubits: [0, 1], pulse: cz.pulse, rz: [cz.rz0, cz.rz1]}

# What the simulated instruments are wired to. The compiler never reads this.
simulate:
  chip:
    model: coupled_transmons
    qubits:
      - drive: q0.drive
        readout: q0.readout
        frequency: 5.12 GHz
        rabi_rate: 80 MHz
        t1: 80 us
        t2: 60 us
        thermal_population: 0.005
        resonator: {frequency: 7.21 GHz, linewidth: 1.2 MHz, shift: -3 MHz, noise: 0.018, delay: 148 ns}
      - drive: q1.drive
        readout: q1.readout
        frequency: 5.98 GHz
        rabi_rate: 70 MHz
        t1: 70 us
        t2: 50 us
        thermal_population: 0.005
        resonator: {frequency: 7.335 GHz, linewidth: 1.2 MHz, shift: -3 MHz, noise: 0.018, delay: 148 ns}
    couplings:
      - {qubits: [0, 1], flux: q1.flux, amplitude: 0.25, detuning: 610 MHz, rate: 25 MHz}
