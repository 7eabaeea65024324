# Finds how long a readout pulse takes to come back.
# A module has one scope, so the targets are readout lines. The pulse comes back as far from the middle of its
# window as the time of flight is wrong.
qhil: 1
for_each: {line: []}
params: {length: 400 ns}
shots: 400
sequence:
  - wait: 10 us
  - measure: {use: line.probe, shape: gaussian, duration: length, trace: true, as: m}
fit:
  arrival: {model: gaussian, x: m_time * 1 ns + 0.5 ns, y: sqrt(m_trace_i ** 2 + m_trace_q ** 2)}
compute:
  late: arrival.center - length / 2
expect:
  late: {near: 0, within: length / 4}
calibrate:
  line.time_of_flight: line.time_of_flight + late
