# Makes a superposition, looks at it, and turns the ion back to the bright state if it was dark.
qhil: 1
bench: ../benches/trap.yaml
include: [one_beam_blocks.yaml]
shots: 2000
sequence:
  - call: pump
  - pulse: {channel: probe, duration: 2 us}
  - wait: 2 us
  - call: {block: detect, with: {result: before}}
  - wait: 4 us  # to read the count; without it, `qhil check` says how much is missing
  - if:
      condition: before < 7
      then:
        - pulse: {channel: probe, duration: 4 us}
  - wait: 4 us
  - call: {block: detect, with: {result: after}}
derive:
  was_dark: before < 7
  is_dark: after < 7
expect:
  mean(was_dark): {near: 0.5, within: 0.05}
  mean(is_dark): {max: 0.02}
