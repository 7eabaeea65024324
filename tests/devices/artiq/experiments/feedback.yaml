qhil: 1
bench: ../benches/cards.yaml
sweep:
  t: {from: 1 us, to: 9 us, points: 3}
shots: 4
sequence:
  - count: {channel: pmt, duration: 100 us, as: counts}
  - wait: 100 us
  - if:
      condition: counts > 10
      then:
        - pulse: {channel: tone, duration: t, phase: 30 deg}
      else:
        - pulse: {channel: gate, duration: t}
  - wait: 100 us
  - count: {channel: edges, duration: 100 us, as: arrivals}
