qhil: 1
bench: ../benches/trap.yaml
sweep:
  f: {from: 79 MHz, to: 81 MHz, points: 3}
shots: 2
period: 2 ms
between_shots: idle
sequence:
  - pulse: {channel: [cool, lamp], duration: 100 us}
  - pulse: {channel: probe, duration: 40 us, frequency: f}
  - wait: 50 us
  - count: {channel: pmt, duration: 100 us, as: counts}
