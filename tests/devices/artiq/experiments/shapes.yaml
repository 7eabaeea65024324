qhil: 1
bench: ../benches/servo.yaml
sweep:
  x: {values: [0.3, 0.15]}
shots: 2
sequence:
  - pulse: {channel: tone, duration: 200 ns, shape: gaussian, amplitude: x}
  - wait: 20 us
  - pulse: {channel: tone, duration: 8 ns, samples: [1, 1, 1, 1, -0.5, -0.5, -0.5, -0.5], phase: x * 90 deg}
  - wait: 20 us
  - pulse: {channel: tone, duration: 1 us}
