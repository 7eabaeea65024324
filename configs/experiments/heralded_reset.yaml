# Flips the qubit until it is seen in its ground state, so that each shot knows that its reset has worked.
qhil: 1
bench: ../benches/transmon.yaml
shots: 2000
sequence:
  - wait: 200 us
  - pulse: q0.x90
  - repeat:
      times: 6
      until: state == 0
      as: tries
      do:
        - measure: {use: q0.measurement, as: state}
        - wait: 400 ns
        - if:
            condition: state == 1
            then:
              - pulse: q0.x180
  - measure: {use: q0.measurement, as: after}
expect:
  tries: {near: 1.5, within: 0.08}
  state: {max: 0.002}
  after: {max: 0.02}
