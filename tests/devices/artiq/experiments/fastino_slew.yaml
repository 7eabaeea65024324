qhil: 1
bench: ../benches/slewed_fastino.yaml
sweep:
  x: {values: [0.12, 0.08]}
shots: 2
channels:
  left: {offset: x}
sequence:
  - pulse: {channel: left, duration: 4 us, amplitude: 0.5}
