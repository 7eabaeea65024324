qhil: 1
name: virtual
instruments:
  cluster: {type: qblox, modules: {2: QCM, 4: QCM-RF, 6: QRM-RF, 8: QRM}}
channels:
  q0.drive: {output: cluster.4.out0, lo: 5 GHz}
  q0.readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
  q1.drive: {output: cluster.4.out0, lo: 5 GHz}
  q1.readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
  q2.drive: {output: cluster.4.out0, lo: 5 GHz}
  q2.readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
  q3.drive: {output: cluster.4.out0, lo: 5 GHz}
  q3.readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
  q4.drive: {output: cluster.4.out0, lo: 5 GHz}
  q4.readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
  memory.drive: {output: cluster.4.out1, lo: 5 GHz}
  flux: {output: cluster.2.out0, offset: 0.1}
  flux_monitor: {input: cluster.8.in0}
  line: {output: cluster.2.out1}
  line_monitor: {input: cluster.8.in1}
  mixer: {output: cluster.2.out2_3}
  gate: {output: cluster.2.marker0}
simulate:
  q0:
    model: transmon
    drive: q0.drive
    readout: q0.readout
    frequency: 4600 MHz
    rabi_rate: 10 MHz
    t1: 40 us
    resonator: {frequency: 6850 MHz, linewidth: 10 MHz, shift: -20 MHz, noise: 0.002}
  q1:
    model: transmon
    drive: q1.drive
    readout: q1.readout
    frequency: 4790 MHz
    rabi_rate: 10 MHz
    t1: 40 us
    resonator: {frequency: 6950 MHz, linewidth: 10 MHz, shift: -20 MHz, noise: 0.002}
  q2:
    model: transmon
    drive: q2.drive
    readout: q2.readout
    frequency: 4980 MHz
    rabi_rate: 10 MHz
    t1: 40 us
    resonator: {frequency: 7050 MHz, linewidth: 10 MHz, shift: -20 MHz, noise: 0.002}
  q3:
    model: transmon
    drive: q3.drive
    readout: q3.readout
    frequency: 5170 MHz
    rabi_rate: 10 MHz
    t1: 40 us
    resonator: {frequency: 7150 MHz, linewidth: 10 MHz, shift: -20 MHz, noise: 0.002}
  q4:
    model: transmon
    drive: q4.drive
    readout: q4.readout
    frequency: 5360 MHz
    rabi_rate: 10 MHz
    t1: 40 us
    resonator: {frequency: 7250 MHz, linewidth: 10 MHz, shift: -20 MHz, noise: 0.002}
  memory:  # It never relaxes.
    model: transmon
    drive: memory.drive
    readout: q0.readout
    frequency: 5.1 GHz
    rabi_rate: 10 MHz
    resonator: {frequency: 7350 MHz, linewidth: 10 MHz, shift: -20 MHz, noise: 0.002}
  flux_cable: {model: cable, from: flux, to: flux_monitor, delay: 20 ns}
  line_cable: {model: cable, from: line, to: line_monitor, delay: 20 ns}
