# Too fast for the CPU, so it is played by DMA.
qhil: 1
bench: ../benches/cards.yaml
shots: 3
sequence:
  - repeat:
      times: 400
      do:
        - pulse: {channel: gate, duration: 100 ns}
        - wait: 100 ns
