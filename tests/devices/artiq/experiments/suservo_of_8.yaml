qhil: 1
bench: ../benches/servo_of_8.yaml
sweep:
  x: {values: [0.3, 0.15]}
shots: 2
sequence:
  - pulse: {channel: held, duration: 40 us, amplitude: x}
  - pulse: {channel: plain, duration: 8 us, amplitude: x, frequency: 80 MHz + x * 1 MHz}
