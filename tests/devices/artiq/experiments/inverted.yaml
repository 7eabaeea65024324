qhil: 1
bench: ../benches/trap.yaml
shots: 3
sequence:
  - pulse: {channel: low, duration: 40 us}
  - pulse: {channel: shutter, duration: 100 us}
  - wait: 100 us
