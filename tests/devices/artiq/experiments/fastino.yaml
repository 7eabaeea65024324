qhil: 1
bench: ../benches/servo.yaml
sweep:
  x: {values: [0.3, 0.15]}
shots: 2
channels:
  left: {offset: x}
  right: {offset: -x}
sequence:
  - parallel:
      - pulse: {channel: left, duration: 4 us, amplitude: 0.5}
      - pulse: {channel: right, duration: 9 us, amplitude: -x}
  - wait: 20 us
  - ramp: {channel: left, duration: 40 us, steps: 8, amplitude: {from: 0, to: x}}
