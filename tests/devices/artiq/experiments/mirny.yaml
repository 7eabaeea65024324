qhil: 1
bench: ../benches/servo.yaml
sweep:
  x: {values: [0.3, 0.15]}
shots: 2
sequence:
  - pulse: {channel: microwave, duration: 4 us, frequency: x * 20 GHz + 7 Hz}
  - pulse: {channel: clock, duration: 4 us}
  - pulse: {channel: clock, duration: 4 us, frequency: x * 10 MHz}
