# The qubit is 400 kHz from where the scripts believe it to be, and they know neither its drive's strength nor its T1.
qhil: 1
instruments:
  cluster: {type: qblox, modules: {4: QCM-RF, 6: QRM-RF}}
channels:
  drive: {output: cluster.4.out0, lo: 5 GHz}
  readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
simulate:
  qubit:
    model: transmon
    drive: drive
    readout: readout
    frequency: 5.1204 GHz
    rabi_rate: 70 MHz
    t1: 12 us
    t2: 10 us
    thermal_population: 0.01
    resonator: {frequency: 7.21 GHz, linewidth: 1.2 MHz, shift: -3 MHz, noise: 0.022, delay: 148 ns}
