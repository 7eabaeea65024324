# Checks the gates in 21 pairs, which should leave a qubit in 0, on the equator, and in 1.
# Each error of amplitude, frequency or DRAG bends that staircase in a way of its own.
qhil: 1
for_each: {q: []}
take_turns: neighbours
params:
  relax: 400 us
  tolerance: 0.05
  ideal: ((pair >= 5) + (pair >= 17)) / 2
blocks:
  idle: {do: [wait: q.x180.duration]}
  x180: {do: [pulse: q.x180]}
  y180: {do: [pulse: {use: q.x180, phase: 90 deg}]}
  x90: {do: [pulse: q.x90]}
  y90: {do: [pulse: {use: q.x90, phase: 90 deg}]}
sweep:
  pair: {from: 0, to: 20, step: 1}
shots: 600
sequence:
  - wait: relax
  - choose:
      index: pair
      cases:
        - [call: idle, call: idle]
        - [call: x180, call: x180]
        - [call: y180, call: y180]
        - [call: x180, call: y180]
        - [call: y180, call: x180]
        - [call: x90, call: idle]
        - [call: y90, call: idle]
        - [call: x90, call: y90]
        - [call: y90, call: x90]
        - [call: x90, call: y180]
        - [call: y90, call: x180]
        - [call: x180, call: y90]
        - [call: y180, call: x90]
        - [call: x90, call: x180]
        - [call: x180, call: x90]
        - [call: y90, call: y180]
        - [call: y180, call: y90]
        - [call: x180, call: idle]
        - [call: y180, call: idle]
        - [call: x90, call: x90]
        - [call: y90, call: y90]
  - measure: {use: q.measurement, as: p1}
compute:
  zero: mean(p1 * (ideal == 0)) / mean(ideal == 0)
  one: mean(p1 * (ideal == 1)) / mean(ideal == 1)
  deviation: sqrt(mean(((p1 - zero) / (one - zero) - ideal) ** 2))
expect:
  one - zero: {min: 0.5}
  deviation: {max: tolerance}
