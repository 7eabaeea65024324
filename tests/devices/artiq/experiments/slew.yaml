qhil: 1
bench: ../benches/trap.yaml
sweep:
  v: {from: 0.04, to: 0.06, points: 3}
shots: 2
channels:
  slow: {offset: v}
sequence:
  - pulse: {channel: gate, duration: 40 us}
  - wait: 100 us
