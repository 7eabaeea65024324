# Checks a CZ gate by the fidelity of the Bell state that it makes, after readout correction.
# A CZ on two qubits along X gives the state in which XZ, ZX and YY are all 1. The readout's errors are taken from
# qubits that were just found in 0, so a warm qubit counts against the state and not against the readout.
qhil: 1
for_each: {pair: []}
take_turns: neighbours
params: {relax: 400 us, ring_down: 1 us, least_fidelity: 0.91}
blocks:
  read:
    params: [first, second]
    do:
      - parallel:
          - measure: {use: pair.low.measurement, as: first}
          - measure: {use: pair.high.measurement, as: second}
sweep:
  basis: {from: 0, to: 2, step: 1}
shots: 1500
keep: shots  # The error of the fidelity needs the correlations between the readings.
sequence:
  - wait: relax
  - call: {block: read, with: {first: low_warm, second: high_warm}}
  - wait: ring_down
  - call: {block: read, with: {first: low_0, second: high_0}}
  - wait: ring_down
  - parallel: [pulse: pair.low.x180, pulse: pair.high.x180]
  - call: {block: read, with: {first: low_1, second: high_1}}
  - wait: relax
  - parallel: [pulse: {use: pair.low.x90, phase: 90 deg}, pulse: {use: pair.high.x90, phase: 90 deg}]
  - pulse: pair.pulse
  - choose:
      index: basis
      cases:
        - [pulse: {use: pair.low.x90, phase: 270 deg - pair.rz0}]
        - [pulse: {use: pair.high.x90, phase: 270 deg - pair.rz1}]
        - [parallel: [pulse: {use: pair.low.x90, phase: -pair.rz0}, pulse: {use: pair.high.x90, phase: -pair.rz1}]]
  - call: {block: read, with: {first: low, second: high}}
derive:
  both: low * high
  low_stays: (1 - low_warm) * low_0
  high_stays: (1 - high_warm) * high_0
  low_flips: (1 - low_0) * low_1
  high_flips: (1 - high_0) * high_1
compute:
  low_zero: mean(low_stays) / mean(1 - low_warm)
  high_zero: mean(high_stays) / mean(1 - high_warm)
  low_one: mean(low_flips) / mean(1 - low_0)
  high_one: mean(high_flips) / mean(1 - high_0)
  # A reading m stands for Z = (sum - 2 m) / contrast, of what 0 and 1 read as.
  low_sum: low_zero + low_one
  high_sum: high_zero + high_one
  contrasts: (low_one - low_zero) * (high_one - high_zero)
  correlation: (low_sum * high_sum - 2 * low_sum * high - 2 * high_sum * low + 4 * both) / contrasts
  fidelity: (1 + 3 * mean(correlation)) / 4
expect:
  contrasts: {min: 0.4}
  fidelity: {min: least_fidelity}
