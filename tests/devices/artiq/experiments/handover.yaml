qhil: 1
bench: ../benches/handover.yaml
shots: 2
between_shots: idle
sweep:
  v: {from: 0.28, to: 0.32, points: 3}
channels:
  endcap: {offset: v}
  cool: {attenuation: 15 dB}
sequence:
  - pulse: {channel: [repump, shutter], duration: 16 us}
  - parallel:
      - pulse: {channel: cool, duration: 40 us, frequency: 210 MHz}
      - count: {channel: pmt, duration: 40 us, as: counts}
