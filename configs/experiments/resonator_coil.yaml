# A resonator against a coil's current. The host steps the coil, and the Cluster sweeps the frequency at each value.
qhil: 1
bench: ../benches/coil.yaml
sweep:
  current: {from: -5 mA, to: 5 mA, points: 11}
  f: {from: 7.202 GHz, to: 7.214 GHz, points: 61}
shots: 100
channels:
  coil: {value: current}
sequence:
  - wait: 10 us
  - measure: {use: q0.measurement, frequency: f, as: s}
  - read: {channel: fridge, as: temperature}
abort_if: temperature > 30 mK
fit:
  line: {model: lorentzian, x: f, y: s_i**2 + s_q**2}
  tuning: {model: cosine, x: current, y: line.center}
expect:
  tuning.period: {near: 8 mA, within: 0.1 mA}
  max(line.center): {near: 7.21 GHz, within: 50 kHz}
