# A transmon in the field of a coil, whose current source and thermometer the host talks to.
qhil: 1
name: coil
calibration: transmon_calibration.yaml

instruments:
  cluster: {type: qblox, address: cluster.invalid, modules: {6: QRM-RF}}
  # Only the hardware runner imports a driver, or uses its address.
  source:
    type: host
    driver: qcodes.instrument_drivers.yokogawa:YokogawaGS200
    arguments: {address: "TCPIP0::source.invalid::INSTR"}
  bridge:
    type: host
    driver: qcodes.instrument_drivers.Lakeshore:LakeshoreModel372
    arguments: {address: "TCPIP0::bridge.invalid::7777::SOCKET"}

channels:
  q0.readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
  coil:
    output: source.current
    unit: A
    min: -10 mA
    max: 10 mA
    max_step: 50 uA
    rate: 1 mA / s
    settle: 200 ms
    idle: 0 mA
  fridge: {input: bridge.ch06.temperature, unit: K, simulated: 12 mK + 2 mK * (coil / 10 mA)**2}

simulate:
  q0:
    model: transmon
    readout: q0.readout
    frequency: 5.12 GHz
    rabi_rate: 80 MHz
    resonator:
      # The qubit pushes its resonator furthest at the sweet spot, which lies at 1 mA.
      frequency: 7.208 GHz + 2 MHz * cos(2 * pi * (coil - 1 mA) / 8 mA)
      linewidth: 1.2 MHz
      noise: 0.019
      delay: 148 ns
