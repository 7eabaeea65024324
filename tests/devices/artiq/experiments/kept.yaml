qhil: 1
bench: ../benches/cards.yaml
sweep:
  x: {from: -0.3, to: 0.3, points: 4}
shots: 2
channels:
  wide: {attenuation: 9 dB}
sequence:
  - pulse: {channel: [kept, wide], duration: 40 us}
  - wait: 100 us
  - pulse: {channel: kept, duration: 40 us, amplitude: x}
