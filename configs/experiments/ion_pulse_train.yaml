# 200 short pulses add up to half a Rabi cycle. They come too fast for the core device's CPU, so DMA plays them.
qhil: 1
bench: ../benches/trap.yaml
include: [one_beam_blocks.yaml]
sweep:
  t: {from: 0 us, to: 16 us, step: 400 ns}
shots: 100
sequence:
  - call: pump
  - repeat:
      times: 200
      do:
        - pulse: {channel: probe, duration: 20 ns}
        - wait: 180 ns
  - wait: 20 us
  - pulse: {channel: probe, duration: t}
  - wait: 2 us
  - call: detect
derive:
  dark: counts < 7
fit:
  rabi: {model: cosine, x: t, y: dark}
expect:
  rabi.period: {near: 8 us, within: 200 ns}
