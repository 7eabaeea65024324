# Steps that the ion routines share. In each, `one` is an ion's name.
blocks:
  prepare:
    params: [one]
    do:
      - pulse: one.pumping  # A dark ion might not see the cooling light.
      - pulse: one.doppler
      - pulse: one.pumping

  # Each pulse is a pi pulse for fewer quanta than the one before, down to 1. They begin far above the mean,
  # as the few shots that would stay hot hold many quanta, and a ratio of sidebands hardly sees them.
  cool:
    params:
      one: null
      pulses: 16 + round(13 * one.mode.doppler_nbar)
      most_quanta: 4 + 5.5 * one.mode.doppler_nbar
    do:
      - call: {block: prepare, with: {one: one}}
      - repeat:
          times: pulses
          index: n
          do:
            - call:
                block: drive
                with:
                  one: one
                  detuning: one.mode.red
                  length: one.mode.pi_time / sqrt(most_quanta - (most_quanta - 1) * n / (pulses - 1))
            - pulse: one.pumping

  drive:
    params: {one: null, length: null, detuning: 0 Hz, slowing: 1, angle: 0 deg}
    do:
      - pulse:
          channel: one.drive
          frequency: one.frequency + detuning
          amplitude: one.amplitude / slowing
          phase: angle
          duration: length * slowing

  detect:
    params: [one, result]
    do:
      - parallel:
          - pulse: one.detection
          - count: {channel: one.counter, duration: one.detection.duration, as: result}
