# Two chips on each of two Urukuls, and a DAC, ramp too fast for the CPU. Then a loop's values follow its index.
qhil: 1
bench: ../benches/ramps.yaml
shots: 2
sequence:
  - parallel:
      - ramp: {channel: [tone, second], duration: 400 us, steps: 100, frequency: {from: 80 MHz, to: 91.3 MHz}}
      - ramp: {channel: dac, duration: 400 us, steps: 100, amplitude: {from: 0.8, to: 0.1, curve: exponential}}
  - wait: 1 ms
  - ramp: {channel: [wide, wider], duration: 400 us, steps: 100, frequency: {from: 110 MHz, to: 99.7 MHz}}
  - wait: 1 ms
  - repeat:
      times: 6
      index: n
      do:
        - pulse: {channel: dac, duration: 20 us / sqrt(n + 1), amplitude: n / 7}
        - wait: 20 us
