# Five transmons in a line, on one readout line. A flux pulse on the higher of two neighbours makes a CZ gate.
qhil: 1
name: chip
calibration: calibration.yaml

instruments:
  cluster:
    type: qblox
    address: cluster.invalid  # only the hardware runner uses it
    modules: {2: QCM, 3: QCM, 4: QCM-RF, 5: QCM-RF, 6: QCM-RF, 8: QRM-RF}

channels:
  q0.drive: {output: cluster.4.out0, lo: 3.7 GHz}
  q1.drive: {output: cluster.4.out1, lo: 4.3 GHz}
  q2.drive: {output: cluster.5.out0, lo: 4.9 GHz}
  q3.drive: {output: cluster.5.out1, lo: 5.5 GHz}
  q4.drive: {output: cluster.6.out0, lo: 6.1 GHz}
  q0.flux: {output: cluster.2.out0, offset: q0.bias, max_amplitude: 0.6}
  q1.flux: {output: cluster.2.out1, offset: q1.bias, max_amplitude: 0.6}
  q2.flux: {output: cluster.2.out2, offset: q2.bias, max_amplitude: 0.6}
  q3.flux: {output: cluster.2.out3, offset: q3.bias, max_amplitude: 0.6}
  q4.flux: {output: cluster.3.out0, offset: q4.bias, max_amplitude: 0.6}
  q0.readout: {output: cluster.8.out0, input: cluster.8.in0, lo: 7.25 GHz, time_of_flight: feedline.time_of_flight}
  q1.readout: {output: cluster.8.out0, input: cluster.8.in0, lo: 7.25 GHz, time_of_flight: feedline.time_of_flight}
  q2.readout: {output: cluster.8.out0, input: cluster.8.in0, lo: 7.25 GHz, time_of_flight: feedline.time_of_flight}
  q3.readout: {output: cluster.8.out0, input: cluster.8.in0, lo: 7.25 GHz, time_of_flight: feedline.time_of_flight}
  q4.readout: {output: cluster.8.out0, input: cluster.8.in0, lo: 7.25 GHz, time_of_flight: feedline.time_of_flight}

neighbours: [[q0, q1], [q1, q2], [q2, q3], [q3, q4]]

circuits:
  type: transmons
  prepare:
    - wait: 400 us
  qubits:
    - {x90: q0.x90, x180: q0.x180, measure: q0.measurement}
    - {x90: q1.x90, x180: q1.x180, measure: q1.measurement}
    - {x90: q2.x90, x180: q2.x180, measure: q2.measurement}
    - {x90: q3.x90, x180: q3.x180, measure: q3.measurement}
    - {x90: q4.x90, x180: q4.x180, measure: q4.measurement}
  cz:
    - {qubits: [0, 1], pulse: cz01.pulse, rz: [cz01.rz0, cz01.rz1]}
    - {qubits: [1, 2], pulse: cz12.pulse, rz: [cz12.rz0, cz12.rz1]}
    - {qubits: [2, 3], pulse: cz23.pulse, rz: [cz23.rz0, cz23.rz1]}
    - {qubits: [3, 4], pulse: cz34.pulse, rz: [cz34.rz0, cz34.rz1]}

# The chip as it came out, which is not as it was designed. The compiler never reads this.
simulate:
  chip:
    model: coupled_transmons
    qubits:
      - drive: q0.drive
        readout: q0.readout
        frequency: 3.9124 GHz
        anharmonicity: -232 MHz
        rabi_rate: 71 MHz
        t1: 62 us
        t2: 48 us
        thermal_population: 0.015
        frequency_noise: {deviation: 8 kHz}
        flux: {channel: q0.flux, period: 1.6, sweet_spot: 0.041}
        resonator:
          frequency: 7.3032 GHz
          linewidth: 2 MHz
          shift: -2 MHz
          shape: dip
          contrast: 0.9
          gain: 0.9
          phase: 40 deg
          ring_up: true
          sees_decay: true
          lamb_shift: 4 MHz
          punch_out: 0.1
          delay: 172 ns
          noise: 0.005
      - drive: q1.drive
        readout: q1.readout
        frequency: 4.4783 GHz
        anharmonicity: -268 MHz
        rabi_rate: 92 MHz
        t1: 45 us
        t2: 40 us
        thermal_population: 0.022
        frequency_noise: {deviation: 8 kHz}
        flux: {channel: q1.flux, period: 1.6, sweet_spot: -0.063}
        resonator:
          frequency: 7.3739 GHz
          linewidth: 2 MHz
          shift: -2 MHz
          shape: dip
          contrast: 0.9
          gain: 0.9
          phase: 40 deg
          ring_up: true
          sees_decay: true
          lamb_shift: 4 MHz
          punch_out: 0.1
          delay: 172 ns
          noise: 0.005
      - drive: q2.drive
        readout: q2.readout
        frequency: 5.1089 GHz
        anharmonicity: -247 MHz
        rabi_rate: 66 MHz
        t1: 74 us
        t2: 58 us
        thermal_population: 0.012
        frequency_noise: {deviation: 8 kHz}
        flux: {channel: q2.flux, period: 1.6, sweet_spot: 0.027}
        resonator:
          frequency: 7.4774 GHz
          linewidth: 2 MHz
          shift: -2 MHz
          shape: dip
          contrast: 0.9
          gain: 0.9
          phase: 40 deg
          ring_up: true
          sees_decay: true
          lamb_shift: 4 MHz
          punch_out: 0.1
          delay: 172 ns
          noise: 0.005
      - drive: q3.drive
        readout: q3.readout
        frequency: 5.7263 GHz
        anharmonicity: -214 MHz
        rabi_rate: 85 MHz
        t1: 38 us
        t2: 42 us
        thermal_population: 0.028
        frequency_noise: {deviation: 8 kHz}
        flux: {channel: q3.flux, period: 1.6, sweet_spot: -0.018}
        resonator:
          frequency: 7.5672 GHz
          linewidth: 2 MHz
          shift: -2 MHz
          shape: dip
          contrast: 0.9
          gain: 0.9
          phase: 40 deg
          ring_up: true
          sees_decay: true
          lamb_shift: 4 MHz
          punch_out: 0.1
          delay: 172 ns
          noise: 0.005
      - drive: q4.drive
        readout: q4.readout
        frequency: 6.2848 GHz
        anharmonicity: -286 MHz
        rabi_rate: 101 MHz
        t1: 55 us
        t2: 50 us
        thermal_population: 0.019
        frequency_noise: {deviation: 8 kHz}
        flux: {channel: q4.flux, period: 1.6, sweet_spot: 0.072}
        resonator:
          frequency: 7.6855 GHz
          linewidth: 2 MHz
          shift: -2 MHz
          shape: dip
          contrast: 0.9
          gain: 0.9
          phase: 40 deg
          ring_up: true
          sees_decay: true
          lamb_shift: 4 MHz
          punch_out: 0.1
          delay: 172 ns
          noise: 0.005
    couplings:
      - {qubits: [0, 1], rate: 20 MHz, zz: 120 kHz}
      - {qubits: [1, 2], rate: 20 MHz, zz: 260 kHz}
      - {qubits: [2, 3], rate: 20 MHz, zz: 75 kHz}
      - {qubits: [3, 4], rate: 20 MHz, zz: 180 kHz}
