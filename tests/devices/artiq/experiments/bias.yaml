qhil: 1
bench: ../benches/trap.yaml
sweep:
  v: {from: 0.2, to: 0.4, points: 3}
shots: 2
channels:
  endcap: {offset: v}
sequence:
  - pulse: {channel: gate, duration: 40 us}
  - wait: 100 us
