qhil: 1
bench: ../benches/cards.yaml
shots: 6
keep: shots
sequence:
  - wait_for: {channel: edges, edge: falling, timeout: 300 us, as: late}
  - wait: 100 us
  - read: {channel: edges, as: level}
  - wait: 100 us
  - repeat:
      times: 3
      until: first > 9 and not late == 1
      as: outer
      do:
        - count: {channel: pmt, duration: 20 us, as: first}
        - wait: 100 us
        - repeat:
            times: 4
            index: n
            until: second < 5
            as: inner
            do:
              - count: {channel: pmt, duration: 20 us, as: second}
              - pulse: {channel: dac, duration: 20 us, amplitude: 0.1 * n}
              - wait: 100 us
