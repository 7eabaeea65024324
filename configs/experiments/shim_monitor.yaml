# Steps a Zotino's output, and reads it back on a Sampler through a divider of one half.
qhil: 1
bench: ../benches/trap.yaml
sweep:
  level: {from: -0.8, to: 0.8, points: 33}
shots: 10
channels:
  shim: {offset: level}
sequence:
  - wait: 20 us
  - sample: {channel: monitor, as: seen}
  - wait: 10 us
derive:
  error: abs(seen - level * 10 / 10.24 / 2)  # a Zotino spans 10 V, and a Sampler 10.24 V
expect:
  mean(error): {max: 0.0001}
