qhil: 1
bench: ../benches/cards.yaml
sweep:
  x: {values: [0.3, -0.4, 0.15]}
shots: 3
sequence:
  - pulse: {channel: wide, duration: 8 us, frequency: 200 MHz + x * 1 MHz}
  - wait: 100 us
  - pulse: {channel: dac, duration: 40 us, amplitude: x}
  - wait: 100 us
  - pulse: {channel: far, duration: 1003 ns}
  - wait: 100 us
  - sample: {channel: adc, as: level}
